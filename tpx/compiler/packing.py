"""Prepares a contraction's operands for the matrix units, as ordinary nodes that fuse like any others.

An f32 operand is scaled by a power of two for each row, so that its largest element is just under 2¹⁵,
and each element becomes two f16, high + low (the idea is Ootomo and Yokota's). That keeps 22
bits, down to an absolute precision of 2⁻²⁵. So an element of at least 1/√K loses no more than √K/2 units
of 2⁻²⁴, well inside the promised 8 + 4√K, and each tinier one puts at most 2⁻²⁵·2¹⁵ into a result.
A row's *slack* is the least Σ|term| for which its tiny elements cost another √K/2 units. The kernel
recomputes in float32 each result that is not finite, or that it cannot show to outweigh the slack.
"""

import math
from typing import NamedTuple

from tpx.compiler.kinds import LEAVES, stored
from tpx.compiler.lower_reductions import reduction
from tpx.dtypes import F16, F32, I32
from tpx.ir.contraction import Roles, contract, extents, linked_labels, roles, unlinked, unlinked_operand
from tpx.ir.movement import inverse_order, pad, replaced, reshape, slice_axis, transpose
from tpx.ir.node import Node, apply, bitcast, cast, where
from tpx.ir.sources import iota
from tpx.kernels.tiling import Tiling
from tpx.target import Target

HALF_PRECISIONS = ("f16", "f16-math")
LEAST_DEPTH = 64  # below it, the bound leaves no room for the bits that splitting drops
TOP_EXPONENT = 14
EXPONENT_RANGE = 60  # rows beyond 2^±60 overflow or count as tiny, and so are recomputed
WIDEST_RANGE = 112  # at which a scale is still a normal float
BLOCK_LABEL = "\0"
MAGNITUDE = 0x7FFFFFFF
INFINITY = 0x7F800000


class Packed(NamedTuple):
    plain: Node  # the contraction without links, its vector label padded
    operands: dict[str, tuple[Node, str]]
    roles: Roles


def as_half(x: Node) -> Node | None:
    return x.args[0] if x.op == "cast" and x.args[0].dtype == F16 else None


def pieces(x: Node, precision: str) -> int:
    return 1 if precision != "f32" or as_half(x) else 2


def _vector_length(node: Node, precision: str) -> int:
    return 8 // min(pieces(x, precision) for x in node.args)


def term_label(node: Node, precision: str) -> str | None:
    """The summed label along which 16 bytes can lie together, unless padding each costs too much."""
    sizes, linked, length = extents(node), linked_labels(node), _vector_length(node, precision)
    summed = reversed(roles(unlinked(node).attrs["labels"]).summed)
    return next((x for x in summed if x not in linked and -sizes[x] % length <= 2 * sizes[x]), None)


def vector_labels(node: Node, precision: str) -> tuple[str, str] | None:
    """For each operand, the label along which it is packed for a tile in shared memory."""
    order, sizes, linked = roles(unlinked(node).attrs["labels"]), extents(node), linked_labels(node)
    length, summed, chosen = _vector_length(node, precision), term_label(node, precision), []
    for labels, free in zip(node.attrs["labels"], (order.rows, order.columns), strict=False):
        usable = [
            x for x in labels if x in free and x not in linked and (sizes[x] % length == 0 or free == x)
        ]
        # An operand keeps its own innermost axis where it can, so that packing it transposes nothing.
        if labels[-1] in usable or (usable and (not summed or (linked and labels[0] == summed))):
            chosen.append(usable[-1])
        elif summed:
            chosen.append(summed)
        else:
            return None
    return chosen[0], chosen[1]


