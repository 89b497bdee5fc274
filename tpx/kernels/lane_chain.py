"""Row chains for many rows of few columns, which never leave the registers.

Lane 4g + t of a subgroup holds two rows, and of every sixteen columns the four from 4t on. A matrix unit
takes its left operand and gives its result in just that layout, so one layer feeds the next with no exchange.
"""

import itertools
from typing import Any

from tpx.ir.node import Node
from tpx.kernels.buffers import Buffers
from tpx.kernels.chain_plan import FRAGMENT, QUAD, fragments, on_matrix_units, subgroup_turns
from tpx.kernels.glsl import shader
from tpx.kernels.group import Chain, Group, Shader
from tpx.kernels.index import ZERO, Expr, Index, Within, flatten, reshaped, variable
from tpx.kernels.operands import Operands
from tpx.kernels.reduce import passes_of
from tpx.kernels.scalars import COMBINERS, GLSL_TYPES, Scalars, operation
from tpx.kernels.stores import store
from tpx.target import Target


def _columns(width: int, quad: Expr) -> list[Expr]:
    """The columns that the lane at this place of its quad holds. Some may lie past the width."""
    if width == 1:
        return [ZERO]
    return [quad * QUAD + (start + i) for start in range(0, width, FRAGMENT) for i in range(QUAD)]


def _exists(column: Expr, width: int) -> Within:
    return Within(column // QUAD, width // QUAD) if width % QUAD == 0 else Within(column, width)


class _Writer:
    def __init__(self, group: Group, chain: Chain, buffers: Buffers) -> None:
        self.group, self.chain, self.buffers = group, chain, buffers
        self.code = Scalars(group.inputs, buffers)
        half = chain.tile_rows // 2
        self.rows = [variable("row", chain.rows - half) + i for i in (0, half)]
        self.quad = variable("quad", QUAD)
        self.layers: list[dict[str, Any]] = []  # the products on matrix units

    def _index(self, shape: tuple[int, ...], size: int, row: Expr, column: Expr) -> Index:
        return reshaped((row, column), (self.chain.rows, size // self.chain.rows), shape)

    def write(self) -> None:
        for phase in self.chain.phases:
            if phase.kind == "product":
                self._product(Operands(phase.members[0]))
            for node in itertools.chain(*passes_of(phase)):
                self._reduce(phase, node)
            for node in phase.outputs:
                values = self._values(node)  # here, so that what they are made from need not live on
                if node in self.group.outputs:
                    self._store(node, values)

    def _values(self, node: Node) -> dict[Expr, dict[Expr, str]]:
        """For each of the lane's columns, the node's elements by position."""
        values: dict[Expr, dict[Expr, str]] = {}
        places = list(itertools.product(_columns(node.size // self.chain.rows, self.quad), self.rows))
        indices = [self._index(node.shape, node.size, row, column) for column, row in places]
        self.code.foresee(node, indices)
        for (column, _), index in zip(places, indices, strict=True):
            values.setdefault(column, {})[flatten(index, node.shape)] = self.code.value(node, index)
        return values

    def _store(self, node: Node, values: dict[Expr, dict[Expr, str]]) -> None:
        width, together = node.size // self.chain.rows, dict[Within, dict[Expr, str]]()
        for column, elements in values.items():
            owner = Within(self.quad, 1) if width == 1 else _exists(column, width)
            together.setdefault(owner, {}).update(elements)
        for owner, elements in together.items():
            if not owner.never:
                with self.code.block(f"if ({self.code.holds([owner]) or 'true'})"):
                    store(self.code, node, elements)

    def _reduce(self, phase: Group, node: Node) -> None:
        code, glsl_type = self.code, GLSL_TYPES[node.dtype]
        for row in self.rows:
            columns = _columns(phase.columns, self.quad)
            terms = [
                (self._index(phase.shape, phase.size, row, c), _exists(c, phase.columns)) for c in columns
            ]
            total = code.fold(node, terms)
            for apart in (1, 2):
                other = code.declare(glsl_type, f"subgroupShuffleXor({total}, {apart}u)")
                total = code.declare(
                    glsl_type, operation(COMBINERS[node.attrs["kind"]], node.dtype, total, other)
                )
            code.provide(node, row, total)

    def _element(self, code: Scalars, operands: Operands, name: str, free: Expr, term: Expr) -> str:
        """Zero outside the operand."""
        inside = [_exists(term, operands.problem.depth)]
        inside += [_exists(free, operands.problem.columns)] if name == "b" else []
        value, exists = code.value(*operands.element(name, free, term)), code.holds(inside)
        return code.let("float", f"{exists} ? {value} : 0.0") if exists else value

    def _product(self, operands: Operands) -> None:
        code, problem = self.code, operands.problem
        terms, columns = _columns(problem.depth, self.quad), _columns(problem.columns, self.quad)
        given = [self._element(code, operands, "a", row, term) for row in self.rows for term in terms]
        left = code.declare(f"float[{len(given)}]", f"float[]({', '.join(given)})", "left")
        sums = code.declare(
            f"float[{2 * len(columns)}]", f"float[]({', '.join(['0.0'] * 2 * len(columns))})", "sums"
        )
        opening = ""
        if on_matrix_units(problem, self.buffers.target):
            opening = f"[[dont_flatten]] if (!multiply{len(self.layers)}({left}, {sums}))"
            self._add_layer(operands)
        with code.block(opening), code.block(f"[[dont_unroll]] for (int from = 0; from < {QUAD}; from++)"):
            theirs = _columns(problem.depth, variable("from", QUAD))
            source = "gl_SubgroupInvocationID & ~3u | uint(from)"
            for h in range(2):
                shared = [
                    code.declare("float", f"subgroupShuffle({left}[{h * len(terms) + k}], {source})")
                    for k in range(len(terms))
                ]
                for j, column in enumerate(columns):
                    part = "0.0"
                    for a, term in zip(shared, theirs, strict=True):
                        part = f"fma({a}, {self._element(code, operands, 'b', column, term)}, {part})"
                    code.line(f"{sums}[{h * len(columns) + j}] += {part};")
        for at, (row, column) in enumerate(itertools.product(self.rows, columns)):
            code.provide(operands.node, row * problem.columns + column, f"{sums}[{at}]")

    def _add_layer(self, operands: Operands) -> None:
        problem, code = operands.problem, Scalars(self.group.inputs, self.buffers)
        steps, blocks = fragments(problem.depth), fragments(problem.columns)
        column, term = variable("column", blocks * FRAGMENT), variable("term", steps * FRAGMENT)
        code.line(f"return {self._element(code, operands, 'b', column, term)};")
        exact = problem.pieces != (1, 1) or operands.node.attrs["keeps_range"]
        self.layers.append({"steps": steps, "blocks": blocks, "weight": code.text, "exact": exact})


def generate(group: Group, target: Target) -> Shader:
    chain, buffers = group.chain, Buffers(group, target)
    assert chain
    writer = _Writer(group, chain, buffers)
    writer.write()
    groups, turns = subgroup_turns(chain.rows, chain.threads, target)
    return shader(
        "lane_chain.comp",
        buffers,
        chain.threads,
        groups,
        f"{len(chain.phases)} phases in registers",
        subgroup=target.subgroup,
        chain=chain,
        turns=turns,
        layers=writer.layers,
        body=writer.code.text,
    )
