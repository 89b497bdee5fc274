"""A whole program as a graph, and the ways to walk and rewrite one."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from tpx.dtypes import I32
from tpx.executor import EARLIER_FAULT, FAULT, Fault, Record, Signature, TensorType
from tpx.ir.loops import carries
from tpx.ir.node import Node, Region, originating, where
from tpx.ir.sources import placeholder

type Rule = Callable[[Node], Node | None]  # what replaces a node, or None where the rule does not fit


@dataclass
class Graph:
    inputs: dict[str, Node] = field(default_factory=dict)
    defaults: dict[str, Node] = field(default_factory=dict)  # for the inputs that were not given, in order
    outputs: dict[str, Node] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)

    def signature(self) -> Signature:
        def types(nodes: dict[str, Node]) -> dict[str, TensorType]:
            return {name: TensorType(node.dtype, node.shape) for name, node in nodes.items()}

        return Signature(
            types(self.inputs), types(self.outputs), tuple(self.defaults), tuple(self.faults), self.records
        )

    def closed_defaults(self) -> dict[str, Node]:
        """The defaults as functions of the given inputs alone."""
        sources = {self.inputs[name]: default for name, default in self.defaults.items()}
        closed: dict[Node, Node] = {}
        for node in postorder(sources.values(), lambda n: (sources[n],) if n in sources else n.args):
            operands = tuple(closed[arg] for arg in node.args)
            closed[node] = closed[sources[node]] if node in sources else node.with_args(operands)
        return {name: closed[default] for name, default in self.defaults.items()}


def carrying_faults(graph: Graph, carry: Mapping[str, str]) -> tuple[Graph, Mapping[str, str]]:
    """A fault spoils what a run hands to the next, so it is handed on too, for the host to see."""
    if not carry or FAULT not in graph.outputs:
        return graph, carry
    with originating(graph.outputs[FAULT].origin):
        earlier = placeholder(EARLIER_FAULT, (), I32)
        outputs = graph.outputs | {FAULT: where(earlier > 0, earlier, graph.outputs[FAULT])}
    inputs = graph.inputs | {EARLIER_FAULT: earlier}
    return replace(graph, inputs=inputs, outputs=outputs), {**carry, FAULT: EARLIER_FAULT}


def postorder(
    roots: Iterable[Node], operands: Callable[[Node], Sequence[Node]] = lambda node: node.args
) -> list[Node]:
    """Every node that the roots reach, operands first. Iterative, since graphs can be very deep."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    unvisited = [iter(roots)]  # of the roots, and of the operands of each node on the path
    while unvisited:
        for node in unvisited[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                unvisited.append(iter(operands(node)))
                break
        else:
            unvisited.pop()
            if path:
                order.append(path.pop())
    return order


def rewrite[Key](roots: Mapping[Key, Node], rule: Callable[[Node], Node]) -> dict[Key, Node]:
    """Rebuild the graph from its leaves up, replacing each node, with its new operands, by `rule(node)`."""
    new: dict[Node, Node] = {}
    for origin, nodes in itertools.groupby(postorder(roots.values()), attrgetter("origin")):
        with originating(origin):
            for node in nodes:
                new[node] = rule(node.with_args(tuple([new[arg] for arg in node.args])))
    return {key: new[root] for key, root in roots.items()}


def by_first_that_fits(rules: Sequence[Rule], node: Node) -> Node:
    for rule in rules:
        if replacement := rule(node):
            return replacement
    return node


def merging(apart: Callable[[Node], object] = lambda _: None) -> Callable[[Node], Node]:
    """A rule for `rewrite` that makes one of equal nodes, unless `apart` gives different things for them."""
    unique: dict[object, Node] = {}

    def merge(node: Node) -> Node:
        attrs = repr(node.attrs["value"]) if node.op == "constant" else tuple(node.attrs.items())
        return unique.setdefault((node.op, node.args, node.shape, node.dtype, attrs, apart(node)), node)

    return merge


def loop_body(loop: Node) -> list[Node]:
    """What each iteration computes, operands first."""
    region, following = loop.attrs["region"], (value for _, value in carries(loop).values())
    reached = postorder(following, lambda node: node.args if region in node.regions else ())
    return [node for node in reached if region in node.regions]


def substituted(nodes: Iterable[Node], replacements: Mapping[Node, Node]) -> dict[Node, Node]:
    """What each of the nodes, which come operands first, becomes when some are replaced."""
    new = dict(replacements)
    for node in nodes:
        new.setdefault(node, node.with_args(tuple(new.get(arg, arg) for arg in node.args)))
    return new


def without_dead_carries[Key](roots: Mapping[Key, Node]) -> dict[Key, Node]:
    """Drop the carries that nothing after their loop depends on."""
    loops: dict[Region, dict[int, tuple[Node, Node]]] = {}
    live: set[tuple[Region, int | None]] = set()

    def needs(node: Node) -> Sequence[Node]:
        if node.op == "result":
            region = node.args[0].attrs["region"]
            if region not in loops:
                loops[region] = carries(node.args[0])
            slots = [node.attrs["slot"], region.stop_slot, region.fault_slot]
        elif node.op == "carry":
            region, slots = node.attrs["region"], [node.attrs["slot"]]
        else:
            return node.args
        live.update((region, slot) for slot in slots)
        return [value for slot in slots if slot is not None for value in loops[region][slot]]

    def prune(node: Node) -> Node:
        if node.op != "loop":
            return node
        kept = {slot: pair for slot, pair in carries(node).items() if (node.attrs["region"], slot) in live}
        return node.with_args(tuple(pair[i] for i in (0, 1) for pair in kept.values()), slots=tuple(kept))

    postorder(roots.values(), needs)
    return rewrite(roots, prune) if loops else dict(roots)
