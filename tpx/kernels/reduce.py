"""Reduce kernels: a team of threads takes a few rows through any number of reductions and maps."""

import math
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from tpx.dtypes import DType
from tpx.ir.graph import postorder
from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import ZERO, Expr, Within, variable
from tpx.kernels.scalars import CHAIN, COMBINERS, GLSL_TYPES, Scalars, literal, neutral, operation
from tpx.kernels.stores import compute_members, store
from tpx.kernels.tiling import LINE
from tpx.target import Target

HELD_ELEMENTS = 32  # that a thread keeps in registers between passes
SHARED_ROWS = 4  # an innermost kept axis up to this long stays in one thread, which shares its work
SHARED_NEIGHBOURS = 8  # likewise, where its elements lie side by side in memory
SHORT_ROW = 6  # elements that one thread stores at once; threads that store more waste cache sectors


class Layout(NamedTuple):
    team: int  # threads on one row
    teams: int  # in a workgroup
    width: int  # neighbouring columns of a thread
    rows: int  # neighbouring rows of a thread
    across: bool  # neighbouring threads take neighbouring rows, not columns
    slides: bool = False  # a term is so much code that a loop takes one at a time


def power_of_two_below(n: float) -> int:
    return 1 << max(int(n), 1).bit_length() - 1


def power_of_two_above(n: float) -> int:
    return 1 << (max(math.ceil(n), 1) - 1).bit_length()


def passes_of(group: Group) -> list[list[Node]]:
    """The reductions, gathered so that those of a pass need only earlier passes."""
    depth: dict[Node, int] = {}
    passes: dict[int, list[Node]] = {}
    for node in postorder(group.members, lambda n: () if n in group.inputs else n.args):
        depth[node] = 0 if node in group.inputs else max((depth[arg] for arg in node.args), default=0)
        if is_row_reduction(group, node):
            passes.setdefault(depth[node], []).append(node)
            depth[node] += 1
    return [passes[level] for level in sorted(passes)]


def is_row_reduction(group: Group, node: Node) -> bool:
    return (
        node.op == "reduce"
        and "unrolled" not in node.attrs
        and node in group.row_members
        and (node.args[0].shape, node.attrs["axes"]) == (group.shape, group.axes)
    )


def lies_across(loaded: Container[Node], group: Group, reduction: Node) -> bool:
    """Whether neighbouring rows lie closer in memory than neighbouring columns."""
    row, column = variable("row", group.rows), variable("column", group.columns)
    main = access.main_position(loaded, reduction.args[0], group.index(row, column)) or ZERO
    return group.rows > 1 and 0 < main.step(row) < main.step(column)


def _term_reads(group: Group, reduction: Node) -> tuple[Expr, Expr, dict[Node, Expr]]:
    """A row, a column, and one place in each tensor that their term loads."""
    row, column = variable("row", group.rows), variable("column", group.columns)
    return row, column, dict(access.reads(group.inputs, [(reduction.args[0], group.index(row, column))]))


def _shares_loads(group: Group, reduction: Node) -> bool:
    """Whether a row and the next read the same elements of a tensor that is about as large as any."""
    row, column, found = _term_reads(group, reduction)
    largest = max((x.size for x in found), default=0)
    return any(2 * x.size >= largest and not at.step(row) and at.step(column) for x, at in found.items())


