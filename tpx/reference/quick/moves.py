"""Short cuts for primitives that move elements."""

from functools import partial
from operator import itemgetter, methodcaller

import numpy as np

from tpx.dtypes import Array
from tpx.ir import indexing, movement
from tpx.ir.folding import value_of
from tpx.ir.movement import along
from tpx.ir.node import Node, broadcast, constant
from tpx.reference.evaluator import Meaning

FEW_REPEATS = 8
MANY_ELEMENTS = 1 << 12


def reshape(node: Node) -> Meaning:
    x = node.args[0]

    def interleaved(repeats: Array) -> Array:
        """NumPy would start a loop for each element's few repeats, as in enlarging an image."""
        result = np.empty(x.shape, repeats.dtype)
        for i in range(x.shape[-1]):
            result[..., i] = repeats[..., i]
        return result.reshape(node.shape)

    repeats_each = x.op == "broadcast" and x.size >= MANY_ELEMENTS and x.args[0].shape[-1:] == (1,)
    if repeats_each and x.shape[-1] <= FEW_REPEATS and x.shape[-1] < node.shape[-1]:
        return interleaved
    return methodcaller("reshape", node.shape)


def transpose(node: Node) -> Meaning:
    return methodcaller("transpose", node.attrs["axes"])


def cut(node: Node) -> Meaning:
    axis = node.attrs["axis"]
    return itemgetter(along(axis, node.attrs["start"], node.shape[axis], node.attrs["step"]))


def gather(node: Node) -> Meaning:
    axis = node.attrs["axis"]
    before, last = (slice(None),) * axis, node.args[0].shape[axis] - 1

    def take(x: Array, index: Array) -> Array:
        if x.flags.c_contiguous or node.size >= x.size:  # `take` first copies any other array whole
            taken: Array = x.take(index, axis, mode="clip")
            return taken
        return np.asarray(x[(*before, np.asarray(index.clip(0, last)))])

    return take


def as_gather(node: Node) -> Node | None:
    """A loop's `x[i]` is a window of one element, reshaped. A gather at the scalar does the same."""
    if node.op == "reshape" and node.args[0].op == "reshape":
        return movement.reshape(node.args[0].args[0], node.shape)
    if node.op == "gather" and (index := node.args[1]).op == "add" and index.shape == (1,):
        offset, start = index.args
        if offset.op == "iota" and not start.ndim:
            return movement.reshape(indexing.gather(node.args[0], start, node.attrs["axis"]), node.shape)
    return None


def as_pick(node: Node) -> Node | None:
    """Likewise `x[2]` is a slice, reshaped."""
    if node.op != "reshape" or node.args[0].op != "slice":
        return None
    cut, axis = node.args[0], node.args[0].attrs["axis"]
    if cut.shape[axis] != 1 or node.shape != movement.replaced(cut.shape, axis):
        return None
    return Node("pick", cut.args, node.shape, node.dtype, axis=axis, place=cut.attrs["start"])


def pick(node: Node) -> Meaning:
    axis, place = node.attrs["axis"], node.attrs["place"]
    return itemgetter((*[slice(None)] * axis, place) if axis else place)


def _is_wrapped_scalar(x: Node) -> bool:
    return x.op == "reshape" and not x.args[0].ndim


def as_stack(node: Node) -> Node | None:
    if node.op == "concat" and node.ndim == 1 and all(map(_is_wrapped_scalar, node.args)):
        return Node("stack", tuple(x.args[0] for x in node.args), node.shape, node.dtype)
    return None


def stack(node: Node) -> Meaning:
    dtype = np.dtype(node.dtype.numpy)
    return lambda *scalars: np.array(scalars, dtype)


def as_put(node: Node) -> Node | None:
    """An `update` of one line, which has no axis for it and an index within the range."""
    if node.op != "update" or node.args[1].shape[axis := node.attrs["axis"]] != 1:
        return None
    x, part, start = node.args
    line = movement.reshape(part.args[0] if part.op == "reshape" else part, movement.replaced(x.shape, axis))
    return node.with_args((x, line, indexing.clamped(start, x.shape[axis] - 1)), one_line=True)


def put_row(x: Array, row: Array, index: Array) -> Array:
    x[index] = row
    return x


def update_in_place(node: Node) -> Meaning:
    before = (slice(None),) * node.attrs["axis"]

    def put_line(x: Array, line: Array, index: Array) -> Array:
        x[*before, index] = line
        return x

    if "one_line" in node.attrs:
        return put_line if before else put_row
    return partial(indexing.overwrite, node)


def update(node: Node) -> Meaning:
    in_place = update_in_place(node)
    return lambda x, part, start: in_place(x.copy(), part, start)


def as_overlay(node: Node) -> Node | None:
    """One copy for a border on several axes, and for an assignment to slices, which masks a spread part."""
    if node.op == "spread":
        part, axis, fill = node.args[0], node.attrs["axis"], node.attrs["fill"]
        places = {axis: along(axis, node.attrs["start"], part.shape[axis], node.attrs["step"])[axis]}
        if part.op == "overlay" and value_of(part.args[0]) == fill and axis not in part.attrs["places"]:
            part, places = part.args[1], part.attrs["places"] | places
        part = part.args[0] if _is_wrapped_scalar(part) else part
        background = constant(fill, node.dtype, node.shape)
        return Node("overlay", (background, part), node.shape, node.dtype, places=places)
    if node.op == "where" and node.args[0].op == node.args[1].op == "overlay":
        mask, spread, background = node.args
        is_block = value_of(mask.args[0]) == 0 and value_of(mask.args[1]) == 1
        if is_block and mask.attrs == spread.attrs and mask.shape == spread.shape == node.shape:
            return spread.with_args((broadcast(background, node.shape), spread.args[1]))
    return None


def overlay(node: Node) -> Meaning:
    """The first operand with the second laid over its `places`, which are slices by axis."""
    key = tuple(node.attrs["places"].get(axis, slice(None)) for axis in range(node.ndim))

    def lay(background: Array, part: Array) -> Array:
        result = background.copy()
        result[key] = part
        return result

    return lay
