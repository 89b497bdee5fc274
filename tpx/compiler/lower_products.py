"""Chooses how each contraction runs: as a reduction, on threads, or on the matrix units."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from tpx.compiler import packing
from tpx.compiler.kinds import stored
from tpx.compiler.lower_reductions import memory_order, over_windows, reduction
from tpx.dtypes import F16, F32, Shape
from tpx.ir.contraction import contract, extents, linked_labels, roles, unlinked, unlinked_operand
from tpx.ir.movement import inverse_order, reshape, transpose
from tpx.ir.node import Node, cast
from tpx.ir.table import ELEMENTWISE
from tpx.kernels import product_cost
from tpx.kernels.candidates import candidates
from tpx.kernels.chain_plan import WIDEST
from tpx.kernels.tiling import LEAST_SPLIT_DEPTH, Problem, Tiling
from tpx.target import Target

SHORT_DEPTH = 4  # terms that are unrolled into whatever reads the product
THIN = 2  # rows or columns that leave nothing for a tile to reuse
REPACKING_LEVELS = 4  # a convolution that takes longer gains from a level that repacks its filters
MOST_PADDING = 1 / 6  # of channels, to make whole vectors of them
MATRIX_BUFFERS = 12  # both operands in all their forms, and a small epilogue


class Choices(NamedTuple):
    """What decides a product's kernel, besides the product."""

    target: Target
    precision: str
    tuned: Mapping[Problem, Tiling]
    met: dict[Problem, "Case"]  # filled while compiling, for the tuner


class Case(NamedTuple):
    """An oriented contraction, and which of its operands are computed ahead, so that packing them is free."""

    node: Node
    prepared: tuple[bool, ...]


@functools.lru_cache(maxsize=1024)
def likely_best(problem: Problem, target: Target) -> Tiling:
    tilings = candidates(problem, target, likely=True)
    return min(tilings, key=lambda tiling: product_cost.seconds(problem, tiling, target))


def oriented(node: Node) -> Node:
    """The same contraction, with the operand second whose labels are innermost in the result."""
    a, b, result = node.attrs["labels"]
    labels = unlinked(node).attrs["labels"]
    innermost = next((x for x, n in zip(result[::-1], node.shape[::-1], strict=True) if n > 1), "")
    if not innermost or innermost in labels[1]:
        return node
    return contract(node.args[1], node.args[0], (b, a, result), node.shape, node.attrs["links"])


def _is_reduction(problem: Problem) -> bool:
    return problem.depth <= SHORT_DEPTH or min(problem.rows, problem.columns) <= THIN


def problem_of(case: Case, choices: Choices) -> Problem:
    node, plain, target = case.node, unlinked(case.node), choices.target
    sizes = extents(plain)
    batch, rows, columns, depth = (math.prod(sizes[x] for x in role) for role in roles(plain.attrs["labels"]))
    problem = Problem(batch, rows, columns, depth, linked=len(node.attrs["links"]), pieces=(0, 0))
    if _is_reduction(problem):
        return problem
    filters = _repacked_filters(case, problem, target)
    problem = problem._replace(
        lies=(_lies(node, 0, filters), _lies(node, 1, filters)),
        prepared="".join(itertools.compress("ab", case.prepared)),
        filters="" if filters is None else "ab"[filters],
    )
    if not target.matrix or node.dtype != F32 or target.max_bindings < MATRIX_BUFFERS:
        return problem
    first, second = (packing.pieces(x, choices.precision) for x in node.args)
    halves = (first, second) == (1, 1)
    if depth < LEAST_SPLIT_DEPTH and not halves:
        return problem
    pending = (x for x, prepared in zip(node.args, case.prepared, strict=True) if not prepared)
    packed = sum(x.size for x in pending if packing.as_half(x) is None)
    packable = (halves or depth >= packing.LEAST_DEPTH) and packing.vector_labels(node, choices.precision)
    return problem._replace(
        pieces=(first, second),
        packed_elements=packed if packable else None,
        packs_terms=packing.term_label(node, choices.precision) is not None,
    )


def _is_long(problem: Problem, target: Target) -> bool:
    return math.prod(problem[:4]) > REPACKING_LEVELS * target.level_seconds * target.operations_per_second


def _slides(node: Node, side: int) -> bool:
    """Whether the operand is read through windows."""
    return unlinked(node).args[side] is not node.args[side]


def _taps_first(node: Node) -> str:
    """The summed labels with channels last, so that four terms lie in one tap and share their masks."""
    linked = linked_labels(node)
    return "".join(
        sorted(roles(unlinked(node).attrs["labels"]).summed, key=lambda label: label not in linked)
    )


