"""Decides which nodes are kept in memory. The rest are recomputed inside each kernel that reads them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tpx.compiler.kinds import LEAVES, OWN_KERNEL, SHORT_REDUCTION, is_anchor, reduced_count, takes_rows
from tpx.ir.loops import carries
from tpx.ir.node import Node, Region
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.kernels.views import VIEWS
from tpx.target import Target

LOAD_WORK = 4  # in machine instructions, as are the next three
OPERAND_WORK = 16  # the most that a product may redo in each of its loads
HOISTED_WORK = 8  # the most that is redone in each iteration
MAX_WORK = 2000
LATENCY_PER_WORK = 1e-3  # in levels: each further copy of code makes every thread longer
MAX_DEPTH = 48  # of inlined nodes, which also bounds recursion
MAX_COPIES = 32
FEW_COPIES = 3
EXPANSION = 16  # a tensor this many times larger than its sources is not worth its memory
SMALL_BYTES = 1 << 22


class _Cost(NamedTuple):
    """Of computing a node from the nearest nodes that must be stored."""

    work: int  # for each element
    traffic: int  # bytes, for all of it
    rides: bool  # it can be the epilogue of an anchor, so storing it needs no level


def _cost(node: Node, costs: dict[Node, _Cost], scopes: dict[Node, Region]) -> _Cost:
    args = list(dict.fromkeys(node.args))
    work = sum(costs[arg].work for arg in args)
    if node.op == "reduce":
        work = (work + 1) * reduced_count(node)
    elif node.op in ELEMENTWISE:
        work += PRIMITIVES[node.op].cost
    elif node.op == "broadcast" and node.size >= EXPANSION * args[0].size:
        work = min(work, HOISTED_WORK)  # anything dearer will be stored
    return _Cost(
        min(work, MAX_WORK),
        min(sum(costs[arg].traffic for arg in args), 8 * node.nbytes),
        (node.op in ELEMENTWISE or node.op == "reshape")
        and any(costs[arg].rides and scopes[arg] is scopes[node] for arg in args),
    )


def _cut_forwards(order: list[Node], kept: set[Node], scopes: dict[Node, Region]) -> dict[Node, _Cost]:
    """Make the cuts that need no weighing, and find what each node costs given those."""
    operands: set[Node] = set()  # that a product loads, through views
    repeated: set[Node] = set()  # whose elements a broadcast asks for again and again
    for node in reversed(order):
        if node.op == "product" or (node in operands and node.op in VIEWS and node not in kept):
            operands.update(node.args)
        if node.op == "broadcast" or (node in repeated and node.op in (*ELEMENTWISE, "reshape")):
            repeated.update(node.args)

    costs: dict[Node, _Cost] = {}
    for node in order:
        if node not in kept:
            cost = costs[node] = _cost(node, costs, scopes)
            only_loads = node.op in VIEWS or (node.op == "cast" and node.args[0] in kept)
            if node in operands and not only_loads and (cost.rides or cost.work > OPERAND_WORK):
                kept.add(node)
            if node.op == "reduce" and node in repeated and node.nbytes < EXPANSION * cost.traffic:
                kept.add(node)  # its row then fuses with what reads it
        if node in kept:
            costs[node] = _Cost(LOAD_WORK, node.nbytes, node.op not in LEAVES)
    return costs


# Each way in which kernels reach a node, as (the stored node being computed, the views on the way),
# with how many elements they ask for.
type Uses = dict[tuple[Node, object], int]


def _worth_storing(node: Node, cost: _Cost, uses: Uses, scopes: dict[Node, Region], target: Target) -> bool:
    if not cost.traffic and cost.work <= LOAD_WORK:
        return False  # such as a mask of positions
    if len(uses) > MAX_COPIES:
        return True
    roots = {root for root, _ in uses}
    asked = sum(uses.values())
    if node.nbytes > max(SMALL_BYTES, EXPANSION * cost.traffic) and asked <= EXPANSION * node.size:
        return False
    if any(scopes[root].depth > scopes[node].depth for root in roots) and cost.work > HOISTED_WORK:
        return True
    recomputing = (
        max(asked - node.size, 0) * cost.work / target.operations_per_second
        + (len(roots) - 1) * cost.traffic / target.bytes_per_second
        + (len(uses) - 1) * cost.work * LATENCY_PER_WORK * target.level_seconds
    )
    storing = (1 + len(roots)) * node.nbytes / target.bytes_per_second
    return recomputing > storing + target.level_seconds * (0.1 if cost.rides else 1)


def _uses_of_operand(node: Node, side: int, uses: Uses) -> Uses:
    if node.op in ELEMENTWISE or node.op in ("reshape", "store"):
        return uses
    copies = min(reduced_count(node), SHORT_REDUCTION) if node.op == "reduce" else 1
    ways = ((root, hash((path, node, side, i)), n) for (root, path), n in uses.items() for i in range(copies))
    return {(root, path): n for root, path, n in itertools.islice(ways, MAX_COPIES + 1)}


def _reconsider(
    order: list[Node], kept: set[Node], large: dict[Node, Uses], scopes: dict[Node, Region], target: Target
) -> None:
    """A node was weighed before its operands, and may have become cheap since they are stored."""
    costs: dict[Node, _Cost] = {}
    for node in order if large else ():
        if node not in kept or node in large:
            cost = costs[node] = _cost(node, costs, scopes)
            is_cheap = node in large and cost.work <= 2 * OPERAND_WORK
            if is_cheap and not _worth_storing(node, cost, large[node], scopes, target):
                kept.remove(node)
        if node in kept:
            costs[node] = _Cost(LOAD_WORK, node.nbytes, node.op not in LEAVES)


def choose_cuts(
    order: list[Node], outputs: Iterable[Node], scopes: dict[Node, Region], max_inputs: int, target: Target
) -> set[Node]:
    kept = {node for node in order if node.op in (*LEAVES, "store", "loop") or is_anchor(node)} | set(outputs)
    kept |= {value for node in order if node.op == "loop" for value in node.args}
    costs = _cut_forwards(order, kept, scopes)
    all_uses: dict[Node, Uses] = defaultdict(dict)
    depths: dict[Node, int] = defaultdict(int)
    large: dict[Node, Uses] = {}
    for node in reversed(order):
        uses = all_uses.pop(node, {})
        if node not in kept and node.args:
            # Storing a view would only spread out or copy what its operand can hold.
            weighed = node.op not in VIEWS and _worth_storing(node, costs[node], uses, scopes, target)
            if weighed or depths[node] > MAX_DEPTH * (2 if node.op in VIEWS else 1):
                kept.add(node)
            has_room = 2 * depths[node] < MAX_DEPTH and len(uses) <= FEW_COPIES
            if weighed and has_room and node.nbytes > 4 * SMALL_BYTES:
                large[node] = uses
        for side, arg in enumerate(node.args):
            if node not in kept:
                all_uses[arg] |= _uses_of_operand(node, side, uses)
                depths[arg] = max(depths[arg], depths[node] + 1)
            elif node.op in OWN_KERNEL or takes_rows(node):
                all_uses[arg][node, None] = arg.size
            else:
                all_uses[arg] |= _uses_of_operand(node, side, {(node, None): node.size})
    _reconsider(order, kept, large, scopes, target)
    count = None
    while count != len(kept):  # a cut made for one reader is one more input of the others
        count = len(kept)
        _limit_inputs(order, kept, max_inputs)
    return kept


def _limit_inputs(order: list[Node], kept: set[Node], max_inputs: int) -> None:
    """Also store what keeps a kernel within the device's bindings, or lets a carry be updated in place."""
    following = {value for node in order if node.op == "loop" for _, value in carries(node).values()}
    sources: dict[Node, frozenset[Node]] = {}

    def seen_from_above(node: Node) -> frozenset[Node]:
        return frozenset([node]) if node in kept else sources[node]

    for node in order:
        if node.op == "loop":
            continue
        if node.op == "update" and node in following:
            kept.update(x for x in node.args[1:] if node.args[0] in seen_from_above(x))
        for arg in sorted(node.args, key=lambda arg: -len(seen_from_above(arg))):
            if len(frozenset().union(*map(seen_from_above, node.args))) <= max_inputs:
                break
            if len(seen_from_above(arg)) > 1:
                kept.add(arg)
        sources[node] = frozenset().union(*map(seen_from_above, node.args))
