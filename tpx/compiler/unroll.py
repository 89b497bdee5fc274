"""Puts several iterations of a light loop into one, so that they can share a kernel and its level."""

from collections.abc import Mapping

from tpx.ir.graph import loop_body, rewrite, substituted
from tpx.ir.loops import carries
from tpx.ir.node import Node, Region
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.kernels.views import VIEWS
from tpx.target import Target

MOST_COPIES = 8
STENCIL_COPIES = 2  # each further one recomputes a wider halo
MOST_NODES = 128
MOST_COST = 500  # in machine instructions
LEAST_ROUNDS = 8  # of the longer body, for it to be worth compiling
IN_STEP = ELEMENTWISE | {"carry", "reshape", "broadcast"}


def unroll[Key](roots: Mapping[Key, Node], target: Target) -> dict[Key, Node]:
    return rewrite(roots, lambda node: _unrolled(node, target) if node.op == "loop" else node)


def _copies(body: list[Node], target: Target) -> int:
    if any(node.op not in (*IN_STEP, *VIEWS, "concat") for node in body):
        return 1
    cost = sum(PRIMITIVES[node.op].cost for node in body if node.op in ELEMENTWISE)
    copies = min(MOST_COPIES, MOST_NODES // len(body), MOST_COST // max(cost, 1))
    if all(node.op in IN_STEP for node in body):
        return copies
    waits = max(node.nbytes for node in body) < target.level_seconds * target.bytes_per_second
    return min(copies, STENCIL_COPIES) if waits else 1


def _unrolled(loop: Node, target: Target) -> Node:
    region, slots, body = loop.attrs["region"], carries(loop), loop_body(loop)
    if region.stop_slot is not None or region.recorded or not body:
        return loop
    copies = min(_copies(body, target), region.count // LEAST_ROUNDS)
    if copies < 2:
        return loop

    def iterated(values: dict[int, Node], times: int) -> dict[int, Node]:
        own = [node for node in body if node.op == "carry" and node.attrs["region"] is region]
        for _ in range(times):
            new = substituted(body, {node: values[node.attrs["slot"]] for node in own})
            values = {slot: new.get(value, value) for slot, (_, value) in slots.items()}
        return values

    rounds, rest = divmod(region.count, copies)
    longer = Region(rounds, region.depth, fault_slot=region.fault_slot, copies=copies)
    firsts = iterated({slot: first for slot, (first, _) in slots.items()}, rest)
    carried = {
        slot: Node("carry", (), x.shape, x.dtype, region=longer, slot=slot) for slot, x in firsts.items()
    }
    return loop.with_args((*firsts.values(), *iterated(carried, copies).values()), region=longer)
