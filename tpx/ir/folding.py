"""Rules for constant operands, which hold on every device."""

import numpy as np

from tpx.dtypes import F16, F32
from tpx.ir.node import Node, constant
from tpx.ir.table import ELEMENTWISE, PRIMITIVES

_MOVES = ("reshape", "transpose", "broadcast", "slice", "skew", "gather")


def value_of(node: Node) -> float | None:
    return node.attrs["value"] if node.op == "constant" else None


def fold(node: Node) -> Node | None:
    if node.op in _MOVES and node.args[0].op == "constant":
        return constant(node.args[0].attrs["value"], node.dtype, node.shape)
    if node.op not in ELEMENTWISE or any(arg.op != "constant" for arg in node.args):
        return None
    arrays = [np.array(x.attrs["value"], (F32 if x.dtype == F16 else x.dtype).numpy) for x in node.args]
    with np.errstate(all="ignore"):
        value = np.asarray(PRIMITIVES[node.op].numpy(node, *arrays)).astype(node.dtype.numpy)
    return constant(value.item(), node.dtype, node.shape)


def drop_neutral(node: Node) -> Node | None:
    if node.op == "where" and (condition := value_of(node.args[0])) is not None:
        return node.args[1 if condition else 2]
    if node.op in ("add", "sub", "mul", "div", "pow"):
        (a, b), unit = node.args, int(node.op in ("mul", "div", "pow"))
        if value_of(b) == unit:
            return a
        if value_of(a) == unit and node.op in ("add", "mul"):
            return b
    return None
