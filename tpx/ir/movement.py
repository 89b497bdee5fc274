"""Primitives that move elements without computing. Kernels turn them into index arithmetic."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tpx.dtypes import Array, Shape
from tpx.ir.node import Node, Number, broadcast, constant
from tpx.ir.primitive import PRIMITIVES, Primitive


def replaced(items: Sequence[int], axis: int, *values: int) -> Shape:
    """`items` with the one at `axis` replaced by any number of others."""
    return (*items[:axis], *values, *items[axis + 1 :])


def reshape(x: Node, shape: Shape) -> Node:
    assert math.prod(shape) == x.size, (x, shape)
    return x if shape == x.shape else Node("reshape", (x,), shape, x.dtype)


def transpose(x: Node, axes: Sequence[int]) -> Node:
    if list(axes) == list(range(x.ndim)):
        return x
    return Node("transpose", (x,), tuple(x.shape[axis] for axis in axes), x.dtype, axes=tuple(axes))


def inverse_order(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def slice_axis(x: Node, axis: int, start: int, extent: int, step: int = 1) -> Node:
    """`extent` elements along `axis`, from `start` in steps of `step`, which may be negative."""
    if (start, extent, step) == (0, x.shape[axis], 1):
        return x
    return Node("slice", (x,), replaced(x.shape, axis, extent), x.dtype, axis=axis, start=start, step=step)


def flip(x: Node, axis: int) -> Node:
    return slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def spread(x: Node, axis: int, start: int, extent: int, step: int = 1, fill: Number = 0) -> Node:
    """The inverse of `slice_axis`: element i goes to `start + i * step` of an axis of `extent` fills."""
    if step < 0:
        return spread(flip(x, axis), axis, start + (x.shape[axis] - 1) * step, extent, -step, fill)
    if (start, extent, step) == (0, x.shape[axis], 1):
        return x
    fill = constant(fill, x.dtype).attrs["value"]
    shape = replaced(x.shape, axis, extent)
    return Node("spread", (x,), shape, x.dtype, axis=axis, start=start, step=step, fill=fill)


def pad(x: Node, axis: int, before: int, after: int, fill: Number = 0) -> Node:
    """Negative widths crop."""
    cut_before, cut_after = max(-before, 0), max(-after, 0)
    padded = spread(
        x, axis, before + cut_before, x.shape[axis] + before + cut_before + after + cut_after, 1, fill
    )
    return slice_axis(padded, axis, cut_before, x.shape[axis] + before + after)


def concat(parts: Sequence[Node], axis: int) -> Node:
    if len(parts) == 1:
        return parts[0]
    shape = replaced(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return Node("concat", tuple(parts), shape, parts[0].dtype, axis=axis)


def skew(x: Node, axis: int, tap_axis: int, extent: int, stride: int, dilation: int) -> Node:
    """y[p, t] = x[p * stride + t * dilation, t], with p along `axis` and t along `tap_axis`."""
    shape = replaced(x.shape, axis, extent)
    return Node("skew", (x,), shape, x.dtype, axis=axis, tap_axis=tap_axis, stride=stride, dilation=dilation)


def unskew(x: Node, axis: int, tap_axis: int, extent: int, stride: int, dilation: int) -> Node:
    """The inverse of `skew`: y[p * stride + t * dilation, t] = x[p, t], and zero elsewhere."""
    shape = replaced(x.shape, axis, extent)
    return Node(
        "unskew", (x,), shape, x.dtype, axis=axis, tap_axis=tap_axis, stride=stride, dilation=dilation
    )


def with_taps(x: Node, taps: int) -> Node:
    """`x` repeated along a new last axis."""
    return broadcast(reshape(x, (*x.shape, 1)), (*x.shape, taps))


def windows(x: Node, axis: int, size: int, count: int, stride: int = 1, dilation: int = 1) -> Node:
    """`count` sliding windows along `axis`; a new last axis runs through each window."""
    return skew(with_taps(x, size), axis, x.ndim, count, stride, dilation)


def along(axis: int, start: int, extent: int, step: int) -> tuple[slice, ...]:
    """NumPy's key for the elements that `slice_axis` takes."""
    stop = start + extent * step
    return (slice(None),) * axis + (slice(start, stop if stop >= 0 else None, step) if extent else slice(0),)


def _slice(node: Node, x: Array) -> Array:
    axis = node.attrs["axis"]
    return x[along(axis, node.attrs["start"], node.shape[axis], node.attrs["step"])]


def _spread(node: Node, x: Array) -> Array:
    axis, result = node.attrs["axis"], np.full(node.shape, node.attrs["fill"], x.dtype)
    result[along(axis, node.attrs["start"], x.shape[axis], node.attrs["step"])] = x
    return result


def _skewed(node: Node, x: Array, shape: Shape) -> Array:
    axis, strides = node.attrs["axis"], list(x.strides)
    strides[node.attrs["tap_axis"]] += strides[axis] * node.attrs["dilation"]
    strides[axis] *= node.attrs["stride"]
    return np.lib.stride_tricks.as_strided(x, shape, strides)


def _unskew(node: Node, x: Array) -> Array:
    result = np.zeros(node.shape, x.dtype)
    _skewed(node, result, x.shape)[...] = x
    return result


def _slice_gradient(g: Node, y: Node, x: Node) -> tuple[Node]:
    axis = y.attrs["axis"]
    invert = spread if y.op == "slice" else slice_axis
    return (invert(g, axis, y.attrs["start"], x.shape[axis], y.attrs["step"]),)


def _skew_gradient(g: Node, y: Node, x: Node) -> tuple[Node]:
    return ((unskew if y.op == "skew" else skew)(g, extent=x.shape[y.attrs["axis"]], **y.attrs),)


def _concat_gradient(g: Node, y: Node, *parts: Node) -> list[Node]:
    axis = y.attrs["axis"]
    extents = [part.shape[axis] for part in parts]
    return [slice_axis(g, axis, end - n, n) for end, n in zip(accumulate(extents), extents, strict=True)]


PRIMITIVES["reshape"] = Primitive(
    lambda node, x: x.reshape(node.shape), lambda g, y, x: (reshape(g, x.shape),)
)
PRIMITIVES["transpose"] = Primitive(
    lambda node, x: x.transpose(node.attrs["axes"]),
    lambda g, y, x: (transpose(g, inverse_order(y.attrs["axes"])),),
)
PRIMITIVES["slice"] = Primitive(_slice, _slice_gradient)
PRIMITIVES["spread"] = Primitive(_spread, _slice_gradient)
PRIMITIVES["skew"] = Primitive(lambda node, x: _skewed(node, x, node.shape), _skew_gradient)
PRIMITIVES["unskew"] = Primitive(_unskew, _skew_gradient)
PRIMITIVES["concat"] = Primitive(
    lambda node, *parts: np.concatenate(parts, node.attrs["axis"]), _concat_gradient
)
