"""Building loops.

A `loop` node's operands are the first values of its carries and then their next values. The body
reads `carry` nodes, and what follows the loop reads `result` nodes; all three name carries by slot.
"""

from collections.abc import Collection, Mapping

from tpx.dtypes import BOOL, I32
from tpx.ir.node import Node, Region, constant, where

COUNTER_SLOT = 0


class LoopBuilder:
    def __init__(self, count: int, depth: int) -> None:
        """`count` is at least 1; `depth` is the number of loops around this one."""
        self.region = Region(count, depth)
        self._first: dict[Node, Node] = {}
        self.counter = self.carry(constant(0, I32))
        # True in the iterations after the last one, which a device may still run before the host notices.
        self.stopped = self.carry(constant(False, BOOL))

    def carry(self, first: Node) -> Node:
        """The value that the body sees: `first`, and then what `finish` is given for it."""
        node = Node("carry", (), first.shape, first.dtype, region=self.region, slot=len(self._first))
        self._first[node] = first
        return node

    def finish(
        self,
        updates: Mapping[Node, Node],
        stop: Node | None = None,
        fault: Node | None = None,
        unguarded: Collection[Node] = (),
    ) -> dict[Node, Node]:
        """Close the loop, and map each carry to its final value; the counter's is the iterations run.

        `stop` is a bool scalar that makes this iteration the last. `fault` is the carry that holds
        fault codes. The updates of `unguarded` carries already take account of `self.stopped`.
        """
        following = {carry: carry for carry in self._first} | dict(updates) | {self.counter: self.counter + 1}
        if stop is not None:
            following[self.stopped] = stop
            for carry, value in following.items():
                if value is not carry and carry not in unguarded:
                    following[carry] = where(self.stopped, carry, value)
            self.region.stop_slot = self.stopped.attrs["slot"]
        if fault is not None:
            self.region.fault_slot = fault.attrs["slot"]
        operands = (*self._first.values(), *following.values())
        loop = Node("loop", operands, (), I32, region=self.region, slots=tuple(range(len(following))))
        return {c: Node("result", (loop,), c.shape, c.dtype, slot=c.attrs["slot"]) for c in self._first}


def carries(loop: Node) -> dict[int, tuple[Node, Node]]:
    """The first and the next value of each slot."""
    slots = loop.attrs["slots"]
    return {slot: (loop.args[i], loop.args[len(slots) + i]) for i, slot in enumerate(slots)}


def slot_of(node: Node) -> tuple[Region, int]:
    """Which loop's carry a `carry` or a `result` node reads."""
    return (node.args[0] if node.args else node).attrs["region"], node.attrs["slot"]
