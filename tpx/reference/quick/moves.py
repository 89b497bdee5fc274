"""Short cuts for primitives that move elements."""

from operator import itemgetter, methodcaller

import numpy as np

from tpx.dtypes import Array
from tpx.ir import indexing, movement
from tpx.ir.movement import along
from tpx.ir.node import Node, constant
from tpx.reference.evaluator import Meaning


def reshape(node: Node) -> Meaning:
    return methodcaller("reshape", node.shape)


def cut(node: Node) -> Meaning:
    axis = node.attrs["axis"]
    return itemgetter(along(axis, node.attrs["start"], node.shape[axis], node.attrs["step"]))


def gather(node: Node) -> Meaning:
    axis = node.attrs["axis"]
    before, last = (slice(None),) * axis, node.args[0].shape[axis] - 1

    def take(x: Array, index: Array) -> Array:
        if x.flags.c_contiguous or node.size >= x.size:  # `take` first copies any other array whole
            return x.take(index, axis, mode="clip")
        return np.asarray(x[(*before, np.asarray(index.clip(0, last)))])

    return take


def in_fewer_moves(node: Node) -> Node | None:
    """A loop's `x[i]` is a window of one element, reshaped. A gather at the scalar does the same."""
    if node.op == "reshape" and node.args[0].op == "reshape":
        return movement.reshape(node.args[0].args[0], node.shape)
    if node.op == "gather" and (index := node.args[1]).op == "add" and index.shape == (1,):
        offset, start = index.args
        if offset.op == "iota" and not start.ndim:
            return movement.reshape(indexing.gather(node.args[0], start, node.attrs["axis"]), node.shape)
    return None


def as_overlay(node: Node) -> Node | None:
    """One copy for a border on several axes, and for an assignment to slices, which masks a spread part."""
    if node.op == "spread":
        part, axis, fill = node.args[0], node.attrs["axis"], node.attrs["fill"]
        places = {axis: along(axis, node.attrs["start"], part.shape[axis], node.attrs["step"])[axis]}
        if part.op == "overlay" and is_filled(part.args[0], fill) and axis not in part.attrs["places"]:
            part, places = part.args[1], part.attrs["places"] | places
        background = constant(fill, node.dtype, node.shape)
        return Node("overlay", (background, part), node.shape, node.dtype, places=places)
    if node.op == "where" and node.args[0].op == node.args[1].op == "overlay":
        mask, spread, background = node.args
        is_block = is_filled(mask.args[0], False) and is_filled(mask.args[1], True)
        if is_block and mask.attrs == spread.attrs:
            return spread.with_args((background, spread.args[1]))
    return None


def is_filled(x: Node, value: float) -> bool:
    return x.op == "constant" and x.attrs["value"] == value


def overlay(node: Node) -> Meaning:
    """The first operand with the second laid over its `places`, which are slices by axis."""
    key = tuple(node.attrs["places"].get(axis, slice(None)) for axis in range(node.ndim))

    def lay(background: Array, part: Array) -> Array:
        result = background.copy()
        result[key] = part
        return result

    return lay
