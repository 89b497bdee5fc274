"""Describes a contraction as a `Problem`: all that the choice of its kernel depends on."""

import itertools
import math
from typing import NamedTuple

from tpx.compiler import packing
from tpx.compiler.strides import how_it_lies, lines_touched, taps_first, vector_label
from tpx.dtypes import F32
from tpx.ir.contraction import contract, extents, has_empty_windows, linked_labels, roles, unlinked
from tpx.ir.node import Node
from tpx.kernels.candidates import LONGEST_LOOP
from tpx.kernels.tiling import LEAST_SPLIT_DEPTH, Problem
from tpx.target import Target

SHORT_DEPTH = 4  # terms that are unrolled into whatever reads the product
THIN = 2  # rows or columns that leave nothing for a tile to reuse
FEW_FILTERS, SMALL_FILTER = 6, 128  # for which finding the windows costs a tile more than multiplying does
TINY_MATRIX = 8  # rows, columns and terms, which one thread for each result does best
MANY = 1 << 15  # windows of such filters, or results of tiny matrices
REPACKING_LEVELS = 4  # a convolution that takes longer gains from a level that repacks its filters
MOST_PADDING = 1 / 6  # of channels, to make whole vectors of them
WHOLE_BATCH = 16  # images, that a filter's gradient packs with no padding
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
    least, most = sorted(problem[1:3])
    if problem.linked:
        small = least <= FEW_FILTERS and problem.depth <= SMALL_FILTER and most >= MANY
    else:
        small = max(most, problem.depth) <= TINY_MATRIX and problem.batch * most * least >= MANY
    return small or problem.depth <= SHORT_DEPTH or least <= THIN


def bare_problem(node: Node) -> Problem:
    """Only the sizes."""
    plain = unlinked(node)
    sizes = extents(plain)
    batch, rows, columns, depth = (math.prod(sizes[x] for x in role) for role in roles(plain.attrs["labels"]))
    return Problem(batch, rows, columns, depth, linked=len(node.attrs["links"]), pieces=(0, 0))


def problem_of(case: Case, target: Target, precision: str) -> Problem:
    node, problem = case.node, bare_problem(case.node)
    if is_reduction(problem):
        return problem
    filters = _repacked_filters(case, problem, target)
    problem = problem._replace(
        lies=(how_it_lies(node, 0, filters), how_it_lies(node, 1, filters)),
        prepared="".join(itertools.compress("ab", case.prepared)),
        filters="" if filters is None else "ab"[filters],
        lines=lines_touched(node, filters),
    )
    if not target.matrix or node.dtype != F32 or target.max_bindings < MATRIX_BUFFERS:
        return problem
    first, second = (packing.pieces(x, precision) for x in node.args)
    halves = (first, second) == (1, 1)
    if problem.depth < LEAST_SPLIT_DEPTH and not halves:
        return problem
    pending = (x for x, prepared in zip(node.args, case.prepared, strict=True) if not prepared)
    packed = sum(x.size for x in pending if packing.as_half(x) is None)
    packable = (halves or problem.depth >= packing.LEAST_DEPTH) and packing.vector_labels(node, precision)
    splits = _most_splits(node, problem)
    empty_splits = splits is not None and splits * LONGEST_LOOP < problem.depth
    return problem._replace(
        pieces=(first, second),
        packed_elements=packed if packable else None,
        packs_terms=packing.term_label(node, precision) is not None,
        empty_windows=has_empty_windows(node) or empty_splits,
        most_splits=splits if splits and extents(node)[taps_first(node)[-1]] % WHOLE_BATCH == 0 else 0,
    )


def _most_splits(node: Node, problem: Problem) -> int | None:
    """Of a filter's gradient, such that the first split of its terms meets more than padding."""
    for link in node.attrs["links"][:1]:
        if link.tap in node.attrs["labels"][2]:
            reach: int = extents(node)[link.narrow] * link.stride
            return (reach - 1) // link.padding if link.padding > 0 else problem.depth
    return None


def is_long(problem: Problem, target: Target) -> bool:
    return math.prod(problem[:4]) > REPACKING_LEVELS * target.level_seconds * target.operations_per_second


def _repacked_filters(case: Case, problem: Problem, target: Target) -> int | None:
    """Which operand is a convolution's filters that are worth laying out with their taps first."""
    node, summed = case.node, taps_first(case.node)
    channels = extents(node)[summed[-1]]
    if not problem.linked or summed[-1] in linked_labels(node) or -channels % 4 > MOST_PADDING * channels:
        return None
    for side, own in enumerate(node.attrs["labels"][:2]):
        # Where the other operand has its channels last, any other order would scatter its loads.
        channels_last = vector_label(node, 1 - side) == summed[-1]
        if set(summed) <= set(own) and (case.prepared[side] or channels_last or is_long(problem, target)):
            return side
    return None
