"""Merges equal nodes, folds constants and applies algebra that changes no result by more than rounding."""

from collections.abc import Mapping

import numpy as np

from tpx.compiler.kinds import LEAVES, reduced_count, stored
from tpx.dtypes import F16, F32
from tpx.ir.folding import drop_neutral, fold, value_of
from tpx.ir.graph import Rule, by_first_that_fits, merging, postorder, rewrite, without_dead_carries
from tpx.ir.movement import concat, reshape, transpose
from tpx.ir.node import Node, apply, broadcast, broadcast_shapes, constant, originating, where
from tpx.ir.reduction import as_leading_order
from tpx.ir.table import ELEMENTWISE
from tpx.kernels.scalars import neutral


def _empty(node: Node) -> Node | None:
    """No kernel ever sees a tensor without elements."""
    if node.op in ("constant", "loop"):
        return None
    if node.size == 0:
        return constant(0, node.dtype, node.shape)
    if all(arg.size for arg in node.args):
        return None
    if node.op == "concat":
        return concat([part for part in node.args if part.size], node.attrs["axis"])
    if node.op == "update":
        return node.args[0]
    if node.op == "reduce":
        return constant(neutral(node.attrs["kind"], node.dtype), node.dtype, node.shape)
    return constant(-1 if node.op == "last_writer" else node.attrs.get("fill", 0), node.dtype, node.shape)


def _merge_views(node: Node) -> Node | None:
    x = node.args[0] if node.args else node
    if node.op == x.op == "reshape":
        return reshape(x.args[0], node.shape)
    if node.op == x.op == "broadcast":
        return broadcast(x.args[0], node.shape)
    if node.op == x.op == "transpose":
        return transpose(x.args[0], [x.attrs["axes"][axis] for axis in node.attrs["axes"]])
    if node.op == "cast" and x.op == "cast" and (node.dtype, x.dtype, x.args[0].dtype) == (F16, F32, F16):
        return x.args[0]
    if node.op == "reduce" and reduced_count(node) == 1:
        return constant(0, node.dtype, node.shape) if "arg" in node.attrs["kind"] else reshape(x, node.shape)
    return as_leading_order(node)


def _compute_before_broadcasting(node: Node) -> Node | None:
    if node.op not in ELEMENTWISE or any(arg.op not in ("broadcast", "constant") for arg in node.args):
        return None
    shape = broadcast_shapes(*(arg.args[0].shape for arg in node.args if arg.op == "broadcast"))
    if shape == node.shape:
        return None
    operands = tuple(
        broadcast(arg.args[0], shape) if arg.args else constant(arg.attrs["value"], arg.dtype, shape)
        for arg in node.args
    )
    return broadcast(_simplified(Node(node.op, operands, shape, node.dtype)), node.shape)


def _cheapen(node: Node) -> Node | None:
    if node.op not in ("div", "pow") or node.dtype != F32 or (number := value_of(node.args[1])) is None:
        return None
    x = node.args[0]
    if node.op == "div":
        return x * (1 / number) if abs(np.frexp(number)[0]) == 0.5 and 1e-30 < abs(number) < 1e30 else None
    if number in (2, 3, 4):
        square = x * x
        return square if number == 2 else square * (x if number == 3 else square)
    if number == -1:
        return 1 / x
    if number == 0.5:
        return apply("sqrt", x)
    if number in (-0.5, -1.5):  # unlike a root, these take -inf and -0 as they take inf and 0
        base = x if _never_negative(x) else where((x < 0) & ~apply("isinf", x), x, apply("abs", x))
        root = apply("rsqrt", base)
        return root if number == -0.5 else root * root * root
    return None


def _never_negative(node: Node, depth: int = 8) -> bool:
    if node.op == "constant":
        return bool(node.attrs["value"] >= 0)
    if node.op in ("abs", "exp") or (node.op == "mul" and node.args[0] is node.args[1]):
        return True
    passes_on = node.op in ("add", "reduce", "reshape", "broadcast")
    return passes_on and depth > 0 and all(_never_negative(arg, depth - 1) for arg in node.args)


RULES: tuple[Rule, ...] = (_empty, fold, _merge_views, drop_neutral, _compute_before_broadcasting, _cheapen)


def _simplified(node: Node) -> Node:
    if node.op == "alias":
        return node.args[0]
    return by_first_that_fits(RULES, node)


def simplify[Key](roots: Mapping[Key, Node], across_instructions: bool) -> dict[Key, Node]:
    merge = merging(lambda node: None if across_instructions or node.op in LEAVES else node.origin)
    # A rule may build several nodes, which only the second walk merges.
    return without_dead_carries(rewrite(rewrite(roots, lambda node: merge(_simplified(node))), merge))


def separate_instructions[Key](roots: Mapping[Key, Node]) -> dict[Key, Node]:
    """Store every instruction's result, so that each becomes a dispatch of its own."""
    order = postorder(roots.values(), lambda node: node.args[:1] if node.op == "alias" else node.args)
    inline: dict[Node, Node] = {}
    shared: dict[Node, Node] = {}
    for node in order:
        operands = node.args[:1] if node.op == "alias" else node.args
        same = node.op != "loop"
        inline[node] = node.with_args(
            tuple((inline if same and x.origin is node.origin else shared)[x] for x in operands)
        )
        with originating(node.origin):
            shared[node] = inline[node] if node.op in (*LEAVES, "loop") else stored(inline[node])
    return {key: shared[root] for key, root in roots.items()}
