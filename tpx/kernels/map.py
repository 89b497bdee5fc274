"""Map kernels: each thread computes a few elements of every output."""

import itertools
import math
from collections.abc import Iterator

from tpx.ir.graph import postorder
from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import Expr, Index, Within, flatten, unflatten, variable
from tpx.kernels.scalars import Scalars
from tpx.kernels.stores import compute_members, store, store_members
from tpx.kernels.views import with_position
from tpx.target import Target

THREADS = 256
SMALL_THREADS = 64  # spreads a small tensor over more cores
STACKED_ROWS = 6
TALL_WINDOW = 4  # more loads that it shares with the one below than with the one beside it
LONG_RUN = 64  # elements, which fill whole cache lines
MOST_REPEATED = 200  # nodes of a kernel whose code is written once for each part


def generate(group: Group, target: Target) -> Shader:
    code = Scalars(group.inputs, Buffers(group, target))
    if is_patch(group):
        count, label = _patch(code, group), "in place"
    elif (axis := _transposed_axis(group)) is not None:
        count, label = _transposing(code, group, axis, target), "transposing"
    elif rows := _stacked_rows(group, target):
        count, label = _stacked(code, group, rows), f"{rows} high"
    else:
        lanes = _lanes(group, target)
        count, label = _flat(code, group, lanes, _long_concat(group, target)), f"{lanes} wide"
    threads = min(THREADS if count > target.cores * THREADS else SMALL_THREADS, target.max_threads)
    assert code.buffers
    return shader("map.comp", code.buffers, threads, -(-count // threads), label, body=code.text)


def is_patch(group: Group) -> bool:
    """Whether the group is one `update` of a tensor in its own memory, so that only the part is written."""
    node = group.members[0]
    return len(group.members) == 1 and node.op == "update" and group.overwrites.get(node) is node.args[0]


def _inlined(group: Group) -> list[Node]:
    reached = postorder(group.members, lambda node: () if node in group.inputs else node.args)
    return [node for node in reached if node not in group.inputs]


def _has_windows(group: Group) -> bool:
    return any("unrolled" in node.attrs for node in _inlined(group))


def _lanes(group: Group, target: Target) -> int:
    """Wide threads save instructions; narrow ones finish sooner when they cannot fill the device anyway."""
    if group.size < target.busy_threads:
        return 1
    if group.shape[-1] % 4 and _has_windows(group):
        return 1  # windows that may lie in different rows share no loads, and only spread them out
    return 8 if all(node.itemsize == 2 for node in group.outputs) else 4


def _flat(code: Scalars, group: Group, lanes: int, concat: Node | None) -> int:
    whole, tail = divmod(group.size, lanes)
    with code.block(f"if (thread < {whole})"):
        first = variable("thread", whole) * lanes
        indices = [unflatten(first + i, group.shape) for i in range(lanes)]
        for _ in _in_each_part(code, concat, first, indices) if concat else [None]:
            store_members(code, group, group.outputs, indices)
    if tail:
        with code.block(f"else if (thread < {whole + tail})"):
            code.line(f"int extra = thread - {whole};")
            last = variable("extra", tail) + whole * lanes
            store_members(code, group, group.outputs, [unflatten(last, group.shape)])
    return whole + tail


def _runs(concat: Node) -> list[int]:
    """How many elements of each part lie together in the result."""
    return [math.prod(part.shape[concat.attrs["axis"] :]) for part in concat.args]


def _long_concat(group: Group, target: Target) -> Node | None:
    """One whose parts are worth a branch each. Without that, every thread loads from all of them."""
    if group.size < 2 * target.busy_threads or len(inlined := _inlined(group)) > MOST_REPEATED:
        return None
    joins = (node for node in inlined if node.op == "concat" and node.shape == group.shape)
    concat = next((node for node in joins if min(_runs(node)) >= LONG_RUN), None)
    return concat if concat and not _has_windows(group) else None


def _in_each_part(code: Scalars, concat: Node, first: Expr, indices: list[Index]) -> Iterator[None]:
    """Yields in a branch for each part, where the elements from `first` on are known to come from it."""
    runs, lanes = _runs(concat), len(indices)
    row, column = first // sum(runs), first % sum(runs)
    starts = itertools.accumulate(runs[:-1], initial=0)
    places = [Within(column - start, run - lanes + 1) for start, run in zip(starts, runs, strict=True)]
    openings = [f"{'else ' * (n > 0)}if ({code.holds([place]) or 'true'})" for n, place in enumerate(places)]
    for part, run, place, opening in zip(concat.args, runs, places, openings, strict=True):
        with code.block(opening):
            for lane, index in enumerate(indices):
                code.assume(concat, index, code.at_flat(part, row * run + place.value + lane))
            yield
    if any(run % lanes for run in runs):
        with code.block("else"):  # a thread across a seam
            yield


def _stacked_rows(group: Group, target: Target) -> int:
    """How many rows a thread takes, where windows overlap and are tall, or cannot be loaded as vectors."""
    if math.prod(group.shape[-2:-1]) == 1 or group.size < 2 * target.busy_threads or not _has_windows(group):
        return 0
    (*outer, height, width), node = group.shape, group.outputs[0]
    corner = [variable(f"axis{axis}", extent) for axis, extent in enumerate(outer)]
    row, column = variable("row", height - 1), variable("quad", width // 4) * 4
    elements = [(node, group.index_of(node, (*corner, row + i, column))) for i in range(2)]
    position = access.main_position(group.inputs, *elements[0])
    if position is None:
        return 0
    one, two = (len(access.reads(group.inputs, elements[:count])) for count in (1, 2))
    if width % 4 == 0 and not (position % 4).terms:
        beside = node, group.index_of(node, (*corner, row, column + 1))
        if len(access.reads(group.inputs, [elements[0], beside])) < two + TALL_WINDOW:
            return 0
    return -(-height // -(-height // STACKED_ROWS)) if two < 2 * one else 0


def _stacked(code: Scalars, group: Group, rows: int) -> int:
    """Each thread takes a few elements of one column."""
    *outer, height, width = group.shape
    grid = (*outer, -(-height // rows), width)
    with code.block(f"if (thread < {math.prod(grid)})"):
        *corner, block, column = unflatten(variable("thread", math.prod(grid)), grid)
        places = [Within(block * rows + i, height) for i in range(rows)]
        results = [
            compute_members(code, group, group.outputs, [(*corner, at.value, column)]) for at in places
        ]
        for place, values in zip(places, results, strict=True):
            with code.block(f"if ({code.holds([place]) or 'true'})"):
                for node in group.outputs:
                    store(code, node, values[node])
    return math.prod(grid)


def _transposed_axis(group: Group) -> int | None:
    """The axis along which the main input is contiguous, if the last axis strides through it."""
    wide = [axis for axis, extent in enumerate(group.shape) if extent > 1]
    if len(wide) < 2 or group.size < 4096 or group.shape[wide[-1]] < 8:
        return None
    index = tuple(variable(f"axis{axis}", extent) for axis, extent in enumerate(group.shape))
    node = group.outputs[0]
    position = access.main_position(group.inputs, node, group.index_of(node, index))
    if position is None or position.step(index[wide[-1]]) < 8:
        return None
    return next((a for a in wide[:-1] if position.step(index[a]) == 1 and group.shape[a] >= 4), None)


def _transposing(code: Scalars, group: Group, read_axis: int, target: Target) -> int:
    """Threads form two-dimensional patches, and each turns a small block around in its registers."""
    write_axis = max(axis for axis, extent in enumerate(group.shape) if extent > 1)
    axes, lanes = (read_axis, write_axis), _lanes(group, target)
    blocks = [
        n if group.shape[axis] % n == 0 else 1 for axis, n in zip(axes, (min(lanes, 4), lanes), strict=True)
    ]
    counts = [group.shape[axis] // block for axis, block in zip(axes, blocks, strict=True)]
    patch = [min(n, count) for n, count in zip((8, 4 if blocks[1] > 1 else 8), counts, strict=True)]
    patches = list(group.shape)
    for axis, count, n in zip(axes, counts, patch, strict=True):
        patches[axis] = -(-count // n)

    grid = (*patches, *patch)
    with code.block(f"if (thread < {math.prod(grid)})"):
        *corner, along_read, along_write = unflatten(variable("thread", math.prod(grid)), grid)
        places = [corner[a] * n + i for a, n, i in zip(axes, patch, (along_read, along_write), strict=True)]
        with code.block(
            f"if ({code.holds([Within(*pair) for pair in zip(places, counts, strict=True)]) or 'true'})"
        ):
            starts = [
                variable(code.let("int", code.integer(place), "i"), count) * block
                for place, count, block in zip(places, counts, blocks, strict=True)
            ]
            indices = [
                with_position(
                    with_position(tuple(corner), read_axis, starts[0] + i), write_axis, starts[1] + j
                )
                for i, j in itertools.product(*map(range, blocks))
            ]
            store_members(code, group, group.outputs, indices)
    return math.prod(grid)


def _patch(code: Scalars, group: Group) -> int:
    node = group.members[0]
    part, axis = node.args[1], node.attrs["axis"]
    with code.block(f"if (thread < {part.size})"):
        index = unflatten(variable("thread", part.size), part.shape)
        place = with_position(index, axis, index[axis] + code.update_start(node))
        store(code, node, {flatten(place, node.shape): code.value(part, index)})
    return part.size
