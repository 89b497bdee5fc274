"""Computes a product's operand one iteration early when it depends on the loop's counter alone.

Drawing and gathering a batch then runs beside the previous step instead of in front of this one.
"""

from collections.abc import Mapping

from tpx.dtypes import I32
from tpx.ir.graph import loop_body, rewrite, substituted
from tpx.ir.loops import COUNTER_SLOT, carries
from tpx.ir.node import Node, constant, originating
from tpx.kernels.views import VIEWS

MAX_BYTES = 1 << 24  # beyond this, a level is cheaper than a second copy


def prefetch[Key](roots: Mapping[Key, Node]) -> dict[Key, Node]:
    return rewrite(roots, lambda node: _rotated(node) if node.op == "loop" else node)


def _rotated(loop: Node) -> Node:
    region, slots, body = loop.attrs["region"], carries(loop), loop_body(loop)
    early: dict[Node, None] = {}
    for node in body:
        if node.op == "carry":
            is_early = node.attrs["region"] is region and node.attrs["slot"] == COUNTER_SLOT
        else:
            is_early = node.op != "loop" and all(x in early or region not in x.regions for x in node.args)
        if is_early and node.region is region:
            early[node] = None

    chosen: dict[Node, None] = {}
    for node in body:
        for operand in node.args if node.op == "contract" and node not in early else ():
            while operand.op in VIEWS:
                operand = operand.args[0]
            if operand in early and operand.nbytes <= MAX_BYTES:
                chosen[operand] = None
    if not chosen:
        return loop

    counter = next(iter(early))
    with originating(loop.origin):
        first = substituted(early, {counter: constant(0, I32)})
        ahead = substituted(early, {counter: counter + 1})
    added = dict(enumerate(chosen, start=max(*slots, region.stop_slot or 0) + 1))
    carried = {x: Node("carry", (), x.shape, x.dtype, region=region, slot=slot) for slot, x in added.items()}
    new = substituted(body, carried)
    return loop.with_args(
        (
            *(value for value, _ in slots.values()),
            *(first[node] for node in chosen),
            *(new.get(value, value) for _, value in slots.values()),
            *(ahead[node] for node in chosen),
        ),
        slots=(*slots, *added),
    )
