"""Keeps channels innermost between convolutions, so that the next one loads its terms as vectors.

The program's shapes stay as they are: a convolution computes its result transposed, and the transpose that
undoes this sinks through the elementwise work and the pooling after it, until it is a view in the next
convolution's loads.
"""

from collections.abc import Mapping

from tpx.ir.contraction import contract, extents, linked_labels
from tpx.ir.graph import Key, postorder
from tpx.ir.movement import inverse_order, reshape, transpose
from tpx.ir.node import Node, originating
from tpx.ir.reduction import reduce
from tpx.ir.table import ELEMENTWISE

LEAST_CHANNELS = 16
WINDOWING = ("skew", "broadcast", "reshape", "spread", "slice")


def _channel_axis(node: Node) -> int | None:
    """Of a convolution's result, unless that is a gradient of filters or has its channels last already."""
    if node.op != "contract" or not node.attrs["links"]:
        return None
    (*operands, result), links = node.attrs["labels"], node.attrs["links"]
    filters = next((labels for labels in operands if links[0].tap in labels), "")
    own = [x for x in result if x in filters and not all(x in labels for labels in operands)]
    if len(own) != 1 or own[0] == result[-1] or own[0] in linked_labels(node):
        return None
    axis: int = result.index(own[0])
    return axis if node.shape[axis] >= LEAST_CHANNELS and node.shape[axis] % 4 == 0 else None


def _pooled(node: Node) -> Node | None:
    """The tensor whose windows the node reduces."""
    if node.op != "reduce" or (x := node.args[0]).op != "skew":
        return None
    while x.op in WINDOWING:
        x = x.args[0]
    keeps_axes = x.ndim == node.ndim == node.attrs["axes"][0] and x.shape[:2] == node.shape[:2]
    return x if keeps_axes else None


def channels_last(roots: Mapping[Key, Node]) -> dict[Key, Node]:
    order = postorder(roots.values())
    convolved: set[Node] = set()  # read by a convolution, through elementwise work and pooling at most
    for node in reversed(order):
        if _channel_axis(node) is not None or (node in convolved and node.op in ELEMENTWISE):
            convolved.update(node.args)
        elif node in convolved and (source := _pooled(node)):
            convolved.update((source, *node.args))

    new: dict[Node, Node] = {}
    turned: set[Node] = set()
    for old in order:
        node = old.with_args(tuple(new[arg] for arg in old.args))
        with originating(node.origin):
            inner = None
            if old in convolved and (axis := _channel_axis(node)) is not None:
                axes = (*range(axis), *range(axis + 1, node.ndim), axis)
                *operands, result = node.attrs["labels"]
                labels, shape = (
                    (*operands, "".join(result[a] for a in axes)),
                    tuple(node.shape[a] for a in axes),
                )
                inner = contract(node.args[0], node.args[1], labels, shape, node.attrs["links"])
            elif node.op in ELEMENTWISE and (source := next((x for x in node.args if x in turned), None)):
                axes = inverse_order(source.attrs["axes"])
                args = tuple(transpose(arg, axes) for arg in node.args)
                inner = Node(node.op, args, args[0].shape, node.dtype)
            elif (source := _pooled(node)) in turned and old.args[0] in convolved:
                assert source
                axes, taps = inverse_order(source.attrs["axes"]), range(node.ndim, node.args[0].ndim)
                inner = reduce(node.attrs["kind"], transpose(node.args[0], (*axes, *taps)), taps)
            if inner:
                turned.add(node := transpose(inner, inverse_order(axes)))
        new[old] = node
    return {key: new[root] for key, root in roots.items()}


def without_trivial_links(node: Node) -> Node:
    """Where one tap meets every position, a convolution is a plain product. The tap's axis is dropped."""
    sizes, labels, operands, links = extents(node), list(node.attrs["labels"]), list(node.args), []
    for link in node.attrs["links"]:
        if (sizes[link.tap], link.stride, link.padding, sizes[link.wide]) != (1, 1, 0, sizes[link.narrow]):
            links.append(link)
        else:
            labels = [own.replace(link.narrow, link.wide).replace(link.tap, "") for own in labels]
    if len(links) == len(node.attrs["links"]):
        return node
    a, b, shape = (tuple(sizes[label] for label in own) for own in labels)
    return contract(reshape(operands[0], a), reshape(operands[1], b), labels, shape, links)
