"""A short cut for transposed convolutions with a stride, which the gradients of strided ones are too."""

import itertools
import math

import numpy as np

from tpx.dtypes import Array
from tpx.ir.contraction import contract, extents, linked_labels
from tpx.ir.movement import pad
from tpx.ir.node import Node
from tpx.reference.evaluator import Meaning


def without_gaps(node: Node) -> Node:
    """Multiplies by each tap first and spreads the products afterwards, so that no zeros are multiplied."""
    if node.op != "contract":
        return node
    (a, b, result), links, sizes = node.attrs["labels"], node.attrs["links"], extents(node)
    if any(link.wide not in result for link in links) or all(link.stride == 1 for link in links):
        return node
    taps = "".join(link.tap for link in links)
    terms = math.prod(sizes[label] for label in {*a} - {*result} - linked_labels(node))
    if math.prod(sizes[tap] for tap in taps) > (4 * math.sqrt(terms) - 1) ** 2:
        return node  # adding so many in one chain could break the error bound
    labels = taps + result.translate({ord(link.wide): link.narrow for link in links})
    products = contract(node.args[0], node.args[1], (a, b, labels), tuple(sizes[label] for label in labels))
    by_axis = {result.index(link.wide): link for link in links}
    shape = tuple(by_axis[axis].reach(sizes) if axis in by_axis else n for axis, n in enumerate(node.shape))
    total = Node("overlap_add", (products,), shape, node.dtype, links=tuple(by_axis.items()))
    for axis, link in by_axis.items():
        total = pad(total, axis, -link.padding, node.shape[axis] + link.padding - shape[axis])
    return total


def overlap_add(node: Node) -> Meaning:
    """The operand has an axis for each link's taps in front of the result's."""
    links, shape = node.attrs["links"], node.args[0].shape
    places = {}
    for taps in itertools.product(*map(range, shape[: len(links)])):
        key = [slice(None)] * node.ndim
        for tap, (axis, link) in zip(taps, links, strict=True):
            start = tap * link.dilation
            key[axis] = slice(start, start + shape[len(links) + axis] * link.stride, link.stride)
        places[taps] = tuple(key)

    def add_up(products: Array) -> Array:
        total = np.zeros(node.shape, products.dtype)
        for taps, place in places.items():
            total[place] += products[taps]
        return total

    return add_up
