"""A loop over small tensors, written out as a Python function, since interpreting it costs more than NumPy.

The text holds only numbered names. Meanings and constants reach it through its namespace.
"""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from tpx.dtypes import Array
from tpx.ir.loops import carries, slot_of
from tpx.ir.node import Node, Region
from tpx.reference.evaluator import LoopObserver, Meaning, Step
from tpx.reference.quick import moves
from tpx.reference.quick.ahead import Ahead, Evaluate

MOST_BYTES = 2 << 20  # that an iteration computes; the function frees none of them until the next
MOST_STEPS = 5000
DEEPEST = 10  # Python allows twenty loops in one another
SPELLINGS: dict[Meaning, str] = {
    operator.add: "{0} + {1}",
    operator.sub: "{0} - {1}",
    operator.mul: "{0} * {1}",
    operator.truediv: "{0} / {1}",
    moves.put_row: "{0}; {0}[{2}] = {1}",
}

type Steps = Mapping[Region | None, list[Step]]
# (the values from outside, the observer) -> the last values of the carries, by slot
type LoopFunction = Callable[[Mapping[Node, Array], LoopObserver | None], dict[int, Array]]


def _inside(loop: Node, steps: Steps) -> Iterator[Node]:
    for step in steps.get(loop.attrs["region"], ()):
        yield step.node
        if step.node.op == "loop":
            yield from _inside(step.node, steps)


def written_out(
    loop: Node, steps: Steps, in_place: Collection[Node], evaluator: Evaluate
) -> LoopFunction | None:
    inside = set(_inside(loop, steps))
    computed = [node for node in inside if node.op not in ("carry", "result") and node not in in_place]
    if len(inside) > MOST_STEPS or sum(node.nbytes for node in computed) > MOST_BYTES:
        return None
    if any(node.op == "loop" and node.attrs["region"].depth > DEEPEST for node in inside):
        return None
    return _Listing(inside, steps, in_place, evaluator).function(loop)


class _Listing:
    def __init__(self, inside: set[Node], steps: Steps, in_place: Collection[Node], evaluator: Evaluate):
        self._inside, self._steps, self._in_place, self._evaluator = inside, steps, in_place, evaluator
        self._namespace: dict[str, Any] = {"array": np.array}
        self._variables: dict[object, str] = {}
        self._fetches: dict[Node, str] = {}

    def function(self, loop: Node) -> LoopFunction:
        body = [*self._loop(loop), f"return {self._state(loop)}"]
        exec("\n    ".join(["def run(values, observe):", *self._fetches.values(), *body]), self._namespace)
        run: LoopFunction = self._namespace.pop("run")
        return run

    def _global(self, value: object) -> str:
        name = f"g{len(self._namespace)}"
        self._namespace[name] = value
        return name

    def _variable(self, key: object) -> str:
        return self._variables.setdefault(key, f"v{len(self._variables)}")

    def _value(self, node: Node) -> str:
        if node not in self._inside:
            self._fetches[node] = f"{self._variable(node)} = values[{self._global(node)}]"
        elif node.op in ("carry", "result"):
            return self._variable(slot_of(node))
        return self._variable(node)

    def _carries(self, loop: Node) -> dict[int | None, str]:
        return {slot: self._variable((loop.attrs["region"], slot)) for slot in loop.attrs["slots"]}

    def _state(self, loop: Node) -> str:
        return "{" + ", ".join(f"{slot}: {name}" for slot, name in self._carries(loop).items()) + "}"

    def _loop(self, loop: Node) -> Iterator[str]:
        region, names, done = loop.attrs["region"], self._carries(loop), self._variable(loop)
        for slot, (first, following) in carries(loop).items():
            start = "array({}, order='C')" if following in self._in_place else "{}"
            yield f"{names[slot]} = {start.format(self._value(first))}"
        body = self._steps.get(region, [])
        ahead = Ahead(loop, [step.node for step in body], [loop, *self._inside], self._evaluator)
        targets = ", ".join([done, *map(self._value, ahead.results)])
        yield f"for [{targets}] in {self._global(ahead)}({', '.join(map(self._value, ahead.operands))}):"
        lines = [line for step in body if step.node not in ahead.nodes for line in self._step(step)]
        updates = (self._value(following) for _, following in carries(loop).values())
        lines.append(f"{', '.join(names.values())} = {', '.join(updates)}")
        if region.depth == 0:
            lines.append(f"if observe: observe({self._global(loop)}, {done}, {self._state(loop)})")
        flags = (names.get(region.stop_slot), names.get(region.fault_slot))
        lines += (f"if {flag}: break" for flag in flags if flag)
        yield from (f"    {line}" for line in lines)

    def _step(self, step: Step) -> Iterator[str]:
        if step.node.op == "loop":
            yield from self._loop(step.node)
        elif step.node.op not in ("carry", "result"):
            operands = list(map(self._value, step.node.args))
            spelling = SPELLINGS.get(step.meaning) or f"{self._global(step.meaning)}({', '.join(operands)})"
            yield f"{self._value(step.node)} = {spelling.format(*operands)}"
