"""Merges kernels that work row by row into row chains, where the cost model says that pays.

A narrow network's layers, its loss and the way back are such kernels. Each workgroup of a chain reads all
of the weights, so wide layers stay kernels of their own.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple

from tpx.compiler import arena, work
from tpx.compiler.fuse import Task
from tpx.compiler.schedule import dependencies
from tpx.dtypes import F32
from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.chain_plan import LANES, phase_seconds, product_share
from tpx.kernels.group import Chain, Group
from tpx.kernels.index import Index, Within, flatten, unflatten, variable
from tpx.kernels.product import Operands
from tpx.kernels.reduce import is_row_reduction
from tpx.target import Target

TILE_ROWS = (1, 2, 4, 8, 16, 32, 64, 128)
THREADS = (128, 256, 512)
MAX_PHASES = 24
MAX_DEPTH = 1024  # of a product or a row in a chain, which keeps its additions within the error bound


class _Draft(NamedTuple):
    saved: float  # seconds
    tasks: list[Task]
    chain: Chain


def _foreign_reads(group: Group, rows: int) -> set[Node] | None:
    """The inputs that are read outside the row being computed; None if the group has no such rows."""
    first, row = group.members[0], variable("row", rows)
    loaded, width = set(group.inputs), group.size // rows
    elements: list[tuple[Node, Index]] = []
    index = unflatten(row * width + variable("place", width), group.shape)
    if group.size % rows or first.op == "update":
        return None
    if group.kind == "product":
        operands = Operands(first)
        problem, tiling = operands.problem, operands.tiling
        column, term = variable("column", problem.columns), variable("term", problem.depth)
        if tiling.kind == "packed" or tiling.splits > 1 or problem.depth > MAX_DEPTH or first.dtype != F32:
            return None
        if (
            problem.rows != rows
            or flatten(operands.result_index(row, column), first.shape) != row * width + column
        ):
            return None
        elements += [operands.element("a", row, term), operands.element("b", column, term)]
        loaded.add(first)
    elif group.kind == "reduce":
        trailing = all(
            axis in group.axes or n == 1 for axis, n in enumerate(group.shape) if axis > group.axes[0]
        )
        if not trailing or group.rows % rows or group.columns > MAX_DEPTH:
            return None
        own_row = row * (group.rows // rows) + variable("part", group.rows // rows)
        for node in group.row_members:
            reduces = is_row_reduction(group, node)
            elements.append((node.args[0], index) if reduces else (node, unflatten(own_row, node.shape)))
            loaded |= {node} if reduces else set()
    elif group.kind != "map":
        return None
    elements += [(x, group.index_of(x, index)) for x in group.members if x not in group.row_members]
    return {
        node
        for node, at in access.reads(loaded, elements)
        if node.size % rows or not Within(at - row * (node.size // rows), node.size // rows).always
    }


class _Chainer:
    def __init__(self, tasks: list[Task], needed: set[Node], max_buffers: int, target: Target) -> None:
        self.needed, self.max_buffers, self.target = needed, max_buffers, target
        self.needs = dependencies(tasks)
        self.readers: dict[Node, set[Task]] = defaultdict(set)
        for task in tasks:
            for node in task.group.inputs:
                self.readers[node].add(task)
        self.taken: set[Task] = set()
        self._foreign: dict[tuple[Task, int], set[Node] | None] = {}

    def foreign(self, task: Task, rows: int) -> set[Node] | None:
        if (task, rows) not in self._foreign:
            self._foreign[task, rows] = _foreign_reads(task.group, rows)
        return self._foreign[task, rows]

    def _saving(self, task: Task, rows: int, tile_rows: int, threads: int) -> float:
        first, share = task.group.members[0], tile_rows / rows
        cycles, weight_bytes = work.instructions(task) * share / LANES, 0
        if first.op == "product":
            problem = first.attrs["problem"]
            cycles += product_share(problem, tile_rows, threads, self.target).cycles
            weight_bytes = 4 * problem.columns * problem.depth
        inside = phase_seconds(cycles, weight_bytes, -(-rows // tile_rows), self.target)
        return work.seconds(task, self.target) - inside

    def group_of(self, tasks: list[Task], chain: Chain) -> Group:
        members = [node for task in tasks for node in task.group.members]
        inside = set(members)
        inputs = {node: None for task in tasks for node in task.group.inputs if node not in inside}
        stored = (node for task in tasks for node in task.group.outputs)
        outputs = [node for node in stored if node in self.needed or not self.readers[node] <= set(tasks)]
        return Group("chain", (chain.rows,), members=members, inputs=inputs, outputs=outputs, chain=chain)

    def _laid_out(self, tasks: list[Task], rows: int, tile_rows: int, threads: int) -> Chain | None:
        """None if the phases need more shared memory or buffers than there are."""
        tensors: dict[Node, arena.Tensor] = {}
        born = {node: phase for phase, task in enumerate(tasks) for node in task.group.outputs}
        for phase, task in enumerate(tasks):
            for node in born.keys() & task.group.inputs:
                size = -(-node.nbytes // rows * tile_rows // 16) * 16
                tensors.setdefault(node, arena.Tensor("", size)).touch(born[node], phase)
        ordered = [tensors[node] for node in born if node in tensors]
        if (
            any(node.dtype.itemsize != 4 for node in tensors)
            or arena.place(ordered, 16) > self.target.shared_bytes
        ):
            return None
        held = {node: (tensor.offset, tensor.size) for node, tensor in tensors.items()}
        chain = Chain([task.group for task in tasks], rows, tile_rows, threads, held)
        group = self.group_of(tasks, chain)
        return chain if len(group.inputs) + len(group.outputs) <= self.max_buffers else None

    def draft(self, start: Task, rows: int, tile_rows: int, threads: int) -> _Draft | None:
        tasks, produced, best = [start], set(start.group.outputs), None
        saved = self._saving(start, rows, tile_rows, threads) - self.target.level_seconds
        while len(tasks) < MAX_PHASES:
            waiting = {task for node in produced for task in self.readers[node]} - self.taken - set(tasks)
            for task in sorted(waiting, key=lambda task: (task.level, task.number)):
                # What a chain reads from outside must be ready before its first phase.
                ready = all(other in tasks or other.level < start.level for other in self.needs[task])
                if not ready or (foreign := self.foreign(task, rows)) is None or foreign & produced:
                    continue
                gain = self._saving(task, rows, tile_rows, threads)
                chain = self._laid_out([*tasks, task], rows, tile_rows, threads)
                if chain and gain > -self.target.level_seconds:
                    break
            else:
                break
            tasks, saved = [*tasks, task], saved + gain
            produced.update(task.group.outputs)
            multiplies = any(task.group.kind == "product" for task in tasks)
            if multiplies and (best is None or saved > best.saved):
                best = _Draft(saved, tasks, chain)
        return best

    def best_draft(self, start: Task) -> _Draft | None:
        first = start.group.members[0]
        rows = (
            first.attrs["problem"].rows
            if first.op == "product"
            else max(start.group.outputs[0].shape[:1], default=1)
        )
        if self.foreign(start, rows) is None:
            return None
        # Tiles so small that the cores would queue them, or so large that most stand idle, are not tried.
        fair = max(rows / self.target.cores, 1)
        sizes = [n for n in TILE_ROWS if n <= min(rows, 4 * fair) and 2 * n >= min(fair, 32)]
        shapes = itertools.product(sizes, (n for n in THREADS if n <= self.target.max_threads))
        drafts = (self.draft(start, rows, *shape) for shape in shapes)
        return max((d for d in drafts if d and d.saved > 0), key=lambda draft: draft.saved, default=None)


def chain_rows(tasks: list[Task], needed: set[Node], max_buffers: int, target: Target) -> list[Task]:
    """One scope's tasks with chains in place of their phases. `needed` is read outside the scope."""
    if target.software or not target.subgroup or not any(task.group.kind == "product" for task in tasks):
        return tasks
    chainer, merged = _Chainer(tasks, needed, max_buffers, target), {}
    for start in sorted(tasks, key=lambda task: task.level):
        if start in chainer.taken or start.group.kind == "loop" or not (draft := chainer.best_draft(start)):
            continue
        # A dear first phase may only be dragging along a chain that is better without it.
        if (rest := chainer.best_draft(draft.tasks[1])) and rest.saved >= draft.saved:
            continue
        chainer.taken.update(draft.tasks)
        nodes = set().union(*(task.nodes for task in draft.tasks))
        awaited = any(other not in draft.tasks for x in nodes for other in chainer.readers.get(x, ()))
        group = chainer.group_of(draft.tasks, draft.chain)
        separately = sum(work.seconds(task, target) for task in draft.tasks)
        merged[start] = Task(
            group, start.scope, start.level, start.number, nodes, awaited, separately - draft.saved
        )
    return [merged.get(task, task) for task in tasks if task in merged or task not in chainer.taken]
