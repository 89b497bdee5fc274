"""Finds the ranges of sorted keys, and sums ranges of rows."""

from itertools import accumulate

from tpx.compiler.kinds import stored
from tpx.compiler.lower_concat import joined
from tpx.dtypes import I32
from tpx.ir.indexing import gather
from tpx.ir.movement import reshape, slice_axis
from tpx.ir.node import Node, constant, where
from tpx.ir.reduction import reduce
from tpx.ir.sources import iota
from tpx.kernels.scatter import FAN
from tpx.target import Target


def range_bounds(keys: Node, ranges: int, width: int) -> Node:
    """The flat positions in keys [lines, length] at which each line's `ranges` begin, and the last one ends.

    A range holds `width` values of the key.
    """
    (lines, length), flat = keys.shape, reshape(keys, (keys.size,))
    number = iota((lines * ranges + 1,), 0)
    line = number // ranges
    wanted, line_start = (number - line * ranges) * width, line * length
    below = constant(0, I32, number.shape)
    for bit in reversed(range(length.bit_length())):
        probe = below + (1 << bit)
        below = where((probe <= length) & (gather(flat, line_start + probe - 1) < wanted), probe, below)
    return stored(line_start + below)


def in_runs(x: Node) -> Node:
    """The whole runs of `FAN` along the first axis."""
    runs = x.shape[0] // FAN
    return reshape(slice_axis(x, 0, 0, runs * FAN), (runs, FAN, *x.shape[1:]))


def range_sums(rows: Node, bounds: Node, target: Target, runs: Node | None = None) -> Node:
    """The sums of the rows from each bound to the next. `runs` may stand in for `in_runs(rows)`."""
    levels: list[Node] = []
    while (top := levels[-1] if levels else rows).shape[0] > FAN:
        levels.append(stored(reduce("sum", runs if runs and not levels else in_runs(top), [1])))
    branches = stored(joined(levels, 0, target)) if len(levels) > 1 else top
    starts = tuple(accumulate((level.shape[0] for level in levels), initial=0))[:-1]
    shape = bounds.size - 1, rows.shape[1]
    return Node("range_sum", (rows, branches, bounds), shape, rows.dtype, starts=starts)
