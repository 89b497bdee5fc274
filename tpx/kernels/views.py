"""Where each element of a movement primitive comes from."""

from collections.abc import Callable

from tpx.ir.node import Node
from tpx.kernels.index import ZERO, Expr, Index, Within, reshaped

# The operand's index, and the conditions without which the element is the node's fill instead.
type Source = tuple[Index, tuple[Within, ...]]


def with_position(index: Index, axis: int, *positions: Expr) -> Index:
    return (*index[:axis], *positions, *index[axis + 1 :])


def _broadcast(node: Node, index: Index) -> Source:
    shape = node.args[0].shape
    return tuple(
        ZERO if n == 1 else i for i, n in zip(index[node.ndim - len(shape) :], shape, strict=True)
    ), ()


def _transpose(node: Node, index: Index) -> Source:
    return tuple(index[node.attrs["axes"].index(axis)] for axis in range(node.ndim)), ()


def _slice(node: Node, index: Index) -> Source:
    axis = node.attrs["axis"]
    return with_position(index, axis, index[axis] * node.attrs["step"] + node.attrs["start"]), ()


def _skew(node: Node, index: Index) -> Source:
    axis, tap = node.attrs["axis"], index[node.attrs["tap_axis"]]
    return with_position(index, axis, index[axis] * node.attrs["stride"] + tap * node.attrs["dilation"]), ()


def _undo_steps(node: Node, index: Index, offset: Expr | int, step: int) -> Source:
    axis = node.attrs["axis"]
    moved = index[axis] - offset
    conditions = Within(moved, (node.args[0].shape[axis] - 1) * step + 1), Within(moved % step, 1)
    return with_position(index, axis, moved // step), conditions


VIEWS: dict[str, Callable[[Node, Index], Source]] = {
    "store": lambda node, index: (index, ()),
    "reshape": lambda node, index: (reshaped(index, node.shape, node.args[0].shape), ()),
    "broadcast": _broadcast,
    "transpose": _transpose,
    "slice": _slice,
    "skew": _skew,
    "spread": lambda node, index: _undo_steps(node, index, node.attrs["start"], node.attrs["step"]),
    "unskew": lambda node, index: _undo_steps(
        node, index, index[node.attrs["tap_axis"]] * node.attrs["dilation"], node.attrs["stride"]
    ),
}
