"""How much a task has to do."""

import math

from tpx.compiler.fuse import Task
from tpx.compiler.kinds import OWN_KERNEL, reduced_count
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.kernels import attention, product_cost
from tpx.kernels.map import is_patch
from tpx.target import Target


def bytes_moved(task: Task) -> int:
    group = task.group
    if is_patch(group):
        return 2 * group.members[0].args[1].nbytes
    # A gather or a slice reads only part of its source.
    reach = max(node.size for node in task.nodes)
    return sum(min(node.size, reach) * node.itemsize for node in (*group.inputs, *group.outputs))


def flops(task: Task) -> int:
    total = 0
    for node in task.nodes:
        if node.op == "product":
            total += 2 * math.prod(node.attrs["problem"][:4])
        elif node.op == "attention":
            total += sum(2 * math.prod(problem[:4]) for problem in attention.problems(node))
        elif node.op == "reduce":
            total += node.size * reduced_count(node)
        elif node.op in PRIMITIVES and PRIMITIVES[node.op].cost:
            total += node.size
    return total


def instructions(task: Task) -> int:
    """Machine instructions, apart from a product's loop."""
    each = 4
    for node in task.nodes:
        if node.op in ELEMENTWISE:
            each += PRIMITIVES[node.op].cost
        elif node.op == "reduce" or (node.op in OWN_KERNEL and node.op != "product"):
            inlined = node.op == "reduce" and node not in task.group.row_members
            each += reduced_count(node) if inlined else 2 if node.op == "reduce" else 16
    return each * (task.group.members[0].args[1].size if is_patch(task.group) else task.group.size)


def seconds(task: Task, target: Target) -> float:
    if task.seconds:
        return task.seconds
    first, moving = task.group.members[0], bytes_moved(task) / target.bytes_per_second
    busy = instructions(task) / target.operations_per_second
    if first.op == "product":
        busy += product_cost.kernel_seconds(first.attrs["problem"], first.attrs["tiling"], target)
    elif first.op == "attention":
        busy += flops(task) / 2 / target.operations_per_second
    return 1.3 * target.level_seconds + max(busy, moving)
