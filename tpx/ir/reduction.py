"""Primitives that combine elements along axes. Sums and products take f32 or i32 only."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tpx.dtypes import F32, I32, Array
from tpx.ir.indexing import gathered_back
from tpx.ir.movement import flip, reshape
from tpx.ir.node import Node, apply, broadcast, cast, where
from tpx.ir.primitive import PRIMITIVES, Primitive


def reduce(kind: str, x: Node, axes: Iterable[int], keepdims: bool = False) -> Node:
    """`kind` is sum, prod, max, min, argmax or argmin. The last four need at least one element.

    Over several axes, argmax and argmin count in row-major order.
    """
    axes = tuple(sorted(axes))
    shape = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    result = Node("reduce", (x,), shape, I32 if kind.startswith("arg") else x.dtype, kind=kind, axes=axes)
    return reshape(result, _kept_shape(x, axes)) if keepdims else result


def cumsum(x: Node, axis: int) -> Node:
    return Node("cumsum", (x,), x.shape, x.dtype, axis=axis)


def argsort(x: Node, descending: bool = False) -> Node:
    """Stable, along the last axis, with NaN as the largest."""
    return Node("argsort", (x,), x.shape, I32, descending=descending)


def as_leading_order(node: Node) -> Node | None:
    """An `argsort` whose shape says how many of the first places are wanted, as `topk` needs."""
    if node.op != "slice" or not node.size:
        return None
    order = node.args[0]
    if order.op == "argsort" and node.attrs == {"axis": node.ndim - 1, "start": 0, "step": 1}:
        return Node("argsort", order.args, node.shape, order.dtype, **order.attrs)
    return None


def sort(x: Node, descending: bool = False) -> Node:
    """The elements in the order that `argsort` gives."""
    return Node("sort", (x,), x.shape, x.dtype, descending=descending)


def _kept_shape(x: Node, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))


def _reduce(node: Node, x: Array) -> Any:
    kind, axes = node.attrs["kind"], node.attrs["axes"]
    if kind.startswith("arg"):
        rows = np.moveaxis(x, axes, range(-len(axes), 0))
        return getattr(np, kind)(
            rows.reshape(*node.shape, math.prod(x.shape[axis] for axis in axes)), axis=-1
        )
    if kind == "sum":
        return np.sum(x, axis=axes, dtype=_accumulator(x))
    return getattr(np, kind)(x, axis=axes)


def _argsort(node: Node, x: Array) -> Array:
    if node.attrs["descending"]:  # reversed twice, so that ties stay in order
        return np.asarray(x.shape[-1] - 1 - np.argsort(x[..., ::-1], axis=-1, kind="stable")[..., ::-1])
    return np.argsort(x, axis=-1, kind="stable")


def _sort_gradient(g: Node, y: Node, x: Node) -> tuple[Node]:
    return (gathered_back(g, argsort(x, y.attrs["descending"]), x, x.ndim - 1),)


def _accumulator(x: Array) -> Any:
    # NumPy adds float32 in sequence along outer axes, which loses more than tpx promises.
    return np.float64 if x.dtype.kind == "f" else x.dtype


def _product_of_others(x: Node, axes: tuple[int, ...]) -> Node:
    """The derivative of a product, without dividing by zero."""
    zero = apply("equal", x, 0)
    safe = where(zero, 1, x)
    zeros = reduce("sum", cast(zero, I32), axes, True) - cast(zero, I32)
    others = reduce("prod", safe, axes, True) / safe
    # The zero factor stays in the expression, so that second derivatives see it.
    other_zero = reduce("sum", where(zero, x, 0), axes, True) - where(zero, x, 0)
    return where(apply("equal", zeros, 0), others, where(apply("equal", zeros, 1), others * other_zero, 0))


def _reduce_gradient(g: Node, y: Node, x: Node) -> tuple[Node]:
    kind, axes = y.attrs["kind"], y.attrs["axes"]
    g = reshape(g, _kept_shape(x, axes))
    if kind == "sum":
        return (broadcast(g, x.shape),)
    if kind == "prod":
        return (g * _product_of_others(x, axes),)
    hit = apply("equal", x, reshape(y, g.shape))  # ties share the gradient, as in PyTorch's amax
    return (where(hit, g / cast(reduce("sum", cast(hit, I32), axes, True), g.dtype), 0),)


def sum_to(g: Node, shape: tuple[int, ...]) -> Node:
    """Sum over the axes that broadcasting `shape` to `g.shape` adds or widens."""
    padded = (1,) * (g.ndim - len(shape)) + shape
    axes = [axis for axis, n in enumerate(padded) if n != g.shape[axis]]
    if axes:
        g = cast(reduce("sum", cast(g, F32), axes), g.dtype)
    return reshape(g, shape)


def _cumsum_gradient(g: Node, y: Node, _: Node) -> tuple[Node]:
    axis = y.attrs["axis"]
    return (flip(cumsum(flip(g, axis), axis), axis),)


PRIMITIVES["broadcast"] = Primitive(lambda node, x: x, lambda g, y, x: (sum_to(g, x.shape),))
PRIMITIVES["reduce"] = Primitive(_reduce, _reduce_gradient)
PRIMITIVES["cumsum"] = Primitive(
    lambda node, x: np.cumsum(x, node.attrs["axis"], _accumulator(x)), _cumsum_gradient
)
PRIMITIVES["argsort"] = Primitive(_argsort)
PRIMITIVES["sort"] = Primitive(lambda node, x: np.take_along_axis(x, _argsort(node, x), -1), _sort_gradient)
