"""Gathers the stored nodes into kernels.

A node joins a group when one thread can compute both: it reads the group's members only at the element,
or the row, that the thread has in hand. A member that nothing outside its group reads is never stored.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tpx.compiler.kinds import LEAVES, OWN_KERNEL, WITH_EPILOGUE, is_anchor, maker, takes_rows
from tpx.ir.graph import postorder
from tpx.ir.node import Node, Region
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.kernels import access
from tpx.kernels.group import Group
from tpx.kernels.index import flatten, unflatten, variable
from tpx.kernels.reduce import lies_across

MAX_NODES = 256  # that one kernel computes, inlined ones included
MAX_COST = 2000  # of those nodes, in machine instructions; drivers take minutes over much longer kernels
MAX_REDUCTIONS = 8  # before a dependent one starts a new kernel, since each pass redoes the work of the last
SMALL = 1 << 14  # elements of a kernel whose launch costs more than its work
LARGE_BYTES = 1 << 25
FEW_ROWS = 64
SIBLINGS = 8  # recent readers of an input that a node tries to join


@dataclass(eq=False)
class Task:
    """A kernel or a loop, and its place among the others of its scope."""

    group: Group
    scope: Region
    level: int
    number: int  # in program order
    nodes: set[Node] = field(default_factory=set)  # everything it computes
    awaited: bool = False  # another task of its scope reads it
    seconds: float | None = None  # a chain's estimate


class _Fuser:
    def __init__(
        self,
        order: list[Node],
        kept: set[Node],
        scopes: dict[Node, Region],
        max_buffers: int,
        across_instructions: bool,
    ) -> None:
        self.kept, self.scopes, self.max_buffers = kept, scopes, max_buffers
        self.across_instructions = across_instructions
        self.tasks: list[Task] = []
        self.task_of: dict[Node, Task] = {}
        self.readers: dict[Node, list[Task]] = defaultdict(list)
        self.users: dict[Node, set[Node]] = defaultdict(set)
        self.cones = {node: self._cone(node) for node in order if node in kept and node.op not in LEAVES}
        for node, (_, sources) in self.cones.items():
            for source in sources:
                self.users[source].add(node)

    def _cone(self, root: Node) -> tuple[list[Node], list[Node]]:
        """The nodes that are inlined into `root`, with it; and the stored ones that they read."""
        nodes = postorder([root], lambda node: node.args if node is root or node not in self.kept else ())
        inlined = [node for node in nodes if node is root or node not in self.kept]
        return inlined, [node for node in nodes[:-1] if node in self.kept]

    def producers(self, nodes: Iterable[Node], scope: Region) -> list[Task]:
        found = (self.task_of.get(maker(node)) for node in nodes)
        return [task for task in dict.fromkeys(found) if task and task.scope is scope]

    def add(self, node: Node, outputs: set[Node]) -> None:
        scope, (inlined, sources) = self.scopes[node], self.cones[node]
        if node.op == "loop":
            inner = (task.group.inputs for task in self.tasks if task.scope is node.attrs["region"])
            outer = (
                x for inputs in (sources, *inner) for x in inputs if node.attrs["region"] not in x.regions
            )
            sources = list(dict.fromkeys(outer))
        producers = self.producers(sources, scope)
        level = 1 + max((task.level for task in producers), default=-1)
        task = None
        if node.op not in (*OWN_KERNEL, "loop", "update"):
            latest = [task for task in producers if task.level == level - 1]
            siblings = (other for source in sources for other in self.readers[source][-SIBLINGS:])
            options = [*reversed(latest), *(t for t in siblings if t.scope is scope and t.level == level)]
            if takes_rows(node):  # such as the second stages of sibling reductions
                options += [t for t in self.tasks[-SIBLINGS:] if t.scope is scope and t.level == level]
            task = next((t for t in dict.fromkeys(options) if self._join(t, node, producers, outputs)), None)
        if task is None:
            task = Task(_own_group(node), scope, level, len(self.tasks))
            self.tasks.append(task)
        group = task.group
        group.members.append(node)
        task.nodes.update(inlined)
        self.task_of[node] = task
        for source in sources:
            if self.task_of.get(source) is not task and source not in group.inputs:
                group.inputs[source] = None
                self.readers[source].append(task)
        for producer in producers:
            producer.awaited |= producer is not task

    def _join(self, task: Task, node: Node, producers: list[Task], outputs: set[Node]) -> bool:
        group, (inlined, sources) = task.group, self.cones[node]
        if group.kind not in ("map", "reduce", *WITH_EPILOGUE) or group.members[0].op == "update":
            return False
        if not self.across_instructions and node.origin is not group.members[0].origin:
            return False
        level = max([task.level, *(other.level + 1 for other in producers if other is not task)])
        members = {*group.members, node}
        needed_outside = [member for member in members if not self.users[member] <= members]
        if level > task.level and not set(needed_outside) <= {node}:
            return False  # others would have to wait longer for it
        buffers = len({*group.inputs, *sources} - members) + len((outputs & members).union(needed_outside))
        if buffers > self.max_buffers or _too_long(task.nodes.union(inlined)):
            return False
        shared = (x for x in (*sources, *inlined) if x in group.inputs or x in task.nodes)
        sharing = any(x in group.inputs for x in sources) and any(2 * x.size >= group.size for x in shared)
        if task not in producers and group.size > SMALL and not sharing:
            return False  # large siblings gain only by sharing a load, or some work on one
        own = (x for x in sources if x not in group.inputs and x.op not in LEAVES)
        if task not in producers and any(x.nbytes >= LARGE_BYTES for x in own):
            return False  # they would all have to be alive at once

        if takes_rows(node) and group.kind in ("map", "reduce"):
            if task in producers and sum(x.op == "reduce" for x in group.row_members) >= MAX_REDUCTIONS:
                return False
            operand, axes = node.args[0], node.attrs["axes"]
            rows = replace(group, kind="reduce", shape=operand.shape, axes=axes)
            same_rows = (group.shape, group.axes) == (rows.shape, axes)
            spread = rows.rows >= FEW_ROWS or rows.size <= SMALL  # or the map would shrink to a few cores
            alike = same_rows or (group.kind == "map" and group.size == rows.size and spread)
            if alike and group.kind == "reduce" and task not in producers and group.size > SMALL:
                first = next(x for x in group.members if x in group.row_members)
                alike = lies_across(self.kept, group, node) == lies_across(self.kept, group, first)
            if alike and self._reads_in_step(rows, operand, per_row=False):
                group.kind, group.shape, group.axes = "reduce", rows.shape, axes
                group.row_members.add(node)
                task.level = level
                return True
        per_row = group.kind == "reduce" and node.size == group.rows
        if is_anchor(node) or not (per_row or node.size == group.size):
            return False
        if not self._reads_in_step(group, node, per_row, own=True):
            return False
        if per_row:
            group.row_members.add(node)
        task.level = level
        return True

    def _reads_in_step(self, group: Group, node: Node, per_row: bool, own: bool = False) -> bool:
        """With `own`, look at what `node` is computed from although it is stored."""
        row = variable("row", group.rows)
        element = group.index(row, variable("column", group.columns))
        index = unflatten(row, node.shape) if per_row else group.index_of(node, element)
        here = None if per_row else flatten(element, group.shape)
        found = access.reads(self.kept, [(node, index)], own)
        # A thread that takes its row four columns at a time has its quad's other elements in hand too.
        quads = group.kind == "reduce" and group.axes[-1] == len(group.shape) - 1 and group.shape[-1] % 4 == 0
        near = 4 if quads else 1
        return all(
            at == row if x in group.row_members else here is not None and at // near == here // near
            for x, at in found
            if x in group.members
        )


def _too_long(nodes: set[Node]) -> bool:
    return (
        len(nodes) > MAX_NODES or sum(PRIMITIVES[x.op].cost for x in nodes if x.op in ELEMENTWISE) > MAX_COST
    )


def _own_group(node: Node) -> Group:
    if takes_rows(node):
        return Group("reduce", node.args[0].shape, node.attrs["axes"], row_members={node})
    return Group(node.op if node.op in (*OWN_KERNEL, "loop") else "map", node.shape)


def fuse(
    order: list[Node],
    kept: set[Node],
    outputs: set[Node],
    scopes: dict[Node, Region],
    max_buffers: int,
    across_instructions: bool,
) -> list[Task]:
    """`outputs` are stored whoever reads them."""
    fuser = _Fuser(order, kept, scopes, max_buffers, across_instructions)
    for node in fuser.cones:
        fuser.add(node, outputs)
    for task in fuser.tasks:
        members = set(task.group.members)
        task.group.outputs = [x for x in task.group.members if x in outputs or not fuser.users[x] <= members]
    return fuser.tasks
