"""Finds `softmax(f(q @ k)) @ v`, however it is spelt, and makes it one kernel that stores no scores.

`f` is any run of elementwise steps, such as a scale, a bias and a mask. Nothing else may read the scores, so
a program that takes their gradient keeps the plain form.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tpx.compiler import packing
from tpx.compiler.lower_products import Choices, product_node
from tpx.compiler.problems import MATRIX_BUFFERS, bare_problem
from tpx.dtypes import F32
from tpx.ir.contraction import contract, roles
from tpx.ir.graph import postorder
from tpx.ir.movement import pad, replaced, reshape, transpose
from tpx.ir.node import Node, originating
from tpx.ir.table import ELEMENTWISE
from tpx.kernels.attention import MOST_FEATURES, MOST_SLICES, QUERIES, least_slices
from tpx.kernels.tiling import LANES, LEAST_SPLIT_DEPTH, REGISTER_STEP, Problem, Tiling
from tpx.target import Target

MOST_STEPS = 8
MOST_OTHERS = 4  # tensors that the steps read, so that they and the six operands fit in MATRIX_BUFFERS
SUBGROUPS = 4  # in a workgroup, unless more share out the keys
BUSY_SUBGROUPS = 6  # for each core
FEATURE_LABELS = 0x100  # the first of those that the values' own labels are given


class _Match(NamedTuple):
    scores: Node  # the first contraction
    steps: list[
        tuple[Node, int]
    ]  # from it to the softmax, each with the place of the operand that leads back
    side: int  # of the softmax in the second contraction


def _squeezed(x: Node) -> list[int]:
    return [n for n in x.shape if n != 1]


def _row_reduction(x: Node, kind: str, of: Node, users: Counter[Node]) -> bool:
    """Whether `x` is that reduction of the last axis of `of`, spread over it again."""
    for op in ("broadcast", "reshape", "reduce"):
        if x.op != op or users[x] > 1 or (op == "reshape" and x.shape != (*of.shape[:-1], 1)):
            return False
        found, x = x, x.args[0]
    return x is of and (found.attrs["kind"], found.attrs["axes"]) == (kind, (of.ndim - 1,))


def _softmax_operand(x: Node, users: Counter[Node]) -> Node | None:
    if x.op == "reshape" and users[x] == 1 and _squeezed(x) == _squeezed(x.args[0]):
        x = x.args[0]
    if x.op != "div" or users[x] > 1 or (weights := x.args[0]).op != "exp" or users[weights] > 2:
        return None
    if not _row_reduction(x.args[1], "sum", weights, users) or (shifted := weights.args[0]).op != "sub":
        return None
    operand, peak = shifted.args
    alone = users[shifted] == 1 and users[operand] == 2
    return operand if alone and _row_reduction(peak, "max", operand, users) else None


def _way_back(x: Node, users: Counter[Node], most: int) -> tuple[Node, list[tuple[Node, int]]] | None:
    """The contraction that `x` is made from, and the steps that make it."""
    if x.op == "contract" and not x.attrs["links"] and x.dtype == F32:
        return x, []
    reshapes = x.op == "reshape" and _squeezed(x) == _squeezed(x.args[0])
    if most and x.dtype == F32 and (reshapes or x.op in ELEMENTWISE):
        for place, arg in enumerate(x.args):
            if users[arg] == 1 and (found := _way_back(arg, users, most - 1)):
                return found[0], found[1] + [(x, place)] * (not reshapes)
    return None


def _match(node: Node, users: Counter[Node]) -> _Match | None:
    for side, arg in enumerate(node.args if node.op == "contract" and not node.attrs["links"] else ()):
        operand = _softmax_operand(arg, users)
        found = operand and _way_back(operand, users, MOST_STEPS)
        if operand and found and found[0].shape == arg.shape and operand.shape[-1] == arg.shape[-1]:
            return _Match(*found, side)
    return None


def _in_lane_order(keys: Node, axis: int) -> Node:
    """So that the scores come out where the next product wants its terms: four neighbours in each lane."""
    keys = pad(keys, axis, 0, -keys.shape[axis] % REGISTER_STEP)
    grouped = reshape(keys, replaced(keys.shape, axis, keys.shape[axis] // 16, 4, 2, 2))
    order = list(range(grouped.ndim))
    order[axis + 1], order[axis + 2] = axis + 2, axis + 1
    return reshape(transpose(grouped, order), keys.shape)


class _Product(NamedTuple):
    plain: Node
    problem: Problem

    @staticmethod
    def of(a: Node, b: Node, labels: tuple[str, str, str], precision: str) -> "_Product":
        sizes = dict(zip(labels[0] + labels[1], a.shape + b.shape, strict=True))
        plain = contract(a, b, labels, tuple(sizes[label] for label in labels[2]))
        pieces = packing.pieces(a, precision), packing.pieces(b, precision)
        return _Product(plain, bare_problem(plain)._replace(pieces=pieces))

    def node(self, columns: int, slices: int, presplit: str, choices: Choices) -> Node:
        labels, rows = self.plain.attrs["labels"], QUERIES * max(SUBGROUPS // slices, 1)
        named = {name: (self.plain.args[side], labels[side]) for side, name in enumerate("ab")}
        tiling = Tiling("register", rows, columns, REGISTER_STEP, QUERIES, columns, slices, 0, 1, presplit)
        return product_node(packing.Packed(self.plain, named, roles(labels)), self.problem, tiling, choices)


def _products(node: Node, match: _Match, new: Mapping[Node, Node], precision: str) -> list[_Product]:
    """Both products under one set of labels; none unless they have the same heads and queries."""
    *own, scored = match.scores.attrs["labels"]
    key, side = scored[-1], int(scored[-1] in own[1])
    (k, k_labels), (q, q_labels) = ((new[match.scores.args[i]], own[i]) for i in (side, 1 - side))
    labels, v = node.attrs["labels"], new[node.args[1 - match.side]]
    renamed = {label: chr(FEATURE_LABELS + at) for at, label in enumerate(labels[1 - match.side])}
    renamed |= zip(labels[match.side], scored, strict=True)
    v_labels, result = ("".join(renamed[x] for x in text) for text in (labels[1 - match.side], labels[2]))
    scoring, mixing = roles((q_labels, k_labels, scored)), roles((scored, v_labels, result))
    if scoring.columns != key or mixing.summed != key or scoring[:2] != mixing[:2]:
        return []
    return [
        _Product.of(q, _in_lane_order(k, k_labels.index(key)), (q_labels, k_labels, scored), precision),
        _Product.of(match.scores, v, (scored, v_labels, result), precision),
    ]


def _suits_the_kernel(scoring: Problem, mixing: Problem) -> bool:
    narrow = max(scoring.depth, mixing.columns) <= MOST_FEATURES and least_slices(mixing.depth) <= MOST_SLICES
    return narrow and scoring.rows >= QUERIES and min(scoring.depth, mixing.depth) >= LEAST_SPLIT_DEPTH


def _slices(mixing: Problem, target: Target) -> int:
    """More subgroups share out the keys where the queries alone would not fill the device."""
    slices, most = least_slices(mixing.depth), min(-(-mixing.depth // REGISTER_STEP), MOST_SLICES)
    subgroups = mixing.batch * -(-mixing.rows // QUERIES)
    while 2 * slices <= most and subgroups * slices < BUSY_SUBGROUPS * target.cores:
        slices *= 2
    return slices


def _fused(node: Node, match: _Match, new: Mapping[Node, Node], choices: Choices) -> Node | None:
    others = [arg for step, place in match.steps for at, arg in enumerate(step.args) if at != place]
    products = _products(node, match, new, choices.precision)
    few = sum(x.op != "constant" for x in others) <= MOST_OTHERS
    if not (few and products and _suits_the_kernel(*(product.problem for product in products))):
        return None
    scoring, mixing = products
    slices = _slices(mixing.problem, choices.target)
    features = next(n for n in (16, 32, 64) if n >= min(mixing.problem.columns, 64))
    # Half of the slices hand their totals, and four numbers more for each lane, through shared memory.
    handed = slices // 2 * (-(-mixing.problem.columns // features) * features // 2 + 4) * LANES * F32.itemsize
    if handed > choices.target.shared_bytes or slices * LANES > choices.target.max_threads:
        return None
    first, second = (
        scoring.node(REGISTER_STEP, slices, "ab", choices),
        mixing.node(features, slices, "b", choices),
    )
    return Node(
        "attention",
        (*first.args, *second.args[1:], *(reshape(new[x], match.scores.shape) for x in others)),
        node.shape,
        F32,
        scoring=tuple(first.attrs.items()),
        mixing=tuple((second.attrs | {"operands": second.attrs["operands"][1:]}).items()),
        steps=tuple((step.op, len(step.args), place) for step, place in match.steps),
    )


def fuse_attention[Key](roots: Mapping[Key, Node], choices: Choices) -> dict[Key, Node]:
    order = postorder(roots.values())
    if not choices.target.splits_in_registers or choices.target.max_bindings < MATRIX_BUFFERS:
        return dict(roots)
    users = Counter([*roots.values(), *(arg for node in order for arg in node.args)])
    new: dict[Node, Node] = {}
    for node in order:
        with originating(node.origin):
            fused = _fused(node, match, new, choices) if (match := _match(node, users)) else None
        new[node] = fused or node.with_args(tuple(new[arg] for arg in node.args))
    return {key: new[root] for key, root in roots.items()}
