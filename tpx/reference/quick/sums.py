"""Short cuts for reductions.

NumPy may add in one long chain, so it gets pieces in which any order keeps the promised bound.
"""

import functools
import itertools
import math
from operator import methodcaller
from typing import Any

import numpy as np

from tpx.dtypes import BOOL, F32, I32, Array
from tpx.ir.movement import replaced
from tpx.ir.node import Node
from tpx.reference.evaluator import Meaning

FEW_TERMS = 27  # NumPy is slow to reduce so few at a time. They are within the bound in any order.
WINDOW_TERMS = 255  # likewise in a sliding window, where each term is a contiguous array; counted in a byte
MANY_RESULTS = 1 << 10
SMALL_SUM = 1 << 12  # elements, for which one call in float64 is quicker than several
LANE_ENDS = 36  # roundings that join the lanes and add the terms left over
COMBINE = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def piece_length(terms: int, lanes: float = 1) -> int:
    """The longest for which a piece's roundings, and those that join the pieces, are within the bound."""
    for pieces in range(1, terms):
        length = -(-terms // pieces)
        if min(length, length / lanes + LANE_ENDS) + pieces - 1 <= 8 + 4 * math.sqrt(terms):
            return length
    return 1


def reduction(node: Node) -> Meaning | None:
    kind, axes, x = node.attrs["kind"], node.attrs["axes"], node.args[0]
    if not x.size or kind == "prod":
        return None
    slides = x.op == "skew" and x.attrs["stride"] == 1 and x.attrs["tap_axis"] in axes
    if x.size <= (WINDOW_TERMS if slides else FEW_TERMS) * node.size and node.size >= MANY_RESULTS:
        return _term_by_term(node)
    if kind == "sum" and x.dtype == F32:
        if x.size <= FEW_TERMS * node.size or x.ndim == 1:  # NumPy adds a vector pairwise
            return functools.partial(np.add.reduce, axis=axes)
        if x.size <= SMALL_SUM:
            return lambda x: np.float32(np.add.reduce(x, axes, np.float64))
        return _sum_in_pieces(node)
    if kind in COMBINE:
        return functools.partial(COMBINE[kind].reduce, axis=axes, dtype=x.dtype.numpy)
    if len(axes) == 1:
        find = methodcaller(kind, *axes)
        return lambda x: np.int32(find(x))
    return None


def as_count(node: Node) -> Node | None:
    if node.op != "reduce" or node.attrs["kind"] != "sum" or node.ndim or node.dtype != I32:
        return None
    terms = node.args[0]
    return Node("count", terms.args, (), I32) if terms.op == "cast" and terms.args[0].dtype == BOOL else None


def count(mask: Array) -> np.int32:
    return np.int32(np.count_nonzero(mask))


def _term_by_term(node: Node) -> Meaning:
    kind, axes, shape = node.attrs["kind"], node.attrs["axes"], node.args[0].shape
    choices: list[Any] = [range(n) if axis in axes else [slice(None)] for axis, n in enumerate(shape)]
    keys = list(itertools.product(*choices))
    combine = COMBINE[kind.removeprefix("arg")]
    length = piece_length(len(keys)) if len(keys) > FEW_TERMS else len(keys)

    def piece(x: Array, start: int) -> Array:
        result: Array = x[keys[start]].copy()
        for key in keys[start + 1 : start + length]:
            combine(result, x[key], out=result)
        return result

    def folded(x: Array) -> Array:
        return functools.reduce(combine, (piece(x, start) for start in range(0, len(keys), length)))

    def position(x: Array) -> Array:
        """Counts the terms before the first that is the extreme, or NaN."""
        extreme, before, count = folded(x), np.ones(node.shape, bool), np.zeros(node.shape, np.uint8)
        has_nan = np.isnan(extreme).any()
        for key in keys[:-1]:
            before &= x[key] != extreme
            if has_nan:
                before &= ~np.isnan(x[key])
            count += before
        return count.astype(np.int32)

    ones = np.ones(len(keys), np.float32)

    def rows_summed(x: Array) -> Array:
        """In one pass, where a pass for each term would fetch every cache line again."""
        return (x.reshape(-1, len(ones)) @ ones).reshape(node.shape) if x.flags.c_contiguous else folded(x)

    if kind == "sum" and node.dtype == F32 and min(axes) == node.ndim and 2 < len(keys) <= FEW_TERMS:
        return rows_summed
    return folded if kind in COMBINE else position


def _sum_in_pieces(node: Node) -> Meaning:
    axes, shape = node.attrs["axes"], node.args[0].shape
    axis = max(reversed(axes), key=shape.__getitem__)
    length = min(shape[axis], piece_length(node.args[0].size // node.size))
    pieces = shape[axis] // length

    def add_up(x: Array) -> Array:
        # Along the axis that is innermost in memory NumPy adds pairwise.
        if x.strides[axis] == x.itemsize and (x.flags.c_contiguous or x.flags.f_contiguous):
            return np.asarray(x.sum(axis, keepdims=True).sum(axes, np.float64), np.float32)
        whole, rest = np.split(x, [pieces * length], axis)
        sums = whole.reshape(replaced(shape, axis, pieces, length)).sum(axis + 1)
        return np.asarray(sums.sum(axes, np.float64) + rest.sum(axes, np.float64), np.float32)

    return add_up
