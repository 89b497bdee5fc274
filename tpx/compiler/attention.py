"""Finds `softmax(f(q @ k)) @ v`, however it is spelt, and makes it one kernel that stores no scores.

`f` is any run of elementwise steps, such as a scale, a bias and a mask. Nothing else may read the scores, so
a program that takes their gradient keeps the plain form.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tpx.compiler import packing
from tpx.compiler.lower_products import Choices, product_node
from tpx.dtypes import F32
from tpx.ir.contraction import contract, roles
from tpx.ir.graph import Key, postorder
from tpx.ir.movement import pad, replaced, reshape, transpose
from tpx.ir.node import Node, originating
from tpx.ir.table import ELEMENTWISE
from tpx.kernels.attention import MOST_FEATURES, MOST_SLICES, QUERIES, least_slices
from tpx.kernels.tiling import LEAST_SPLIT_DEPTH, REGISTER_STEP, Problem, Tiling

MOST_STEPS = 8
LEAST_BINDINGS = 12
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


def _product(a: Node, b: Node, labels: tuple[str, str, str], pieces: tuple[int, int]) -> tuple[Node, Problem]:
    sizes = dict(zip(labels[0] + labels[1], a.shape + b.shape, strict=True))
    plain = contract(a, b, labels, tuple(sizes[label] for label in labels[2]))
    batch, rows, columns, depth = (math.prod(sizes[label] for label in role) for role in roles(labels))
    return plain, Problem(batch, rows, columns, depth, pieces=pieces)


def _fused(node: Node, match: _Match, new: Mapping[Node, Node], choices: Choices) -> Node | None:
    *own, scored = match.scores.attrs["labels"]
    key, side = scored[-1], int(scored[-1] in own[1])
    (k, k_labels), (q, q_labels) = ((new[match.scores.args[i]], own[i]) for i in (side, 1 - side))
    labels, v = node.attrs["labels"], new[node.args[1 - match.side]]
    renamed = {label: chr(FEATURE_LABELS + at) for at, label in enumerate(labels[1 - match.side])}
    renamed |= zip(labels[match.side], scored, strict=True)
    v_labels, result = ("".join(renamed[x] for x in text) for text in (labels[1 - match.side], labels[2]))
    scoring, mixing = roles((q_labels, k_labels, scored)), roles((scored, v_labels, result))
    if scoring.columns != key or mixing.summed != key or scoring[:2] != mixing[:2]:
        return None

    q_pieces, k_pieces, v_pieces, p_pieces = (packing.pieces(x, choices.precision) for x in (q, k, v, node))
    keys = _in_lane_order(k, k_labels.index(key))
    first, one = _product(q, keys, (q_labels, k_labels, scored), (q_pieces, k_pieces))
    second, two = _product(match.scores, v, (scored, v_labels, result), (p_pieces, v_pieces))
    wide = max(one.depth, two.columns) > MOST_FEATURES or least_slices(two.depth) > MOST_SLICES
    if wide or one.rows < QUERIES or min(one.depth, two.depth) < LEAST_SPLIT_DEPTH:
        return None
    slices, steps = least_slices(two.depth), one.columns // REGISTER_STEP
    subgroups = one.batch * -(-one.rows // QUERIES)
    while (
        2 * slices <= min(steps, MOST_SLICES) and subgroups * slices < BUSY_SUBGROUPS * choices.target.cores
    ):
        slices *= 2

    def product(plain: Node, problem: Problem, columns: int, presplit: str) -> Node:
        named = {
            name: (x, own) for name, x, own in zip("ab", plain.args, plain.attrs["labels"], strict=False)
        }
        rows = QUERIES * max(SUBGROUPS // slices, 1)
        tiling = Tiling("register", rows, columns, REGISTER_STEP, QUERIES, columns, slices, 0, 1, presplit)
        return product_node(
            packing.Packed(plain, named, roles(plain.attrs["labels"])), problem, tiling, choices
        )

    first = product(first, one, REGISTER_STEP, "ab")
    second = product(second, two, next(n for n in (16, 32, 64) if n >= min(two.columns, 64)), "b")
    others = [
        reshape(new[arg], match.scores.shape)
        for step, place in match.steps
        for at, arg in enumerate(step.args)
        if at != place
    ]
    return Node(
        "attention",
        (*first.args, *second.args[1:], *others),
        node.shape,
        F32,
        scoring=tuple(first.attrs.items()),
        mixing=tuple((second.attrs | {"operands": second.attrs["operands"][1:]}).items()),
        steps=tuple((step.op, len(step.args), place) for step, place in match.steps),
    )


def fuse_attention(roots: Mapping[Key, Node], choices: Choices) -> dict[Key, Node]:
    order = postorder(roots.values())
    if not choices.target.splits_in_registers or choices.target.max_bindings < LEAST_BINDINGS:
        return dict(roots)
    users = Counter([*roots.values(), *(arg for node in order for arg in node.args)])
    new: dict[Node, Node] = {}
    for node in order:
        with originating(node.origin):
            fused = _fused(node, match, new, choices) if (match := _match(node, users)) else None
        new[node] = fused or node.with_args(tuple(new[arg] for arg in node.args))
    return {key: new[root] for key, root in roots.items()}
