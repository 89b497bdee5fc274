"""When the evaluator may free an array, or write into it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tpx.ir.loops import carries, slot_of
from tpx.ir.node import Node, Region

type Bodies = Mapping[Region | None, list[Node]]  # the nodes of each loop, and those of none, in order


def last_uses(bodies: Bodies, outputs: Iterable[Node]) -> dict[Node, list[Node]]:
    """Values to free after each node. What a loop reads from outside lives until the loop ends."""
    loops = {n.attrs["region"]: n for body in bodies.values() for n in body if n.op == "loop"}
    position = {node: i for body in bodies.values() for i, node in enumerate(body)}
    last: dict[Node, Node] = {}
    kept = set(outputs)
    for node in position:
        for arg in node.args:
            user = node
            while user.region is not None and user.region is not arg.region:
                user = loops[user.region]
            if user.region is not arg.region:
                kept.add(arg)  # the next value of a carry
            elif arg not in last or position[user] > position[last[arg]]:
                last[arg] = user
    dead_after: dict[Node, list[Node]] = defaultdict(list)
    for value, user in last.items():
        if value not in kept:
            dead_after[user].append(value)
    return dead_after


def updates_in_place(bodies: Bodies) -> set[Node]:
    """The updates that lead from a carry to its next value, where no view or later read sees the old one."""
    position = {node: i for body in bodies.values() for i, node in enumerate(body)}
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in position:
        for arg in node.args:
            users[arg].append(node)

    def is_safe(loop: Node, slot: int, update: Node) -> bool:
        old = update.args[0]
        if old.op != "carry" or slot_of(old) != (loop.attrs["region"], slot):
            return False
        # A gather makes a copy, while most other nodes may be views of their operands.
        earlier = (x for x in users[old] if x.region is update.region and position[x] < position[update])
        copied_before = len(users[old]) == 1 + sum(x.op == "gather" for x in earlier)
        return copied_before and [x for x in users[update] if x.op != "gather"] == [loop]

    return {
        following
        for loop in position
        if loop.op == "loop"
        for slot, (_, following) in carries(loop).items()
        if following.op == "update" and is_safe(loop, slot, following)
    }
