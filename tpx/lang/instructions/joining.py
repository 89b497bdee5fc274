"""Instructions that join tensors, cut them apart, or give them a border."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from tpx.dtypes import BOOL, Shape
from tpx.errors import ProgramError
from tpx.ir import movement
from tpx.ir.indexing import gather
from tpx.ir.movement import replaced, slice_axis, spread
from tpx.ir.node import Node, apply, broadcast, constant, where
from tpx.ir.sources import iota
from tpx.lang import subscripts
from tpx.lang.arguments import Extents, Ints, Term, Terms, as_int, as_ints, axis_of, need_rank
from tpx.lang.context import current
from tpx.lang.instructions.movement import GROUP, expand_dims, flatten
from tpx.lang.operands import as_index, check_shape, promoted, stored
from tpx.lang.registry import instruction
from tpx.lang.values import Value, shown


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
