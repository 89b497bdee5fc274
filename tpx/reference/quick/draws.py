"""A short cut for random draws: a block is hashed once, for all four of its words."""

import numpy as np

from tpx.dtypes import I32, Array
from tpx.ir import special
from tpx.ir.indexing import gather
from tpx.ir.movement import reshape
from tpx.ir.node import Node, broadcast
from tpx.reference.evaluator import Meaning
from tpx.reference.quick.functions import in_blocks, narrow


def as_words(node: Node) -> Node | None:
    """For a draw whose blocks run along the first axis, and the choice among their words along the others."""
    if node.op != "random_bits":
        return None
    block, *shared, word = map(narrow, node.args)
    if block.shape[:1] != (block.size,) or block.ndim != word.ndim + 1 or any(x.ndim for x in shared):
        return None
    words = Node("random_words", (reshape(block, (block.size, 1)), *shared), (block.size, 4), I32)
    is_each = word.op == "iota" and word.shape == (4,)
    return broadcast(words if is_each else gather(words, word, 1), node.shape)


def words(node: Node) -> Meaning:
    def side_by_side(*counter: Array) -> Array:
        return np.concatenate(special.philox_words(*counter), -1, dtype=np.int32, casting="unsafe")

    return in_blocks(node, side_by_side)
