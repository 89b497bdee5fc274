"""An evaluator that takes a short cut wherever it has one, and else the plain meaning."""

from collections.abc import Callable, Mapping
from functools import partial

from tpx.ir.graph import rewrite
from tpx.ir.indexing import overwrite
from tpx.ir.node import Node
from tpx.ir.table import ELEMENTWISE
from tpx.reference.evaluator import Evaluator, Meaning
from tpx.reference.quick import functions, moves, ordering, sums, transposed

RULES = (moves.in_fewer_moves, moves.as_overlay, ordering.as_leading, functions.before_broadcasting)
# Each gives the meaning of a node, or None. It is asked once, however often a loop runs the node.
SHORT_CUTS: dict[str, Callable[[Node], Meaning | None]] = {
    **dict.fromkeys(ELEMENTWISE, functions.elementwise),
    "argsort": ordering.argsort,
    "constant": functions.scalar,
    "contract": sums.product,
    "gather": moves.gather,
    "overlap_add": transposed.overlap_add,
    "overlay": moves.overlay,
    "reduce": sums.reduction,
    "reshape": moves.reshape,
    "slice": moves.cut,
    "sort": ordering.sort,
}


def _quickened(node: Node) -> Node:
    for rule in RULES:
        if replacement := rule(node):
            return replacement
    return node


class QuickEvaluator(Evaluator):
    def __init__(self, outputs: Mapping[str, Node]) -> None:
        super().__init__(outputs, "float32")

    def _rewritten(self, outputs: Mapping[str, Node]) -> dict[str, Node]:
        plain = super()._rewritten(rewrite(outputs, transposed.without_gaps))  # which drops the links
        return rewrite(plain, _quickened)

    def _meaning(self, node: Node) -> Meaning:
        if node in self._in_place:
            return partial(overwrite, node)
        short_cut = SHORT_CUTS[node.op](node) if node.op in SHORT_CUTS else None
        return short_cut or super()._meaning(node)
