"""An evaluator that takes a short cut wherever it has one, and else the plain meaning."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from tpx.ir.folding import drop_neutral, fold
from tpx.ir.graph import by_first_that_fits, merging, rewrite
from tpx.ir.node import Node
from tpx.ir.reduction import as_leading_order
from tpx.ir.table import ELEMENTWISE
from tpx.reference.evaluator import Evaluator, Meaning
from tpx.reference.quick import (
    draws,
    functions,
    indices,
    moves,
    ordering,
    products,
    scatters,
    sums,
    transposed,
)
from tpx.reference.quick.listing import LoopFunction, written_out

# Equal nodes are merged after the first rules, since the later ones make attributes that have no hash.
FIRST_RULES = (fold, drop_neutral, draws.as_words, moves.as_gather, functions.before_broadcasting)
LATER_RULES = (
    functions.as_clip,
    indices.as_check_of_extremes,
    indices.as_wrapped,
    indices.as_one_hot,
    moves.as_pick,
    moves.as_stack,
    moves.as_put,
    moves.as_overlay,
    as_leading_order,
    products.as_small,
    scatters.as_few_added,
    scatters.as_few_written,
    sums.as_count,
)
# Each gives the meaning of a node, or None. It is asked once, however often a loop runs the node.
SHORT_CUTS: dict[str, Callable[[Node], Meaning | None]] = {
    **dict.fromkeys(ELEMENTWISE, functions.elementwise),
    "argsort": ordering.argsort,
    "clip": lambda _: np.clip,
    "constant": functions.scalar,
    "contract": products.product,
    "count": lambda _: sums.count,
    "few_added": scatters.few_added,
    "few_written": scatters.few_written,
    "gather": moves.gather,
    "one_hot": indices.one_hot,
    "overlap_add": transposed.overlap_add,
    "overlay": moves.overlay,
    "pick": moves.pick,
    "random_words": draws.words,
    "reduce": sums.reduction,
    "reshape": moves.reshape,
    "segment_sum": scatters.histogram,
    "slice": moves.cut,
    "small_product": products.small,
    "sort": ordering.sort,
    "stack": moves.stack,
    "transpose": moves.transpose,
    "update": moves.update,
    "widen": products.widen,
    "wrapped": lambda _: indices.wrapped,
}


class QuickEvaluator(Evaluator):
    def __init__(self, outputs: Mapping[str, Node]) -> None:
        super().__init__(outputs, "float32")
        self._functions: dict[Node, LoopFunction | None] = {}

    def _rewritten(self, outputs: Mapping[str, Node]) -> dict[str, Node]:
        plain = super()._rewritten(rewrite(outputs, transposed.without_gaps))  # which drops the links
        merged = rewrite(rewrite(plain, partial(by_first_that_fits, FIRST_RULES)), merging())
        return rewrite(merged, partial(by_first_that_fits, LATER_RULES))

    def _meaning(self, node: Node) -> Meaning:
        if node in self._in_place:
            return moves.update_in_place(node)
        short_cut = SHORT_CUTS[node.op](node) if node.op in SHORT_CUTS else None
        return short_cut or super()._meaning(node)

    def _iterate(self, loop: Node) -> None:
        if loop not in self._functions:
            self._functions[loop] = written_out(loop, self._steps, self._in_place, QuickEvaluator)
        if function := self._functions[loop]:
            self._carried[loop.attrs["region"]] = function(self._values, self._observer)
        else:
            super()._iterate(loop)
