"""Short cuts for reductions and products.

NumPy and BLAS may add in one long chain, so they get pieces in which any order keeps the promised bound.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tpx.dtypes import F32, Array
from tpx.ir.contraction import as_matrix_product, extents, roles
from tpx.ir.movement import replaced
from tpx.ir.node import Node
from tpx.reference.evaluator import Meaning

FEW_TERMS = 27  # NumPy is slow to reduce so few at a time. They are within the bound in any order.
MANY_RESULTS = 1 << 10
SMALL_SUM = 1 << 12  # elements, for which one call in float64 is quicker than several
SMALL_PRODUCT = 1 << 14  # multiplications, likewise
PIECES_AT_ONCE = 1 << 18  # elements of the pieces' results
MOST_LANES = 16  # the largest group that the self-test would notice
LANE_ENDS = 36  # roundings that join the lanes and add the terms left over
COMBINE = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def _piece_length(terms: int, lanes: float = 1) -> int:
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
    if x.size <= FEW_TERMS * node.size and node.size >= MANY_RESULTS:
        return _term_by_term(node)
    if kind == "sum" and x.dtype == F32:
        if x.size <= SMALL_SUM:
            return lambda x: np.float32(np.add.reduce(x, axes, np.float64))
        return _sum_in_pieces(node)
    if kind in COMBINE:
        return functools.partial(COMBINE[kind].reduce, axis=axes, dtype=x.dtype.numpy)
    return None


def _term_by_term(node: Node) -> Meaning:
    kind, axes, shape = node.attrs["kind"], node.attrs["axes"], node.args[0].shape
    choices: list[Any] = [range(n) if axis in axes else [slice(None)] for axis, n in enumerate(shape)]
    keys = list(itertools.product(*choices))
    combine = COMBINE[kind.removeprefix("arg")]

    def folded(x: Array) -> Array:
        result: Array = x[keys[0]].copy()
        for key in keys[1:]:
            combine(result, x[key], out=result)
        return result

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

    if kind == "sum" and node.dtype == F32 and min(axes) == node.ndim and len(keys) > 2:
        return rows_summed
    return folded if kind in COMBINE else position


def _sum_in_pieces(node: Node) -> Meaning:
    axes, shape = node.attrs["axes"], node.args[0].shape
    axis = max(reversed(axes), key=shape.__getitem__)
    length = min(shape[axis], _piece_length(node.args[0].size // node.size))
    pieces = shape[axis] // length

    def add_up(x: Array) -> Array:
        # Along the axis that is innermost in memory NumPy adds pairwise.
        if x.strides[axis] == x.itemsize and (x.flags.c_contiguous or x.flags.f_contiguous):
            return np.asarray(x.sum(axis, keepdims=True).sum(axes, np.float64), np.float32)
        whole, rest = np.split(x, [pieces * length], axis)
        sums = whole.reshape(replaced(shape, axis, pieces, length)).sum(axis + 1)
        return np.asarray(sums.sum(axes, np.float64) + rest.sum(axes, np.float64), np.float32)

    return add_up


def product(node: Node) -> Meaning:
    if node.dtype != F32:
        return as_matrix_product(node, np.matmul)
    sizes, (batch, rows, columns, summed) = extents(node), roles(node.attrs["labels"])
    terms = math.prod(sizes[label] for label in summed)
    as_written = node.attrs["labels"] == (rows + summed, summed + columns, rows + columns)
    is_plain = as_written and not batch and len(summed) == 1 and max(len(rows), len(columns)) <= 1
    if is_plain and node.size * terms <= SMALL_PRODUCT:
        return np.matmul if terms <= FEW_TERMS else _product_in_float64
    any_layout = _in_pieces(node.size, terms, _piece_length(terms))
    if any(sizes[label] > 1 for label in columns) or any_layout is np.matmul:
        return as_matrix_product(node, any_layout)
    by_rows = _in_pieces(node.size, terms, _piece_length(terms, dot_product_lanes()))

    def matrix_by_vector(left: Array, right: Array) -> Array:
        contiguous = left.flags.c_contiguous and right.flags.c_contiguous
        return (by_rows if contiguous else any_layout)(left, right)

    return as_matrix_product(node, matrix_by_vector)


def _product_in_float64(a: Array, b: Array) -> Array:
    return np.asarray(a.astype(np.float64).dot(b.astype(np.float64)), np.float32)


@functools.cache
def dot_product_lanes() -> float:
    """Over how many chains this BLAS spreads the terms of a matrix's row times a vector.

    Short pieces would halve its speed. Each term or group that joins the chain of a leading 1 is rounded
    away, so the error counts them. Each count of rows may have a kernel of its own.
    """
    terms, unit, longest = 1024, 2.0**-24, 1.0
    for rows, group in itertools.product((1, 2, 7, 31), (1, 2, 4, 8, 16)):
        matrix = np.full((rows, terms), unit / group, np.float32)
        matrix[:, 0] = 1
        error = np.matmul(matrix, np.ones(terms, np.float32)) - matrix.sum(1, np.float64)
        longest = max(longest, np.abs(error).max() / unit)
    return min(terms / longest, MOST_LANES)


def _in_pieces(results: int, terms: int, length: int) -> Callable[[Array, Array], Array]:
    if length == terms:
        return np.matmul
    at_once = results * (terms // length) <= PIECES_AT_ONCE
    return functools.partial(_all_pieces if at_once else _piece_by_piece, length)


def _all_pieces(length: int, left: Array, right: Array) -> Array:
    batch, rows, terms = left.shape
    pieces, whole = terms // length, terms - terms % length
    lefts = left[..., :whole].reshape(batch, rows, pieces, length).swapaxes(1, 2)
    total: Array = np.add.reduce(lefts @ right[:, :whole].reshape(batch, pieces, length, -1), 1)
    if whole < terms:
        total += left[..., whole:] @ right[:, whole:]
    return total


def _piece_by_piece(length: int, left: Array, right: Array) -> Array:
    total: Array = left[..., :length] @ right[:, :length]
    piece = None
    for start in range(length, left.shape[2], length):
        piece = np.matmul(left[..., start : start + length], right[:, start : start + length], out=piece)
        total += piece
    return total
