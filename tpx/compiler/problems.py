"""Describes a contraction as a `Problem`: all that the choice of its kernel depends on."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tpx.compiler import packing
from tpx.compiler.lower_reductions import memory_order
from tpx.dtypes import F32
from tpx.ir.contraction import Roles, contract, extents, linked_labels, roles, unlinked
from tpx.ir.node import Node
from tpx.kernels.tiling import LEAST_SPLIT_DEPTH, Problem
from tpx.target import Target

SHORT_DEPTH = 4  # terms that are unrolled into whatever reads the product
THIN = 2  # rows or columns that leave nothing for a tile to reuse
FEW_FILTERS, SMALL_FILTER = 6, 128  # for which finding the windows costs a tile more than multiplying does
TINY_MATRIX = 8  # rows, columns and terms, which one thread for each result does best
MANY = 1 << 15  # windows of such filters, or results of tiny matrices
REPACKING_LEVELS = 4  # a convolution that takes longer gains from a level that repacks its filters
MOST_PADDING = 1 / 6  # of channels, to make whole vectors of them
MATRIX_BUFFERS = 12  # both operands in all their forms, and a small epilogue
LINE = 32  # float32s that a cache serves at once
SAMPLED_LOADS = 16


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
        lies=(_lies(node, 0, filters), _lies(node, 1, filters)),
        prepared="".join(itertools.compress("ab", case.prepared)),
        filters="" if filters is None else "ab"[filters],
        lines=_lines(node, filters),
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
    return problem._replace(
        pieces=(first, second),
        packed_elements=packed if packable else None,
        packs_terms=packing.term_label(node, precision) is not None,
    )


def is_long(problem: Problem, target: Target) -> bool:
    return math.prod(problem[:4]) > REPACKING_LEVELS * target.level_seconds * target.operations_per_second


def _sliding_side(node: Node) -> int | None:
    """The operand that is read through windows."""
    return next((side for side, x in enumerate(unlinked(node).args) if x is not node.args[side]), None)


def _vector_label(node: Node, side: int) -> str:
    """The label along which an operand lies in whole vectors, or none."""
    x, own = node.args[side], node.attrs["labels"][side]
    axis = next((axis for axis in reversed(memory_order(x)) if x.shape[axis] > 1), x.ndim - 1)
    return own[axis] if x.shape[axis] % 4 == 0 and own[axis] not in linked_labels(node) else ""


def _taps_first(node: Node) -> str:
    """The summed labels with channels last, so that four terms lie in one tap and share their masks."""
    summed, linked = roles(unlinked(node).attrs["labels"]).summed, linked_labels(node)
    return "".join(sorted(summed, key=lambda label: label not in linked))


def ordered_roles(node: Node, repacks: bool) -> Roles:
    """In the order in which a kernel counts them, which follows the windows' channels where it can."""
    order, side = roles(unlinked(node).attrs["labels"]), _sliding_side(node)
    last = "" if side is None else _vector_label(node, side)
    rows, columns = ("".join(sorted(role, key=lambda label: label == last)) for role in order[1:3])
    return Roles(order.batch, rows, columns, _taps_first(node) if repacks else order.summed)


def _repacked_filters(case: Case, problem: Problem, target: Target) -> int | None:
    """Which operand is a convolution's filters that are worth laying out with their taps first."""
    node, summed = case.node, _taps_first(case.node)
    channels = extents(node)[summed[-1]]
    if not problem.linked or summed[-1] in linked_labels(node) or -channels % 4 > MOST_PADDING * channels:
        return None
    for side, own in enumerate(node.attrs["labels"][:2]):
        channels_last = (
            _vector_label(node, 1 - side) == summed[-1]
        )  # then any other order would scatter its loads
        if set(summed) <= set(own) and (case.prepared[side] or channels_last or is_long(problem, target)):
            return side
    return None


def _lies(node: Node, side: int, filters: int | None) -> str:
    label = _vector_label(node, side)
    is_free = bool(label) and label in node.attrs["labels"][2]
    if side == _sliding_side(node):
        return "across" if is_free else "taps" if filters is None else "channels" if label else "planes"
    return "rows" if side == filters or is_free else "terms" if label else "single"


def _steps(node: Node, side: int) -> dict[str, int]:
    """How far each label of an operand's windows moves through memory."""
    x, own, steps, step = node.args[side], node.attrs["labels"][side], {}, 1
    for axis in reversed(memory_order(x)):
        steps[own[axis]], step = step, step * x.shape[axis]
    for link in node.attrs["links"]:
        if link.wide in own:
            steps |= {link.narrow: steps[link.wide] * link.stride, link.tap: steps[link.wide] * link.dilation}
        elif link.narrow in own:
            steps |= {link.wide: steps[link.narrow], link.tap: -steps[link.narrow]}
    return steps


def _lines(node: Node, filters: int | None) -> int:
    """`Problem.lines`, as the mean of the first few loads."""
    if (side := _sliding_side(node)) is None or _lies(node, side, filters) in ("channels", "across"):
        return 0
    order, steps, sizes = ordered_roles(node, filters is not None), _steps(node, side), extents(node)
    offsets = np.zeros((8 * SAMPLED_LOADS, 4), int)
    for labels, places in (
        (order[1 + side], np.arange(len(offsets))[:, None]),
        (order.summed, np.arange(4) * 4),
    ):
        for label in reversed(labels):
            places, place = np.divmod(places, sizes[label])
            offsets += place * steps[label]
    lines = np.sort(offsets.reshape(SAMPLED_LOADS, -1) // LINE)
    return 1 + round(np.count_nonzero(np.diff(lines)) / SAMPLED_LOADS)
