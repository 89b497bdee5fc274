"""Product kernels: one tiled loop with generated loads and a generated epilogue, on threads or matrix units.

A `product` node is a contraction without links whose tiling has been chosen. Its `operands` attribute
names each of its operands and their labels: `a` and `b`; for the matrix units `a_packed` in f16, with
`a_scale` and `a_slack` for each row, and likewise for `b`.
"""

import math
from collections.abc import Mapping
from typing import Any

from tpx.dtypes import F32
from tpx.ir.contraction import Roles
from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.buffers import WORDS, Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import ZERO, Expr, Index, Within, flatten, unflatten, variable
from tpx.kernels.scalars import GLSL_TYPES, Scalars, literal
from tpx.kernels.stores import store_members
from tpx.kernels.tiling import REGISTER_STEP, Problem, Tiling
from tpx.kernels.views import VIEWS
from tpx.target import Target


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
        """An operand's rows or columns: in all, in a workgroup's tile, and in a unit's share."""
        if name == "a":
            return self.problem.rows, self.tiling.rows, self.tiling.unit_rows
        return self.problem.columns, self.tiling.columns, self.tiling.unit_columns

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


class _Product(Operands):
    def __init__(self, group: Group, target: Target) -> None:
        super().__init__(group.members[0])
        self.group, self.buffers = group, Buffers(group, target)
        self.all_tiles = self.tiling.tiles(self.problem) * self.tiling.splits

    def code(self) -> Scalars:
        return Scalars(self.group.inputs, self.buffers)

    def side(self, name: str) -> dict[str, Any]:
        """How a workgroup fetches one operand's tile: `width` elements at a time, along the depth or not."""
        size, extent, _ = self.extents(name)
        overhung, depth = -(-size // extent) * extent, self.tiling.depth
        source = f"{name}_packed" if self.tiling.matrix else name

        def places(along_depth: bool, width: int, lane: int) -> tuple[Expr, Expr]:
            step = variable("tile", self.all_tiles) * depth
            if along_depth:
                return variable("free", overhung), step + variable("term", depth // width) * width + lane
            return variable("free", overhung // width) * width + lane, step + variable("term", depth)

        def position(along_depth: bool, width: int, lane: int = 0) -> Expr | None:
            return access.main_position(
                self.group.inputs, *self.element(source, *places(along_depth, width, lane))
            )

        width = 16 // self.operands[source][0].dtype.itemsize
        vector = access.is_vector(lambda lane: position(True, width, lane), width)
        if vector or self.tiling.kind == "subgroup":
            along_depth = True
        elif access.is_vector(lambda lane: position(False, width, lane), width):
            along_depth = False
        else:
            assert not self.tiling.matrix
            first, width = position(True, 1) or ZERO, 1
            along_depth = 0 < first.step(variable("term", depth)) < first.step(variable("free", overhung))

        lanes = [places(along_depth, width, lane) for lane in range(width)]
        fetch = (self.tiling.kind != "subgroup" and self._fetch_words(source, lanes)) or self._fetch(
            source, lanes
        )
        return {
            "name": name,
            "extent": extent,
            "along_depth": along_depth,
            "width": width,
            "fetch": fetch,
            "pieces": 8 // width,
        }

    def register_side(self, name: str) -> dict[str, Any]:
        """How a lane fetches eight terms of each of its rows; see shaders/register_split.comp."""
        size, _, unit = self.extents(name)
        held = unit // 8
        step = variable("tile", -(-self.problem.depth // REGISTER_STEP)) * REGISTER_STEP
        terms = [step + variable("quad", 4) * 4 + (k // 4 * 16 + k % 4) for k in range(8)]
        # A lane takes neighbouring rows where they are a vector in memory.
        run = min(held, 4)
        blocked = size % held == 0 and access.is_vector(
            lambda i: access.main_position(
                self.group.inputs, *self.element(name, variable("free", size // run) * run + i, terms[0])
            ),
            run,
        )
        code = self.code()
        for r in range(held):
            # Rows past the edge repeat real ones, since they take part in the scale.
            if blocked:
                block = code.let("int", f"min(int(uint(first) / {held}u) + g, {size // held - 1})", "i")
                free = variable(block, size // held) * held + r
            else:
                free = variable(code.let("int", f"min(first + g + {8 * r}, {size - 1})", "i"), size)
            for k, term in enumerate(terms):
                code.line(f"values[{r}][{k}] = {self._term(code, name, free, term)};")
        pieces = self.problem.pieces["ab".index(name)]
        return {
            "name": name,
            "size": size,
            "held": held,
            "blocked": blocked,
            "pieces": pieces,
            "scaled": pieces == 2 or self.node.attrs["keeps_range"],
            "fetch": code.text,
            "element": self._fetch(name, [(variable("free", size), step + variable("term", REGISTER_STEP))]),
        }

    def _term(self, code: Scalars, name: str, free: Expr, term: Expr) -> str:
        """Terms past the depth are zero."""
        value, exists = (
            code.value(*self.element(name, free, term)),
            code.holds([Within(term, self.problem.depth)]),
        )
        value = code.factor(value) if self.node.dtype == F32 else value
        return f"{exists} ? {value} : {literal(0, self.node.dtype)}" if exists else value

    def _fetch(self, name: str, lanes: list[tuple[Expr, Expr]]) -> str:
        """Rows past the edge hold anything, since they are never stored."""
        code = self.code()
        values = [self._term(code, name, free, term) for free, term in lanes]
        code.line(f"return {values[0] if len(values) == 1 else 'Quad(' + ', '.join(values) + ')'};")
        return code.text

    def _fetch_words(self, name: str, lanes: list[tuple[Expr, Expr]]) -> str | None:
        """One load that is skipped where masked, so that nothing waits for it until the tile is stashed.

        None unless the operand is a view of memory whose lanes are all masked alike.
        """
        code, last_lane = self.code(), len(lanes) - 1
        conditions = [Within(lanes[0][1], self.problem.depth)]
        node, index = self.element(name, *lanes[0])
        dtype = node.dtype
        while node not in self.group.inputs:
            if node.op not in VIEWS or node.attrs.get("fill"):
                return None
            index, more = VIEWS[node.op](node, index)
            node, conditions = node.args[0], [*conditions, *more]
        ragged = lanes[0][1] != lanes[-1][1] and self.problem.depth % len(lanes)
        if last_lane and not self.tiling.matrix and (ragged or len(conditions) > 1):
            return None
        count = 4 if last_lane else 1
        words = code.word_place(code.home(node), flatten(index, node.shape) // len(lanes), count)
        if exists := code.holds(conditions):
            words = f"{exists} ? {words} : {WORDS[count]}(0u)"
        if self.tiling.matrix:
            convert = ""  # the packed kernel stashes the words as they are
        elif dtype == F32:
            convert = "uintBitsToFloat"
        else:
            convert = "Quad" if last_lane else "int"
        code.line(f"return {convert}({words});")
        return code.text

    def strip_width(self, threads: int) -> int:
        """Results that a thread finishes at a time: four if they are a vector and threads are few."""
        tiling, columns = self.tiling, self.problem.columns
        row, first = variable("row", self.problem.rows), variable("strip", max(columns // 4, 1)) * 4
        together = tiling.rows * tiling.columns // (tiling.unit_rows // 16 if tiling.matrix else 1)
        if columns % 4 or tiling.unit_columns < 4 or (tiling.kind != "packed" and together < 4 * threads):
            return 1
        vector = access.is_vector(lambda i: flatten(self.result_index(row, first + i), self.node.shape))
        return 4 if vector else 1

    def finish(self, width: int) -> str:
        code, row = self.code(), variable("row", self.problem.rows)
        first = variable("strip", self.problem.columns // width) * width
        indices = [self.result_index(row, first + lane) for lane in range(width)]
        for lane, index in enumerate(indices):
            code.provide(self.node, flatten(index, self.node.shape), f"result[{lane}]")
        store_members(code, self.group, self.group.outputs, indices)
        return code.text

    def function(self, elements: list[tuple[Node, Index]], combine: str) -> str:
        code = self.code()
        code.line(f"return {combine.format(*(code.value(*element) for element in elements))};")
        return code.text

    def guard(self, width: int) -> Mapping[str, str] | None:
        """The functions that unscale a matrix unit's results, judge them, and recompute the doubtful ones."""
        if not any(name.endswith("_scale") for name in self.operands):
            return None
        row, column = variable("row", self.problem.rows), variable("column", self.problem.columns)
        first, term = (
            variable("strip", self.problem.columns // width) * width,
            variable("term", self.problem.depth),
        )
        functions = {}
        if "a" in self.operands:
            factors = [self.element("a", row, term), self.element("b", column, term)]
            functions["term"] = self.function(factors, "{} * {}")
        for side, places in (("a", [row]), ("b", [first + lane for lane in range(width)])):
            for kind, absent in (("scale", "1.0"), ("slack", "0.0")):
                name = f"{side}_{kind}"
                elements = [self.element(name, place) for place in places] if name in self.operands else []
                items = ", ".join(["{}" if elements else absent] * len(places))
                functions[name] = self.function(elements, items if side == "a" else f"float[]({items})")
        return functions


def generate(group: Group, target: Target) -> Shader:
    product = _Product(group, target)
    problem, tiling = product.problem, product.tiling
    threads = tiling.threads(target)
    width = product.strip_width(threads)
    label = "{}×{}×{} in {}×{}×{} tiles".format(*problem[1:4], *tiling[1:4])
    return shader(
        f"{tiling.kind}_product.comp",
        product.buffers,
        threads,
        tiling.groups(problem),
        f"{label}, {tiling.kind} kernel",
        subgroup=0 if tiling.kind == "thread" else target.subgroup,
        target=target,
        problem=problem,
        tiling=tiling,
        scalar=GLSL_TYPES[product.node.dtype],
        tiles=tiling.tiles(problem),
        flush=tiling.flush(problem),
        vectors=tiling.shared_bytes(problem, target) // 16,
        sides=[(product.register_side if tiling.kind == "register" else product.side)(name) for name in "ab"],
        steps=-(-problem.depth // REGISTER_STEP),
        width=width,
        finish=product.finish(width),
        guard=product.guard(width),
        root=math.isqrt(problem.depth),
    )
