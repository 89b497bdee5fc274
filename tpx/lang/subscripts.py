"""Reading and assigning `x[key]`, as NumPy does."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tpx.dtypes import BOOL, I32, Shape
from tpx.errors import ProgramError
from tpx.ir.indexing import gather, scatter, update, window
from tpx.ir.movement import inverse_order, reshape, slice_axis, spread, transpose
from tpx.ir.node import Node, broadcast, broadcast_shapes, constant, where
from tpx.lang import limits
from tpx.lang.arguments import as_int
from tpx.lang.bounds import checked_index, interval, require_within
from tpx.lang.context import current
from tpx.lang.distances import distance
from tpx.lang.operands import SEQUENCES, as_index, as_tensor, stored
from tpx.lang.values import Value, expected, shown

STEPS_AN_ASSIGNMENT = 25


class Cut(NamedTuple):
    """Evenly spaced positions along one axis. From a tensor's start, the step is 1."""

    axis: int
    start: int | Node
    extent: int
    step: int = 1

    def read(self, x: Node) -> Node:
        if isinstance(self.start, Node):
            return window(x, self.start, self.extent, self.axis)
        return slice_axis(x, self.axis, self.start, self.extent, self.step)


@dataclass
class Selection:
    """A key taken apart: cuts, which keep every axis, and then index tensors for some axes."""

    cuts: list[Cut] = field(default_factory=list)
    indices: dict[int, Node] = field(default_factory=dict)
    others: list[int] = field(default_factory=list)  # the result's extents, but for the index tensors'
    position: int = 0  # where theirs go among those

    def cut(self, x: Node) -> Node:
        for cut in self.cuts:
            x = cut.read(x)
        return x

    def is_void(self, x: Node) -> bool:
        """Whether nothing is selected, or the range check is bound to fail if this ever runs."""
        return 0 in x.shape + self.shape() or any(cut.extent > x.shape[cut.axis] for cut in self.cuts)

    def index_shape(self) -> Shape:
        return broadcast_shapes((), *(index.shape for index in self.indices.values()))

    def shape(self) -> Shape:
        return (*self.others[: self.position], *self.index_shape(), *self.others[self.position :])

    def result_order(self) -> list[int]:
        """The transposition that takes the index tensors' axes from the front to their place."""
        count = len(self.index_shape())
        rest = list(range(count, count + len(self.others)))
        return [*rest[: self.position], *range(count), *rest[self.position :]]

    def as_table(self, block: Node) -> tuple[Node, Node, list[int]]:
        """`block` with its indexed axes merged in front, the rows to take, and the order of its axes."""
        order = [*self.indices, *(axis for axis in range(block.ndim) if axis not in self.indices)]
        (_, rows), *later = self.indices.items()
        for axis, index in later:
            rows = rows * block.shape[axis] + index
        count = math.prod(block.shape[axis] for axis in self.indices)
        return reshape(transpose(block, order), (count, *self.others)), rows, order


def _is_mask(entry: Value) -> bool:
    return isinstance(entry, Node) and entry.dtype == BOOL


def _entries(x: Node, key: Value) -> list[Value]:
    """The key's parts, with `...` followed by the slices that it stands for."""
    parts = key if isinstance(key, tuple) else (key,)
    entries = [_listed(part) if isinstance(part, SEQUENCES) else part for part in parts]
    dots = [i for i, entry in enumerate(entries) if entry is ...]
    used = sum(e.ndim if _is_mask(e) else e is not None and e is not ... for e in entries)
    if used > x.ndim:
        raise ProgramError(f"{used} indices are too many for {shown(x)}")
    if len(dots) > 1:
        raise ProgramError("an index can hold only one ...")
    at = dots[0] + 1 if dots else len(entries)
    return entries[:at] + [slice(None)] * (x.ndim - used) + entries[at:]


def _listed(items: Value) -> Node:
    index = as_tensor(items)
    return index if index.size else constant(0, I32, index.shape)


def _select(x: Node, entries: list[Value]) -> Selection:
    selection = Selection()
    picking: list[int] = []  # the entries that are integers or index tensors
    axis = 0
    for number, entry in enumerate(entries):
        if entry is None or entry is ...:
            selection.others += [1] * (entry is None)
            continue
        extent, place = x.shape[axis], f"axis {axis} of {shown(x)}"
        if isinstance(entry, slice):
            selection.cuts += _slice_cuts(entry, axis, extent, place)
            selection.others.append(selection.cuts[-1].extent)
        else:
            if not picking:
                selection.position = len(selection.others)
            picking.append(number)
            index = _position(entry, extent, place)
            if isinstance(index, Node) and index.ndim:
                selection.indices[axis] = index
            else:
                selection.cuts.append(Cut(axis, index, 1))
        axis += 1
    if picking and picking[-1] - picking[0] >= len(picking):
        selection.position = 0  # NumPy's rule for index tensors that stand apart
    return selection


def _position(entry: Value, extent: int, place: str) -> int | Node:
    if isinstance(entry, Node):
        return checked_index(as_index(entry), extent, place)
    if type(entry) is not int:
        raise expected("an index", entry, "use // or int(...)" if isinstance(entry, float) else None)
    if not -extent <= entry < extent:
        raise ProgramError(f"index {shown(entry)} is out of range for {place}")
    return entry % extent


