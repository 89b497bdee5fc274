"""Instructions that make tensors from nothing."""

import math

import numpy as np

from tpx.dtypes import F32, I32, DType
from tpx.errors import ProgramError
from tpx.ir.movement import reshape
from tpx.ir.node import Node, apply, broadcast, cast, constant, where
from tpx.ir.sources import iota, literal
from tpx.lang import plain
from tpx.lang.arguments import Extents, Term, as_shape
from tpx.lang.bounds import require_within
from tpx.lang.context import current
from tpx.lang.operands import as_index, as_tensor, converted, scalar, stored
from tpx.lang.registry import instruction
from tpx.lang.values import Value

GROUP = "creation"
# Up to this many evenly spaced floats are stored, correctly rounded; more are computed from their index.
LONGEST_TABLE = 2**16


@instruction(GROUP)
def full(shape: Extents, value: Term, dtype: DType | None = None) -> Node:
    """A tensor filled with `value`, whose type it has unless `dtype` is given."""
    x = stored(value, dtype) if dtype else as_tensor(value)
    return broadcast(x, shape) if isinstance(value, Node) else constant(x.attrs["value"], x.dtype, shape)


@instruction(GROUP)
def zeros(shape: Extents, dtype: DType | None = None) -> Node:
    """Zeros, `f32` unless `dtype` is given."""
    return constant(0, dtype or F32, shape)


@instruction(GROUP)
def ones(shape: Extents, dtype: DType | None = None) -> Node:
    """Ones, `f32` unless `dtype` is given."""
    return constant(1, dtype or F32, shape)


@instruction(GROUP)
def full_like(x: Node, value: Term, dtype: DType | None = None) -> Node:
    """`value` in the shape and type of `x`."""
    return full(x.shape, value, dtype or x.dtype)


@instruction(GROUP)
def zeros_like(x: Node, dtype: DType | None = None) -> Node:
    """Zeros in the shape and type of `x`."""
    return full_like(x, 0, dtype)


@instruction(GROUP)
def ones_like(x: Node, dtype: DType | None = None) -> Node:
    """Ones in the shape and type of `x`."""
    return full_like(x, 1, dtype)


def _spaced(first: float, step: float, count: int) -> Node:
    if 0 < count <= LONGEST_TABLE:
        current().spend(count // 16)
        with np.errstate(all="ignore"):
            return literal(first + np.arange(count) * step, F32)
    # Counting from the element nearest to zero keeps the small values accurate.
    nearest = -first / step if step else 0.0
    anchor = round(min(max(nearest, 0), max(count - 1, 0))) if math.isfinite(nearest) else 0
    return cast(iota((count,), 0) - anchor, F32) * step + (first + anchor * step)


@instruction(GROUP)
def arange(start: float, stop: float | None = None, step: float = 1, dtype: DType | None = None) -> Node:
    """Numbers from `start` up to, not including, `stop`; `arange(n)` starts at 0. Integers give `i32`."""
    start, stop = (0, start) if stop is None else (start, stop)
    if step == 0:
        raise ProgramError("the step cannot be 0")
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        (count,) = as_shape(plain.len_(range(start, stop, step)))
        scalar(start + max(count - 1, 0) * step, I32)
        values = iota((count,), 0)
        values = values if step == 1 or count < 2 else values * scalar(step, I32)
        values = values + scalar(start, I32) if start else values
    else:
        start, stop, step = map(plain.float_, (start, stop, step))
        if not math.isfinite(length := (stop - start) / step):
            raise ProgramError("the ends and the step must be finite")
        values = _spaced(start, step, as_shape(max(math.ceil(length), 0))[0])
    return converted(values, dtype or values.dtype)


@instruction(GROUP)
def linspace(
    start: Term, stop: Term, num: int = 50, endpoint: bool = True, dtype: DType | None = None
) -> Node:
    """`num` evenly spaced numbers from `start` to `stop`."""
    (count,), steps = as_shape(num), max(num - endpoint, 1)
    if isinstance(start, Node) or isinstance(stop, Node):
        first, last = converted(start, F32), converted(stop, F32)
        share = reshape(_spaced(0, 1 / steps, count), (count,) + (1,) * max(first.ndim, last.ndim))
        values = first * (1 - share) + last * share
    else:
        start, stop = plain.float_(start), plain.float_(stop)
        values = _spaced(start, (stop - start) / steps, count)
        if endpoint and count > 1 and (count > LONGEST_TABLE or stop == 0):
            values = where(iota((count,), 0) < steps, values, stop)
    return converted(values, dtype or F32)


def diagonal_offsets(rows: int, columns: int) -> Node:
    """For each element of a matrix, the number of its diagonal: 0 on the main one, positive above it."""
    return iota((rows, columns), 1) - iota((rows, columns), 0)


@instruction(GROUP)
def eye(n: int, m: int | None = None, k: int = 0, dtype: DType | None = None) -> Node:
    """An `n` by `m` matrix with ones on its `k`-th diagonal."""
    offsets = diagonal_offsets(*as_shape((n, n if m is None else m)))
    return cast(apply("equal", offsets, scalar(k, I32)), dtype or F32)


@instruction(GROUP)
def tensor(values: Value, dtype: DType | None = None) -> Node:
    """A tensor from a number or from nested lists."""
    return stored(values, dtype) if dtype else as_tensor(values)


def class_mask(index: Node, count: int, noun: str) -> Node:
    """True at `index` along a new last axis."""
    index = as_index(index)
    require_within(index, 0, count - 1, f"{noun} is out of range for {count} classes")
    return apply("equal", reshape(index, (*index.shape, 1)), iota((*index.shape, count), index.ndim))


@instruction(GROUP)
def one_hot(index: Node, n: int, dtype: DType | None = None) -> Node:
    """A new last axis of `n` zeros with a one at `index`, as `f32`."""
    return cast(class_mask(index, as_shape(n)[0], "an index"), dtype or F32)
