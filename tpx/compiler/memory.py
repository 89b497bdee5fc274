"""Says which tensor holds each stored node, and when each tensor is alive."""

from collections import defaultdict
from collections.abc import Mapping

from tpx.compiler.arena import Tensor
from tpx.compiler.fuse import Task
from tpx.compiler.kinds import PREPARE
from tpx.compiler.stage import Stage
from tpx.dtypes import describe
from tpx.ir.loops import carries
from tpx.ir.node import Node, Region
from tpx.kernels.buffers import padded_bytes

# For each enclosing loop, which of its two bodies is meant. Body 0 writes a carry's first tensor.
type Parities = Mapping[Region, int]


def by_level(tasks: list[Task]) -> list[tuple[list[Task], list[Task]]]:
    """The kernels and the loops of each level."""
    levels: dict[int, tuple[list[Task], list[Task]]] = defaultdict(lambda: ([], []))
    for task in tasks:
        levels[task.level][task.group.kind == "loop"].append(task)
    return [levels[level] for level in sorted(levels)]


class Memory:
    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.named: dict[str, Tensor] = {}  # what `input` nodes read
        self.literals: dict[bytes, Tensor] = {}
        self.carried: dict[tuple[Region, int], tuple[Tensor, Tensor]] = {}
        self.clock = 0
        self._homes: dict[Node, Tensor] = {}
        self._following: dict[Node, tuple[Region, int]] = {}

    def new(self, node: Node, name: str = "") -> Tensor:
        tensor = Tensor(
            f"{name or node.origin.name} {describe(node.storage, node.shape)}", padded_bytes(node)
        )
        self.tensors.append(tensor)
        return tensor

    def put(self, node: Node, tensor: Tensor) -> None:
        self._homes[node] = tensor

    def tensor(self, node: Node, parities: Parities) -> Tensor:
        if node.op == "input":
            return self.named[node.attrs["name"]]
        if node.op == "literal":
            if node.attrs["data"] not in self.literals:
                self.literals[node.attrs["data"]] = self.new(node).keep()
            return self.literals[node.attrs["data"]]
        if node.op == "result":
            return self.carried[node.args[0].attrs["region"], node.attrs["slot"]][0]
        if node.op == "carry":
            region = node.attrs["region"]
            return self.carried[region, node.attrs["slot"]][1 - parities.get(region, 0)]
        if node in self._following:
            region, slot = self._following[node]
            return self.carried[region, slot][parities.get(region, 0)]
        if node not in self._homes:
            self._homes[node] = self.new(node)
        return self._homes[node]

    def add_loops(self, stage: Stage) -> None:
        for task in (task for tasks in stage.tasks.values() for task in tasks if task.group.kind == "loop"):
            loop = task.group.members[0]
            region = loop.attrs["region"]
            for slot, (first, value) in carries(loop).items():
                tensor = self.new(first, "carry")
                pair = tensor, tensor if slot in stage.in_place[region] else self.new(first, "carry")
                self.carried[region, slot] = pair
                self.put(first, pair[region.count % 2])
                self._following[value] = region, slot

    def run_through(self, stage: Stage, scope: Region) -> None:
        """Advance the clock through a scope's levels, touching what they use."""
        for kernels, loops in by_level(stage.tasks.get(scope, [])):
            for task in kernels:
                for node in (*task.group.inputs, *task.group.outputs):
                    self.tensor(node, {}).touch(self.clock)
            self.clock += bool(kernels)
            for task in loops:
                loop, start = task.group.members[0], self.clock
                region = loop.attrs["region"]
                self.run_through(stage, region)
                alive = [self.tensor(node, {}) for node in task.group.inputs]
                alive += [tensor for slot in loop.attrs["slots"] for tensor in self.carried[region, slot]]
                for tensor in alive:
                    tensor.touch(start, max(self.clock - 1, start))

    def keep_prepared(self, stage: Stage) -> None:
        """What `process` reads of `prepare`'s results must outlast it."""
        prepared = {node for task in stage.tasks.get(PREPARE, []) for node in task.group.outputs}
        for scope, tasks in stage.tasks.items():
            for task in tasks if scope is not PREPARE else ():
                for node in prepared.intersection(task.group.inputs):
                    self.tensor(node, {}).keep()
