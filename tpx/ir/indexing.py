"""Primitives addressed by values. Indices are i32 and clamp to their range; the front end checks them."""

import math

import numpy as np

from tpx.dtypes import F32, I32, Array, Shape
from tpx.ir.movement import replaced, reshape
from tpx.ir.node import Node, apply, broadcast, cast, constant, where
from tpx.ir.primitive import PRIMITIVES, Primitive
from tpx.ir.sources import alias, iota


def gather(x: Node, index: Node, axis: int = 0) -> Node:
    """NumPy's `take`: the axes of `index` replace `axis`."""
    shape = replaced(x.shape, axis, *index.shape)
    if x.shape[axis] == 0:
        return constant(0, x.dtype, shape)
    return Node("gather", (x, index), shape, x.dtype, axis=axis)


def flat_positions(shape: Shape, index: Node, axis: int) -> Node:
    """The row-major positions in `shape` of what `index` names in each line along `axis`."""
    flat = index * math.prod(shape[axis + 1 :])
    for other, extent in enumerate(shape):
        if other != axis and extent > 1:
            flat = flat + iota(index.shape, other) * math.prod(shape[other + 1 :])
    return flat


def gather_along(x: Node, index: Node, axis: int) -> Node:
    """NumPy's `take_along_axis`, for an index that has the result's shape and lies in its range."""
    picked = gather(reshape(x, (x.size,)), flat_positions(x.shape, index, axis))
    if replaced(index.shape, axis) != replaced(x.shape, axis):
        return picked  # several lines of picks share one of x
    return alias(picked, [x], lambda g, y, x: (gathered_back(g, index, x, axis),))


def segment_sum(terms: Node, index: Node, count: int, axis: int) -> Node:
    """In each line along `axis`, y[r] is the sum of the `terms[j]` with `index[j] == r`, for r below `count`.

    `index` has the shape of `terms`, which are f32 or i32, or it is one line that all share.
    """
    if index.ndim < terms.ndim:
        index = reshape(index, replaced((1,) * terms.ndim, axis, index.size))
    return Node("segment_sum", (terms, index), replaced(terms.shape, axis, count), terms.dtype, axis=axis)


def last_writer(index: Node, count: int) -> Node:
    """y[r] is the largest j with `index[j] == r`, or -1, for r below `count`."""
    return Node("last_writer", (index,), (count,), I32)


def scatter(x: Node, index: Node, rows: Node) -> Node:
    """`x` with `rows[j]` at `index[j]` of its first axis; the last repeat wins."""
    writer = last_writer(index, x.shape[0])
    written = reshape(writer >= 0, x.shape[:1] + (1,) * (x.ndim - 1))
    return where(written, gather(rows, writer), x)


def update(x: Node, part: Node, start: Node, axis: int = 0) -> Node:
    """`x` with `part` laid over it from the scalar `start` along `axis`. A loop does this in place."""
    return Node("update", (x, part, start), x.shape, x.dtype, axis=axis)


def window(x: Node, start: Node, extent: int, axis: int = 0) -> Node:
    """`extent` elements along `axis` from the scalar `start`."""
    positions = iota((extent,), 0) + clamped(start, x.shape[axis] - extent)
    return alias(
        gather(x, positions, axis),
        [x],
        lambda g, y, x: (update(constant(0, x.dtype, x.shape), g, start, axis),),
    )


def clamped(index: Node, last: int) -> Node:
    return apply("minimum", apply("maximum", index, 0), last)


def _gather_gradient(g: Node, y: Node, x: Node, index: Node) -> tuple[Node, None]:
    axis = y.attrs["axis"]
    g = reshape(g, replaced(x.shape, axis, index.size))
    if index.size == 1:
        return update(constant(0, x.dtype, x.shape), g, reshape(index, ()), axis), None
    return gathered_back(g, reshape(index, (index.size,)), x, axis), None


def gathered_back(g: Node, index: Node, x: Node, axis: int) -> Node:
    """The gradient of `x`, given that of the elements which `index` took from it."""
    return cast(segment_sum(cast(g, F32), index, x.shape[axis], axis), x.dtype)


def _segment_sum_gradient(g: Node, y: Node, terms: Node, index: Node) -> tuple[Node, None]:
    axis = y.attrs["axis"]
    if index.size == terms.shape[axis]:
        return gather(g, reshape(index, (index.size,)), axis), None
    return gather_along(g, broadcast(clamped(index, y.shape[axis] - 1), terms.shape), axis), None


def _update_gradient(g: Node, y: Node, _: Node, part: Node, start: Node) -> tuple[Node, Node, None]:
    axis = y.attrs["axis"]
    erased = update(g, constant(0, g.dtype, part.shape), start, axis)
    return erased, window(g, start, part.shape[axis], axis), None


def _segment_sum(node: Node, terms: Array, index: Array) -> Array:
    total = np.zeros(node.size, np.float64 if terms.dtype.kind == "f" else terms.dtype)
    if node.size:
        places: list[Array] = list(np.indices(terms.shape, sparse=True))
        places[node.attrs["axis"]] = index
        flat = np.ravel_multi_index(tuple(places), node.shape, mode="clip")
        np.add.at(total, flat.ravel(), terms.astype(total.dtype).ravel())
    return total.reshape(node.shape)


def _last_writer(node: Node, index: Array) -> Array:
    writer = np.full(node.shape, -1, np.int32)
    if node.size:
        np.maximum.at(writer, np.clip(index, 0, node.size - 1), np.arange(index.size, dtype=np.int32))
    return writer


def overwrite(node: Node, x: Array, part: Array, start: Array) -> Array:
    """An `update`, made in `x` itself."""
    axis = node.attrs["axis"]
    first = min(max(int(start), 0), x.shape[axis] - part.shape[axis])
    x[(slice(None),) * axis + (slice(first, first + part.shape[axis]),)] = part
    return x


PRIMITIVES["gather"] = Primitive(
    lambda node, x, index: np.take(x, index, node.attrs["axis"], mode="clip"), _gather_gradient
)
PRIMITIVES["segment_sum"] = Primitive(_segment_sum, _segment_sum_gradient)
PRIMITIVES["last_writer"] = Primitive(_last_writer)
PRIMITIVES["update"] = Primitive(lambda node, x, *rest: overwrite(node, x.copy(), *rest), _update_gradient)
