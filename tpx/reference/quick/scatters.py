"""Short cuts for writing and adding at indices."""

import numpy as np

from tpx.dtypes import F32, Array
from tpx.ir.folding import value_of
from tpx.ir.node import Node
from tpx.ir.table import PRIMITIVES
from tpx.reference.evaluator import Meaning
from tpx.reference.quick.functions import BLOCK, narrow

SPARSE = 16  # rows of the target for each that is changed, from which it pays to visit only those


def histogram(node: Node) -> Meaning | None:
    """A `segment_sum` of single numbers, in blocks that stay in the cache."""
    if node.ndim != 1 or node.dtype != F32 or not node.size:
        return None
    only_counts = value_of(narrow(node.args[0])) == 1

    def add_up(terms: Array, index: Array) -> Array:
        total = np.zeros(node.size)
        for start in range(0, len(index), BLOCK):
            block = slice(start, start + BLOCK)
            places = index[block].clip(0, node.size - 1)
            if only_counts and node.size <= BLOCK // 8:
                total += np.bincount(places, minlength=node.size)
            else:
                np.add.at(total, places, terms[block].astype(np.float64))
        return total.astype(np.float32)

    return add_up


def as_few_added(node: Node) -> Node | None:
    if node.op != "add" or node.size <= BLOCK or node.args[1].op != "segment_sum":
        return None
    x, sums = node.args
    terms, index = sums.args
    if sums.attrs["axis"] or not x.shape == sums.shape == node.shape or index.size != terms.shape[0]:
        return None
    is_sparse = 0 < SPARSE * index.size <= x.shape[0]
    return Node("few_added", (x, terms, index), node.shape, node.dtype) if is_sparse else None


def few_added(node: Node) -> Meaning:
    """Repeats are summed first, as accurately as ever."""
    summing = Node("segment_sum", node.args[1:], node.args[1].shape, node.dtype, axis=0)

    def add(x: Array, terms: Array, index: Array) -> Array:
        places, ranks = np.unique(index.clip(0, len(x) - 1), return_inverse=True)
        sums = PRIMITIVES["segment_sum"].numpy(summing, terms, ranks.reshape(index.shape))
        result = x.copy()
        result[places] += sums[: len(places)].astype(x.dtype)
        return result

    return add


def as_few_written(node: Node) -> Node | None:
    """What `indexing.scatter` builds, which visits every row of the target."""
    if node.op != "where" or node.size <= BLOCK or node.args[1].op != "gather":
        return None
    written, picked, x = node.args
    rows, writer = picked.args
    written = written.args[0] if written.op == "reshape" else written
    if writer.op != "last_writer" or written.op != "less_equal" or written.args[1] is not writer:
        return None
    if value_of(written.args[0]) != 0 or SPARSE * writer.args[0].size > writer.size:
        return None
    return Node("few_written", (x, rows, *writer.args), node.shape, node.dtype)


def few_written(node: Node) -> Meaning:
    def write(x: Array, rows: Array, index: Array) -> Array:
        places, last = np.unique(index[::-1].clip(0, node.shape[0] - 1), return_index=True)
        result = np.broadcast_to(x, node.shape).copy()
        result[places] = rows[::-1][last]
        return result

    return write
