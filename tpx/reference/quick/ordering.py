"""Short cuts for sorting."""

import numpy as np

from tpx.dtypes import F16, Array
from tpx.ir.node import Node
from tpx.reference.evaluator import Meaning

SHORT_LINE = 64  # elements, which are sorted sooner than their first few are selected


def sort(node: Node) -> Meaning | None:
    """Equal elements look alike, so the order need not be stable."""
    if node.dtype == F16:
        return None
    return (lambda x: np.sort(x)[..., ::-1]) if node.attrs["descending"] else np.sort


def argsort(node: Node) -> Meaning:
    wanted, descending, extent = node.shape[-1], node.attrs["descending"], node.args[0].shape[-1]

    def whole(x: Array) -> Array:
        return _stable_order(x, descending, wanted)

    def leading(x: Array) -> Array:
        places = _contenders(x, wanted, descending)
        order = whole(np.take_along_axis(x, places, -1))
        return np.take_along_axis(places, order, -1).astype(np.int32)

    return leading if extent > max(SHORT_LINE, 4 * wanted) else whole


def _stable_order(x: Array, descending: bool, wanted: int) -> Array:
    """Sorts each element with its place as one integer, since NumPy's stable sort is far slower."""
    if x.dtype.kind == "f":
        bits = np.add(x, 0, dtype=np.float32).view(np.int32)  # adding makes -0 equal to 0
        x = np.where(np.isnan(x), np.iinfo(np.int32).max, bits ^ (bits >> 31 & 0x7FFFFFFF))
    keys = x.astype(np.int64, order="C")
    keys *= -(1 << 31) if descending else 1 << 31
    keys |= np.arange(x.shape[-1])
    keys.sort()
    return keys[..., :wanted].astype(np.int32) & 0x7FFFFFFF


def _contenders(x: Array, wanted: int, descending: bool) -> Array:
    """In each line, ascending places that hold the first `wanted` elements and all that tie with them."""
    extent = x.shape[-1]

    def first(count: int) -> Array:
        if descending:
            return np.argpartition(x, extent - count)[..., : -count - 1 : -1]
        return np.argpartition(x, count - 1)[..., :count]

    places = first(wanted)
    last = np.take_along_axis(x, places[..., -1:], -1)
    beaten = np.count_nonzero(x < last if descending else x > last, axis=-1)
    count = extent - int(np.min(beaten))
    return np.sort(places if count == wanted else first(count))
