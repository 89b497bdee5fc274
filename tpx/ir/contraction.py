"""The one product primitive: an einsum of two operands whose axes may be linked as in a convolution.

Swapping the roles of its three tensors gives its gradients, so matrix products, convolutions and
transposed convolutions are closed under differentiation.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tpx.dtypes import Array, Shape
from tpx.ir.movement import pad, unskew, windows, with_taps
from tpx.ir.node import Node, constant
from tpx.ir.primitive import PRIMITIVES, Primitive

SHORT_RUN = 8  # elements


class Link(NamedTuple):
    """Three labels, one in each tensor, with `wide = narrow * stride + tap * dilation - padding`."""

    wide: str
    narrow: str
    tap: str
    stride: int = 1
    dilation: int = 1
    padding: int = 0

    def reach(self, sizes: Mapping[str, int]) -> int:
        """How many wide positions the windows span, padding included."""
        return (sizes[self.narrow] - 1) * self.stride + (sizes[self.tap] - 1) * self.dilation + 1


class Roles(NamedTuple):
    """The labels of a product without links, by the part that they play."""

    batch: str
    rows: str
    columns: str
    summed: str


def contract(a: Node, b: Node, labels: Sequence[str], shape: Shape, links: Sequence[Link] = ()) -> Node:
    """A product of two f32 or two i32 tensors.

    `labels` holds a string for `a`, `b` and the result, with one character for each axis. A label
    stands at most once in a tensor, and in at least two tensors unless it is in a link. Labels
    stand for equal extents: nothing broadcasts. A 2-D convolution is ("nchw", "ocij", "noyx") with
    the links (h, y, i) and (w, x, j).
    """
    if not (a.size and b.size and math.prod(shape)):
        return constant(0, a.dtype, shape)
    return Node("contract", (a, b), shape, a.dtype, labels=tuple(labels), links=tuple(links))


def roles(labels: Sequence[str]) -> Roles:
    a, b, result = labels
    return Roles(
        batch="".join(label for label in result if label in a and label in b),
        rows="".join(label for label in result if label not in b),
        columns="".join(label for label in result if label not in a),
        summed="".join(label for label in a if label not in result),
    )


def extents(node: Node) -> dict[str, int]:
    shapes = (node.args[0].shape, node.args[1].shape, node.shape)
    pairs = zip(node.attrs["labels"], shapes, strict=True)
    return {label: n for labels, shape in pairs for label, n in zip(labels, shape, strict=True)}


def linked_labels(node: Node) -> set[str]:
    return {label for link in node.attrs["links"] for label in link[:3]}


def has_empty_windows(node: Node) -> bool:
    """Whether some results meet nothing but padding, or the gaps of a transposed convolution."""
    sizes, result = extents(node), node.attrs["labels"][2]

    def all_meet_an_input(link: Link) -> bool:
        offsets = np.arange(sizes[link.tap]) * link.dilation - link.padding
        if link.narrow in result:
            places, label = np.array([[0], [sizes[link.narrow] - 1]]) * link.stride + offsets, link.wide
        elif link.stride > sizes[link.tap] or math.gcd(link.stride, link.dilation) > 1:
            return False
        else:
            steps, between = np.divmod(np.array([[0], [sizes[link.wide] - 1]]) - offsets, link.stride)
            places, label = np.where(between, -1, steps), link.narrow
        return bool(((places >= 0) & (places < sizes[label])).any(axis=1).all())

    return not all(all_meet_an_input(link) for link in node.attrs["links"] if link.tap not in result)


def unlinked_operand(node: Node, side: int, x: Node) -> tuple[Node, str]:
    """`x`, standing for an operand of `node`, viewed as windows so that no link is left; and its labels."""
    labels, result, sizes = node.attrs["labels"][side], node.attrs["labels"][2], extents(node)
    for link in node.attrs["links"]:
        (wide, narrow, tap, stride, dilation, padding), reach = link, link.reach(sizes)
        beyond = reach - padding - sizes[wide]
        if wide in labels:
            axis = labels.index(wide)
            x = windows(pad(x, axis, padding, beyond), axis, sizes[tap], sizes[narrow], stride, dilation)
            labels = labels.replace(wide, narrow) + tap
        elif wide in result and narrow in labels:
            axis = labels.index(narrow)
            x = unskew(with_taps(x, sizes[tap]), axis, x.ndim, reach, stride, dilation)
            x = pad(x, axis, -padding, -beyond)
            labels = labels.replace(narrow, wide) + tap
    return x, labels


def unlinked(node: Node) -> Node:
    """The same product over views of its operands, without links."""
    if not node.attrs["links"]:
        return node
    (a, a_labels), (b, b_labels) = (unlinked_operand(node, side, x) for side, x in enumerate(node.args))
    return contract(a, b, (a_labels, b_labels, node.attrs["labels"][2]), node.shape)


def as_matrix_product(node: Node, multiply: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """The NumPy meaning of a product without links, given that of [batch, m, k] by [batch, k, n]."""
    a_labels, b_labels, result = node.attrs["labels"]
    batch, rows, columns, summed = roles(node.attrs["labels"])
    sizes, order = extents(node), batch + rows + columns
    shape, axes = [sizes[label] for label in order], [order.index(label) for label in result]
    left = _as_matrices(a_labels, sizes, batch, rows, summed)
    right = _as_matrices(b_labels, sizes, batch, summed, columns)
    return lambda a, b: multiply(left(a), right(b)).reshape(shape).transpose(axes)


def _as_matrices(labels: str, sizes: Mapping[str, int], *groups: str) -> Callable[[Array], Array]:
    """Merges the axes of each of three groups of labels."""
    batch, rows, columns = groups
    # Windows have to be copied, which is slow if their few taps are innermost.
    if rows and columns and sizes[columns[-1]] < SHORT_RUN <= sizes[rows[-1]]:
        transposed = _as_matrices(labels, sizes, batch, columns, rows)
        return lambda x: transposed(x).swapaxes(1, 2)
    axes = [labels.index(label) for label in "".join(groups)]
    shape = [math.prod(sizes[label] for label in group) for group in groups]

    def merged(x: Array) -> Array:
        stack = x.transpose(axes).reshape(shape)
        return stack if stack[0].flags.forc else np.ascontiguousarray(stack)  # or BLAS is not used

    return merged


def _gradient(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    (a_labels, b_labels, result), links = y.attrs["labels"], y.attrs["links"]
    return (
        contract(g, b, (result, b_labels, a_labels), a.shape, links),
        contract(a, g, (a_labels, result, b_labels), b.shape, links),
    )


PRIMITIVES["contract"] = Primitive(lambda node, a, b: as_matrix_product(node, np.matmul)(a, b), _gradient)
