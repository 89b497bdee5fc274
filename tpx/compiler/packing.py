"""Prepares a contraction's operands for the matrix units, as ordinary nodes that fuse like any others.

An f32 operand is scaled by a power of two for each row, so that its largest element is just under 2¹⁵, and
written as high + low in f16 (the idea is Ootomo and Yokota's). That keeps 22 bits of large elements. The
low piece has an absolute precision of 2⁻²⁵, so an element of at least 1/√K loses no more than √K/2 units of
2⁻²⁴, well inside the promised 8 + 4√K. Each tinier element may put 2⁻²⁵·2¹⁵ into a result. A row's *slack*
is the least result for which its tiny elements cost another √K/2 units; the kernel recomputes in float32
any result under the slack of its row and column, and any that is not finite.
"""

import math
from typing import NamedTuple

from tpx.compiler.kinds import LEAVES, stored
from tpx.compiler.lower_reductions import reduction
from tpx.dtypes import F16, F32, I32
from tpx.ir.contraction import Roles, contract, extents, roles, unlinked, unlinked_operand
from tpx.ir.movement import inverse_order, pad, reshape, transpose
from tpx.ir.node import Node, apply, bitcast, cast, where
from tpx.kernels.tiling import HALVES
from tpx.target import Target

LEAST_DEPTH = 64  # below it, the bound leaves no room for the bits that splitting drops
TOP_EXPONENT = 14
EXPONENT_RANGE = 60  # rows beyond 2^±60 overflow or count as tiny, and so are recomputed


class Packed(NamedTuple):
    plain: Node  # the contraction without links, its vector label padded
    operands: dict[str, tuple[Node, str]]
    roles: Roles


def as_half(x: Node) -> Node | None:
    return x.args[0] if x.op == "cast" and x.args[0].dtype == F16 else None


def pieces(x: Node, precision: str) -> int:
    return 1 if precision != "f32" or as_half(x) else 2


def _linked_labels(node: Node) -> set[str]:
    return {label for link in node.attrs["links"] for label in link[:3]}


def vector_labels(node: Node) -> tuple[str, str] | None:
    """For each operand, the label along which eight halves lie together; None if padding costs too much."""
    order, sizes, linked = roles(unlinked(node).attrs["labels"]), extents(node), _linked_labels(node)

    def wasteful(label: str) -> bool:
        return -sizes[label] % HALVES > sizes[label] // 2

    summed = next((x for x in reversed(order.summed) if x not in linked and not wasteful(x)), None)
    chosen = []
    for labels, free in zip(node.attrs["labels"], (order.rows, order.columns), strict=False):
        usable = [
            x for x in labels if x in free and x not in linked and (sizes[x] % HALVES == 0 or free == x)
        ]
        # An operand keeps its own innermost axis where it can, so that packing it transposes nothing.
        if labels[-1] in usable or (usable and (not summed or (linked and labels[0] == summed))):
            chosen.append(usable[-1])
        elif summed:
            chosen.append(summed)
        else:
            return None
    return chosen[0], chosen[1]


def pack(node: Node, precision: str, target: Target) -> Packed:
    labels, inner = node.attrs["labels"], vector_labels(node)
    assert inner
    operands = list(node.args)
    halves = [as_half(x) for x in operands]
    for label in {label for label in inner if label not in labels[2]}:
        missing = -extents(node)[label] % HALVES
        operands = [pad(x, own.index(label), 0, missing) for x, own in zip(operands, labels, strict=False)]
        halves = [x and pad(x, own.index(label), 0, missing) for x, own in zip(halves, labels, strict=False)]
    node = contract(operands[0], operands[1], labels, node.shape, node.attrs["links"])
    plain = unlinked(node)
    order = Roles(*("".join(sorted(role, key=lambda x: x in inner)) for role in roles(plain.attrs["labels"])))
    depth = math.prod(extents(plain)[label] for label in order.summed)

    named: dict[str, tuple[Node, str]] = {}
    for side, (name, x, half) in enumerate(zip("ab", operands, halves, strict=True)):
        own = labels[side]
        kept = "".join(label for label in own if label in labels[2] and label not in _linked_labels(node))
        if half or precision in ("f16", "f16-math"):
            parts = {"high": half or cast(x, F16)}
        else:
            axes = tuple(axis for axis, label in enumerate(own) if label not in kept)
            parts, per_row = _split(x, axes, depth, precision == "f32", target)
            named |= {f"{name}_{kind}": (stored(value), kept) for kind, value in per_row.items()}
        # Rows first and the vector label last, so that a tile's rows are runs of memory.
        ranking = kept + "".join(label for label in own if label not in kept)
        layout = sorted(range(x.ndim), key=lambda axis: (own[axis] == inner[side], ranking.index(own[axis])))
        if own[-1] == inner[side]:
            layout = list(range(x.ndim))
        for kind, part in parts.items():
            named[f"{name}_{kind}"] = unlinked_operand(node, side, _laid_out(part, layout))
    if any(name.endswith("_scale") for name in named):
        named |= {name: unlinked_operand(node, side, operands[side]) for side, name in enumerate("ab")}
    return Packed(plain, named, order)


def _laid_out(x: Node, layout: list[int]) -> Node:
    """`x`, read from memory in which its axes are in this order and the last one is whole vectors."""
    ordered = transpose(x, layout)
    ordered = pad(ordered, x.ndim - 1, 0, -ordered.shape[-1] % HALVES)
    return transpose(ordered if ordered.op in LEAVES else stored(ordered), inverse_order(layout))


def _power_of_two(exponent: Node) -> Node:
    return bitcast(apply("shift_left", exponent + 127, 23), F32)


def _split(
    x: Node, axes: tuple[int, ...], depth: int, exact: bool, target: Target
) -> tuple[dict[str, Node], dict[str, Node]]:
    """The f16 pieces of `x`, and what the kernel needs to know of each row."""
    magnitude = bitcast(x, I32) & 0x7FFFFFFF
    exponent = apply("shift_right", reduction("max", magnitude, axes, target), 23) - 127
    exponent = apply("minimum", apply("maximum", exponent, -EXPONENT_RANGE), EXPONENT_RANGE) - TOP_EXPONENT
    scale = _power_of_two(exponent)
    scaled = x * reshape(
        _power_of_two(-exponent), tuple(1 if a in axes else n for a, n in enumerate(x.shape))
    )
    high = cast(scaled, F16)
    if not exact:
        return {"high": high}, {"scale": scale}

    # Σ (limit / element)² is at least the number of elements under the limit, and needs no scale in advance.
    inverse = bitcast(0x7F000000 - apply("minimum", magnitude, 0x7E800000), F32)  # at least 1 / |x|
    spread = reduction("sum", where(apply("equal", x, 0), 0, inverse * inverse), axes, target)
    tiny = apply("minimum", apply("floor", spread * scale * scale * (1 / depth)), depth)
    slack = tiny * (2.0**15 / math.sqrt(depth))
    return {"high": high, "low": cast(scaled - cast(high, F32), F16)}, {"scale": scale, "slack": slack}
