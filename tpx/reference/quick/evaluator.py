"""An evaluator that takes a short cut wherever it has one, and else the plain meaning."""

from collections.abc import Callable, Mapping

from tpx.ir.graph import rewrite
from tpx.ir.node import Node
from tpx.ir.table import ELEMENTWISE
from tpx.reference.evaluator import Evaluator, Meaning
from tpx.reference.quick import functions, moves, ordering, sums

RULES = (moves.as_overlay, ordering.as_leading, functions.before_broadcasting)
# Each looks at a node once, however often a loop runs it.
SHORT_CUTS: dict[str, Callable[[Node], Meaning | None]] = dict.fromkeys(
    ELEMENTWISE, functions.elementwise
) | {
    "argsort": ordering.argsort,
    "contract": sums.product,
    "gather": moves.gather,
    "overlay": moves.overlay,
    "reduce": sums.reduction,
    "reshape": moves.reshape,
    "slice": moves.cut,
    "sort": ordering.sort,
}


def _quickened(node: Node) -> Node:
    return next(filter(None, (rule(node) for rule in RULES)), node)


class QuickEvaluator(Evaluator):
    def __init__(self, outputs: Mapping[str, Node]) -> None:
        super().__init__(outputs, "float32")

    def _rewritten(self, outputs: Mapping[str, Node]) -> dict[str, Node]:
        return rewrite(super()._rewritten(outputs), _quickened)

    def _meaning(self, node: Node) -> Meaning:
        short_cut = SHORT_CUTS[node.op](node) if node.op in SHORT_CUTS else None
        return short_cut or super()._meaning(node)
