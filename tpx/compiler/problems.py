"""Describes a contraction as a `Problem`: all that the choice of its kernel depends on."""

import itertools
import math
from typing import NamedTuple

from tpx.compiler import packing
from tpx.compiler.lower_reductions import memory_order
from tpx.dtypes import F32
from tpx.ir.contraction import contract, extents, linked_labels, roles, unlinked
from tpx.ir.node import Node
from tpx.kernels.tiling import LEAST_SPLIT_DEPTH, Problem
from tpx.target import Target

SHORT_DEPTH = 4  # terms that are unrolled into whatever reads the product
THIN = 2  # rows or columns that leave nothing for a tile to reuse
REPACKING_LEVELS = 4  # a convolution that takes longer gains from a level that repacks its filters
MOST_PADDING = 1 / 6  # of channels, to make whole vectors of them
MATRIX_BUFFERS = 12  # both operands in all their forms, and a small epilogue


class Case(NamedTuple):
    """An oriented contraction, and which of its operands are computed ahead, so that packing them is free."""

    node: Node
    prepared: tuple[bool, ...]


def oriented(node: Node) -> Node:
    """The same contraction, with the operand second whose labels are innermost in the result."""
    a, b, result = node.attrs["labels"]
    labels = unlinked(node).attrs["labels"]
    innermost = next((x for x, n in zip(result[::-1], node.shape[::-1], strict=True) if n > 1), "")
    if not innermost or innermost in labels[1]:
        return node
    return contract(node.args[1], node.args[0], (b, a, result), node.shape, node.attrs["links"])


def is_reduction(problem: Problem) -> bool:
    return problem.depth <= SHORT_DEPTH or min(problem.rows, problem.columns) <= THIN


def problem_of(case: Case, target: Target, precision: str) -> Problem:
    node, plain = case.node, unlinked(case.node)
    sizes = extents(plain)
    batch, rows, columns, depth = (math.prod(sizes[x] for x in role) for role in roles(plain.attrs["labels"]))
    problem = Problem(batch, rows, columns, depth, linked=len(node.attrs["links"]), pieces=(0, 0))
    if is_reduction(problem):
        return problem
    filters = _repacked_filters(case, problem, target)
    problem = problem._replace(
        lies=(_lies(node, 0, filters), _lies(node, 1, filters)),
        prepared="".join(itertools.compress("ab", case.prepared)),
        filters="" if filters is None else "ab"[filters],
    )
    if not target.matrix or node.dtype != F32 or target.max_bindings < MATRIX_BUFFERS:
        return problem
    first, second = (packing.pieces(x, precision) for x in node.args)
    halves = (first, second) == (1, 1)
    if depth < LEAST_SPLIT_DEPTH and not halves:
        return problem
    pending = (x for x, prepared in zip(node.args, case.prepared, strict=True) if not prepared)
    packed = sum(x.size for x in pending if packing.as_half(x) is None)
    packable = (halves or depth >= packing.LEAST_DEPTH) and packing.vector_labels(node, precision)
    return problem._replace(
        pieces=(first, second),
        packed_elements=packed if packable else None,
        packs_terms=packing.term_label(node, precision) is not None,
    )


def is_long(problem: Problem, target: Target) -> bool:
    return math.prod(problem[:4]) > REPACKING_LEVELS * target.level_seconds * target.operations_per_second


def _slides(node: Node, side: int) -> bool:
    """Whether the operand is read through windows."""
    return unlinked(node).args[side] is not node.args[side]


def taps_first(node: Node) -> str:
    """The summed labels with channels last, so that four terms lie in one tap and share their masks."""
    summed, linked = roles(unlinked(node).attrs["labels"]).summed, linked_labels(node)
    return "".join(sorted(summed, key=lambda label: label not in linked))


def _repacked_filters(case: Case, problem: Problem, target: Target) -> int | None:
    """Which operand is a convolution's filters that are worth laying out with their taps first."""
    node, summed = case.node, taps_first(case.node)
    channels = extents(node)[summed[-1]]
    if not problem.linked or summed[-1] in linked_labels(node) or -channels % 4 > MOST_PADDING * channels:
        return None
    for side, own in enumerate(node.attrs["labels"][:2]):
        if set(summed) <= set(own) and (case.prepared[side] or is_long(problem, target)):
            return side
    return None


def _lies(node: Node, side: int, filters: int | None) -> str:
    x, own = node.args[side], node.attrs["labels"][side]
    axis = next((axis for axis in reversed(memory_order(x)) if x.shape[axis] > 1), x.ndim - 1)
    in_vectors = x.shape[axis] % 4 == 0 and own[axis] not in linked_labels(node)
    if _slides(node, side):
        return "taps" if filters is None else "channels" if in_vectors else "planes"
    if side == filters or (in_vectors and own[axis] in node.attrs["labels"][2]):
        return "rows"
    return "terms" if in_vectors else "single"
