"""Instructions that rearrange elements."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from tpx.dtypes import BOOL, I32, Shape
from tpx.errors import ProgramError
from tpx.ir import movement
from tpx.ir.indexing import gather, gather_along, segment_sum
from tpx.ir.movement import replaced, slice_axis, spread
from tpx.ir.node import Node, apply, broadcast, broadcast_shapes, cast, constant, where
from tpx.ir.sources import iota
from tpx.lang import subscripts
from tpx.lang.arguments import (
    Extents,
    Ints,
    Term,
    Terms,
    as_int,
    as_ints,
    as_shape,
    axes_of,
    axis_of,
    need_rank,
)
from tpx.lang.bounds import checked_index
from tpx.lang.context import current
from tpx.lang.instructions.creation import diagonal_offsets
from tpx.lang.operands import accumulator, as_index, check_shape, from_accumulator, promoted, scalar, stored
from tpx.lang.registry import instruction
from tpx.lang.values import Value, expected, shown

GROUP = "movement"


def _joined(groups: Sequence[Shape]) -> Shape:
    return tuple(n for group in groups for n in group)


@instruction(GROUP)
def copy(x: Node) -> Node:
    """The same values as a distinct tensor."""
    return x


@instruction(GROUP)
def reshape(x: Node, *extents: Ints, shape: Ints = ()) -> Node:
    """The same elements in another shape, given as a tuple or as loose integers. One extent may be -1."""
    wanted = _joined([*extents, shape])
    known = math.prod(as_shape([n for n in wanted if n != -1]))
    shape = tuple(x.size // known if n == -1 and known else n for n in wanted)
    if wanted.count(-1) > 1 or -1 in shape or math.prod(shape) != x.size:
        raise ProgramError(f"cannot give {shown(x)}, of {x.size} elements, the shape {list(wanted)}")
    return movement.reshape(x, shape)


@instruction(GROUP)
def flatten(x: Node, start_dim: int = 0) -> Node:
    """Merge the axes from `start_dim` on into one."""
    first = axis_of(x, start_dim) if x.ndim else 0
    return movement.reshape(x, (*x.shape[:first], math.prod(x.shape[first:])))


@instruction(GROUP)
def squeeze(x: Node, *, axis: Ints | None = None) -> Node:
    """Drop the named axes of extent 1, or all of them."""
    axes = [i for i in axes_of(x, axis) if axis is not None or x.shape[i] == 1]
    if any(x.shape[i] != 1 for i in axes):
        raise expected(f"the extent 1 along the axes {axes}", x)
    return movement.reshape(x, tuple(n for i, n in enumerate(x.shape) if i not in axes))


@instruction(GROUP)
def expand_dims(x: Node, *, axis: Ints) -> Node:
    """Add axes of extent 1."""
    axes, extents = axes_of(x, axis, len(axis)), iter(x.shape)
    return movement.reshape(x, tuple(1 if i in axes else next(extents) for i in range(x.ndim + len(axes))))


@instruction(GROUP)
def transpose(x: Node, *order: Ints, axes: Ints | None = None) -> Node:
    """Put the axes in the given order, as a tuple or as loose integers; by default, reverse them."""
    if axes is None and not order:
        return movement.transpose(x, range(x.ndim)[::-1])
    wanted = _joined([*order, axes or ()])
    if len(wanted) != x.ndim:
        hint = "to exchange two axes, use swapaxes(x, a, b)"
        raise ProgramError(f"{shown(x)} has {x.ndim} axes, and the order names {len(wanted)}", hint=hint)
    return movement.transpose(x, axes_of(x, wanted))


@instruction(GROUP)
def swapaxes(x: Node, axis1: int, axis2: int) -> Node:
    """Exchange two axes."""
    a, b = axis_of(x, axis1), axis_of(x, axis2)
    return movement.transpose(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


@instruction(GROUP)
def moveaxis(x: Node, source: int, destination: int) -> Node:
    """Move one axis, and keep the order of the others."""
    order = list(range(x.ndim))
    order.insert(axis_of(x, destination), order.pop(axis_of(x, source)))
    return movement.transpose(x, order)


@instruction(GROUP)
def flip(x: Node, *, axis: Ints | None = None) -> Node:
    """Reverse the named axes, or all of them."""
    for i in axes_of(x, axis):
        x = movement.flip(x, i) if x.shape[i] > 1 else x
    return x


@instruction(GROUP)
def broadcast_to(x: Node, shape: Extents) -> Node:
    """Repeat `x` along new leading axes and along axes of extent 1."""
    return broadcast(x, shape)


@instruction(GROUP)
def tile(x: Node, reps: Extents) -> Node:
    """Copies of `x` side by side, so many along each trailing axis."""
    rank = max(x.ndim, len(reps))
    pairs = list(zip((1,) * (rank - len(reps)) + reps, (1,) * (rank - x.ndim) + x.shape, strict=True))
    copies = broadcast(movement.reshape(x, _joined([(1, n) for _, n in pairs])), _joined(pairs))
    return movement.reshape(copies, tuple(count * n for count, n in pairs))


def _widths(x: Node, widths: Value) -> list[Shape]:
    nested = isinstance(widths, list | tuple) and any(isinstance(w, list | tuple) for w in widths)
    pairs = [as_ints(pair) for pair in (widths if nested else [widths])]
    if len(pairs) not in (1, x.ndim) or any(len(pair) not in (1, 2) or min(pair) < 0 for pair in pairs):
        raise ProgramError(
            f"these are not widths for {shown(x)}",
            hint=f"give a number, (before, after), or such a pair for each of {x.ndim} axes; none negative",
        )
    return [(pair[0], pair[-1]) for pair in (pairs * x.ndim)[: x.ndim]]


@instruction(GROUP)
def pad(
    x: Node, widths: Value, value: Term = 0, mode: Literal["constant", "edge", "reflect", "wrap"] = "constant"
) -> Node:
    """Add a border. `widths` is one number, `(before, after)`, or such a pair for each axis."""
    pairs = _widths(x, widths)
    check_shape(tuple(n + sum(pair) for n, pair in zip(x.shape, pairs, strict=True)), x.dtype)
    fill, inside = stored(value, x.dtype), constant(True, BOOL, x.shape)
    for axis, (before, after) in enumerate(pairs):
        if mode == "constant":
            x = movement.pad(x, axis, before, after, 0 if isinstance(value, Node) else fill.attrs["value"])
            inside = movement.pad(inside, axis, before, after)
        elif before or after:
            x = _continued(x, axis, before, after, mode)
    return where(inside, x, broadcast(fill, x.shape)) if isinstance(value, Node) and mode == "constant" else x


def _continued(x: Node, axis: int, before: int, after: int, mode: str) -> Node:
    n = x.shape[axis]
    if n == 0:
        raise ProgramError(f"axis {axis} of {shown(x)} is empty, so it can only be padded with a constant")
    if mode == "edge" or n == 1:
        ends = [(slice_axis(x, axis, 0, 1), before), (slice_axis(x, axis, n - 1, 1), after)]
        head, tail = (broadcast(end, replaced(x.shape, axis, width)) for end, width in ends)
    elif max(before, after) >= n:  # the border goes round more than once
        position = iota((before + n + after,), 0) - before
        index = position % n if mode == "wrap" else n - 1 - apply("abs", position % (2 * n - 2) - (n - 1))
        return gather(x, index, axis)
    elif mode == "wrap":
        head, tail = slice_axis(x, axis, n - before, before), slice_axis(x, axis, 0, after)
    else:
        head, tail = slice_axis(x, axis, before, before, -1), slice_axis(x, axis, n - 2, after, -1)
    return _concatenated([head, x, tail], axis)


def _concatenated(parts: Sequence[Node], axis: int) -> Node:
    return movement.concat([part for part in parts if part.shape[axis]] or parts[:1], axis)


@instruction(GROUP)
def dilate(x: Node, gaps: Extents) -> Node:
    """Put zeros between neighbours: `gaps` has one number for each trailing axis."""
    need_rank(x, len(gaps), f"a tensor with an axis for each of {len(gaps)} gaps")
    for axis, gap in enumerate(gaps, x.ndim - len(gaps)):
        if x.shape[axis] > 1:
            x = spread(x, axis, 0, (x.shape[axis] - 1) * (gap + 1) + 1, gap + 1)
    return x


@instruction(GROUP)
def concat(tensors: Terms, *, axis: int = 0) -> Node:
    """Join tensors along an axis that they have."""
    parts = promoted(*tensors)
    axis = axis_of(parts[0], axis)
    for part in parts:
        if part.ndim != parts[0].ndim or replaced(part.shape, axis) != replaced(parts[0].shape, axis):
            raise ProgramError(f"{shown(parts[0])} and {shown(part)} may differ only along axis {axis}")
    return _concatenated(parts, axis)


@instruction(GROUP)
def stack(tensors: Terms, *, axis: int = 0) -> Node:
    """Join tensors of one shape along a new axis."""
    parts = promoted(*tensors)
    if odd := next((part for part in parts if part.shape != parts[0].shape), None):
        raise ProgramError(f"{shown(parts[0])} and {shown(odd)} differ in shape")
    return concat([expand_dims(part, axis=(axis,)) for part in parts], axis=axis)


@instruction(GROUP)
def split(x: Node, sections: Value, *, axis: int = 0) -> list[Node]:
    """A list of that many equal parts, or of the parts between a list of positions."""
    axis = axis_of(x, axis)
    n = x.shape[axis]
    if isinstance(sections, list | tuple | range):
        cuts: Sequence[int] = as_ints(sections)
    elif as_int(sections) < 1 or n % sections:
        raise ProgramError(f"axis {axis} of {shown(x)} does not split into {shown(sections)} equal parts")
    else:
        current().spend(sections)
        cuts = [n // sections * i for i in range(1, sections)]
    current().spend(8 * len(cuts))
    return [subscripts.read(x, (*[slice(None)] * axis, slice(*ends))) for ends in pairwise([0, *cuts, n])]


@instruction(GROUP)
def roll(x: Node, shift: Value, *, axis: Ints | None = None) -> Node:
    """Shift elements round along the named axes, or along the flattened tensor. A shift may be a tensor."""
    if axis is None:
        return movement.reshape(roll(flatten(x), shift, axis=(0,)), x.shape)
    shifts = list(shift) if isinstance(shift, list | tuple) else [shift]
    count = max(len(shifts), len(axis))
    if {len(shifts), len(axis)} - {1, count}:
        raise ProgramError(f"there are {len(shifts)} shifts for {len(axis)} axes")
    current().spend(8 * count)
    for at in range(count):
        by, i = shifts[at % len(shifts)], axis_of(x, axis[at % len(axis)])
        n = max(x.shape[i], 1)
        if isinstance(by, Node) and not by.ndim:
            x = gather(x, (iota((x.shape[i],), 0) - as_index(by) % n) % n, i)
        elif by := as_int(by) % n:
            x = movement.concat([slice_axis(x, i, n - by, by), slice_axis(x, i, 0, n - by)], i)
    return x


def _diagonals(x: Node) -> Node:
    need_rank(x, 1, "a matrix")
    return diagonal_offsets(x.shape[-min(x.ndim, 2)], x.shape[-1])


@instruction(GROUP)
def tril(x: Node, k: int = 0) -> Node:
    """Zero what lies above the `k`-th diagonal of the last two axes."""
    return where(_diagonals(x) <= scalar(k, I32), x, 0)


@instruction(GROUP)
def triu(x: Node, k: int = 0) -> Node:
    """Zero what lies below the `k`-th diagonal of the last two axes."""
    return where(_diagonals(x) >= scalar(k, I32), x, 0)


@instruction(GROUP)
def meshgrid(*vectors: Node, indexing: Literal["xy", "ij"] = "xy") -> list[Node]:
    """A grid for each vector. With "xy", the first varies along columns and the second along rows."""
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = check_shape(tuple(vectors[axis].size for axis in axes))
    lines = [
        movement.reshape(x, replaced((1,) * len(axes), at, x.size))
        for at, x in zip(axes, vectors, strict=True)
    ]
    return [broadcast(line, shape) for line in lines]


@instruction(GROUP)
def take(x: Node, index: Node, *, axis: int | None = None) -> Node:
    """`x[index]` along one axis, or in the flattened tensor."""
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(x, axis))
    return subscripts.read(x, (*[slice(None)] * axis, as_index(index)))


@instruction(GROUP)
def take_along_axis(x: Node, index: Node, *, axis: int | None = -1) -> Node:
    """In each line along `axis`, the elements at that line's indices."""
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(x, axis))
    need_rank(index, x.ndim, f"an index with as many axes as {shown(x)}", x.ndim)
    shape = broadcast_shapes(replaced(x.shape, axis, 1), index.shape)
    position = checked_index(as_index(index), x.shape[axis], f"axis {axis} of {shown(x)}")
    return gather_along(x, broadcast(position, shape), axis)


@instruction(GROUP)
def scatter_add(x: Node, index: Node, rows: Term) -> Node:
    """`x` with `rows[j]` added at `x[index[j]]`. Repeats accumulate."""
    need_rank(x, 1, "a tensor with rows")
    x, added = promoted(x, rows)
    position = flatten(checked_index(as_index(index), x.shape[0], f"axis 0 of {shown(x)}"))
    added = movement.reshape(broadcast(added, index.shape + x.shape[1:]), (index.size, *x.shape[1:]))
    if not (x.size and added.size):
        return x
    wide = accumulator(x.dtype)
    return from_accumulator(cast(x, wide) + segment_sum(cast(added, wide), position, x.shape[0], 0), x.dtype)
