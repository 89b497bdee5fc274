"""The parts that nodes play in kernels."""

import math

from tpx.ir.node import Node, Region

LEAVES = frozenset({"input", "literal", "carry", "result"})  # in memory before any kernel that reads them
WITH_EPILOGUE = frozenset({"product", "attention", "scan", "bins", "range_sum"})
OWN_KERNEL = WITH_EPILOGUE | {"sort_blocks", "radix_pass", "image", "presplit"}
SHORT_REDUCTION = 16  # terms that can be unrolled into whatever reads their result

# Outside every loop, a node is computed either when weights are set or in each process.
PREPARE = Region(count=1, depth=-2)
PROCESS = Region(count=1, depth=-1)


def reduced_count(node: Node) -> int:
    return math.prod(node.args[0].shape[axis] for axis in node.attrs["axes"])


def takes_rows(node: Node) -> bool:
    """Whether the node, if it is stored, is the work of a reduce kernel."""
    return node.op == "reduce" and "unrolled" not in node.attrs


def is_anchor(node: Node) -> bool:
    """Whether the node needs a kernel's skeleton, and so cannot be computed element by element."""
    if node.op in OWN_KERNEL or "slides" in node.attrs:
        return True
    return takes_rows(node) and reduced_count(node) > SHORT_REDUCTION


def maker(node: Node) -> Node:
    """The node whose task writes this one: itself, or for a loop's result the loop."""
    return node.args[0] if node.op == "result" else node


def stored(x: Node, **attrs: object) -> Node:
    """`x`, laid out in memory in row-major order."""
    return Node("store", (x,), x.shape, x.dtype, **attrs)


def find_scopes(order: list[Node]) -> dict[Node, Region]:
    """Where each node is computed: as far out as what it depends on allows."""
    varying: set[Node] = set()
    weighted: set[Node] = set()
    for node in order:
        is_input = node.op == "input"
        pinned = node.op == "loop" or "region" in node.attrs
        if pinned or (is_input and not node.attrs["weight"]) or any(arg in varying for arg in node.args):
            varying.add(node)
        elif is_input or any(arg in weighted for arg in node.args):
            weighted.add(node)
    for node in reversed(order):
        if node in weighted:
            weighted.update(node.args)
    return {node: node.region or (PREPARE if node in weighted else PROCESS) for node in order}