def _suits_rows(group: Group, reduction: Node, per_thread: int) -> bool:
    """Whether threads load from far fewer cache lines if neighbours take rows, and not columns."""
    row, column, found = _term_reads(group, reduction)

    def lines(along: Expr, apart: int) -> int:
        walks = ([at.step(along, lane * apart) for lane in range(LINE)] for at in found.values())
        return sum(len({place // LINE for place in walk}) for walk in walks)

    return group.rows >= SHARED_NEIGHBOURS * per_thread and 2 * lines(row, per_thread) < lines(column, 1)


def _layout(group: Group, first: Node, revisits: bool, target: Target) -> Layout:
    if "slides" in first.attrs:  # each term is several taps, which neighbouring rows share
        return Layout(1, min(128, target.max_threads), 1, math.gcd(first.shape[-1], 4), True, slides=True)
    rows, columns, across = group.rows, group.columns, lies_across(group.inputs, group, first)

    def position(column: Expr) -> Expr | None:
        return access.main_position(group.inputs, first.args[0], group.index(variable("row", rows), column))

    def interleaved() -> bool:
        column = variable("column", columns)
        return (position(column) or ZERO).step(column) <= SHARED_NEIGHBOURS

    width = per_thread = 1
    if not across and columns % 4 == 0 and group.size >= target.busy_threads // 4:
        width = 4 if access.is_vector(lambda i: position(variable("quad", columns // 4) * 4 + i)) else 1
    innermost = next(
        (n for a, n in reversed(list(enumerate(group.shape))) if a not in group.axes and n > 1), 1
    )
    loaded = sum(node.size for node in group.inputs)
    stores_elements = not group.row_members.issuperset(group.outputs)
    # Holding several rows takes a large team, which only wide stores repay.
    held_for_nothing = revisits and not stores_elements and not target.software
    in_words = all(node.itemsize == 4 for node in group.inputs)
    shared = SHARED_NEIGHBOURS if across and in_words and not held_for_nothing else SHARED_ROWS
    if innermost <= shared and group.size >= target.busy_threads and (not across or interleaved()):
        per_thread, across = innermost, False
    elif across and rows % 4 == 0 and group.size >= 4 * target.busy_threads:
        per_thread = 1 if held_for_nothing else 4
    elif not across and stores_elements and columns <= SHORT_ROW and group.size >= 4 * target.busy_threads:
        width = columns
    pairs = group.size >= 16 * max(loaded, target.busy_threads)  # of small inputs: rows share their loads
    spread = (
        not (across or revisits) and group.size >= 8 * target.busy_threads and _shares_loads(group, first)
    )
    if spread:
        per_thread = next(n for n in (8, 4, 7, 6, 5, 3, 2, 1) if innermost % n == 0)  # vectors if possible
    if pairs and per_thread < 4:
        extra = math.gcd(rows // per_thread, 4)
        per_thread *= extra if per_thread * extra <= 12 else 1
    if pairs or spread:
        across = not target.software and _suits_rows(group, first, per_thread)
        width = 1 if across else width

    bundles, steps = rows // per_thread, -(-columns // width)
    neighbours = min(power_of_two_above(bundles), 8 if per_thread > 2 else 16) if across else 1
    wanted = target.busy_threads / bundles / (4 if steps <= CHAIN else 1)
    if not target.software:
        wanted = max(wanted, 1 if across else min(steps / 4, 32) if steps > 8 else 1 + stores_elements)
        if revisits or not across:
            most = 1024 if revisits else 512 if per_thread == 1 else 128
            wanted = max(wanted, min(columns * per_thread / (HELD_ELEMENTS // 2), most))
    # For accuracy, and for drivers that cap loops.
    wanted = max(wanted, math.sqrt(columns) / CHAIN, steps / 4096)
    team = min(power_of_two_above(min(wanted, steps)), power_of_two_below(target.max_threads / neighbours))
    if per_thread > 4:
        team = min(team, 256 // max(neighbours // 2, 1))  # such threads need many registers
    threads = 256 if bundles * team >= target.cores * 512 else 64
    threads = min(max(threads, team * neighbours, target.subgroup), target.max_threads)
    return Layout(team, threads // team, width, per_thread, across)


class RowWriter:
    """The code of one `member` of a team, which stores only where `live`."""

    def __init__(
        self,
        group: Group,
        layout: Layout,
        code: Scalars,
        rows: list[Expr],
        combine: Callable[[Node, str], None],
    ) -> None:
        """`combine(reduction, total)` turns a member's variable into the team's result."""
        self.group, self.layout, self.code, self.rows, self.combine = group, layout, code, rows, combine
        self.steps = -(-group.columns // (layout.team * layout.width))
        self.unrolled = self.steps * layout.width * layout.rows <= HELD_ELEMENTS and not layout.slides

    def _columns(self, step: Expr) -> tuple[list[Expr], Within]:
        """A thread's columns in one step, and whether they exist."""
        team, width = self.layout.team, self.layout.width
        vector = step * team + variable("member", team)
        return [vector * width + i for i in range(width)], Within(vector, self.group.columns // width)

    def _batches(self) -> Iterator[list[Expr]]:
        """Yields the steps to write at once, inside a loop where the row is too long for registers."""
        batch = max(CHAIN // (self.layout.width * (1 if self.unrolled else self.layout.rows)), 1)
        batch = 1 if self.layout.slides else batch
        looped = 0 if self.unrolled else self.group.columns // (self.layout.team * self.layout.width) // batch
        if looped:
            with self.code.block(f"for (int turn = 0; turn < {looped}; turn++)"):
                yield [variable("turn", looped) * batch + i for i in range(batch)]
        for first in range(looped * batch, self.steps, batch):
            yield [ZERO + step for step in range(first, min(first + batch, self.steps))]

    def write(self) -> None:
        for nodes in passes_of(self.group):
            self.reduce(nodes)
        if per_element := [node for node in self.group.outputs if node not in self.group.row_members]:
            self.store_elements(per_element)
        if per_row := [node for node in self.group.outputs if node in self.group.row_members]:
            self.store_rows(per_row)

    def reduce(self, nodes: list[Node]) -> None:
        code = self.code
        totals = {
            (node, row): code.declare(GLSL_TYPES[node.dtype], _neutral(node), "total")
            for node in nodes
            for row in self.rows
        }
        for steps in self._batches():
            places = [(column, exists) for columns, exists in map(self._columns, steps) for column in columns]
            for (node, row), total in totals.items():
                terms = [(self.group.index(row, column), exists) for column, exists in places]
                if len(terms) == 1:  # a product then joins the total in one instruction
                    so_far = code.declare(GLSL_TYPES[node.dtype], total)  # shared values need names that stay
                    code.line(f"{total} = {code.fold(node, terms, so_far)};")
                else:
                    combiner = COMBINERS[node.attrs["kind"]]
                    code.line(f"{total} = {operation(combiner, node.dtype, total, code.fold(node, terms))};")
        for (node, row), total in totals.items():
            if self.layout.team > 1:
                self.combine(node, total)
            code.provide(node, row, total)

    def store_elements(self, nodes: list[Node]) -> None:
        for steps in self._batches():
            pending = []
            for columns, exists in map(self._columns, steps):
                indices = [self.group.index(row, column) for row in self.rows for column in columns]
                pending.append((compute_members(self.code, self.group, nodes, indices), exists))
            for values, exists in pending:
                with self.code.block(f"if (live && {self.code.holds([exists]) or 'true'})"):
                    for node in nodes:
                        store(self.code, node, values[node])

    def store_rows(self, nodes: list[Node]) -> None:
        with self.code.block("if (live && member == 0)"):
            values = {node: {row: self.code.at_flat(node, row) for row in self.rows} for node in nodes}
            for node in nodes:
                store(self.code, node, values[node])


def _neutral(node: Node) -> str:
    return literal(neutral(node.attrs["kind"], node.dtype), node.dtype)


def _combiner(kind: str, dtype: DType) -> dict[str, str]:
    return {
        "name": f"team_{kind}",
        "type": GLSL_TYPES[dtype],
        "code": operation(COMBINERS[kind], dtype, "a", "b"),
    }


def generate(group: Group, target: Target) -> Shader:
    passes = passes_of(group)
    revisits = len(passes) > 1 or not group.row_members.issuperset(group.outputs)
    layout, buffers = _layout(group, passes[0][0], revisits, target), Buffers(group, target)
    code, team, bundles = Scalars(group.inputs, buffers), layout.team, group.rows // layout.rows
    rows = [variable("bundle", bundles) * layout.rows + i for i in range(layout.rows)]
    RowWriter(
        group, layout, code, rows, lambda x, v: code.line(f"{v} = team_{x.attrs['kind']}({v});")
    ).write()

    stride = layout.teams if layout.across else 1
    combiners = [_combiner(node.attrs["kind"], node.dtype) for nodes in passes for node in nodes if team > 1]
    shuffling = min(team, max(target.subgroup // stride, 1))
    return shader(
        "reduce.comp",
        buffers,
        team * layout.teams,
        -(-bundles // layout.teams),
        f"{group.rows}×{group.columns} in teams of {team}",
        subgroup=target.subgroup if shuffling > 1 else 0,
        layout=layout,
        bundles=bundles,
        stride=stride,
        shuffling=shuffling,
        combiners=list({(c["name"], c["type"]): c for c in combiners}.values()),
        body=code.text,
    )
