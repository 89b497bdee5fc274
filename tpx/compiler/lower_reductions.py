"""Rewrites reductions into those that one kernel does well."""

import math

from tpx.compiler.kinds import reduced_count
from tpx.dtypes import FLOATS, I32
from tpx.ir.movement import inverse_order, pad, replaced, reshape, slice_axis, transpose
from tpx.ir.node import Node, apply, broadcast, where
from tpx.ir.reduction import reduce
from tpx.ir.sources import iota
from tpx.ir.table import ELEMENTWISE
from tpx.kernels.ordered import longest_scan
from tpx.kernels.scalars import neutral
from tpx.target import Target

GROUP_ELEMENTS = 1 << 14  # that one workgroup reduces in about the time of another level
LARGEST_WINDOW = 49
LOOKED_THROUGH = 8  # elementwise nodes
LONGEST_ROW = 1 << 18
NEIGHBOURS = 32  # rows in a workgroup, when rows lie side by side in memory


def _even_parts(count: int, least: int, otherwise: int) -> tuple[int, int]:
    """How many parts of what length: whole vectors with no padding if possible, else `otherwise` long."""
    length = next((count // n for n in range(least, 2 * least) if count % (4 * n) == 0), otherwise)
    return -(-count // length), length


def _memory_order(x: Node) -> tuple[int, ...]:
    """The axes of `x` from the slowest in memory to the fastest, as far as a transpose under it tells."""
    for _ in range(LOOKED_THROUGH):
        if x.op == "transpose":
            return inverse_order(x.attrs["axes"])
        if x.op not in ELEMENTWISE:
            break
        x = next((arg for arg in x.args if arg.op not in ("broadcast", "constant")), x.args[0])
    return tuple(range(x.ndim))


def over_windows(kind: str, x: Node, axes: tuple[int, ...], target: Target) -> Node:
    """A reduction of sliding windows. Small ones unroll, so that a thread's neighbours share their loads."""
    node = reduce(kind, x, axes)
    if 1 < reduced_count(node) <= LARGEST_WINDOW and node.size >= target.busy_threads // 4:
        return node.with_args(node.args, unrolled=True)
    return reduction(kind, x, axes, target)


def reduction(kind: str, x: Node, axes: tuple[int, ...], target: Target) -> Node:
    """A reduction, in two stages where its rows alone would not fill the device."""
    node = reduce(kind, x, axes)
    count = reduced_count(node)
    if count == 1:
        return reshape(x, node.shape)
    order = _memory_order(x)
    innermost = next(axis for axis in reversed(order) if x.shape[axis] > 1)
    together = 1 if innermost in axes else min(NEIGHBOURS, node.size)
    groups = -(-node.size // together)
    if count <= LONGEST_ROW and (count * together <= 2 * GROUP_ELEMENTS or 2 * groups > target.cores):
        return node

    parts = min(count * together // (GROUP_ELEMENTS // 2), -(-8 * target.cores // groups))
    parts = max(parts, -(-count // LONGEST_ROW), 2)
    parts, length = _even_parts(count, parts, -(-count // (parts * 64)) * 64)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    rows = reshape(transpose(x, [*kept, *sorted(axes, key=order.index)]), (*node.shape, count))
    rows = pad(rows, node.ndim, 0, parts * length - count, neutral(kind, x.dtype))
    pieces = reshape(rows, (*node.shape, parts, length))
    if innermost in axes:
        return reduction(kind, reduce(kind, pieces, [node.ndim + 1]), (node.ndim,), target)
    pieces = transpose(pieces, [node.ndim, *range(node.ndim), node.ndim + 1])
    return reduction(kind, reduce(kind, pieces, [node.ndim + 1]), (0,), target)


def lower_reduce(node: Node, target: Target) -> Node:
    x, kind, axes = node.args[0], node.attrs["kind"], node.attrs["axes"]
    if not kind.startswith("arg"):
        return (over_windows if x.op == "skew" else reduction)(kind, x, axes, target)
    # The first position that holds the extreme; a row's two passes fuse into one kernel.
    kept_shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    hit = apply("equal", x, reshape(reduction(kind[3:], x, axes, target), kept_shape))
    if x.dtype in FLOATS:
        hit = hit | apply("isnan", x)
    positions = reshape(
        iota((reduced_count(node),), 0), tuple(n if a in axes else 1 for a, n in enumerate(x.shape))
    )
    return reduction("min", where(hit, broadcast(positions, x.shape), neutral("min", I32)), axes, target)


def running_sum(x: Node, axis: int, target: Target) -> Node:
    length, longest = x.shape[axis], longest_scan(math.prod(x.shape[axis + 1 :]) == 1)
    if length <= longest:
        return Node("scan", (x,), x.shape, x.dtype, axis=axis)
    parts, longest = _even_parts(length, -(-length // longest), longest)
    pieces = reshape(pad(x, axis, 0, parts * longest - length), replaced(x.shape, axis, parts, longest))
    before = pad(running_sum(reduction("sum", pieces, (axis + 1,), target), axis, target), axis, 1, -1)
    sums = running_sum(pieces, axis + 1, target) + reshape(before, replaced(x.shape, axis, parts, 1))
    return slice_axis(reshape(sums, replaced(x.shape, axis, parts * longest)), axis, 0, length)
