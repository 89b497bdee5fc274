"""Rewrites sums by index whose lines of results fit in shared memory."""

from tpx.compiler.lower_reductions import reduction
from tpx.ir.movement import pad, reshape
from tpx.ir.node import Node
from tpx.kernels.scatter import bin_tile
from tpx.target import Target


def binned(terms: Node, index: Node, count: int, target: Target) -> Node:
    """A `segment_sum` along the middle one of three axes, for which `bin_tile` must find a tile."""
    tile = bin_tile(terms.shape, count, terms.dtype, target)
    assert tile
    outer, length, inner = terms.shape
    parts = -(-length // tile.longest)
    part = -(-length // parts)
    operands = tuple(
        reshape(pad(x, 1, 0, parts * part - length), (outer * parts, part, inner)) for x in (terms, index)
    )
    sums = Node("bins", operands, (outer * parts, count, inner), terms.dtype, lines=tile.lines)
    return reduction("sum", reshape(sums, (outer, parts, count, inner)), (1,), target)
