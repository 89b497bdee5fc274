"""Evaluates a graph node by node."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tpx.dtypes import F16, F32, Array
from tpx.ir.contraction import unlinked
from tpx.ir.graph import postorder, rewrite, without_dead_carries
from tpx.ir.indexing import overwrite
from tpx.ir.loops import carries
from tpx.ir.node import Node, Region
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.reference.lifetimes import last_uses, updates_in_place

BLOCK = 1 << 13  # of random draws, whose many passes over wide temporaries then stay in the cache

# (loop, iterations done, its carries by slot)
LoopObserver = Callable[[Node, int, Mapping[int, Array]], None]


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
        self.outputs = without_dead_carries(rewrite(outputs, _plain))
        self._real = real
        self._bodies: dict[Region | None, list[Node]] = defaultdict(list)
        for node in postorder(self.outputs.values()):
            self._bodies[node.region].append(node)
        self._dead_after = last_uses(self._bodies, self.outputs.values())
        self._in_place = updates_in_place(self._bodies)

    def __call__(self, inputs: Mapping[str, Array], observer: LoopObserver | None = None) -> dict[str, Array]:
        self._inputs, self._observer = inputs, observer
        self._values: dict[Node, Array] = {}
        self._carried: dict[Region, dict[int, Array]] = {}
        with np.errstate(all="ignore"):
            self._run(None)
        return {name: self._values[node] for name, node in self.outputs.items()}

    def _run(self, region: Region | None) -> None:
        for node in self._bodies[region]:
            if node.op == "loop":
                self._loop(node)
            else:
                value = self._compute(node)
                self._values[node] = (
                    value if value.shape == node.shape else np.broadcast_to(value, node.shape)
                )
            for dead in self._dead_after.get(node, ()):
                self._values.pop(dead, None)

    def _compute(self, node: Node) -> Array:
        if node.op == "input":
            return self._held(node, self._inputs[node.attrs["name"]])
        if node.op == "carry":
            return self._carried[node.attrs["region"]][node.attrs["slot"]]
        if node.op == "result":
            return self._carried[node.args[0].attrs["region"]][node.attrs["slot"]]
        return self._apply(node, [self._values[arg] for arg in node.args])

    def _apply(self, node: Node, operands: list[Array]) -> Array:
        if node.op in ELEMENTWISE:
            # A broadcast operand is computed on once, and f16 is computed as f32 and then rounded.
            operands = [_compact(x.astype(self._real) if x.dtype == F16.numpy else x) for x in operands]
            if node.op == "random_bits" and node.size > BLOCK:
                return self._apply_in_blocks(node, operands)
        elif node in self._in_place:
            return overwrite(node, *operands)
        return self._held(node, PRIMITIVES[node.op].numpy(node, *operands))

    def _apply_in_blocks(self, node: Node, operands: list[Array]) -> Array:
        result = np.empty(np.broadcast_shapes(*(x.shape for x in operands)), node.dtype.numpy)
        access: Any = [["writeonly"], *[["readonly"]] * len(operands)]
        with np.nditer([result, *operands], ["external_loop", "buffered"], access, buffersize=BLOCK) as cuts:
            for part, *parts in cuts:
                part[...] = PRIMITIVES[node.op].numpy(node, *map(_compact, parts))
        return result

    def _held(self, node: Node, value: Array) -> Array:
        return np.asarray(value).astype(self._real if node.dtype == F32 else node.dtype.numpy, copy=False)

    def _loop(self, loop: Node) -> None:
        region, slots = loop.attrs["region"], carries(loop)
        state = self._carried[region] = {slot: self._values[first] for slot, (first, _) in slots.items()}
        for slot, (_, following) in slots.items():
            if following in self._in_place:
                state[slot] = np.array(state[slot], order="C")
        for iteration in range(region.count):
            self._run(region)
            state.update({slot: self._values[following] for slot, (_, following) in slots.items()})
            if self._observer and region.depth == 0:
                self._observer(loop, iteration + 1, state)
            if any(state.get(slot, False) for slot in (region.stop_slot, region.fault_slot)):
                break


def _compact(x: Array) -> Array:
    return x[tuple(slice(None if stride else 1) for stride in x.strides)] if 0 in x.strides else x
