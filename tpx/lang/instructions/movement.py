"""Instructions that rearrange elements."""

import math
from collections.abc import Sequence
from typing import Literal

from tpx.dtypes import I32, Shape
from tpx.errors import ProgramError
from tpx.ir import movement
from tpx.ir.movement import replaced
from tpx.ir.node import Node, broadcast, where
from tpx.lang.arguments import Extents, Ints, as_shape, axes_of, axis_of, need_rank
from tpx.lang.instructions.creation import diagonal_offsets
from tpx.lang.operands import check_shape, scalar
from tpx.lang.registry import instruction
from tpx.lang.values import expected, shown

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
