"""Kernels for what depends on order: running sums, sorting, and sums over ranges."""

from tpx.ir.node import Node
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import flatten, unflatten, variable
from tpx.kernels.reduce import power_of_two_above
from tpx.kernels.scalars import GLSL_TYPES, Scalars
from tpx.kernels.stores import store, store_members
from tpx.target import Target

THREADS = 128  # which every device allows
SCAN_RUN = 16  # neighbouring elements of one thread
SCAN_NEIGHBOURS = 8  # rows in a workgroup, when rows lie side by side in memory
SORT_BLOCK = 2048  # pairs that fit in the least shared memory
FAN = 16  # rows under each node of the tree that `range_sum` climbs


def longest_scan(innermost: bool) -> int:
    return SCAN_RUN * (THREADS if innermost else THREADS // SCAN_NEIGHBOURS)


def _fetch(group: Group, buffers: Buffers, node: Node) -> str:
    """The body of a function that returns the element at the row-major position `at`."""
    code = Scalars(group.inputs, buffers)
    code.line(f"return {code.at_flat(node, variable('at', node.size))};")
    return code.text


def _put(group: Group, buffers: Buffers, names: list[str]) -> str:
    """The body of a function that stores these variables as the `at`-th run of the result."""
    code, node = Scalars(group.inputs, buffers), group.members[0]
    first = variable("at", node.size // len(names)) * len(names)
    store(code, node, {first + lane: name for lane, name in enumerate(names)})
    return code.text


def scan(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    axis = node.attrs["axis"]
    rows = Group("scan", node.shape, (axis,))
    innermost = max(node.shape[axis + 1 :], default=1) == 1
    run = min(SCAN_RUN, rows.columns)
    team = power_of_two_above(rows.columns / run)
    width = 4 if innermost and rows.columns % 4 == 0 else 1
    first = variable("vector", rows.columns // width) * width
    indices = [rows.index(variable("row", rows.rows), first + lane) for lane in range(width)]

    fetch, finish = Scalars(group.inputs, buffers), Scalars(group.inputs, buffers)
    for lane, index in enumerate(indices):
        fetch.line(f"values[{lane}] = {fetch.value(node.args[0], index)};")
        finish.provide(node, flatten(index, node.shape), f"values[{lane}]")
    store_members(finish, group, group.outputs, indices)
    return shader(
        "scan.comp",
        buffers,
        THREADS,
        -(-rows.rows // (THREADS // team)),
        f"{rows.rows}×{rows.columns}",
        scalar=GLSL_TYPES[node.dtype],
        rows=rows.rows,
        vectors=rows.columns // width,
        run=run // width,
        team=team,
        width=width,
        innermost=innermost,
        fetch=fetch.text,
        finish=finish.text,
    )


def sort_blocks(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    keys, length = node.args[0], node.args[0].shape[-1]
    block = min(power_of_two_above(length), SORT_BLOCK)
    blocks_in_row, capacity = -(-length // block), max(block, 2 * THREADS)
    blocks = keys.size // length * blocks_in_row
    threads = THREADS if target.software else min(capacity // 2, target.max_threads)
    return shader(
        "sort_blocks.comp",
        buffers,
        threads,
        -(-blocks * block // capacity),
        f"blocks of {block}",
        length=length,
        block=block,
        blocks=blocks,
        blocks_in_row=blocks_in_row,
        capacity=capacity,
        fetch=_fetch(group, buffers, keys),
        put=_put(group, buffers, ["pair.x", "pair.y"]),
    )


def merge(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    count, code = node.size // 2, Scalars(group.inputs, buffers)
    pair = [code.value(node.args[0], unflatten(variable("at", count) * 2 + i, node.shape)) for i in range(2)]
    code.line(f"return ivec2({', '.join(pair)});")
    return shader(
        "merge.comp",
        buffers,
        THREADS,
        -(-count // THREADS),
        f"runs of {node.attrs['run']}",
        count=count,
        length=node.shape[-2],
        run=node.attrs["run"],
        fetch=code.text,
        put=_put(group, buffers, ["pair.x", "pair.y"]),
    )


def range_sum(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    tree, bounds = node.args
    return shader(
        "range_sum.comp",
        buffers,
        THREADS,
        -(-node.size // THREADS),
        f"{node.shape[0]} ranges",
        scalar=GLSL_TYPES[node.dtype],
        count=node.size,
        width=node.size // node.shape[0],
        starts=node.attrs["starts"],
        fan=FAN,
        fetch_tree=_fetch(group, buffers, tree),
        fetch_bound=_fetch(group, buffers, bounds),
        put=_put(group, buffers, ["total"]),
    )
