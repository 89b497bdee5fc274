"""Primitives addressed by values. Indices are i32 and clamp to their range; the front end checks them."""

import numpy as np

from tpx.dtypes import F32, I32, Array
from tpx.ir.movement import inverse_order, replaced, reshape, transpose
from tpx.ir.node import Node, apply, cast, constant, where
from tpx.ir.primitive import PRIMITIVES, Primitive
from tpx.ir.sources import alias, iota


def gather(x: Node, index: Node, axis: int = 0) -> Node:
    """NumPy's `take`: the axes of `index` replace `axis`."""
    shape = replaced(x.shape, axis, *index.shape)
    if x.shape[axis] == 0:
        return constant(0, x.dtype, shape)
    return Node("gather", (x, index), shape, x.dtype, axis=axis)


def segment_sum(rows: Node, index: Node, count: int) -> Node:
    """y[r] is the sum of the `rows[j]` with `index[j] == r`, for r below `count`. f32 or i32."""
    return Node("segment_sum", (rows, index), (count, *rows.shape[1:]), rows.dtype)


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
    order = (axis, *replaced(range(x.ndim), axis))
    total = segment_sum(cast(transpose(g, order), F32), reshape(index, (index.size,)), x.shape[axis])
    return transpose(cast(total, x.dtype), inverse_order(order)), None


def _update_gradient(g: Node, y: Node, _: Node, part: Node, start: Node) -> tuple[Node, Node, None]:
    axis = y.attrs["axis"]
    erased = update(g, constant(0, g.dtype, part.shape), start, axis)
    return erased, window(g, start, part.shape[axis], axis), None


def _segment_sum(node: Node, rows: Array, index: Array) -> Array:
    total = np.zeros(node.shape, np.float64 if rows.dtype.kind == "f" else rows.dtype)
    if node.size:
        np.add.at(total, np.clip(index, 0, node.shape[0] - 1), rows.astype(total.dtype))
    return total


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
PRIMITIVES["segment_sum"] = Primitive(_segment_sum, lambda g, y, rows, index: (gather(g, index), None))
PRIMITIVES["last_writer"] = Primitive(_last_writer)
PRIMITIVES["update"] = Primitive(lambda node, x, *rest: overwrite(node, x.copy(), *rest), _update_gradient)
