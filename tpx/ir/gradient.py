"""Reverse-mode differentiation."""

from collections.abc import Callable, Sequence

from tpx.dtypes import FLOATS
from tpx.errors import ProgramError
from tpx.ir.graph import postorder
from tpx.ir.node import Node, Origin, constant, originating
from tpx.ir.table import PRIMITIVES


def _differentiable_operands(node: Node) -> Sequence[Node]:
    operands = node.args[1:] if node.op == "alias" else node.args
    return [arg for arg in operands if arg.dtype in FLOATS or arg.op == "loop"]


def gradients(y: Node, xs: Sequence[Node], may_depend: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """The gradient of the float scalar `y` for each of `xs`; zeros for one that `y` does not vary with.

    The search stops at nodes for which `may_depend` rules out that they were computed from any of `xs`.
    """
    order = postorder([y], lambda node: _differentiable_operands(node) if may_depend(node) else ())
    varying = set(xs)
    for node in order:
        if any(arg in varying for arg in _differentiable_operands(node)):
            varying.add(node)

    totals = {y: constant(1, y.dtype, y.shape)}
    for node in reversed(order):
        if node not in totals or not any(arg in varying for arg in _differentiable_operands(node)):
            continue
        if node.op == "result":
            raise ProgramError(
                "grad does not cross the iterations of a repeat",
                hint="write that loop with range, which is unrolled and can be differentiated",
            )
        rule = PRIMITIVES[node.op].gradient
        if rule is None:
            continue
        with originating(Origin(f"grad of {node.origin.name}", node.origin.span)):
            for arg, part in zip(node.args, rule(totals[node], node, *node.args), strict=True):
                if part is not None and arg in varying:
                    totals[arg] = totals[arg] + part if arg in totals else part
    return [totals[x] if x in totals else constant(0, x.dtype, x.shape) for x in xs]
