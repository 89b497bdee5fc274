"""Evaluates a graph node by node, each by its primitive's plain NumPy meaning."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tpx.dtypes import F16, F32, Array
from tpx.ir.contraction import unlinked
from tpx.ir.graph import postorder, rewrite, without_dead_carries
from tpx.ir.indexing import overwrite
from tpx.ir.loops import carries, slot_of
from tpx.ir.node import Node, Region
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.reference.lifetimes import last_uses, updates_in_place

# (loop, iterations done, its carries by slot)
type LoopObserver = Callable[[Node, int, Mapping[int, Array]], None]
type Meaning = Callable[..., Any]  # a node's value, from those of its operands


class Step(NamedTuple):
    node: Node
    meaning: Meaning
    fetch: Callable[[Any], Sequence[Array]]  # its operands, from all the values
    dead: Sequence[Node]  # the values that are then dead


def _is_stop_flag(node: Node) -> bool:
    flag = node.args[0] if node.op == "broadcast" else node
    return flag.op == "carry" and flag.attrs["slot"] == flag.attrs["region"].stop_slot


def _plain(node: Node) -> Node:
    if node.op == "alias":
        return node.args[0]
    if node.op == "where" and _is_stop_flag(node.args[0]):  # no iteration follows a stop here
        return node.args[2]
    return unlinked(node) if node.op == "contract" else node


class Evaluator:
    def __init__(self, outputs: Mapping[str, Node], real: str = "float32") -> None:
        """f32 tensors are held as `real`."""
        self.outputs = without_dead_carries(self._rewritten(outputs))
        self._real = real
        bodies: dict[Region | None, list[Node]] = defaultdict(list)
        for node in postorder(self.outputs.values()):
            bodies[node.region].append(node)
        self._dead_after = last_uses(bodies, self.outputs.values())
        self._in_place = updates_in_place(bodies)
        self._steps = {region: list(map(self._step, body)) for region, body in bodies.items()}

    def __call__(self, inputs: Mapping[str, Array], observer: LoopObserver | None = None) -> dict[str, Array]:
        self._inputs, self._observer = inputs, observer
        self._values: dict[Node, Array] = {}
        self._carried: dict[Region, dict[int, Array]] = {}
        with np.errstate(all="ignore"):
            self._run(None)
        return {name: np.asarray(self._values[node]) for name, node in self.outputs.items()}

    def _rewritten(self, outputs: Mapping[str, Node]) -> dict[str, Node]:
        return rewrite(outputs, _plain)

    def _step(self, node: Node) -> Step:
        if node.op in ("loop", "result") or not node.args:
            return Step(node, self._meaning(node), lambda _: (), ())
        first, *others = node.args
        fetch = itemgetter(first, *others) if others else lambda values: (values[first],)
        return Step(node, self._meaning(node), fetch, self._dead_after.get(node, ()))

    def _run(self, region: Region | None) -> None:
        values = self._values
        for node, meaning, fetch, dead in self._steps.get(region, ()):
            operands = fetch(values)
            for value in dead:  # first, since NumPy's operators reuse an array that nothing else holds
                del values[value]
            values[node] = meaning(*operands)

    def _meaning(self, node: Node) -> Meaning:
        if node.op == "input":
            return lambda: self._held(node, self._inputs[node.attrs["name"]])
        if node.op in ("carry", "result"):
            region, slot = slot_of(node)
            return lambda: self._carried[region][slot]
        if node.op == "loop":
            return partial(self._loop, node)
        return lambda *operands: _expanded(node, self._apply(node, operands))

    def _apply(self, node: Node, operands: Sequence[Array]) -> Array:
        if node.op in ELEMENTWISE:
            # A broadcast operand is computed on once, and f16 is computed as f32 and then rounded.
            operands = [_compact(x.astype(self._real) if x.dtype == F16.numpy else x) for x in operands]
        elif node in self._in_place:
            return overwrite(node, *operands)
        return self._held(node, PRIMITIVES[node.op].numpy(node, *operands))

    def _held(self, node: Node, value: Array) -> Array:
        return np.asarray(value).astype(self._real if node.dtype == F32 else node.dtype.numpy, copy=False)

    def _loop(self, loop: Node) -> None:
        self._iterate(loop)
        for value in self._dead_after.get(loop, ()):
            del self._values[value]

    def _iterate(self, loop: Node) -> None:
        region, slots, values = loop.attrs["region"], carries(loop), self._values
        state = self._carried[region] = {slot: values[first] for slot, (first, _) in slots.items()}
        updates = [(slot, following) for slot, (_, following) in slots.items()]
        for slot, following in updates:
            if following in self._in_place:
                state[slot] = np.array(state[slot], order="C")
        for iteration in range(region.count):
            self._run(region)
            for slot, following in updates:
                state[slot] = values[following]
            if self._observer and region.depth == 0:
                self._observer(loop, iteration + 1, state)
            if state.get(region.stop_slot) or state.get(region.fault_slot):
                break


def _compact(x: Array) -> Array:
    return x[tuple(slice(None if stride else 1) for stride in x.strides)] if 0 in x.strides else x


def _expanded(node: Node, x: Array) -> Array:
    return x if x.shape == node.shape else np.broadcast_to(x, node.shape)
