"""Chooses how each contraction runs: as a reduction, on threads, or on the matrix units."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

from tpx.compiler import packing
from tpx.compiler.kinds import stored
from tpx.compiler.lower_reductions import over_windows, reduction
from tpx.compiler.problems import Case, is_long, is_reduction, oriented, problem_of, taps_first
from tpx.dtypes import F16, F32, Shape
from tpx.ir.contraction import extents, roles, unlinked, unlinked_operand
from tpx.ir.movement import inverse_order, reshape, transpose
from tpx.ir.node import Node, cast
from tpx.ir.table import ELEMENTWISE
from tpx.kernels import product_cost
from tpx.kernels.chain_plan import WIDEST
from tpx.kernels.contenders import contenders
from tpx.kernels.tiling import Problem, Tiling
from tpx.target import Target


class Choices(NamedTuple):
    """What decides a product's kernel, besides the product."""

    target: Target
    precision: str
    tuned: Mapping[Problem, Tiling]
    met: dict[Problem, Case]  # filled while compiling, for the tuner


@functools.lru_cache(maxsize=1024)
def likely_best(problem: Problem, target: Target) -> Tiling:
    return min(contenders(problem, target), key=lambda tiling: product_cost.seconds(problem, tiling, target))


def lower_contract(node: Node, prepared: tuple[bool, ...], choices: Choices) -> Node:
    case = Case(node, prepared) if (turned := oriented(node)) is node else Case(turned, prepared[::-1])
    node, problem = case.node, problem_of(case, choices.target, choices.precision)
    if is_reduction(problem):
        return _as_reduction(node, choices.target)
    choices.met[problem] = case
    tiling = choices.tuned.get(problem) or likely_best(problem, choices.target)
    if tiling.packs:
        packed = packing.pack(node, tiling, choices.precision, choices.target)
    else:
        packed = _as_given(case, problem, tiling, choices)
    return product_node(packed, problem, tiling, choices)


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
        node = packing.in_whole_vectors(node, taps_first(node)[-1], 4, 0)
    plain, operands = unlinked(node), list(node.args)
    order = roles(plain.attrs["labels"])
    order = order._replace(summed=taps_first(node)) if problem.filters else order
    # A software driver spends more on converting halves than it saves on fetching them.
    halved = choices.precision in packing.HALF_PRECISIONS and node.dtype == F32 and not target.software
    # A narrow product is better off in a chain, which stores nothing.
    halved = halved and is_long(problem, target) and max(problem.columns, problem.depth) > WIDEST
    for side, (name, own) in enumerate(zip("ab", node.attrs["labels"], strict=False)):
        if name in tiling.presplit:
            continue
        if name in problem.filters:
            wanted = order.batch + order.summed + order.rows + order.columns
            layout = [own.index(x) for x in wanted if x in own]
            held = _held(transpose(operands[side], layout), halved)
            operands[side] = transpose(held, inverse_order(layout))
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
        split = kernel("presplit", (blocks.words + blocks.total * blocks.scales,), {name: operands[name]})
        operands[f"{name}_split"] = split, ""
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
