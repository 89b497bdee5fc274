"""Rewrites scatters without float atomics: as comparisons, as sums in shared memory, or by sorting."""

import math
from itertools import accumulate

from tpx.compiler.kinds import LEAVES, SHORT_REDUCTION, stored
from tpx.compiler.lower_bins import binned
from tpx.compiler.lower_concat import joined
from tpx.compiler.lower_reductions import is_turned, reduction
from tpx.compiler.lower_sorting import in_order
from tpx.dtypes import I32
from tpx.ir.indexing import clamped, flat_positions, gather
from tpx.ir.movement import replaced, reshape, slice_axis, transpose
from tpx.ir.node import Node, apply, broadcast, constant, where
from tpx.ir.reduction import reduce
from tpx.ir.sources import iota
from tpx.kernels.scatter import FAN, NEIGHBOURS, bin_tile
from tpx.target import Target

SORTING_LEVELS = 12  # what sorting costs at the least
WIDE_ROW = 32  # elements, from which a row costs no more for lying anywhere


def _is_cheap_to_compare(length: int, count: int, lines: int, levels: int, target: Target) -> bool:
    """Whether comparing every index with every place beats a way that takes so many levels."""
    seconds = 4 * length * count * lines / target.operations_per_second
    return min(length, count) <= SHORT_REDUCTION or seconds <= levels * target.level_seconds


def _segments(index: Node, count: int, target: Target) -> tuple[Node, Node, Node]:
    """`index` sorted, the order that does so, and where in it each of 0 to `count` begins."""
    row = reshape(clamped(index, count - 1), (1, index.size))
    keys, order = (reshape(x, (index.size,)) for x in in_order(row, target, (count - 1).bit_length()))
    wanted, below = iota((count + 1,), 0), constant(0, I32, (count + 1,))
    for bit in reversed(range(index.size.bit_length())):
        probe = below + (1 << bit)
        below = where((probe <= index.size) & (gather(keys, probe - 1) < wanted), probe, below)
    return keys, order, stored(below)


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


def _in_runs(x: Node) -> Node:
    """The whole runs of `FAN` along the first axis."""
    runs = x.shape[0] // FAN
    return reshape(slice_axis(x, 0, 0, runs * FAN), (runs, FAN, *x.shape[1:]))


def _sorted_sums(rows: Node, index: Node, count: int, target: Target) -> Node:
    """For more than `FAN` rows [length, width], and an index for each."""
    keys, order, bounds = _segments(index, count, target)
    # A branch is of use only if all its leaves go to one sum. The others read row 0, which the cache holds.
    useful = apply("equal", *(slice_axis(_in_runs(keys), 1, end, 1) for end in (0, FAN - 1)))
    levels = [stored(reduce("sum", gather(rows, where(useful, _in_runs(order), 0)), [1]))]
    while levels[-1].shape[0] > FAN:
        levels.append(stored(reduce("sum", _in_runs(levels[-1]), [1])))
    branches = stored(joined(levels, 0, target)) if len(levels) > 1 else levels[0]
    starts = tuple(accumulate((level.shape[0] for level in levels[:-1]), initial=0))
    operands = gather(rows, order), branches, bounds
    return Node("range_sum", operands, (count, rows.shape[1]), rows.dtype, starts=starts)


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
    elif is_shared:
        sums = _sorted_sums(_as_rows(lines), index, count, target)
        sums = transpose(reshape(sums, (count, outer, inner)), (1, 0, 2))
    else:
        places = flat_positions(node.shape, broadcast(clamped(index, count - 1), terms.shape), axis)
        sums = _sorted_sums(_as_rows(reshape(terms, (1, terms.size, 1))), places, node.size, target)
    return reshape(sums, node.shape)
