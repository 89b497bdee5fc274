"""How a contraction's operands lie in memory, and in which order a kernel had best go through them."""

import numpy as np

from tpx.compiler.axis_order import memory_order
from tpx.ir.contraction import Roles, extents, linked_labels, roles, unlinked
from tpx.ir.node import Node
from tpx.kernels.tiling import LINE

SAMPLED_LOADS = 16


def _sliding_side(node: Node) -> int | None:
    """The operand that is read through windows."""
    return next((side for side, x in enumerate(unlinked(node).args) if x is not node.args[side]), None)


def vector_label(node: Node, side: int) -> str:
    """The label along which an operand lies in whole vectors, or none."""
    x, own = node.args[side], node.attrs["labels"][side]
    axis = next((axis for axis in reversed(memory_order(x)) if x.shape[axis] > 1), x.ndim - 1)
    return own[axis] if x.shape[axis] % 4 == 0 and own[axis] not in linked_labels(node) else ""


def taps_first(node: Node) -> str:
    """The summed labels with channels last, so that four terms lie in one tap and share their masks."""
    summed, linked = roles(unlinked(node).attrs["labels"]).summed, linked_labels(node)
    return "".join(sorted(summed, key=lambda label: label not in linked))


def ordered_roles(node: Node, repacks: bool) -> Roles:
    """In the order in which a kernel counts them, which follows the windows' channels where it can."""
    order, side = roles(unlinked(node).attrs["labels"]), _sliding_side(node)
    last = "" if side is None else vector_label(node, side)
    rows, columns = ("".join(sorted(role, key=lambda label: label == last)) for role in order[1:3])
    return Roles(order.batch, rows, columns, taps_first(node) if repacks else order.summed)


def how_it_lies(node: Node, side: int, filters: int | None) -> str:
    """One of `tiling.LAYOUTS`. `filters` is the operand that is laid out anew, if any."""
    label = vector_label(node, side)
    is_free = bool(label) and label in node.attrs["labels"][2]
    if side == _sliding_side(node):
        return "across" if is_free else "taps" if filters is None else "channels" if label else "planes"
    return "rows" if side == filters or is_free else "terms" if label else "single"


def _steps(node: Node, side: int) -> dict[str, int]:
    """How far each label of an operand's windows moves through memory."""
    x, own, steps, step = node.args[side], node.attrs["labels"][side], {}, 1
    for axis in reversed(memory_order(x)):
        steps[own[axis]], step = step, step * x.shape[axis]
    for link in node.attrs["links"]:
        if link.wide in own:
            steps |= {link.narrow: steps[link.wide] * link.stride, link.tap: steps[link.wide] * link.dilation}
        elif link.narrow in own:
            steps |= {link.wide: steps[link.narrow], link.tap: -steps[link.narrow]}
    return steps


def lines_touched(node: Node, filters: int | None) -> int:
    """`Problem.lines`, as the mean of the first few loads."""
    if (side := _sliding_side(node)) is None or how_it_lies(node, side, filters) in ("channels", "across"):
        return 0
    order, steps, sizes = ordered_roles(node, filters is not None), _steps(node, side), extents(node)
    offsets = np.zeros((8 * SAMPLED_LOADS, 4), int)
    windows, terms = np.indices(offsets.shape)
    for labels, places in ((order[1 + side], windows), (order.summed, terms * 4)):
        for label in reversed(labels):
            places, place = np.divmod(places, sizes[label])
            offsets += place * steps[label]
    lines = np.sort(offsets.reshape(SAMPLED_LOADS, -1) // LINE)
    return 1 + round(np.count_nonzero(np.diff(lines)) / SAMPLED_LOADS)
