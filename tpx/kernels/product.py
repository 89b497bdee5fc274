"""Product kernels: a tiled loop with generated loads and a generated epilogue."""

import math
from collections.abc import Mapping
from typing import Any

from tpx.ir.node import Node
from tpx.kernels import access
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import Index, flatten, variable
from tpx.kernels.product_loads import Loads
from tpx.kernels.scalars import GLSL_TYPES
from tpx.kernels.stores import compute_members, store
from tpx.target import Target


class _Product(Loads):
    def strip_width(self, threads: int) -> int:
        """Results that a thread finishes at a time: four if they are a vector and threads are few."""
        tiling, columns = self.tiling, self.problem.columns
        row, first = variable("row", self.problem.rows), variable("strip", max(columns // 4, 1)) * 4
        together = tiling.rows * tiling.columns // (tiling.unit_rows // 16 if tiling.matrix else 1)
        if columns % 4 or tiling.unit_columns < 4 or (not tiling.packs and together < 4 * threads):
            return 1
        vector = access.is_vector(lambda i: flatten(self.result_index(row, first + i), self.node.shape))
        return 4 if vector else 1

    def epilogue(self, width: int) -> dict[str, Any]:
        """In two parts, so that a thread can load for several strips before it stores the first."""
        computing, storing, row = self.code(), self.code(), variable("row", self.problem.rows)
        first = variable("strip", self.problem.columns // width) * width
        indices = [self.result_index(row, first + lane) for lane in range(width)]
        for lane, index in enumerate(indices):
            computing.provide(self.node, flatten(index, self.node.shape), f"result[{lane}]")
        fields = []
        for n, (node, values) in enumerate(
            compute_members(computing, self.group, self.group.outputs, indices).items()
        ):
            fields.append(f"{GLSL_TYPES[node.dtype]} output{n}[{width}];")
            for lane, value in enumerate(values.values()):
                computing.line(f"ending.output{n}[{lane}] = {value};")
            store(storing, node, {flat: f"ending.output{n}[{lane}]" for lane, flat in enumerate(values)})
        return {"fields": " ".join(fields), "compute": computing.text, "store": storing.text}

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
    product = _Product(group.members[0], group, Buffers(group, target))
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
        sides=[product.side(name) for name in "ab"],
        width=width,
        epilogue=product.epilogue(width),
        guard=product.guard(width),
        root=math.isqrt(problem.depth),
    )
