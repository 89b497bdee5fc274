"""Short cuts for products. BLAS gets pieces in which any order of adding keeps the promised bound."""

import functools
import itertools
import math
from collections.abc import Callable
from operator import methodcaller

import numpy as np

from tpx.dtypes import F32, Array
from tpx.ir.contraction import as_matrix_product, extents, roles
from tpx.ir.movement import transpose
from tpx.ir.node import Node
from tpx.reference.evaluator import Meaning
from tpx.reference.quick.sums import FEW_TERMS, piece_length

SMALL_PRODUCT = 1 << 14  # multiplications, for which one call in float64 is quicker than several
PIECES_AT_ONCE = 1 << 18  # elements of the pieces' results
MOST_LANES = 16  # the largest group that the self-test would notice


def as_small(node: Node) -> Node | None:
    """Of matrices or vectors. Nodes turn and widen the operands, so a loop does so once for a fixed one."""
    if node.op != "contract" or node.dtype != F32:
        return None
    (a, b, result), (batch, rows, columns, summed) = node.attrs["labels"], roles(node.attrs["labels"])
    if batch or len(summed) != 1 or max(len(rows), len(columns)) > 1:
        return None
    if node.size * (terms := extents(node)[summed]) > SMALL_PRODUCT:
        return None
    left = transpose(node.args[0], list(map(a.index, rows + summed)))
    right = transpose(node.args[1], list(map(b.index, summed + columns)))
    if terms > FEW_TERMS:
        left, right = (Node("widen", (x,), x.shape, F32) for x in (left, right))
    small = Node("small_product", (left, right), left.shape[:-1] + right.shape[1:], F32)
    return transpose(small, list(map((rows + columns).index, result)))


def widen(_: Node) -> Meaning:
    return methodcaller("astype", np.float64)


def small(node: Node) -> Meaning:
    return (lambda a, b: a.dot(b).astype(np.float32)) if node.args[0].op == "widen" else np.matmul


def product(node: Node) -> Meaning:
    if node.dtype != F32:
        return as_matrix_product(node, np.matmul)
    sizes, (_, _, columns, summed) = extents(node), roles(node.attrs["labels"])
    terms = math.prod(sizes[label] for label in summed)
    any_layout = _in_pieces(node.size, terms, piece_length(terms))
    if any(sizes[label] > 1 for label in columns) or any_layout is np.matmul:
        return as_matrix_product(node, any_layout)
    by_rows = _in_pieces(node.size, terms, piece_length(terms, dot_product_lanes()))

    def matrix_by_vector(left: Array, right: Array) -> Array:
        contiguous = left.flags.c_contiguous and right.flags.c_contiguous
        return (by_rows if contiguous else any_layout)(left, right)

    return as_matrix_product(node, matrix_by_vector)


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