def in_whole_vectors(node: Node, label: str, length: int, block: int) -> Node:
    """The same contraction with a summed label padded, and cut into blocks if `block` is not 0.

    A convolution then runs through its taps for one block of channels at a time, which stays cached.
    """
    size, labels, operands = extents(node)[label], list(node.attrs["labels"]), []
    while block > length and 8 * (-size % block) > size:
        block //= 2
    blocked = block and size > block
    for side, operand in enumerate(node.args):
        axis = labels[side].index(label)
        x = pad(as_half(operand) or operand, axis, 0, -size % (block if blocked else length))
        if blocked:
            x = reshape(x, replaced(x.shape, axis, x.shape[axis] // block, block))
            labels[side] = labels[side].replace(label, BLOCK_LABEL + label)
        operands.append(cast(x, F32))
    return contract(operands[0], operands[1], labels, node.shape, node.attrs["links"])


def _without_padding(node: Node) -> Node:
    """The same convolution of operands that have their zeros around them already."""
    operands, links, sizes = list(node.args), [], extents(node)
    for link in node.attrs["links"]:
        for side, own in enumerate(node.attrs["labels"][:2]):
            if link.wide in own:
                beyond = max(link.reach(sizes) - link.padding - sizes[link.wide], 0)
                x = pad(as_half(operands[side]) or operands[side], own.index(link.wide), link.padding, beyond)
                operands[side], link = cast(x, F32), link._replace(padding=0)
        links.append(link)
    return contract(operands[0], operands[1], node.attrs["labels"], node.shape, links)


def pack(node: Node, tiling: Tiling, precision: str, target: Target) -> Packed:
    direct, length = tiling.kind == "direct", _vector_length(node, precision)
    terms = term_label(node, precision) or ""
    inner = (terms, terms) if direct else vector_labels(node, precision)
    assert inner
    block = 4 * length if direct else tiling.depth if node.attrs["links"] else 0
    for label in set(inner) - set(node.attrs["labels"][2]):
        node = in_whole_vectors(node, label, length, block)
    padded = _without_padding(node) if direct else node  # whose loads need no masks
    labels, plain = node.attrs["labels"], unlinked(node)
    order = Roles(*("".join(sorted(role, key=lambda x: x in inner)) for role in roles(plain.attrs["labels"])))
    depth = math.prod(extents(plain)[label] for label in order.summed)

    named: dict[str, tuple[Node, str]] = {}
    for side, name in enumerate("ab"):
        own, x = labels[side], padded.args[side]
        kept = "".join(label for label in own if label in labels[2] and label not in linked_labels(node))
        layout = list(range(x.ndim))
        if direct:  # the vectors of neighbouring rows lie side by side
            layout.sort(key=lambda axis: _direct_rank(own[axis], own, node, order, terms))
        elif own[-1] != inner[side]:  # rows first and the vector label last, so that a tile's rows are runs
            layout.sort(key=lambda axis: (own[axis] == inner[side], own[axis] not in kept))
        if as_half(x) or precision in HALF_PRECISIONS:
            packed = as_half(x) or cast(x, F16)
        else:
            axes = tuple(axis for axis, label in enumerate(own) if label not in kept)
            whole = not node.attrs["links"]
            factor, per_row = _scales(node.args[side], axes, depth, precision == "f32", whole, target)
            named |= {f"{name}_{kind}": (stored(value), kept) for kind, value in per_row.items()}
            packed = x * factor if precision == "f32" else cast(x * factor, F16)
        named[f"{name}_packed"] = unlinked_operand(padded, side, _laid_out(packed, layout, length))
    if precision == "f32" and any(name.endswith("_scale") for name in named):
        named |= {name: unlinked_operand(node, side, node.args[side]) for side, name in enumerate("ab")}
    return Packed(plain, named, order)


def _direct_rank(label: str, own: str, node: Node, order: Roles, terms: str) -> int:
    """How far in a label goes. Windows slide over whole planes, which the other labels pick."""
    sliding = {x for link in node.attrs["links"] for x in (link.wide, link.narrow)} - set(order.summed)
    if label == terms:
        return 3
    if label in sliding:
        return 2
    return 1 if label in order.summed else 0 if label in order.batch or sliding & set(own) else 2


def _laid_out(x: Node, layout: list[int], length: int) -> Node:
    """`x`, read from memory in which its axes are in this order and the last one is whole vectors."""
    ordered = transpose(x, layout)
    ordered = pad(ordered, x.ndim - 1, 0, -ordered.shape[-1] % length)
    if x.dtype == F32:
        ordered = _split(ordered)
    return transpose(ordered if ordered.op in LEAVES else stored(ordered), inverse_order(layout))


def _split(x: Node) -> Node:
    """Each four elements as four words: two that hold their high pieces, and two their low ones."""
    quads = (*x.shape[:-1], x.shape[-1] // 4)
    pairs, is_low = reshape(x, (*quads, 1, 2, 2)), iota((*quads, 2, 2, 1), len(quads)) > 0
    halves = []
    for side in range(2):
        element = slice_axis(pairs, len(quads) + 2, side, 1)
        high = cast(cast(element, F16), F32)
        halves.append(where(is_low, element - high, high))
    return reshape(Node("pack_halves", tuple(halves), is_low.shape, I32), x.shape)


def _power_of_two(exponent: Node) -> Node:
    return bitcast(apply("shift_left", exponent + 127, 23), F32)


def _scales(
    x: Node, axes: tuple[int, ...], depth: int, exact: bool, whole: bool, target: Target
) -> tuple[Node, dict[str, Node]]:
    """The factor that scales `x`, and what the kernel needs to know of each row.

    With `whole`, every element of a row is a term of each of its results.
    """
    magnitude = bitcast(x, I32) & MAGNITUDE
    # Only an exact product recomputes what the scale of an infinity or a NaN would wipe out.
    largest = reduction(
        "max", magnitude if exact else where(magnitude < INFINITY, magnitude, 1), axes, target
    )
    reach = EXPONENT_RANGE if exact else WIDEST_RANGE
    exponent = apply("shift_right", largest, 23) - 127
    exponent = apply("minimum", apply("maximum", exponent, -reach), reach) - TOP_EXPONENT
    scale = where(largest > 0, _power_of_two(exponent), 0)  # a row of zeros is beyond doubt
    scale = where(largest > INFINITY, math.nan, scale) if whole else scale  # and so is one with a NaN
    kept_shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    factor = reshape(_power_of_two(-exponent), kept_shape)
    if not exact:
        return factor, {"scale": scale}

    # Σ (limit / element)² is at least the number of elements under the limit, and needs no scale in advance.
    inverse = bitcast(0x7F000000 - apply("minimum", magnitude, 0x7E800000), F32)  # at least 1 / |x|
    spread = reduction("sum", where(magnitude > 0, inverse * inverse, 0), axes, target)
    tiny = apply("minimum", apply("floor", spread * scale * scale * (1.001 / depth)), depth)
    slack = tiny * (2.0**15 / math.sqrt(depth))
    return factor, {"scale": scale, "slack": slack}
