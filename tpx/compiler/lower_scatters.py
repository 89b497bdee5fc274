"""Rewrites scatters without float atomics: as comparisons, as sums in shared memory, or by sorting."""

import math

from tpx.compiler.axis_order import is_turned
from tpx.compiler.kinds import LEAVES, SHORT_REDUCTION, stored
from tpx.compiler.lower_bins import binned
from tpx.compiler.lower_buckets import bucket_sums
from tpx.compiler.lower_ranges import in_runs, range_bounds, range_sums
from tpx.compiler.lower_reductions import reduction
from tpx.compiler.lower_sorting import SORTING_LEVELS, in_order
from tpx.ir.indexing import clamped, gather
from tpx.ir.movement import replaced, reshape, slice_axis, transpose
from tpx.ir.node import Node, apply, broadcast, where
from tpx.ir.sources import iota
from tpx.kernels.scatter import FAN, NEIGHBOURS, bin_tile
from tpx.target import Target

SHARED_SORT = 4  # lines, from which it pays to sort the index that they share
WIDE_ROW = 32  # elements, from which a row costs no more for lying anywhere


def _is_cheap_to_compare(length: int, count: int, lines: int, levels: int, target: Target) -> bool:
    """Whether comparing every index with every place beats a way that takes so many levels."""
    seconds = 4 * length * count * lines / target.operations_per_second
    return min(length, count) <= SHORT_REDUCTION or seconds <= levels * target.level_seconds


def _segments(index: Node, count: int, target: Target) -> tuple[Node, Node, Node]:
    """`index` sorted, the order that does so, and where in it each of 0 to `count` begins."""
    row = reshape(clamped(index, count - 1), (1, index.size))
    keys, order = in_order(row, target, range((count - 1).bit_length()))
    return reshape(keys, (index.size,)), reshape(order, (index.size,)), range_bounds(keys, count, 1)


def lower_last_writer(node: Node, target: Target) -> Node:
    index, count = node.args[0], node.size
    if _is_cheap_to_compare(index.size, count, 1, SORTING_LEVELS, target):
        matches = apply("equal", iota((count, index.size), 0), clamped(index, count - 1))
        return reduction("max", where(matches, iota(matches.shape, 1), -1), (1,), target)
    _, order, bounds = _segments(index, count, target)
    low, high = slice_axis(bounds, 0, 0, count), slice_axis(bounds, 0, 1, count)
    return where(low < high, gather(order, high - 1), -1)


def _compared(terms: Node, index: Node, count: int, axis: int, target: Target) -> Node:
    terms, index = (reshape(x, replaced(x.shape, axis, 1, x.shape[axis])) for x in (terms, index))
    matches = apply("equal", iota(replaced(index.shape, axis, count), axis), clamped(index, count - 1))
    return reduction("sum", where(matches, terms, 0), (axis + 1,), target)


def _sorted_sums(rows: Node, index: Node, count: int, target: Target) -> Node:
    """For more than `FAN` rows [length, width], and an index for each."""
    keys, order, bounds = _segments(index, count, target)
    # A branch is of use only if all its leaves go to one sum. The others read row 0, which the cache holds.
    useful = apply("equal", *(slice_axis(in_runs(keys), 1, end, 1) for end in (0, FAN - 1)))
    return range_sums(gather(rows, order), bounds, target, gather(rows, where(useful, in_runs(order), 0)))


def _as_rows(terms: Node) -> Node:
    """Terms [outer, length, inner] as rows [length, outer * inner] that can be fetched in any order."""
    outer, length, inner = terms.shape
    source = terms
    while source.op == "reshape":
        source = source.args[0]
    if outer == 1 and not is_turned(terms) and (inner >= WIDE_ROW or source.op in LEAVES):
        return reshape(terms, (length, inner))
    return stored(reshape(transpose(terms, (1, 0, 2)), (length, outer * inner)))


def lower_segment_sum(node: Node, target: Target) -> Node:
    (terms, index), axis = node.args, node.attrs["axis"]
    outer, inner = math.prod(node.shape[:axis]), math.prod(node.shape[axis + 1 :])
    length, count, is_shared = terms.shape[axis], node.shape[axis], index.size == terms.shape[axis]
    tile = bin_tile((outer, length, inner), count, node.dtype, target)
    whole_rows = is_shared and outer == 1 and inner >= WIDE_ROW
    if tile and whole_rows and (tile.lines < NEIGHBOURS or tile.longest < min(length, 4 * count)):
        tile = None  # it would read slivers of the rows, or write nearly as many partial sums as terms
    if _is_cheap_to_compare(length, count, outer * inner, 1 if tile else SORTING_LEVELS, target):
        return _compared(terms, index, count, axis, target)

    lines = reshape(terms, (outer, length, inner))
    if tile:
        sums = binned(lines, reshape(broadcast(index, terms.shape), lines.shape), count, target)
    elif is_shared and outer * inner >= SHARED_SORT:
        sums = _sorted_sums(_as_rows(lines), index, count, target)
        sums = transpose(reshape(sums, (count, outer, inner)), (1, 0, 2))
    else:
        places = reshape(broadcast(clamped(index, count - 1), terms.shape), lines.shape)
        places = places * inner + iota(lines.shape, 2) if inner > 1 else places
        flat = outer, length * inner
        sums = bucket_sums(reshape(terms, flat), reshape(places, flat), count * inner, target)
    return reshape(sums, node.shape)
