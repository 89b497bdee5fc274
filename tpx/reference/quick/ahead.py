"""What follows from a loop's counter, such as draws and `x[i]`, is computed for many iterations at once."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tpx.dtypes import I32, Array
from tpx.ir.indexing import gather
from tpx.ir.loops import COUNTER_SLOT
from tpx.ir.movement import replaced, reshape, transpose
from tpx.ir.node import Node
from tpx.ir.sources import placeholder
from tpx.ir.table import ELEMENTWISE

LEAST_ITERATIONS = 32  # that repay it, unless the loop draws
MOST_ITERATIONS = 1024
MOST_IF_IT_STOPS = 64  # what is computed for iterations after a stop is wasted
MOST_ELEMENTS = 1 << 16  # of one node, over all the iterations
MOST_KEPT = 1 << 22  # elements of all the results, likewise
LARGEST = MOST_ELEMENTS // 4
BROADCASTING = ELEMENTWISE | {"broadcast", "random_words"}

type Evaluate = Callable[[Mapping[str, Node]], Callable[[Mapping[str, Array]], dict[str, Array]]]


class Ahead:
    def __init__(
        self, loop: Node, body: Sequence[Node], readers: Sequence[Node], evaluator: Evaluate
    ) -> None:
        """`readers` includes every node that reads one of the body's."""
        region = loop.attrs["region"]
        self._count = region.count
        early = _following_the_counter(body)
        if region.count < LEAST_ITERATIONS and all(node.op != "random_words" for node in early):
            early = []
        self.nodes = set(early)
        read = {arg for node in readers if node not in self.nodes for arg in node.args}
        self.results = [node for node in early if node in read and node.args]
        self.operands = list({arg: None for node in early for arg in node.args if arg not in self.nodes})
        self._length = min(
            region.count,
            MOST_ITERATIONS if region.stop_slot is None else MOST_IF_IT_STOPS,
            MOST_ELEMENTS // max((node.size for node in early), default=1),
            1 + MOST_KEPT // (1 + sum(node.size for node in self.results)),
        )
        new = {
            x: x if x.op in ("constant", "iota") else placeholder(str(i), x.shape, x.dtype)
            for i, x in enumerate(self.operands)
        }
        for node in early:
            new[node] = self._stacked(node, [new[arg] for arg in node.args])
        self._evaluate = evaluator({str(i): new[node] for i, node in enumerate(self.results)})

    def __call__(self, *operands: Array) -> Iterator[tuple[Any, ...]]:
        """For each iteration, its number from 1 and the values of the results."""
        if not self.results:
            return zip(range(1, self._count + 1))
        inputs = {str(i): x for i, x in enumerate(operands)}

        def rows(first: int) -> Iterator[tuple[Any, ...]]:
            tables = self._evaluate(inputs | {"counter": np.arange(first, first + self._length)})
            return zip(range(first + 1, self._count + 1), *tables.values(), strict=False)

        return itertools.chain.from_iterable(map(rows, range(0, self._count, self._length)))

    def _stacked(self, node: Node, operands: list[Node]) -> Node:
        """The node with a first axis over the iterations, which those of its operands in `nodes` have too."""
        shape, attrs = (self._length, *node.shape), node.attrs
        if node.op == "carry":
            return placeholder("counter", shape, I32)
        if node.op in BROADCASTING:
            for i, x in enumerate(node.args):
                if x in self.nodes:
                    operands[i] = reshape(operands[i], (self._length, *[1] * (node.ndim - x.ndim), *x.shape))
        elif node.op == "gather" and node.args[1] in self.nodes:
            axis = attrs["axis"]
            order = (axis, *replaced(range(len(shape)), axis))
            return transpose(gather(operands[0], operands[1], axis), order)
        elif "axis" in attrs:
            attrs = attrs | {"axis": attrs["axis"] + 1}
        return Node(node.op, tuple(operands), shape, node.dtype, **attrs)


def _following_the_counter(body: Sequence[Node]) -> list[Node]:
    early: dict[Node, None] = {}
    for node in body:
        varying = [arg.region is node.region for arg in node.args]
        if node.op == "carry":
            stacks = node.attrs["slot"] == COUNTER_SLOT
        elif node.op == "gather":
            stacks = not all(varying)
        else:
            stacks = node.op in BROADCASTING or node.op in ("reshape", "slice", "pick")
        is_ready = all(x in early for x in itertools.compress(node.args, varying))
        if stacks and is_ready and node.size <= LARGEST:
            early[node] = None
    return list(early)