def _repacked_filters(case: Case, problem: Problem, target: Target) -> int | None:
    """Which operand is a convolution's filters that are worth laying out with their taps first."""
    node, summed = case.node, _taps_first(case.node)
    channels = extents(node)[summed[-1]]
    if not problem.linked or summed[-1] in linked_labels(node) or -channels % 4 > MOST_PADDING * channels:
        return None
    for side, own in enumerate(node.attrs["labels"][:2]):
        if set(summed) <= set(own) and (case.prepared[side] or _is_long(problem, target)):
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


def lower_contract(node: Node, prepared: tuple[bool, ...], choices: Choices) -> Node:
    case = Case(node, prepared) if (turned := oriented(node)) is node else Case(turned, prepared[::-1])
    node, problem = case.node, problem_of(case, choices)
    if _is_reduction(problem):
        return _as_reduction(node, choices.target)
    choices.met[problem] = case
    tiling = choices.tuned.get(problem) or likely_best(problem, choices.target)
    if tiling.packs:
        return product_node(
            packing.pack(node, tiling, choices.precision, choices.target), problem, tiling, choices
        )
    return product_node(_as_given(case, problem, tiling, choices), problem, tiling, choices)


def _held(x: Node, halved: bool) -> Node:
    return cast(stored(cast(x, F16)), F32) if halved else stored(x)


def _halved(x: Node, prepared: bool) -> Node:
    """`x` held in f16, if it has to be written anyway."""
    if x.op == "transpose":
        return x.with_args((_halved(x.args[0], prepared),))
    return _held(x, True) if (prepared or x.op in ELEMENTWISE) and not packing.as_half(x) else x


def _as_given(case: Case, problem: Problem, tiling: Tiling, choices: Choices) -> packing.Packed:
    """Operands for the kernels that need no packing. Only weights and filters are laid out anew."""
    node, target = case.node, choices.target
    if problem.filters:
        node = packing.in_whole_vectors(node, _taps_first(node)[-1], 4, 0)
    plain, operands = unlinked(node), list(node.args)
    order = roles(plain.attrs["labels"])
    order = order._replace(summed=_taps_first(node)) if problem.filters else order
    # A software driver spends more on converting halves than it saves on fetching them.
    halved = choices.precision in packing.HALF_PRECISIONS and node.dtype == F32 and not target.software
    # A narrow product is better off in a chain, which stores nothing.
    halved = halved and _is_long(problem, target) and max(problem.columns, problem.depth) > WIDEST
    for side, (name, own) in enumerate(zip("ab", node.attrs["labels"], strict=False)):
        if name in tiling.presplit:
            continue
        if name in problem.filters:
            layout = [
                own.index(x) for x in order.batch + order.summed + order.rows + order.columns if x in own
            ]
            operands[side] = transpose(
                _held(transpose(operands[side], layout), halved), inverse_order(layout)
            )
        elif halved:
            operands[side] = _halved(operands[side], case.prepared[side])
    named = {name: unlinked_operand(node, side, operands[side]) for side, name in enumerate("ab")}
    return packing.Packed(plain, named, order)


def product_node(packed: packing.Packed, problem: Problem, tiling: Tiling, choices: Choices) -> Node:
    plain, operands, order = packed
    problem = problem._replace(depth=math.prod(extents(plain)[label] for label in order.summed))

    def kernel(op: str, shape: Shape, named: dict[str, tuple[Node, str]]) -> Node:
        return Node(
            op,
            tuple(x for x, _ in named.values()),
            shape,
            plain.dtype,
            operands=tuple((name, labels) for name, (_, labels) in named.items()),
            result=plain.attrs["labels"][2],
            roles=order,
            sizes=tuple(extents(plain).items()),
            problem=problem,
            tiling=tiling,
            keeps_range=choices.precision == "bf16",
        )

    for name in tiling.presplit:
        blocks = tiling.blocks(problem, name)
        operands[f"{name}_split"] = (
            kernel("presplit", (blocks.words + blocks.total,), {name: operands[name]}),
            "",
        )
    if tiling.splits == 1:
        return kernel("product", plain.shape, operands)
    return reduction("sum", kernel("product", (tiling.splits, *plain.shape), operands), (0,), choices.target)


def _as_reduction(linked: Node, target: Target) -> Node:
    node, combine = unlinked(linked), over_windows if linked.attrs["links"] else reduction
    labels, sizes = node.attrs["labels"], extents(node)
    order = labels[2] + roles(labels).summed

    def aligned(x: Node, own: str) -> Node:
        ordered = transpose(x, [own.index(label) for label in order if label in own])
        return reshape(ordered, tuple(sizes[label] if label in own else 1 for label in order))

    terms = aligned(node.args[0], labels[0]) * aligned(node.args[1], labels[1])
    return combine("sum", terms, tuple(range(node.ndim, len(order))), target)
