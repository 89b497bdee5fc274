"""Chooses how each contraction runs: as a reduction, on threads, or on the matrix units."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

from tpx.compiler import packing
from tpx.compiler.kinds import stored
from tpx.compiler.lower_reductions import over_windows, reduction
from tpx.dtypes import F16, F32
from tpx.ir.contraction import contract, extents, linked_labels, roles, unlinked, unlinked_operand
from tpx.ir.movement import inverse_order, reshape, transpose
from tpx.ir.node import Node, cast
from tpx.ir.table import ELEMENTWISE
from tpx.kernels import product_cost
from tpx.kernels.candidates import candidates
from tpx.kernels.tiling import Problem, Tiling
from tpx.target import Target

SHORT_DEPTH = 4  # terms that are unrolled into whatever reads the product
THIN = 2  # rows or columns that leave nothing for a tile to reuse
REPACKING_LEVELS = 4  # a convolution that takes longer gains from a level that repacks its filters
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
    return min(candidates(problem, target), key=lambda tiling: product_cost.seconds(problem, tiling, target))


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
    problem = Problem(batch, rows, columns, depth, linked=bool(node.attrs["links"]), pieces=(0, 0))
    if (
        not target.matrix
        or node.dtype != F32
        or _is_reduction(problem)
        or target.max_bindings < MATRIX_BUFFERS
    ):
        return problem
    first, second = (packing.pieces(x, choices.precision) for x in node.args)
    if problem.depth < packing.LEAST_DEPTH and (first, second) != (1, 1):
        return problem
    pending = (x for x, prepared in zip(node.args, case.prepared, strict=True) if not prepared)
    packed = sum(x.size for x in pending if packing.as_half(x) is None)
    packable = packing.vector_labels(node, choices.precision) is not None
    return problem._replace(pieces=(first, second), packed_elements=packed if packable else None)


def lower_contract(node: Node, prepared: tuple[bool, ...], choices: Choices) -> Node:
    case = Case(node, prepared) if (turned := oriented(node)) is node else Case(turned, prepared[::-1])
    node, problem = case.node, problem_of(case, choices)
    if _is_reduction(problem):
        return _as_reduction(node, choices.target)
    choices.met[problem] = case
    tiling = choices.tuned.get(problem) or likely_best(problem, choices.target)
    if tiling.kind == "packed":
        return _product(
            packing.pack(node, tiling.depth, choices.precision, choices.target), problem, tiling, choices
        )
    return _product(_as_given(case, problem, choices), problem, tiling, choices)


def _held(x: Node, halved: bool) -> Node:
    return cast(stored(cast(x, F16)), F32) if halved else stored(x)


def _halved(x: Node, prepared: bool) -> Node:
    """`x` held in f16, if it has to be written anyway."""
    if x.op == "transpose":
        return x.with_args((_halved(x.args[0], prepared),))
    return _held(x, True) if (prepared or x.op in ELEMENTWISE) and not packing.as_half(x) else x


def _as_given(case: Case, problem: Problem, choices: Choices) -> packing.Packed:
    """Operands for the kernels that need no packing. Only a convolution's filters are laid out anew."""
    target = choices.target
    node, plain, linked = case.node, unlinked(case.node), linked_labels(case.node)
    order, sizes, operands = roles(plain.attrs["labels"]), extents(plain), list(node.args)
    summed = "".join(sorted(order.summed, key=lambda label: label not in linked))
    long = math.prod(problem[:4]) > REPACKING_LEVELS * target.level_seconds * target.operations_per_second
    # A software driver spends more on converting halves than it saves on fetching them.
    halved = (
        choices.precision in packing.HALF_PRECISIONS and node.dtype == F32 and long and not target.software
    )
    for side, own in enumerate(node.attrs["labels"][:2]):
        filters = linked and set(summed) <= set(own) and summed[-1] not in linked
        if filters and (case.prepared[side] or long) and sizes[summed[-1]] % 4 == 0:
            # With channels innermost a tile lies in one tap, so its addresses and masks are found once.
            order = order._replace(summed=summed)
            layout = [own.index(x) for x in order.batch + summed + order.rows + order.columns if x in own]
            held = _held(transpose(operands[side], layout), halved)
            operands[side] = transpose(held, inverse_order(layout))
        elif halved:
            operands[side] = _halved(operands[side], case.prepared[side])
    named = {name: unlinked_operand(node, side, operands[side]) for side, name in enumerate("ab")}
    return packing.Packed(plain, named, order)


def _product(packed: packing.Packed, problem: Problem, tiling: Tiling, choices: Choices) -> Node:
    plain, operands, order = packed
    problem = problem._replace(depth=math.prod(extents(plain)[label] for label in order.summed))
    split = tiling.splits > 1
    product = Node(
        "product",
        tuple(x for x, _ in operands.values()),
        (tiling.splits, *plain.shape) if split else plain.shape,
        plain.dtype,
        operands=tuple((name, labels) for name, (_, labels) in operands.items()),
        result=plain.attrs["labels"][2],
        roles=order,
        sizes=tuple(extents(plain).items()),
        problem=problem,
        tiling=tiling,
        keeps_range=choices.precision == "bf16",
    )
    return reduction("sum", product, (0,), choices.target) if split else product


def _as_reduction(linked: Node, target: Target) -> Node:
    node, combine = unlinked(linked), over_windows if linked.attrs["links"] else reduction
    labels, sizes = node.attrs["labels"], extents(node)
    order = labels[2] + roles(labels).summed

    def aligned(x: Node, own: str) -> Node:
        ordered = transpose(x, [own.index(label) for label in order if label in own])
        return reshape(ordered, tuple(sizes[label] if label in own else 1 for label in order))

    terms = aligned(node.args[0], labels[0]) * aligned(node.args[1], labels[1])
    return combine("sum", terms, tuple(range(node.ndim, len(order))), target)
