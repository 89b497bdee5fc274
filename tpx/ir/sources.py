"""Primitives with no operands, and those that pass on a value: with a gradient of its own, or later."""

from collections.abc import Sequence

import numpy as np

from tpx.dtypes import I32, Array, DType, Shape
from tpx.ir.node import Node
from tpx.ir.primitive import PRIMITIVES, GradientRule, Primitive


def placeholder(name: str, shape: Shape, dtype: DType, weight: bool = False) -> Node:
    """An input. What depends only on inputs that are weights is computed when they are set."""
    return Node("input", (), shape, dtype, name=name, weight=weight)


def literal(array: Array, dtype: DType) -> Node:
    return Node("literal", (), array.shape, dtype, data=array.astype(dtype.numpy).tobytes())


def iota(shape: Shape, axis: int) -> Node:
    """Each element's index along `axis`."""
    return Node("iota", (), shape, I32, axis=axis)


def alias(result: Node, operands: Sequence[Node], gradient: GradientRule) -> Node:
    """The value of `result`, differentiated as a function of `operands` by `gradient(g, y, *operands)`."""
    return Node("alias", (result, *operands), result.shape, result.dtype, gradient=gradient)


def identity(x: Node) -> Node:
    """A distinct node with the same value."""
    return alias(x, [x], lambda g, y, x: (g,))


def stop_gradient(x: Node) -> Node:
    return alias(x, [], lambda g, y: ())


def after(x: Node, *earlier: Node) -> Node:
    """`x`, put in memory once the others are. What reads it waits for them, which bounds what is alive."""
    return Node("after", (x, *earlier), x.shape, x.dtype)


def _iota(node: Node) -> Array:
    axis = node.attrs["axis"]
    return np.arange(node.shape[axis], dtype=np.int32).reshape((-1,) + (1,) * (node.ndim - 1 - axis))


PRIMITIVES["constant"] = Primitive(lambda node: node.attrs["value"])
PRIMITIVES["iota"] = Primitive(_iota)
PRIMITIVES["literal"] = Primitive(
    lambda node: np.frombuffer(node.attrs["data"], node.dtype.numpy).reshape(node.shape)
)
PRIMITIVES["after"] = Primitive(lambda node, x, *_: x, lambda g, y, x, *others: (g, *[None] * len(others)))
PRIMITIVES["alias"] = Primitive(
    lambda node, result, *operands: result,
    lambda g, y, result, *operands: (None, *y.attrs["gradient"](g, y, *operands)),
)
