"""Chooses how each contraction runs: as a reduction, on threads, or on the matrix units."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

from tpx.compiler import packing
from tpx.compiler.axis_order import LOOKED_THROUGH, is_turned
from tpx.compiler.holding import held_format
from tpx.compiler.kinds import stored
from tpx.compiler.lower_reductions import over_windows, reduction
from tpx.compiler.problems import Case, bare_problem, is_long, is_reduction, oriented, problem_of
from tpx.compiler.strides import ordered_roles
from tpx.dtypes import F32, Shape
from tpx.ir.contraction import contract, extents, roles, unlinked, unlinked_operand
from tpx.ir.movement import inverse_order, reshape, transpose
from tpx.ir.node import Node
from tpx.kernels import product_cost
from tpx.kernels.chain_plan import WIDEST
from tpx.kernels.contenders import contenders
from tpx.kernels.tiling import REGISTER_STEP, Problem, Tiling
from tpx.target import Target

TURNED_COLUMNS = 64  # fewer are seldom unlikely in every sample
TURNED_DEPTH = 1024  # from which a transposed result costs little


class Choices(NamedTuple):
    """What decides a product's kernel, besides the product."""

    target: Target
    precision: str
    tuned: Mapping[Problem, Tiling]
    met: dict[Problem, Case]  # filled while compiling, for the tuner


@functools.lru_cache(maxsize=1024)
def likely_best(problem: Problem, target: Target) -> Tiling:
    return min(contenders(problem, target), key=lambda tiling: product_cost.seconds(problem, tiling, target))


def _is_exponential(x: Node, steps: int = LOOKED_THROUGH) -> bool:
    passes_on = x.op in ("reshape", "transpose", "sub", "mul", "div", "neg", "where")
    return x.op == "exp" or (passes_on and steps > 0 and any(_is_exponential(y, steps - 1) for y in x.args))


def _is_better_turned(node: Node) -> bool:
    """Whether only the second operand is something like probabilities, whose columns differ widely in size.

    The register kernel has a scale for each row of its first operand, and none for each column of the second.
    """
    if node.attrs["links"] or not _is_exponential(node.args[1]) or _is_exponential(node.args[0]):
        return False
    problem = bare_problem(node)
    return problem.columns >= TURNED_COLUMNS and problem.depth >= TURNED_DEPTH and not is_reduction(problem)


def _lower_turned(case: Case, choices: Choices) -> Node:
    """With the operands exchanged, and so with the result transposed."""
    node, (a, b, result) = case.node, case.node.attrs["labels"]
    axes = sorted(range(node.ndim), key=lambda axis: result[axis] not in b)
    labels, shape = "".join(result[axis] for axis in axes), tuple(node.shape[axis] for axis in axes)
    turned = contract(node.args[1], node.args[0], (b, a, labels), shape)
    return transpose(lower_contract(turned, case.prepared[::-1], choices), inverse_order(axes))


def lower_contract(node: Node, prepared: tuple[bool, ...], choices: Choices) -> Node:
    case = Case(node, prepared) if (turned := oriented(node)) is node else Case(turned, prepared[::-1])
    if choices.precision == "f32" and choices.target.splits_in_registers and _is_better_turned(case.node):
        return _lower_turned(case, choices)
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


def _held(x: Node, storage: str | None) -> Node:
    """`x` in memory in its own layout, and in that 16-bit format if there is one."""
    if x.op == "transpose":
        return x.with_args((_held(x.args[0], storage),))
    return x if packing.as_half(x) or not storage else stored(x, held=storage)


def _as_given(case: Case, problem: Problem, tiling: Tiling, choices: Choices) -> packing.Packed:
    """Operands for the kernels that need no packing. Only weights and filters are laid out anew."""
    node, target = case.node, choices.target
    order = ordered_roles(node, bool(problem.filters))
    if problem.filters:
        node = packing.in_whole_vectors(node, order.summed[-1], 4, 0 if target.software else REGISTER_STEP)
        blocks = packing.BLOCK_LABEL * (packing.BLOCK_LABEL in node.attrs["labels"][0])
        order = order._replace(summed=blocks + order.summed)
    plain, operands = unlinked(node), list(node.args)
    # A narrow product is better off in a chain, which stores nothing.
    gains = node.dtype == F32 and is_long(problem, target) and max(problem.columns, problem.depth) > WIDEST
    storage = held_format(choices.precision, target) if gains else None
    for side, (name, own) in enumerate(zip("ab", node.attrs["labels"], strict=False)):
        if name in tiling.presplit:
            continue
        if name in problem.filters:
            wanted = order.batch + order.summed + order.rows + order.columns
            layout = [own.index(x) for x in wanted if x in own]
            repacked = stored(transpose(operands[side], layout), **{"held": storage} if storage else {})
            operands[side] = transpose(repacked, inverse_order(layout))
        elif case.prepared[side]:
            operands[side] = _held(operands[side], storage)
    named = {name: unlinked_operand(node, side, operands[side]) for side, name in enumerate("ab")}
    return packing.Packed(plain, named, order)


def product_node(packed: packing.Packed, problem: Problem, tiling: Tiling, choices: Choices) -> Node:
    plain, operands, order = packed
    problem = problem._replace(depth=math.prod(extents(plain)[label] for label in order.summed))
    exponential = "".join(name for name in "ab" if name in operands and _is_exponential(operands[name][0]))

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
            exponential=exponential,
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
    combine = over_windows if linked.attrs["links"] else reduction
    if linked.attrs["links"]:  # neighbouring windows share their loads only if they lie in planes
        linked = linked.with_args(tuple(stored(x) if is_turned(x) else x for x in linked.args))
    node = unlinked(linked)
    labels, sizes = node.attrs["labels"], extents(node)
    order = labels[2] + roles(labels).summed

    def aligned(x: Node, own: str) -> Node:
        ordered = transpose(x, [own.index(label) for label in order if label in own])
        return reshape(ordered, tuple(sizes[label] if label in own else 1 for label in order))

    terms = aligned(node.args[0], labels[0]) * aligned(node.args[1], labels[1])
    return combine("sum", terms, tuple(range(node.ndim, len(order))), target)
