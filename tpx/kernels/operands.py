"""The tensors of a `product` node: a contraction without links whose tiling has been chosen.

Its `operands` attribute names each of them and their labels. `a` and `b` are the operands as they were given.
`a_packed`, with `a_scale` and `a_slack` for each row, is what compiler/packing.py makes of `a`; `a_split`
is what kernels/presplit.py does; and likewise for `b`.
"""

from tpx.ir.contraction import Roles
from tpx.ir.node import Node
from tpx.kernels.index import ZERO, Expr, Index, unflatten, variable
from tpx.kernels.tiling import Problem, Tiling


class Operands:
    """Finds the elements of a product node's tensors, from a row, a column and a term."""

    def __init__(self, node: Node) -> None:
        self.node, attrs = node, node.attrs
        self.problem: Problem = attrs["problem"]
        self.tiling: Tiling = attrs["tiling"]
        self.roles: Roles = attrs["roles"]
        self.sizes: dict[str, int] = dict(attrs["sizes"])
        pairs = zip(attrs["operands"], self.node.args, strict=True)
        self.operands: dict[str, tuple[Node, str]] = {name: (arg, labels) for (name, labels), arg in pairs}
        self.batch = variable("batch", self.problem.batch)

    def extents(self, name: str) -> tuple[int, int, int]:
        return self.tiling.extents(self.problem, name)

    def split_ahead(self) -> list[Node]:
        """The operands that only the register kernel reads."""
        return [node for name, (node, _) in self.operands.items() if name.endswith("_split")]

    def index(self, labels: str, row: Expr, column: Expr, term: Expr) -> Index:
        positions: dict[str, Expr] = {}
        for role, flat in zip(self.roles, (self.batch, row, column, term), strict=True):
            positions |= zip(role, unflatten(flat, tuple(self.sizes[label] for label in role)), strict=True)
        return tuple(positions[label] for label in labels)

    def element(self, name: str, free: Expr, term: Expr = ZERO) -> tuple[Node, Index]:
        node, labels = self.operands[name]
        return node, self.index(labels, free, free, term)

    def result_index(self, row: Expr, column: Expr) -> Index:
        index = self.index(self.node.attrs["result"], row, column, ZERO)
        return (variable("split", self.tiling.splits), *index) if self.tiling.splits > 1 else index
