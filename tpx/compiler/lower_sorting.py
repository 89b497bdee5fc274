"""Rewrites sorting, and the scatters that are built on it so that no two threads write one element."""

import math
from itertools import accumulate

from tpx.compiler.kinds import stored
from tpx.compiler.lower_concat import joined
from tpx.compiler.lower_reductions import reduction
from tpx.dtypes import F32, FLOATS, I32
from tpx.ir.indexing import clamped, gather
from tpx.ir.movement import pad, reshape, slice_axis
from tpx.ir.node import Node, apply, bitcast, cast, constant, where
from tpx.ir.reduction import reduce
from tpx.ir.sources import iota
from tpx.kernels.ordered import FAN, SORT_BLOCK
from tpx.target import Target

LARGEST = 2**31 - 1
SORTING_LEVELS = 12  # what sorting costs at the least
FEW_SEGMENTS = 16


def _keys(x: Node) -> Node:
    """Integers in the order of `x`, with NaN last and both zeros alike."""
    if x.dtype not in FLOATS:
        return cast(x, I32)
    bits = bitcast(cast(x, F32), I32)
    return where(apply("isnan", x), LARGEST, where(bits < 0, -(bits & LARGEST), bits))


def _sorted(keys: Node) -> tuple[Node, Node]:
    """The keys in order along the last axis, and where each came from."""
    pairs, run = Node("sort_blocks", (keys,), (*keys.shape, 2), I32), SORT_BLOCK
    while run < keys.shape[-1]:
        pairs, run = Node("merge", (pairs,), pairs.shape, I32, run=run), 2 * run
    first, second = (reshape(slice_axis(pairs, keys.ndim, i, 1), keys.shape) for i in range(2))
    return first, second


def _first_in_order(keys: Node, count: int) -> Node:
    """Where the `count` least keys are. Of a long row, only each block's own first ones go any further."""
    *rows, length = keys.shape
    if length <= SORT_BLOCK or 4 * count > SORT_BLOCK:
        return slice_axis(_sorted(keys)[1], len(rows), 0, count)
    blocks = (*rows, -(-length // SORT_BLOCK))
    padded = reshape(pad(keys, len(rows), 0, -length % SORT_BLOCK, LARGEST), (*blocks, SORT_BLOCK))
    least, places = (slice_axis(x, len(blocks), 0, count) for x in _sorted(padded))
    places, left = places + iota(places.shape, len(rows)) * SORT_BLOCK, blocks[-1] * count
    chosen = _first_in_order(reshape(least, (*rows, left)), count)
    row_starts = reshape(iota((math.prod(rows),), 0) * left, (*rows, 1))
    return gather(reshape(places, (places.size,)), chosen + row_starts)


def lower_argsort(node: Node, _: Target) -> Node:
    keys = _keys(node.args[0])
    return _first_in_order(~keys if node.attrs["descending"] else keys, node.shape[-1])


def _segments(index: Node, count: int) -> tuple[Node, Node]:
    """The order that sorts `index`, and where in it each of 0 to `count` begins."""
    keys, order = _sorted(clamped(index, count - 1))
    wanted, below = iota((count + 1,), 0), constant(0, I32, (count + 1,))
    for bit in reversed(range(index.size.bit_length())):
        probe = below + (1 << bit)
        below = where((probe <= index.size) & (gather(keys, probe - 1) < wanted), probe, below)
    return order, stored(below)


def _matches(index: Node, count: int, width: int, target: Target) -> Node | None:
    """Which `index[j]` equal which r, as [count, j], if comparing them all is cheaper than sorting."""
    seconds = 4 * count * index.size * width / target.operations_per_second
    if count > FEW_SEGMENTS and seconds > SORTING_LEVELS * target.level_seconds:
        return None
    return apply("equal", iota((count, index.size), 0), clamped(index, count - 1))


def lower_last_writer(node: Node, target: Target) -> Node:
    index, count = node.args[0], node.size
    if matches := _matches(index, count, 1, target):
        return reduction("max", where(matches, iota(matches.shape, 1), -1), (1,), target)
    order, bounds = _segments(index, count)
    low, high = slice_axis(bounds, 0, 0, count), slice_axis(bounds, 0, 1, count)
    return where(low < high, gather(order, high - 1), -1)


def lower_segment_sum(node: Node, target: Target) -> Node:
    (rows, index), count, width = node.args, node.shape[0], math.prod(node.shape[1:])
    rows = reshape(rows, (index.size, width))
    if matches := _matches(index, count, width, target):
        chosen = where(reshape(matches, (*matches.shape, 1)), rows, 0)
        return reshape(reduction("sum", chosen, (1,), target), node.shape)

    order, bounds = _segments(index, count)
    levels = [gather(rows, order)]
    while (length := levels[-1].shape[0]) > FAN:
        blocks = reshape(pad(levels[-1], 0, 0, -length % FAN), (-(-length // FAN), FAN, width))
        levels.append(stored(reduce("sum", blocks, [1])))
    starts = tuple(accumulate((level.shape[0] for level in levels[:-1]), initial=0))
    return Node(
        "range_sum", (stored(joined(levels, 0, target)), bounds), node.shape, node.dtype, starts=starts
    )
