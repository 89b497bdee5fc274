"""Merges kernels that work row by row into row chains, where the cost model says that pays.

A narrow network's layers, its loss and the way back are such kernels. Each workgroup of a chain reads all
of the weights, so wide layers stay kernels of their own.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple

from tpx.compiler import arena, work
from tpx.compiler.fuse import Task
from tpx.compiler.rows import RowReads, row_reads
from tpx.compiler.schedule import dependencies
from tpx.ir.node import Node
from tpx.kernels.chain_plan import (
    HELD_COLUMNS,
    LANES,
    QUAD,
    lane_phase_seconds,
    phase_seconds,
    product_share,
    split_weight_bytes,
)
from tpx.kernels.group import Chain, Group
from tpx.kernels.operands import Operands
from tpx.target import Target

TILE_ROWS = (1, 2, 4, 8, 16, 32, 64, 128)
THREADS = (128, 256, 512)
MAX_PHASES = 24
COMPANY = 0.25  # in levels: what a kernel of its own loses to the others in its level


class _Draft(NamedTuple):
    saved: float  # seconds
    tasks: list[Task]
    chain: Chain


class _Chainer:
    def __init__(self, tasks: list[Task], needed: set[Node], max_buffers: int, target: Target) -> None:
        self.needed, self.max_buffers, self.target = needed, max_buffers, target
        self.needs = dependencies(tasks)
        self.readers: dict[Node, set[Task]] = defaultdict(set)
        for task in tasks:
            for node in task.group.inputs:
                self.readers[node].add(task)
        self.taken: set[Task] = set()
        self._reads: dict[tuple[Task, int], RowReads | None] = {}

    def follows(self, task: Task, produced: set[Node], shape: Chain) -> bool:
        """Whether a chain of this shape has what the task reads of `produced` where the task needs it."""
        if (task, shape.rows) not in self._reads:
            self._reads[task, shape.rows] = row_reads(task.group, shape.rows)
        if (reads := self._reads[task, shape.rows]) is None or reads.foreign & produced:
            return False
        return not shape.in_registers or (reads.crosswise is not None and not reads.crosswise & produced)

    def _saving(self, task: Task, shape: Chain) -> float:
        problem, each_row = task.group.members[0].attrs.get("problem"), work.instructions(task) / shape.rows
        if shape.in_registers:
            inside = lane_phase_seconds(each_row, problem, shape.rows, shape.threads, self.target)
        else:
            cycles, weight_bytes = each_row * shape.tile_rows / LANES, 0
            if problem:
                cycles += product_share(problem, shape.tile_rows, shape.threads, self.target).cycles
                weight_bytes = 4 * problem.columns * problem.depth
            inside = phase_seconds(cycles, weight_bytes, -(-shape.rows // shape.tile_rows), self.target)
        return work.seconds(task, self.target) + COMPANY * self.target.level_seconds - inside

    def group_of(self, tasks: list[Task], chain: Chain) -> Group:
        members = [node for task in tasks for node in task.group.members]
        unread = set(members).union(*(Operands(x).split_ahead() for x in members if x.op == "product"))
        inputs = {node: None for task in tasks for node in task.group.inputs if node not in unread}
        stored = (node for task in tasks for node in task.group.outputs)
        outputs = [node for node in stored if node in self.needed or not self.readers[node] <= set(tasks)]
        kind = "lane_chain" if chain.in_registers else "chain"
        return Group(kind, (chain.rows,), members=members, inputs=inputs, outputs=outputs, chain=chain)

    def _laid_out(self, tasks: list[Task], shape: Chain) -> Chain | None:
        """None if the phases need more registers, shared memory or buffers than there are."""
        tensors: dict[Node, arena.Tensor] = {}
        born = {node: phase for phase, task in enumerate(tasks) for node in task.group.outputs}
        for phase, task in enumerate(tasks):
            for node in born.keys() & task.group.inputs:
                width = node.size // shape.rows
                size = width if shape.in_registers else -(-4 * width * shape.tile_rows // 16) * 16
                tensors.setdefault(node, arena.Tensor("", size)).touch(born[node], phase)
        needed = arena.place(
            [tensors[node] for node in born if node in tensors], 1 if shape.in_registers else 16
        )
        chain = shape._replace(phases=[task.group for task in tasks])
        if shape.in_registers:
            problems = [
                task.group.members[0].attrs["problem"] for task in tasks if task.group.kind == "product"
            ]
            weights = sum(split_weight_bytes(problem, self.target) for problem in problems)
            if needed > HELD_COLUMNS or weights > self.target.shared_bytes:
                return None
        elif needed > self.target.shared_bytes or any(node.itemsize != 4 for node in tensors):
            return None
        else:
            chain = chain._replace(held={node: (t.offset, t.size) for node, t in tensors.items()})
        group = self.group_of(tasks, chain)
        return chain if len(group.inputs) + len(group.outputs) <= self.max_buffers else None

    def draft(self, start: Task, shape: Chain) -> _Draft | None:
        if not self.follows(start, set(), shape):
            return None
        tasks, produced, best = [start], set(start.group.outputs), None
        saved = self._saving(start, shape) - self.target.level_seconds
        while len(tasks) < MAX_PHASES:
            waiting = {task for node in produced for task in self.readers[node]} - self.taken - set(tasks)
            for task in sorted(waiting, key=lambda task: (task.level, task.number)):
                # What a chain reads from outside must be ready before its first phase.
                ready = all(other in tasks or other.level < start.level for other in self.needs[task])
                if not ready or not self.follows(task, produced, shape):
                    continue
                gain = self._saving(task, shape)
                chain = self._laid_out([*tasks, task], shape)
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
        # Tiles so small that the cores would queue them, or so large that most stand idle, are not tried.
        fair = max(rows / self.target.cores, 1)
        sizes = [n for n in TILE_ROWS if n <= min(rows, 4 * fair) and 2 * n >= min(fair, 32)]
        threads = [n for n in THREADS if n <= self.target.max_threads]
        shapes = [Chain([], rows, *pair, {}) for pair in itertools.product(sizes, threads)]
        if rows >= self.target.busy_threads // 16 and self.target.subgroup >= QUAD:
            shapes.append(Chain([], rows, self.target.subgroup // 2, threads[-1], {}, in_registers=True))
        drafts = (self.draft(start, shape) for shape in shapes)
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
            group,
            start.scope,
            start.level,
            start.number,
            nodes,
            awaited,
            max(separately - draft.saved, target.level_seconds),
        )
    return [merged.get(task, task) for task in tasks if task in merged or task not in chainer.taken]
