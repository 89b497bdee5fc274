"""How much a task has to do."""

from tpx.compiler.fuse import Task
from tpx.compiler.kinds import reduced_count
from tpx.ir.table import PRIMITIVES
from tpx.kernels import product_cost
from tpx.kernels.map import is_patch
from tpx.target import Target


def bytes_moved(task: Task) -> int:
    group = task.group
    if is_patch(group):
        return 2 * group.members[0].args[1].nbytes
    # A gather or a slice reads only part of its source.
    reach = max(node.size for node in task.nodes)
    return sum(min(node.size, reach) * node.dtype.itemsize for node in (*group.inputs, *group.outputs))


def flops(task: Task) -> int:
    total = 0
    for node in task.nodes:
        if node.op == "product":
            batch, rows, columns, depth = node.attrs["problem"][:4]
            total += 2 * batch * rows * columns * depth
        elif node.op == "reduce":
            total += node.size * reduced_count(node)
        elif node.op in PRIMITIVES and PRIMITIVES[node.op].cost:
            total += node.size
    return total


def seconds(task: Task, target: Target) -> float:
    first = task.group.members[0]
    busy = bytes_moved(task) / target.bytes_per_second
    if first.op == "product":
        busy += product_cost.seconds(
            first.attrs["problem"]._replace(packed_elements=0), first.attrs["tiling"], target
        )
    elif not is_patch(task.group):
        work = sum(PRIMITIVES[node.op].cost if node.op in PRIMITIVES else 16 for node in task.nodes)
        busy += task.group.size * (work + 4) / target.operations_per_second
    return target.level_seconds + busy
