"""Kernels that add values up by their indices, with the same bits on every run."""

from typing import NamedTuple

from tpx.dtypes import F32, DType, Shape
from tpx.kernels import accessors
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import Index, unflatten, variable
from tpx.kernels.reduce import power_of_two_above, power_of_two_below
from tpx.kernels.scalars import GLSL_TYPES
from tpx.target import Target

THREADS = 128  # which every device allows
MOST_THREADS = 512
MOST_HELD = 16  # terms of one thread, which bounds those of one sum as the fixed point needs
NEIGHBOURS = 8  # lines of a workgroup, when lines lie side by side in memory
TILE_TERMS = 1024  # enough work for a workgroup
FAN = 16  # rows under each node of the tree that `range_sum` climbs


class BinTile(NamedTuple):
    """The lines whose sums one workgroup keeps in shared memory."""

    lines: int
    longest: int  # line that it can take


def sums_that_fit(dtype: DType, target: Target) -> int:
    return target.shared_bytes // (8 if dtype == F32 else 4)


def most_terms(target: Target) -> int:
    return min(MOST_THREADS, target.max_threads) * MOST_HELD


def bin_tile(shape: Shape, count: int, dtype: DType, target: Target) -> BinTile | None:
    """For terms [outer, length, inner] that go into `count` sums a line. None if not even one line fits."""
    outer, length, inner = shape
    if not (fitting := sums_that_fit(dtype, target) // count):
        return None
    wanted = min(TILE_TERMS // max(length, count), outer * inner // target.cores)
    lines = power_of_two_below(min(max(wanted, min(inner, NEIGHBOURS)), fitting))
    return BinTile(lines, most_terms(target) // lines)


def bins(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    (terms, index), lines = node.args, node.attrs["lines"]
    (outer, length, inner), count = terms.shape, node.shape[1]
    threads = power_of_two_above(lines * max(length, count) / (MOST_HELD if target.software else 8))
    threads = min(max(threads, THREADS), MOST_THREADS, target.max_threads)
    line_outer, line_inner = unflatten(variable("line", outer * inner), (outer, inner))
    term, sum_ = ([(line_outer, variable("place", n), line_inner)] for n in (length, count))
    return shader(
        "bins.comp",
        buffers,
        threads,
        -(-outer * inner // lines),
        f"{outer * inner}×{length} into {count}",
        scalar=GLSL_TYPES[node.dtype],
        all_lines=outer * inner,
        lines=lines,
        length=length,
        count=count,
        held=-(-lines * length // threads),
        across=inner > 1,
        fetch_term=accessors.fetch_values(group, buffers, terms, term),
        fetch_index=accessors.fetch_values(group, buffers, index, term),
        finish=accessors.finish(group, buffers, sum_),
    )


def range_sum(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    (leaves, branches, bounds), (ranges, columns) = node.args, node.shape
    # A thread follows its range once for several columns: one vector, or else a few that lie apart.
    width, run = (4, 1) if columns % 4 == 0 else (1, min(columns, 4))
    vectors = columns // width
    team = -(-vectors // run)
    # Several ranges in a workgroup share the cache, which matters to an epilogue that reads across them.
    threads = min(MOST_THREADS, target.max_threads) if ranges * team > target.busy_threads else THREADS

    def indices(rows: int) -> list[Index]:
        return [(variable("row", rows), variable("vector", vectors) * width + i) for i in range(width)]

    return shader(
        "range_sum.comp",
        buffers,
        threads,
        -(-ranges * team // threads),
        f"{ranges} ranges",
        scalar=GLSL_TYPES[node.dtype],
        ranges=ranges,
        team=team,
        run=run,
        width=width,
        vectors=vectors,
        starts=node.attrs["starts"],
        fan=FAN,
        fetches={
            name: accessors.fetch_values(group, buffers, x, indices(x.shape[0]))
            for name, x in (("leaf", leaves), ("branch", branches))
        },
        fetch_bound=accessors.fetch(group, buffers, bounds),
        finish=accessors.finish(group, buffers, indices(ranges)),
    )
