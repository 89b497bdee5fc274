"""Row chains: a workgroup takes a tile of rows through several kernels' work, by way of shared memory."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.buffers import Buffers, Home, Place
from tpx.kernels.chain_plan import product_share
from tpx.kernels.glsl import shader
from tpx.kernels.group import Chain, Group, Shader
from tpx.kernels.index import ZERO, Expr, Within, flatten, unflatten, variable
from tpx.kernels.operands import Operands
from tpx.kernels.reduce import Layout, RowWriter, power_of_two_above, power_of_two_below
from tpx.kernels.scalars import COMBINERS, GLSL_TYPES, Scalars, operation
from tpx.kernels.stores import store_members
from tpx.target import Target

CHAIN_TERMS = 32  # added in sequence before they join the running total


def _held(offset: int, glsl_type: str, position: Place) -> str:
    if glsl_type == "uvec4":
        return f"held[{offset // 16} + ({position})]"
    return f"held[{offset // 16} + (({position}) >> 2)][({position}) & 3]"


class _Phase:
    def __init__(self, group: Group, chain: Chain, buffers: Buffers) -> None:
        self.group, self.chain, self.target = group, chain, buffers.target
        self.code = Scalars(group.inputs, buffers)
        self.first = _first_row(chain)

    @contextmanager
    def _each(self, count: int) -> Iterator[Expr]:
        """Spreads `count` items over the threads. Subgroups stay whole: a spare thread is not `live`."""
        threads, lanes = self.chain.threads, self.target.subgroup
        end = -(-count // lanes) * lanes
        at = "at" if end > threads else "LOCAL"
        opening = (
            f"for (int at = LOCAL; at < {end}; at += {threads})" if end > threads else f"if (LOCAL < {end})"
        )
        with self.code.block(opening):
            self.code.line(f"int item = {at if end == count else f'min({at}, {count - 1})'};")
            self.code.line(f"bool live = {at} < {count};")
            yield variable("item", count)

    def map(self) -> None:
        width = self.group.size // self.chain.rows
        count = self.chain.tile_rows * width
        lanes = 4 if width % 4 == 0 and count >= 4 * self.chain.threads else 1
        with self._each(count // lanes) as item, self.code.block("if (live)"):
            flats = [self.first * width + item * lanes + lane for lane in range(lanes)]
            store_members(
                self.code, self.group, self.group.outputs, [unflatten(x, self.group.shape) for x in flats]
            )

    def reduce(self) -> None:
        group, code, each_row = self.group, self.code, self.group.rows // self.chain.rows
        rows = self.chain.tile_rows * each_row
        width = 4 if group.columns % 4 == 0 and rows * group.columns >= 4 * self.chain.threads else 1
        steps = group.columns // width
        wanted = max(power_of_two_below(self.chain.threads / rows), min(steps, 8), group.columns / 64)
        team = min(power_of_two_above(min(wanted, steps)), self.target.subgroup)

        def combine(node: Node, total: str) -> None:
            for bit in range(team.bit_length() - 1):
                other = code.declare(GLSL_TYPES[node.dtype], f"subgroupShuffleXor({total}, {1 << bit}u)")
                code.line(f"{total} = {operation(COMBINERS[node.attrs['kind']], node.dtype, total, other)};")

        with self._each(rows * team) as item:
            code.line(f"int member = LOCAL & {team - 1};")
            row = self.first * each_row + variable(code.let("int", code.integer(item // team), "i"), rows)
            RowWriter(group, Layout(team, 1, width, 1, False), code, [row], combine).write()

    def product(self) -> None:
        code, operands, chain = self.code, Operands(self.group.members[0]), self.chain
        problem = operands.problem
        rows, columns, slices, _ = product_share(problem, chain.tile_rows, chain.threads, self.target)
        terms = 4 if problem.depth % 4 == 0 else 1
        along, down = problem.columns // columns, chain.tile_rows // rows

        # Neighbouring lanes take neighbouring weights, and a block's slices lie in one subgroup.
        column, term = variable("column", problem.columns), variable("term", problem.depth)
        weight = access.main_position(self.group.inputs, *operands.element("b", column, term)) or ZERO
        stride = 1 if weight.step(term) < weight.step(column) else self.target.subgroup // slices
        blocks = -(-along * down // stride) * stride
        with self._each(blocks * slices) as item:
            code.line(f"int part = int(uint(LOCAL) / {stride}u) & {slices - 1};")
            block = item // (stride * slices) * stride + item % stride
            code.line(f"live = live && {code.integer(block)} < {along * down};")
            code.line(f"int block = min({code.integer(block)}, {along * down - 1});")
            block, part = variable("block", along * down), variable("part", slices)
            row, column = self.first + block // along * rows, block % along * columns
            places = [(row + i, column + j) for i, j in itertools.product(range(rows), range(columns))]
            totals = self._multiply(operands, places, part, slices, terms)

            # Each exchange leaves a lane half of its results, so the epilogue is shared out too.
            for bit in range(slices.bit_length() - 1):
                upper, half, apart = f"(part & {1 << bit}) != 0", len(totals) // 2, stride << bit
                if not half:
                    totals = [
                        code.declare("float", f"{totals[0]} + subgroupShuffleXor({totals[0]}, {apart}u)")
                    ]
                    code.line(f"live = live && !({upper});")
                    continue
                totals = [
                    code.declare(
                        "float", f"({upper} ? {b} : {a}) + subgroupShuffleXor({upper} ? {a} : {b}, {apart}u)"
                    )
                    for a, b in zip(totals[:half], totals[half:], strict=True)
                ]
                down_by, along_by = (part // (1 << bit) % 2 * n for n in divmod(half, columns))
                places = [(r + down_by, c + along_by) for r, c in places[:half]]
            with code.block("if (live)"):
                indices = [operands.result_index(*place) for place in places]
                for index, total in zip(indices, totals, strict=True):
                    code.provide(operands.node, flatten(index, operands.node.shape), total)
                store_members(code, self.group, self.group.outputs, indices)

    def _multiply(
        self, operands: Operands, places: Sequence[tuple[Expr, Expr]], part: Expr, slices: int, terms: int
    ) -> list[str]:
        code, vectors = self.code, operands.problem.depth // terms

        def add(sums: list[str], step: Expr) -> None:
            vector = step * slices + part
            exists = code.holds([Within(vector, vectors)])
            for lane, (total, (row, column)) in itertools.product(
                range(terms), zip(sums, places, strict=True)
            ):
                a, b = (
                    code.factor(code.value(*operands.element(x, at, vector * terms + lane)))
                    for x, at in (("a", row), ("b", column))
                )
                code.line(f"{f'if ({exists}) ' if exists else ''}{total} = fma({a}, {b}, {total});")

        steps, batch = -(-vectors // slices), min(CHAIN_TERMS // terms, 8)
        totals = [code.declare("float", "0.0", "total") for _ in places]
        looped = vectors // slices // batch if steps > batch else 0
        if looped:
            with code.block(f"[[dont_unroll]] for (int turn = 0; turn < {looped}; turn++)"):
                sums = [code.declare("float", "0.0", "sum") for _ in places]
                with code.block(
                    f"[[{'dont_' * self.target.software}unroll]] for (int step = 0; step < {batch}; step++)"
                ):
                    add(sums, variable("turn", looped) * batch + variable("step", batch))
                for total, value in zip(totals, sums, strict=True):
                    code.line(f"{total} += {value};")
        for step in range(looped * batch, steps):
            add(totals, ZERO + step)
        return totals


def _first_row(chain: Chain) -> Expr:
    if chain.rows % chain.tile_rows == 0:
        return variable("tile", chain.rows // chain.tile_rows) * chain.tile_rows
    return variable("first", chain.rows - chain.tile_rows + 1)


def generate(group: Group, target: Target) -> Shader:
    chain, buffers = group.chain, Buffers(group, target)
    assert chain
    for node, (offset, size) in chain.held.items():
        first = _first_row(chain) * (node.size // chain.rows)
        buffers.held[node] = Home(functools.partial(_held, offset), size, first, (4, 1))
    phases = [_Phase(phase, chain, buffers) for phase in chain.phases]
    for phase in phases:
        getattr(phase, phase.group.kind)()
    return shader(
        "chain.comp",
        buffers,
        chain.threads,
        -(-chain.rows // chain.tile_rows),
        f"{len(phases)} phases on tiles of {chain.tile_rows} rows",
        subgroup=target.subgroup,
        chain=chain,
        vectors=max(offset + size for offset, size in chain.held.values()) // 16,
        phases=[(phase.group.kind, phase.code.text) for phase in phases],
    )
