"""Writes the GLSL with which each kind of product kernel fetches its operands."""

import math
from collections.abc import Sequence
from typing import Any

from tpx.dtypes import F32
from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.buffers import WORDS, Buffers
from tpx.kernels.group import Group
from tpx.kernels.index import ZERO, Expr, Within, flatten, variable
from tpx.kernels.operands import Operands
from tpx.kernels.scalars import Scalars, literal
from tpx.kernels.tiling import HALVES, LANES, REGISTER_STEP
from tpx.kernels.views import VIEWS

PAIR, QUAD = variable("pair", 8), variable("quad", 4)  # of the lane 4·pair + quad


class Loads(Operands):
    def __init__(self, node: Node, group: Group, buffers: Buffers) -> None:
        super().__init__(node)
        self.group, self.buffers = group, buffers

    def code(self) -> Scalars:
        return Scalars(self.group.inputs, self.buffers)

    def side(self, name: str) -> dict[str, Any]:
        """What the kernel's skeleton needs to know of one operand."""
        describe = {
            "register": self._register_side,
            "direct": self._direct_side,
            "subgroup": self._subgroup_side,
        }
        size, extent, unit = self.extents(name)
        return describe.get(self.tiling.kind, self._tile_side)(name) | {
            "name": name,
            "size": size,
            "extent": extent,
            "unit": unit,
            "pieces": self.problem.pieces["ab".index(name)],
        }

    def _tile_side(self, name: str) -> dict[str, Any]:
        """How a workgroup fetches a tile: `width` elements at a time, along the depth or not."""
        size, extent, _ = self.extents(name)
        overhung, depth = -(-size // extent) * extent, self.tiling.depth
        source = f"{name}_packed" if self.tiling.matrix else name
        step = variable("tile", self.tiling.tiles(self.problem) * self.tiling.splits) * depth

        def places(along_depth: bool, width: int, lane: int) -> tuple[Expr, Expr]:
            if along_depth:
                return variable("free", overhung), step + variable("term", depth // width) * width + lane
            return variable("free", overhung // width) * width + lane, step + variable("term", depth)

        def position(along_depth: bool, width: int, lane: int = 0) -> Expr | None:
            return self._position(source, *places(along_depth, width, lane))

        width = 16 // self.operands[source][0].dtype.itemsize
        if access.is_vector(lambda lane: position(True, width, lane), width):
            along_depth = True
        elif access.is_vector(lambda lane: position(False, width, lane), width):
            along_depth = False
        elif self.tiling.matrix:
            assert position(True, 1) is None  # every window lies in the padding, so nothing is loaded
            along_depth = True
        else:
            first, width = position(True, 1) or ZERO, 1
            along_depth = 0 < first.step(variable("term", depth)) < first.step(variable("free", overhung))

        lanes, code = [places(along_depth, width, lane) for lane in range(width)], self.code()
        code.line(f"return {self._words(code, source, lanes) or self._values(code, source, lanes)};")
        return {"along_depth": along_depth, "width": width, "fetch": code.text}

    def _subgroup_side(self, name: str) -> dict[str, Any]:
        """How a lane fetches four terms of a row, or of all its columns at once, which may be vectors."""
        size, extent, unit = self.extents(name)
        count, code = 1 if name == "a" else unit, self.code()
        first = variable("free", -(-size // extent) * extent // count) * count
        step = variable("tile", self.tiling.tiles(self.problem) * self.tiling.splits) * 4
        quads = [self._values(code, name, [(first + n, step + k) for k in range(4)]) for n in range(count)]
        code.line(f"return Quad[]({', '.join(quads)});")
        return {"count": count, "fetch": code.text}

    def _register_side(self, name: str) -> dict[str, Any]:
        """How a lane fetches eight terms of each of its rows; see shaders/register_split.comp."""
        size, _, unit = self.extents(name)
        held, element, ahead = unit // 8, self.code(), f"{name}_split" in self.operands
        steps, pieces = -(-self.problem.depth // REGISTER_STEP), self.problem.pieces
        any_term = variable("tile", steps) * REGISTER_STEP + variable("term", REGISTER_STEP)
        element.line(f"return {self._term(element, name, variable('free', size), any_term)};")
        # A lane takes neighbouring rows where they are a vector in memory.
        run, presplit = min(held, 4), name in self.tiling.presplit
        first = variable("free", max(size // run, 1)) * run
        blocked = not presplit and size % held == 0
        blocked = blocked and access.is_vector(lambda i: self._position(name, first + i, ZERO), run)
        fetches = [self._split_ahead(name)] if ahead else self._to_split(name, blocked)
        scaled = self.node.attrs["keeps_range"] or (2 in pieces if presplit else pieces[name == "b"] == 2)
        scales = len(self.unscales_of(name, ZERO)) if presplit else 1
        facts = {"held": held, "ahead": ahead, "blocked": blocked, "scaled": scaled, "scales": scales}
        fine = ahead or name in self.node.attrs["exponential"]  # probabilities are often tiny
        return facts | {"fine": fine, "element": element.text, "fetches": fetches}

    def _to_split(self, name: str, blocked: bool) -> list[str]:
        fetches = []
        for start in self._step_starts(REGISTER_STEP):
            code = self.code()
            terms = [start + QUAD * 4 + (k // 4 * 16 + k % 4) for k in range(8)]
            for r, free in enumerate(self._lane_rows(code, name, blocked)):
                for k, term in enumerate(terms):
                    code.line(f"values[{r}][{k}] = {self._term(code, name, free, term)};")
            fetches.append(code.text)
        return fetches

    def vector_of(self, name: str, block: Expr, vector: Expr) -> Expr:
        """Where one of this lane's vectors lies in an operand that is split ahead."""
        return (block * self.tiling.blocks(self.problem, name).vectors + vector) * LANES + PAIR * 4 + QUAD

    def unscales_of(self, name: str, block: Expr) -> list[Expr]:
        """Where the factors lie that unscale this lane's part of such a block."""
        layout = self.tiling.blocks(self.problem, name)
        first, each = block * layout.scales + layout.words, layout.scales // 8
        return [first + PAIR * each + n for n in range(each)] or [first]

    def _split_ahead(self, name: str) -> str:
        code, (split, _) = self.code(), self.operands[f"{name}_split"]
        layout = self.tiling.blocks(self.problem, name)
        unit = variable(code.let("int", f"int(uint(first) / {self.extents(name)[2]}u)", "i"), layout.units)
        block = (self.batch * layout.units + unit) * layout.steps + variable("tile", layout.steps)
        for n in range(layout.vectors):
            words = code.word_place(code.home(split), self.vector_of(name, block, ZERO + n), 4)
            code.line(f"values[{n}] = {words};")
        for n, at in enumerate(self.unscales_of(name, block)):
            code.line(f"unscale_{name}[{n}] = {code.at_flat(split, at)};")
        return code.text

    def _direct_side(self, name: str) -> dict[str, Any]:
        """How a lane fetches packed vectors: for each of its rows, two words a piece for each 16 terms."""
        source, pieces = f"{name}_packed", self.problem.pieces["ab".index(name)]
        length, width = HALVES // min(self.problem.pieces), HALVES // pieces
        fetches = []
        for start in self._step_starts(self.tiling.depth):
            code = self.code()
            for r, free in enumerate(self._lane_rows(code, name, False)):
                for v, own in enumerate(range(0, self.tiling.depth // 4, width)):
                    term = start + QUAD * length + (own // length * 4 * length + own % length)
                    words = self._words(code, source, [(free, term + i) for i in range(width)])
                    code.line(f"values[{r}][{v}] = {words};")
            fetches.append(code.text)
        return {"fetches": fetches}

    def _step_starts(self, depth: int) -> list[Expr]:
        """The first term of any whole step, which needs no masks; then that of a last, partial step."""
        whole, rest = divmod(self.problem.depth, depth)
        return [variable("tile", whole) * depth] * (whole > 0) + [ZERO + whole * depth] * (rest > 0)

    def _lane_rows(self, code: Scalars, name: str, blocked: bool) -> Sequence[Expr]:
        """A unit at the edge overlaps the one before it. A lone one repeats real rows instead."""
        size, _, unit = self.extents(name)
        held, apart = unit // 8, math.gcd(size, unit)
        if size >= unit:
            first = variable(code.let("int", f"int(uint(first) / {apart}u)", "i"), (size - unit) // apart + 1)
            return [first * apart + (PAIR * held + r if blocked else PAIR + 8 * r) for r in range(held)]
        if blocked:
            block = variable(code.let("int", f"min(pair, {size // held - 1})", "i"), size // held)
            return [block * held + r for r in range(held)]
        return [variable(code.let("int", f"min(pair + {8 * r}, {size - 1})", "i"), size) for r in range(held)]

    def _position(self, name: str, free: Expr, term: Expr) -> Expr | None:
        return access.main_position(self.group.inputs, *self.element(name, free, term))

    def _term(self, code: Scalars, name: str, free: Expr, term: Expr) -> str:
        """Terms past the depth are zero."""
        inside, zero = Within(term, self.problem.depth), literal(0, self.node.dtype)
        if inside.never:
            return zero
        value, exists = code.value(*self.element(name, free, term)), code.holds([inside])
        value = code.factor(value) if self.node.dtype == F32 else value
        return f"{exists} ? {value} : {zero}" if exists else value

    def _values(self, code: Scalars, name: str, lanes: list[tuple[Expr, Expr]]) -> str:
        """Rows past the edge hold anything, since they are never stored."""
        values = [self._term(code, name, free, term) for free, term in lanes]
        return values[0] if len(values) == 1 else f"Quad({', '.join(values)})"

    def _words(self, code: Scalars, name: str, lanes: list[tuple[Expr, Expr]]) -> str | None:
        """One load that is skipped where masked, so that nothing waits for it until it is used.

        None unless the operand is a view of memory in its own type, whose lanes are all masked alike.
        """
        conditions, last_lane = [Within(lanes[0][1], self.problem.depth)], len(lanes) - 1
        node, index = self.element(name, *lanes[0])
        dtype = node.dtype
        while node not in self.group.inputs:
            if node.op not in VIEWS or node.attrs.get("fill"):
                return None
            index, more = VIEWS[node.op](node, index)
            node, conditions = node.args[0], [*conditions, *more]
        if "held" in node.attrs:
            return None
        ragged = lanes[0][1] != lanes[-1][1] and self.problem.depth % len(lanes)
        if last_lane and not self.tiling.matrix and (ragged or len(conditions) > 1):
            return None
        count = 4 if last_lane else 1
        words = code.word_place(code.home(node), flatten(index, node.shape) // len(lanes), count)
        if exists := code.holds(conditions):
            words = f"{exists} ? {words} : {WORDS[count]}(0u)"
        if self.tiling.matrix:
            convert = ""  # matrix units take the words as they are
        elif dtype == F32:
            convert = "uintBitsToFloat"
        else:
            convert = "Quad" if last_lane else "int"
        return f"{convert}({words})"
