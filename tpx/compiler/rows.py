"""Finds out whether a kernel works row by row, and how it reads its inputs if so."""

from typing import NamedTuple

from tpx.dtypes import F32
from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.chain_plan import WIDEST
from tpx.kernels.group import Group
from tpx.kernels.index import ZERO, Expr, Index, Within, flatten, unflatten, variable
from tpx.kernels.operands import Operands
from tpx.kernels.reduce import is_row_reduction

MAX_DEPTH = 1024  # of a product or a row in a chain, which keeps its additions within the error bound


class RowReads(NamedTuple):
    foreign: set[Node]  # inputs that are read outside the row being computed
    crosswise: set[Node] | None  # or in it, but at other columns; None if its rows do not fit in lanes


def row_reads(group: Group, rows: int) -> RowReads | None:
    """None if the group does not work on that many rows one by one."""
    first, row = group.members[0], variable("row", rows)
    loaded, width = set(group.inputs), group.size // rows
    elements: list[tuple[Node, Index]] = []
    if group.size % rows or first.op == "update":
        return None
    column, widths = variable("column", width), [width]
    index, in_step = unflatten(row * width + column, group.shape), {width: column, 1: ZERO}
    foreign: set[Node] = set()
    crosswise: set[Node] = set()

    def note(found: list[tuple[Node, Expr]], own: dict[int, Expr]) -> None:
        for node, at in found:
            size = node.size // rows
            if node.size % rows or not Within(at - row * size, size).always:
                foreign.add(node)
            elif at - row * size != own.get(size):
                crosswise.add(node)

    if group.kind == "product":
        operands = Operands(first)
        problem, tiling = operands.problem, operands.tiling
        term = variable("term", problem.depth)
        laid_out = tiling.packs or set(tiling.presplit) - set(problem.prepared)  # in a level of its own
        if laid_out or tiling.splits > 1 or problem.depth > MAX_DEPTH or first.dtype != F32:
            return None
        if (
            problem.rows != rows
            or flatten(operands.result_index(row, column), first.shape) != row * width + column
        ):
            return None
        note(access.reads(loaded, [operands.element("a", row, term)]), {problem.depth: term, 1: ZERO})
        foreign |= loaded & {first.args[1]} or access.sources(loaded, first.args[1])
        widths.append(problem.depth)
        loaded.add(first)
    elif group.kind == "reduce":
        trailing = all(
            axis in group.axes or n == 1 for axis, n in enumerate(group.shape) if axis > group.axes[0]
        )
        if not trailing or group.rows % rows or group.columns > MAX_DEPTH:
            return None
        own_row = row * (group.rows // rows) + variable("part", group.rows // rows)
        for node in group.row_members:
            reduces = is_row_reduction(group, node)
            elements.append((node.args[0], index) if reduces else (node, unflatten(own_row, node.shape)))
            loaded |= {node} if reduces else set()
    elif group.kind != "map":
        return None
    elements += [(x, group.index_of(x, index)) for x in group.members if x not in group.row_members]
    note(access.reads(loaded, elements), in_step)
    # Lanes hold a row's columns, so that must be a tensor's last axis; and a row has one result.
    shapes = [group.shape, *(x.shape for x in group.members if x not in group.row_members)]
    plain = all(width == 1 or [n for n in shape if n > 1][-1] == width for shape in shapes)
    fits_lanes = plain and max(widths) <= WIDEST and (group.kind != "reduce" or group.rows == rows)
    return RowReads(foreign, crosswise if fits_lanes else None)
