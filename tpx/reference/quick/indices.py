"""Short cuts for what is done to many indices: checking and wrapping them, and turning them into masks."""

import numpy as np

from tpx.dtypes import I32, Array
from tpx.ir.folding import value_of
from tpx.ir.node import Node
from tpx.ir.reduction import reduce
from tpx.reference.evaluator import Meaning
from tpx.reference.quick.functions import BLOCK

MANY_CLASSES = 32  # from here on, setting the ones is quicker than comparing everywhere


def as_check_of_extremes(node: Node) -> Node | None:
    """Some index is out of range just if the least or the greatest is."""
    if node.op != "reduce" or node.attrs["kind"] != "max" or node.ndim or node.args[0].op != "where":
        return None
    outside, code, otherwise = node.args[0].args
    if outside.op != "or" or outside.size <= BLOCK or any(side.op != "less" for side in outside.args):
        return None
    if not (value_of(code) or 0) > 0 or value_of(otherwise) != 0:
        return None
    (index, low), (high, again) = outside.args[0].args, outside.args[1].args
    if again is not index or index.dtype != I32 or low.ndim or high.ndim:
        return None
    least, greatest = (reduce(kind, index, range(index.ndim)) for kind in ("min", "max"))
    return Node("where", ((least < low) | (high < greatest), code, otherwise), (), node.dtype)


def as_wrapped(node: Node) -> Node | None:
    if node.op != "where" or node.dtype != I32 or node.size <= BLOCK:
        return None
    negative, shifted, index = node.args
    if negative.op != "less" or negative.args[0] is not index or value_of(negative.args[1]) != 0:
        return None
    if shifted.op != "add" or shifted.args[0] is not index or shifted.args[1].ndim:
        return None
    return Node("wrapped", shifted.args, node.shape, I32)


def wrapped(index: Array, extent: Array) -> Array:
    return index if index.min() >= 0 else index + (index >> 31 & extent)


def as_one_hot(node: Node) -> Node | None:
    if node.op != "cast" or node.args[0].op != "equal" or node.size <= BLOCK:
        return None
    index, classes = node.args[0].args
    if classes.op != "iota" or classes.ndim != 1 or classes.size < MANY_CLASSES or index.shape[-1:] != (1,):
        return None
    return Node("one_hot", (index,), node.shape, node.dtype)


def one_hot(node: Node) -> Meaning:
    def set_ones(index: Array) -> Array:
        result, column = np.zeros(node.shape, node.dtype.numpy), index.clip(0, node.shape[-1] - 1)
        np.put_along_axis(result, column, column == index, -1)
        return result

    return set_ones
