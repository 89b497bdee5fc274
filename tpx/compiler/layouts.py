"""Keeps channels innermost between convolutions, so that the next one loads its terms as vectors.

The program's shapes stay as they are: a convolution computes its result transposed, and the transpose that
undoes this sinks through the elementwise work, pooling, slicing and joining after it, until it is a view
in the next convolution's loads.
"""

from collections.abc import Iterable, Mapping

from tpx.compiler.kinds import stored
from tpx.compiler.problems import bare_problem, is_reduction
from tpx.ir.contraction import contract, extents, linked_labels
from tpx.ir.graph import postorder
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


def _follows_its_operand(node: Node) -> bool:
    """Whether it can be computed with its axes in any order."""
    keeps_rank = node.op in ("slice", "spread", "concat") or (node.op == "gather" and node.args[1].ndim == 1)
    return keeps_rank or node.op in ELEMENTWISE


def _is_depthwise(convolution: Node) -> bool:
    problem = bare_problem(convolution)
    return problem.batch > 1 and is_reduction(problem)


def _sources(order: list[Node], read: Iterable[Node]) -> set[Node]:
    """With what they are made from, through anything that a transpose can sink through."""
    found = set(read)
    for node in reversed(order):
        if node in found and _follows_its_operand(node):
            found.update(node.args)
        elif node in found and (source := _pooled(node)):
            found.update((source, *node.args))
    return found


def _read_in_planes(node: Node) -> Node | None:
    """The operand of a depthwise convolution, or of the gradient of a maximum whose windows overlap."""
    if node.attrs.get("links") and _is_depthwise(node):
        return max((x.args[0] if x.op == "reshape" else x for x in node.args), key=lambda x: x.size)
    source = _pooled(node) if node.attrs.get("kind") == "argmax" else None
    return source if source and 2 * node.args[0].size > 3 * source.size else None


def _convolved(order: list[Node]) -> set[Node]:
    """What convolutions of many channels read, unless it is also read in planes."""
    wide = (x for x in order if x.attrs.get("links") and min(bare_problem(x)[1:3]) >= LEAST_CHANNELS)
    planar = _sources(order, filter(None, map(_read_in_planes, order)))
    return _sources(order, (x for node in wide for x in node.args)) - planar


def _reordered(node: Node, axes: tuple[int, ...], turned: set[Node]) -> Node:
    """The node's value with its axes in this order, computed in that order."""
    shape = tuple(node.shape[axis] for axis in axes)
    if node.op == "contract":
        *operands, result = node.attrs["labels"]
        labels = (*operands, "".join(result[axis] for axis in axes))
        return contract(node.args[0], node.args[1], labels, shape, node.attrs["links"])
    if node.op == "reduce":
        taps = node.attrs["axes"]
        return reduce(node.attrs["kind"], transpose(node.args[0], (*axes, *taps)), taps)
    args = [transpose(x, axes) if x.ndim == node.ndim else x for x in node.args]
    if node.op == "concat":  # whose every element loads from every part
        ready = (part in turned or part.op == "constant" for part in node.args)
        args = [x if is_ready else stored(x) for x, is_ready in zip(args, ready, strict=True)]
    moved = {"axis": axes.index(node.attrs["axis"])} if "axis" in node.attrs else {}
    return Node(node.op, tuple(args), shape, node.dtype, **node.attrs | moved)


def channels_last[Key](roots: Mapping[Key, Node]) -> dict[Key, Node]:
    order = postorder(roots.values())
    convolved = _convolved(order)
    new: dict[Node, Node] = {}
    turned: set[Node] = set()
    for old in order:
        node = old.with_args(tuple(new[arg] for arg in old.args))
        sources: Iterable[Node | None] = node.args if _follows_its_operand(node) else ()
        if node.op == "reduce" and old.args[0] in convolved:
            sources = [_pooled(node)]
        source = next((x for x in sources if x in turned), None)
        axes = inverse_order(source.attrs["axes"]) if source else None
        if old in convolved and (axis := _channel_axis(node)) is not None:
            axes = (*range(axis), *range(axis + 1, node.ndim), axis)
        if axes:
            with originating(node.origin):
                turned.add(node := transpose(_reordered(node, axes, turned), inverse_order(axes)))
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
