"""Writes the GLSL for single elements of nodes.

Kernels ask for several elements in turn. Nothing is written twice, and a load whose address is provably
aligned fetches its whole vector, so neighbouring elements share it: wide accesses need no pass of their own.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import ChainMap
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tpx.dtypes import BOOL, F16, F32, I32, U8, DType
from tpx.ir.node import Node, Number
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.kernels.buffers import WORDS, Buffers, Home, Place, padded_bytes
from tpx.kernels.index import ZERO, Atom, Expr, Index, Within, flatten, unflatten, variable
from tpx.kernels.views import VIEWS, with_position
from tpx.target import Target

GLSL_TYPES = {BOOL: "bool", U8: "int", I32: "int", F16: "float", F32: "float"}
CHAIN = 16  # terms added in sequence before they join the running total
MAX_OFFSET = 1 << 19  # vectors that a load or store instruction can add to its address
COMBINERS = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}
_EXACT = {"where", "minimum", "maximum", "relu", "abs", "floor", "ceil", "round", "sign", "and", "or", "xor"}
_ARITHMETIC = {"add", "sub", "mul"}  # whose float32 result, rounded to f16, is what half arithmetic gives
_FOUR_AT_ONCE = {"sin", "cos"}
_CASTS = {
    ("float", I32): "tpx_to_int({})",
    ("float", U8): "clamp(tpx_to_int({}), 0, 255)",
    ("float", BOOL): "!({} == 0.0)",
    ("int", U8): "clamp({}, 0, 255)",
}


def literal(value: Number, dtype: DType) -> str:
    if dtype == BOOL:
        return "true" if value else "false"
    if GLSL_TYPES[dtype] == "int":
        text = str(int(value)) if value > -(2**31) else "-2147483647 - 1"
    elif math.isfinite(value):
        text = str(np.float32(value))
    else:
        return f"uintBitsToFloat({int(np.float32(value).view(np.uint32)):#x}u)"
    return f"({text})" if text.startswith("-") else text


def operation(op: str, dtype: DType, *operands: str) -> str:
    return PRIMITIVES[op].glsl[GLSL_TYPES[dtype]].format(*operands)


def neutral(kind: str, dtype: DType) -> Number:
    """The value that a reduction ignores."""
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    limits = {BOOL: (False, True), U8: (0, 255), I32: (-(2**31), 2**31 - 1)}.get(dtype, (-math.inf, math.inf))
    return limits[kind == "min"]


class Scalars:
    """One function's body. Without `buffers` the text is void, and only `reads` is of use."""

    def __init__(self, loaded: Container[Node], buffers: Buffers | None = None) -> None:
        self.loaded = loaded
        self.buffers = buffers
        self.reads: dict[tuple[Node, Expr], None] = {}  # each loaded element, by its row-major position
        self._lines: list[str] = []
        self._known: ChainMap[Any, str] = ChainMap()
        self._provided: set[Node] = set()
        self._from_data: set[str] = set()  # floats whose value no driver can work out while compiling
        self._from_literals: set[str] = set()  # values that any driver may work out
        self._names = itertools.count()

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    def line(self, code: str) -> None:
        self._lines.append("    " * (len(self._known.maps) - 1) + code)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(f"{opening} {{")
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self.line("}")

    def declare(self, glsl_type: str, code: str, prefix: str = "v") -> str:
        """A new variable. `precise` stops drivers from reassociating."""
        name = f"{prefix}{next(self._names)}"
        self.line(f"{'precise ' * (glsl_type == 'float')}{glsl_type} {name} = {code};")
        return name

    def let(self, glsl_type: str, code: str, prefix: str = "v") -> str:
        """The name of a value, shared with any equal one."""
        if code not in self._known:
            self._known[code] = self.declare(glsl_type, code, prefix)
        return self._known[code]

    def provide(self, node: Node, flat: Expr, code: str) -> None:
        """Give an element that the kernel's skeleton computed.

        Fusion has proved that only such elements are asked for, so their offsets tell them apart.
        """
        self._provided.add(node)
        self._known[node, flat.at({})] = code

    def assume(self, node: Node, index: Index, code: str) -> None:
        """Give one element's value for the rest of the current block."""
        self._known[node, index] = code

    def integer(self, expr: Expr) -> str:
        parts = [self._atom(atom) + (f" * {factor}" if factor != 1 else "") for atom, factor in expr.terms]
        parts += [str(expr.constant)] if expr.constant or not parts else []
        return " + ".join(parts).replace("+ -", "- ")

    def place(self, position: Expr) -> Place:
        offset = max(min(position.constant, position.low), 0) % MAX_OFFSET
        return Place(self.integer(position - offset), offset)

    def _atom(self, atom: Atom) -> str:
        if atom.operand is None:
            return atom.text.partition("<")[0]
        if atom not in self._known:
            operator = "%" if atom.is_remainder else "/"
            code = f"int(uint({self.integer(atom.operand)}) {operator} {atom.divisor}u)"
            self._known[atom] = self.let("int", code, "i")
        return self._known[atom]

    def holds(self, conditions: Sequence[Within]) -> str | None:
        """A bool for all of the conditions, or None when they always hold."""
        tests = [f"uint({self.integer(c.value)}) < {c.extent}u" for c in conditions if not c.always]
        return self.let("bool", " && ".join(tests), "c") if tests else None

    def value(self, node: Node, index: Index) -> str:
        if node in self._provided:
            return self._known[node, flatten(index, node.shape).at({})]
        if (node, index) not in self._known:
            self._known[node, index] = (
                self._load(node, index) if node in self.loaded else self.compute(node, index)
            )
        return self._known[node, index]

    def foresee(self, node: Node, indices: Sequence[Index]) -> None:
        """These elements are about to be asked for, so functions with a form for four can use it."""
        if not self.buffers or self.buffers.target.software or len(indices) < 4 or node in self.loaded:
            return
        if (key := (node, "foreseen", indices[0])) in self._known:
            return
        self._known[key] = ""
        if node.op in ("reshape", "transpose", "store"):
            self.foresee(node.args[0], [VIEWS[node.op](node, index)[0] for index in indices])
        for arg in node.args if node.op in ELEMENTWISE else ():
            self.foresee(arg, indices)
        if node.op in _FOUR_AT_ONCE and node.dtype == F32 and "rough" not in node.attrs:
            wanted = [index for index in indices if (node, index) not in self._known]
            for four in zip(*[iter(wanted)] * 4, strict=False):
                given = ", ".join(self.value(node.args[0], index) for index in four)
                result = self.let("vec4", f"tpx_{node.op}4(vec4({given}))")
                self._known.update({(node, index): f"{result}[{i}]" for i, index in enumerate(four)})

    def compute(self, node: Node, index: Index) -> str:
        """As `value`, but from the node's operands even if the node is in memory."""
        if "held" in node.attrs:
            return self.let("float", self._rounded(node, self.value(node.args[0], index)))
        if node.op in VIEWS:
            source, conditions = VIEWS[node.op](node, index)
            fill = self._following(literal(node.attrs.get("fill", 0), node.dtype))
            return self._either(conditions, node.args[0], source, fill)
        if node.op == "constant":
            return self._following(literal(node.attrs["value"], node.dtype))
        if node.op == "iota":
            name = self.let("int", self.integer(place := index[node.attrs["axis"]]))
            return name if place.terms else self._following(name)
        if node.op in ("concat", "gather", "update", "reduce", "sample"):
            code: str = getattr(self, f"_{node.op}")(node, index)
            return code
        operands = [self.value(arg, index) for arg in node.args]
        deciding = operands[1:] if node.op == "where" else operands  # its branches may be equal
        return self._following(self._elementwise(node, operands), *deciding)

    def _following(self, value: str, *operands: str) -> str:
        """Gives `value`, and notes if it follows from literals alone."""
        if self._from_literals.issuperset(operands):
            self._from_literals.add(value)
        return value

    def _either(self, conditions: Sequence[Within], node: Node, index: Index, otherwise: str) -> str:
        if any(condition.never for condition in conditions):
            return otherwise
        value, test = self.value(node, index), self.holds(conditions)
        if not test:
            return value
        chosen = self.let(GLSL_TYPES[node.dtype], f"{test} ? {value} : {otherwise}")
        return self._following(chosen, value, otherwise)

    def _elementwise(self, node: Node, operands: list[str]) -> str:
        source, result = node.args[-1].dtype, GLSL_TYPES[node.dtype]
        if node.op == "cast":
            code = _CASTS.get((GLSL_TYPES[source], node.dtype), result + "({})").format(*operands)
        else:
            if node.op in ("mul", "div") and result == "float":
                operands = [self.factor(x) for x in operands]
            if node.dtype == F16 and node.op in _ARITHMETIC and self._has_halves(node):
                halves = (f"TPX_HALF({x})" for x in operands)
                return self.let(result, f"float({operation(node.op, source, *halves)})")
            rough = "rough" in node.attrs and PRIMITIVES[node.op].rough.format(*operands)
            code = rough or operation(node.op, source, *operands)
        if node.dtype == F16 and node.op not in _EXACT:
            code = self._rounded(node, code)
        elif node.dtype == U8 and node.op not in (*_EXACT, "cast"):
            code = f"({code}) & 255"
        name = self.let(result, code)
        if result == "float" and node.op != "where" and self._from_data.intersection(operands):
            self._from_data.add(name)
        return name

    def _has_halves(self, node: Node) -> bool:
        """Whether the device's own f16 serves. Only a lower precision lets it flush subnormals."""
        target = self.buffers.target if self.buffers else Target()
        return target.half_arithmetic and (
            target.half_subnormals or not {"rough", "held"}.isdisjoint(node.attrs)
        )

    def _rounded(self, node: Node, code: str) -> str:
        if node.storage == "bf16":
            return f"tpx_bfloat({code})"
        return f"tpx_native_half({code})" if self._has_halves(node) else f"tpx_half({code})"

    def factor(self, value: str) -> str:
        """A float to multiply by. Drivers fold inf * 0.0 to 0, and lavapipe even with zeros of a mask."""
        if value in ("0.0", "(-0.0)"):
            return "intBitsToFloat(launch.zero)"
        software = self.buffers and self.buffers.target.software
        if value[0] != "v" or value in self._from_data or not (software or value in self._from_literals):
            return value
        hidden = self.let("float", f"intBitsToFloat(floatBitsToInt({value}) | launch.zero)")
        self._from_data.add(hidden)
        return hidden

    def position(self, node: Node, index: Index, extent: int) -> Expr:
        """An element of an i32 node as an index, clamped below `extent`."""
        return variable(self.let("int", f"clamp({self.value(node, index)}, 0, {extent - 1})", "i"), extent)

    def _gather(self, node: Node, index: Index) -> str:
        (x, positions), axis = node.args, node.attrs["axis"]
        end = axis + positions.ndim
        return self.value(
            x, (*index[:axis], self.position(positions, index[axis:end], x.shape[axis]), *index[end:])
        )

    def _sample(self, node: Node, index: Index) -> str:
        (image, *point), (layer, *where) = node.args, index
        u, v = (self.value(coordinate, tuple(where)) for coordinate in point)
        slot = self.buffers.slots[image] if self.buffers else id(image)
        return self.let("float", f"tpx_sample(image{slot}, {u}, {v}, {self.integer(layer)})")

    def update_start(self, node: Node) -> Expr:
        (x, part, start), axis = node.args, node.attrs["axis"]
        return self.position(start, (), x.shape[axis] - part.shape[axis] + 1)

    def _update(self, node: Node, index: Index) -> str:
        (x, part, _), axis = node.args, node.attrs["axis"]
        inside = index[axis] - self.update_start(node)
        conditions = [Within(inside, part.shape[axis])]
        return self._either(conditions, part, with_position(index, axis, inside), self.value(x, index))

    def _concat(self, node: Node, index: Index) -> str:
        axis, start, value = node.attrs["axis"], 0, None
        for part in node.args:
            inside = Within(index[axis] - start, part.shape[axis])
            start += part.shape[axis]
            if not inside.never:
                source = with_position(index, axis, inside.value)
                value = self._either([inside], part, source, value) if value else self.value(part, source)
        return value or literal(0, node.dtype)

    def _reduce(self, node: Node, index: Index) -> str:
        x, axes = node.args[0], node.attrs["axes"]
        terms = []
        for taps in np.ndindex(*(x.shape[axis] for axis in axes)):
            kept, moving = iter(index), iter(taps)
            terms.append(
                (tuple(ZERO + next(moving) if a in axes else next(kept) for a in range(x.ndim)), None)
            )
        parts = [self.fold(node, terms[first : first + CHAIN]) for first in range(0, len(terms), CHAIN)]
        combine = functools.partial(operation, COMBINERS[node.attrs["kind"]], node.dtype)
        return functools.reduce(lambda a, b: self.let(GLSL_TYPES[node.dtype], combine(a, b)), parts)

    def fold(self, node: Node, terms: Sequence[tuple[Index, Within | None]], total: str | None = None) -> str:
        """Combine these elements of a reduction's operand onto `total`, each where its condition holds."""
        x, kind, glsl_type = node.args[0], node.attrs["kind"], GLSL_TYPES[node.dtype]
        fused = kind == "sum" and x.op == "mul" and x.dtype == F32 and x not in self.loaded
        name = self.declare if total else self.let  # a given total changes, so no value from it is shared
        self.foresee(x, [index for index, _ in terms])
        for index, condition in terms:
            test = self.holds([condition] if condition else [])
            if total and fused and not any(arg.op == "constant" for arg in x.args):
                a, b = (self.factor(self.value(arg, index)) for arg in x.args)
                code = f"fma({a}, {b}, {total})"
            else:
                term = self.value(x, index)
                code = operation(COMBINERS[kind], node.dtype, total, term) if total else term
            otherwise = total or literal(neutral(kind, node.dtype), node.dtype)
            total = name(glsl_type, f"{test} ? {code} : {otherwise}" if test else code)
        assert total
        return total

    def home(self, node: Node) -> Home:
        if self.buffers:
            return self.buffers.homes(node)[0]
        return Home(lambda _, position: f"{id(node)}[{position}]", padded_bytes(node))

    def word_place(self, home: Home, first: Expr, count: int) -> str:
        """The `first`-th vector of `count` words. Masked elements and idle threads may ask out of range."""
        limit = home.size // (4 * count)
        inside = Within(first, limit).always
        place = self.place(first) if inside else Place(f"min(uint({self.integer(first)}), {limit - 1}u)")
        if (
            count == 4
            and self.buffers
            and self.buffers.target.software
            and self.buffers.target.device_address
        ):
            return f"tpx_words({home.element('u64vec2', place)})"  # such drivers load each component alone
        return home.element(WORDS[count], place)

    def _load(self, node: Node, index: Index) -> str:
        home, packed = self.home(node), 4 // node.itemsize
        flat = flatten(index, node.shape) - home.first
        self.reads[node, flat] = None
        at = flat // packed
        count = next(n for n in home.counts if not (at % n).terms) if at.terms else 1
        word = self.let(WORDS[count], self.word_place(home, at // count, count), "w")
        word += f".{'xyzw'[(at % count).constant]}" if count > 1 else ""
        if node.storage == "f32":
            self._from_data.add(name := self.let("float", f"uintBitsToFloat({word})"))
            return name
        if node.dtype == I32:
            return self.let("int", f"int({word})")
        if node.storage == "f16":
            return self.let("float", f"unpackHalf2x16({word} >> ({self.integer(flat % 2 * 16)})).x")
        if node.storage == "bf16":
            return self.let("float", f"uintBitsToFloat({word} >> ({self.integer(flat % 2 * 16)}) << 16)")
        byte = f"bitfieldExtract({word}, {self.integer(flat % 4 * 8)}, 8)"
        return self.let("int", f"int({byte})") if node.dtype == U8 else self.let("bool", f"{byte} != 0u")

    def at_flat(self, node: Node, flat: Expr) -> str:
        return self.value(node, unflatten(flat, node.shape))
