"""Joins any number of tensors, in steps that each fit one kernel's bindings."""

from collections.abc import Sequence

from tpx.compiler.kinds import stored
from tpx.ir.movement import concat
from tpx.ir.node import Node, where
from tpx.ir.sources import iota
from tpx.target import Target

WIDEST_CONCAT = 12  # each element visits every part


def joined(parts: Sequence[Node], axis: int, target: Target) -> Node:
    width = min(WIDEST_CONCAT, target.max_bindings - 1)
    while len(parts) > width:
        parts = [stored(concat(parts[i : i + width], axis)) for i in range(0, len(parts), width)]
    return concat(parts, axis)


def paired(a: Node, b: Node) -> Node:
    """Two tensors of one shape as one operand, for a kernel that must keep within four bindings."""
    return where(iota((2, *a.shape), 0) > 0, b, a)
