"""Turns transposed convolutions into plain ones, which multiply by no zeros between their inputs.

With a stride, each phase of the result meets only some of the taps. Phases that meet equally many, at the
same offset, share a product, and the phases are then interleaved.
"""

import itertools
import math
from collections.abc import Mapping

from tpx.compiler.axis_order import is_turned, memory_order
from tpx.compiler.kinds import stored
from tpx.compiler.problems import bare_problem
from tpx.ir.contraction import Link, contract, extents, unlinked
from tpx.ir.graph import rewrite
from tpx.ir.movement import concat, flip, replaced, reshape, slice_axis, windows
from tpx.ir.node import Node, constant
from tpx.target import Target

WORTH_LEVELS = 1.5  # that the zeros must cost, since joining phases may take a level
TILE_ROWS = 16


def without_transposed[Key](roots: Mapping[Key, Node], target: Target) -> dict[Key, Node]:
    def rule(node: Node) -> Node:
        if node.op != "contract" or not node.attrs["links"]:
            return node
        seconds = math.prod(extents(unlinked(node)).values()) / target.operations_per_second
        return _plain(_in_rows(node)) if seconds > WORTH_LEVELS * target.level_seconds else node

    return rewrite(roots, rule)


def _in_rows(node: Node) -> Node:
    """Copies an input whose image axes are swapped in memory, since every phase would stride across it."""
    *labels, result = node.attrs["labels"]
    spread = {link.narrow for link in node.attrs["links"] if link.wide in result and link.stride > 1}
    pairs = zip(node.args, labels, strict=True)
    return node.with_args(
        tuple(stored(x) if is_turned(x) and own[memory_order(x)[-1]] in spread else x for x, own in pairs)
    )


def _plain(node: Node) -> Node:
    links, result = (node.attrs["links"], node.attrs["labels"][2]) if node.op == "contract" else ((), "")
    link = next((x for x in links if x.wide in result and 1 in (x.stride, x.dilation)), None)
    if link is None:
        return node
    sizes, axis = extents(node), result.index(link.wide)
    classes, extra = _classes(link, sizes[link.tap]), link.padding % link.stride
    longer = link._replace(padding=link.padding - extra)
    # A few more results in fewer products, which pays where each would leave most of a tile empty.
    if len(_classes(longer, sizes[link.tap])) < len(classes) and min(bare_problem(node)[1:3]) < TILE_ROWS:
        shape = replaced(node.shape, axis, sizes[link.wide] + extra)
        links = [longer if other is link else other for other in links]
        whole = _plain(contract(node.args[0], node.args[1], node.attrs["labels"], shape, links))
        return slice_axis(whole, axis, extra, sizes[link.wide])
    joined = concat([_phases(node, link, phases, *key) for key, phases in classes], axis + 1)
    whole = reshape(joined, replaced(node.shape, axis, joined.shape[axis] * link.stride))
    return slice_axis(whole, axis, 0, sizes[link.wide])


def _classes(link: Link, taps: int) -> list[tuple[tuple[int, int], list[int]]]:
    """The phases by how many taps they meet, and how far ahead of their position their first input lies."""

    def meets(phase: int) -> tuple[int, int]:
        ahead, first_tap = divmod(phase + link.padding, link.stride)
        return len(range(first_tap, taps, link.stride)), ahead

    return [(key, list(phases)) for key, phases in itertools.groupby(range(link.stride), meets)]


def _phases(node: Node, link: Link, phases: list[int], taps: int, ahead: int) -> Node:
    """These phases of the result, along an axis of their own after the link's."""
    labels, operands, sizes = list(node.attrs["labels"]), list(node.args), extents(node)
    axis, steps = labels[2].index(link.wide), -(-sizes[link.wide] // link.stride)
    shape = replaced(node.shape, axis, steps, len(phases))
    if not taps:
        return constant(0, node.dtype, shape)
    side = int(link.tap in labels[1])
    tap_axis, first = labels[side].index(link.tap), (phases[0] + link.padding) % link.stride
    filters = slice_axis(operands[side], tap_axis, first, sizes[link.tap] - first)
    if len(phases) == 1:
        filters = slice_axis(filters, tap_axis, 0, taps, link.stride)
    else:
        phase = chr(max(map(ord, "".join(labels))) + 1)
        filters = windows(filters, tap_axis, len(phases), taps, link.stride)
        labels[side], labels[2] = labels[side] + phase, labels[2].replace(link.wide, link.wide + phase)
    operands[side] = flip(filters, tap_axis)
    forward = Link(link.narrow, link.wide, link.tap, 1, link.dilation, (taps - 1) * link.dilation - ahead)
    links = [forward if other is link else other for other in node.attrs["links"]]
    own_shape = shape if len(phases) > 1 else replaced(node.shape, axis, steps)
    return reshape(_plain(contract(operands[0], operands[1], labels, own_shape, links)), shape)
