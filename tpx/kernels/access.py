"""Finds out how a kernel would walk through memory."""

from collections.abc import Callable, Container, Iterable

from tpx.ir.graph import postorder
from tpx.ir.node import Node
from tpx.kernels.index import Expr, Index
from tpx.kernels.scalars import Scalars


def reads(
    loaded: Container[Node], elements: Iterable[tuple[Node, Index]], own: bool = False
) -> list[tuple[Node, Expr]]:
    """What these elements load, with row-major positions. With `own`, they are computed even if loaded."""
    code = Scalars(loaded)
    for node, index in elements:
        (code.compute if own else code.value)(node, index)
    return list(code.reads)


def sources(loaded: Container[Node], root: Node) -> set[Node]:
    """The tensors that computing `root` loads."""
    return {node for node in postorder(root.args, lambda n: () if n in loaded else n.args) if node in loaded}


def main_position(loaded: Container[Node], node: Node, index: Index) -> Expr | None:
    """Where one element reads the largest tensor that it needs, and of such places the most varying."""
    found = reads(loaded, [(node, index)])
    return max(found, key=lambda read: (read[0].nbytes, read[1].high - read[1].low))[1] if found else None


def is_vector(position_of: Callable[[int], Expr | None], lanes: int = 4) -> bool:
    """Whether the lanes' positions are consecutive and aligned."""
    first = position_of(0)
    if first is None or (first % lanes).high:
        return False
    return all(position_of(lane) == first + lane for lane in range(1, lanes))