def _slice_cuts(entry: slice, axis: int, extent: int, place: str) -> list[Cut]:
    step = 1 if entry.step is None else as_int(entry.step)
    if step == 0:
        raise ProgramError("the step of a slice cannot be 0")
    if isinstance(entry.start, Node) or isinstance(entry.stop, Node):
        moving = _moving_cut(entry, axis, extent, place, step)
        return [moving, *_slice_cuts(slice(None, None, step), axis, moving.extent, place)]
    start, stop = (None if end is None else as_int(end) for end in (entry.start, entry.stop))
    taken = range(extent)[start:stop:step]
    return [Cut(axis, taken.start if taken else 0, len(taken), step if len(taken) > 1 else 1)]


def _moving_cut(entry: slice, axis: int, extent: int, place: str, step: int) -> Cut:
    ends = [end for end in (entry.start, entry.stop) if isinstance(end, Node) and not end.ndim]
    length = distance(*map(as_index, ends)) if len(ends) == 2 and step > 0 else None
    if length is None:
        raise ProgramError(
            "the length of a slice must be known while compiling",
            hint="write x[i:i + k] with a scalar tensor i and a plain k, or mask with where",
        )
    length = min(length, limits.LARGEST_I32)
    if length <= 0:
        return Cut(axis, 0, 0)
    start = as_index(ends[0])
    # From the back, NumPy's slice has its whole length only if it also stops before the end.
    if interval(start)[0] < 0:
        start = where(start < -length, start + extent, start)
    require_within(start, 0, extent - length, f"a slice of {length} is out of range for {place}")
    return Cut(axis, start, length)


def read(x: Node, key: Value) -> Node:
    entries = _entries(x, key)
    if any(map(_is_mask, entries)):
        raise ProgramError(
            "reading by a mask would give a shape that depends on the data",
            hint="keep the shape with where(mask, x, 0)",
        )
    selection = _select(x, entries)
    if selection.is_void(x):
        return constant(0, x.dtype, selection.shape())
    block = selection.cut(x)
    if not selection.indices:
        return reshape(block, selection.shape())
    table, rows, _ = selection.as_table(block)
    return transpose(gather(table, rows), selection.result_order())


def assign(x: Node, key: Value, value: Value) -> Node:
    """`x` with `value` at `key`."""
    current().spend(STEPS_AN_ASSIGNMENT)
    entries, part = _entries(x, key), stored(value, x.dtype)
    if any(map(_is_mask, entries)):
        return _assign_masked(x, entries, part)
    selection = _select(x, entries)
    part = _fitted(part, selection.shape())
    if selection.is_void(x):
        return x
    block = selection.cut(x)
    if selection.indices:
        table, rows, order = selection.as_table(block)
        part = reshape(
            transpose(part, inverse_order(selection.result_order())), (rows.size, *table.shape[1:])
        )
        table = scatter(table, reshape(rows, (rows.size,)), part)
        part = transpose(reshape(table, tuple(block.shape[axis] for axis in order)), inverse_order(order))
    moving_first = sorted(selection.cuts, key=lambda cut: not isinstance(cut.start, Node))
    return _overlay(x, moving_first, reshape(part, block.shape))


def _fitted(part: Node, shape: Shape) -> Node:
    spare = max(part.ndim - len(shape), 0)
    pairs = zip(reversed(part.shape), reversed(shape), strict=False)
    if any(n != 1 for n in part.shape[:spare]) or any(n not in (1, wanted) for n, wanted in pairs):
        raise ProgramError(f"cannot assign {shown(part)} to a place of shape {list(shape)}")
    return broadcast(reshape(part, part.shape[spare:]), shape)


def _overlay(x: Node, cuts: list[Cut], part: Node) -> Node:
    if cuts and isinstance(start := cuts[0].start, Node):
        return update(x, _overlay(cuts[0].read(x), cuts[1:], part), start, cuts[0].axis)
    inside = whole = constant(True, BOOL, part.shape)
    for axis, start, _, step in cuts:
        assert isinstance(start, int)
        part, inside = (spread(y, axis, start, x.shape[axis], step) for y in (part, inside))
    return part if inside is whole else where(inside, part, x)


def _assign_masked(x: Node, entries: list[Value], part: Node) -> Node:
    at = next(i for i, entry in enumerate(entries) if _is_mask(entry))
    mask = entries[at]
    before, after = ([e for e in side if e is not ...] for side in (entries[:at], entries[at + 1 :]))
    if any(isinstance(entry, Node) and entry.ndim for entry in before + after):
        raise ProgramError("a mask cannot be combined with other index tensors", hint="use where")
    key = (*before, *[slice(None)] * mask.ndim, *after)
    old = read(x, key)
    first = sum(entry is None or isinstance(entry, slice) for entry in before)
    end = first + mask.ndim
    leading, masked, trailing = old.shape[:first], old.shape[first:end], old.shape[end:]
    if mask.shape != masked:
        raise ProgramError(f"the mask {shown(mask)} does not match the axes {list(masked)} of {shown(x)}")
    if part.ndim > len(trailing) and part.shape[-len(trailing) - 1] != 1:
        raise ProgramError(
            f"cannot assign {shown(part)} to as many places as a mask happens to have",
            hint="choose between tensors of one shape with where(mask, new, x)",
        )
    part = reshape(_fitted(part, (*leading, 1, *trailing)), (*leading, *[1] * mask.ndim, *trailing))
    return assign(x, key, where(reshape(mask, mask.shape + (1,) * len(trailing)), part, old))
