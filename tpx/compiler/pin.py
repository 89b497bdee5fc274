"""Gives each output and each value of a carry a node of its own, to be written in the right place."""

from collections.abc import Mapping

from tpx.compiler.kinds import LEAVES, stored
from tpx.ir.graph import rewrite
from tpx.ir.loops import carries
from tpx.ir.node import Node, originating
from tpx.kernels.views import VIEWS


def _computed(node: Node) -> bool:
    """Whether storing the node itself suits its other users too."""
    return node.op == "store" or node.op not in (*LEAVES, *VIEWS, "constant", "iota")


def is_own_carry(loop: Node, slot: int, value: Node) -> bool:
    return value.op == "carry" and value.attrs == {"region": loop.attrs["region"], "slot": slot}


def _pin_loop(loop: Node) -> Node:
    region = loop.attrs["region"]
    firsts, following = [], []
    for slot, (first, value) in carries(loop).items():
        firsts.append(stored(first, region=loop.region))
        claimable = _computed(value) and value.region is region and value not in following
        following.append(
            value if claimable or is_own_carry(loop, slot, value) else stored(value, region=region)
        )
    return loop.with_args((*firsts, *following))


def pin[Key](roots: Mapping[Key, Node], results_in_place: bool) -> dict[Key, Node]:
    """With `results_in_place`, outputs may share memory with each other and with the results of loops."""
    pinned = rewrite(roots, lambda node: _pin_loop(node) if node.op == "loop" else node)
    for key, node in pinned.items():
        if node.size and not (results_in_place and (_computed(node) or node.op == "result")):
            with originating(node.origin):
                pinned[key] = stored(node)
    return pinned
