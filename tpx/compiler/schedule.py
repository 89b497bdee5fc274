"""Settles each task's level, and which carries are updated in place."""

from collections import defaultdict

from tpx.compiler.fuse import Task
from tpx.compiler.kinds import maker
from tpx.compiler.pin import is_own_carry
from tpx.compiler.work import seconds
from tpx.ir.loops import carries
from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.group import Group
from tpx.kernels.index import flatten, variable
from tpx.target import Target

HEAVY_LEVELS = 25  # a kernel that takes this long fills the device, and gains nothing from company


def dependencies(tasks: list[Task]) -> dict[Task, set[Task]]:
    owner = {node: task for task in tasks for node in task.group.members}
    return {task: {owner[x] for x in map(maker, task.group.inputs) if x in owner} for task in tasks}


def assign_levels(tasks: list[Task], target: Target) -> None:
    """As early as possible, except that heavy kernels queue in program order, which shortens lifetimes."""
    needs, last_heavy = dependencies(tasks), -1
    placed: set[Task] = set()
    queued: set[Task] = set()
    for root in tasks:
        stack = [root]
        while stack:
            task = stack[-1]
            if waiting := sorted(needs[task] - placed, key=lambda other: -other.number):
                stack += waiting
                continue
            stack.pop()
            if task not in placed:
                placed.add(task)
                task.level = 1 + max((other.level for other in needs[task]), default=-1)
                if task.group.kind != "loop" and seconds(task, target) > HEAVY_LEVELS * target.level_seconds:
                    task.level = last_heavy = max(task.level, last_heavy + 1)
                    queued.add(task)
    # An operand that is split for a queued kernel takes no memory until that kernel's turn comes.
    first_readers = {x: task for task in sorted(tasks, key=lambda task: -task.level) for x in needs[task]}
    for task, reader in first_readers.items():
        if task.group.kind == "presplit" and reader in queued and task not in queued:
            task.level = reader.level - 1


def _can_overwrite(group: Group, carry: Node, value: Node) -> bool:
    """Whether the group's threads read the carry only where they write its next value."""
    if carry not in group.inputs:
        return True
    if value.op == "update" and value.args[0] is carry and carry not in value.args[1:]:
        return True
    if value in group.row_members or group.kind not in ("map", "reduce", "product"):
        return False
    anchor = group.members[0] if group.kind == "product" else None
    element = group.index(variable("row", group.rows), variable("column", group.columns))
    if anchor and carry in access.sources(group.inputs, anchor):
        return False
    if any(
        carry in access.sources({*group.inputs, *group.members}, x)
        for x in group.row_members
        if x.op != "reduce"
    ):
        return False
    loaded = {*group.inputs, *group.row_members, *([anchor] if anchor else [])}
    roots = [x.args[0] if x in group.row_members else x for x in group.members if x is not anchor]
    if any(x.size != group.size for x in roots if carry in access.sources(loaded, x) or x is carry):
        return False
    found = access.reads(loaded, [(x, group.index_of(x, element)) for x in roots if x.size == group.size])
    return all(at == flatten(element, group.shape) for x, at in found if x is carry)


def carries_in_place(loop: Node, body: list[Task]) -> set[int]:
    """The slots that need only one range. A writer waits for the carry's readers if that adds no level."""
    region = loop.attrs["region"]
    owner = {node: task for task in body for node in task.group.members}
    readers: dict[int, dict[Task, Node]] = defaultdict(dict)
    for task in body:
        for node in task.group.inputs:
            if node.op == "carry" and node.attrs["region"] is region:
                readers[node.attrs["slot"]][task] = node

    in_place, writers = set(), {}
    for slot, (_, value) in carries(loop).items():
        if is_own_carry(loop, slot, value):
            in_place.add(slot)
        elif (writer := owner[value]) not in readers[slot] or _can_overwrite(
            writer.group, readers[slot][writer], value
        ):
            writers[slot] = writer, value

    def earliest(slot: int) -> int:
        return 1 + max((task.level for task in readers[slot] if task is not writers[slot][0]), default=-1)

    last = max((task.level for task in body), default=0)
    for slot, (writer, value) in writers.items():
        if not writer.awaited and (earliest(slot) <= last or (value.op == "update" and value.size > 1 << 16)):
            writer.level = max(writer.level, earliest(slot))
    for slot, (writer, value) in writers.items():
        if writer.level >= earliest(slot):
            in_place.add(slot)
            if writer in readers[slot]:
                writer.group.overwrites[value] = readers[slot][writer]
    return in_place
