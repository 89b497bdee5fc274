"""The program being written: its statements, its weights, and the functions that it takes from library/."""

import ast
import contextlib
import functools
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tpx.dtypes import F32, I32, Array
from tpx.lang.expressions import BUILTINS
from tpx.lang.instructions.compile_time import DICT_METHODS
from tpx.onnx.elements import dtype_of, held, is_float
from tpx.onnx.names import WORD, Names
from tpx.onnx.values import Term, Value, written

LONGEST_LITERAL = 16  # integers; floats are weights however few they are


class Statement(NamedTuple):
    targets: tuple[str, ...]
    text: str


@functools.cache
def library() -> list[Statement]:
    """Every function in library/, each before those that call it."""
    functions = []
    for path in sorted((Path(__file__).parent / "library").glob("*.tp")):
        text = path.read_text("utf-8")
        lines = text.split("\n")
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef):
                functions.append(Statement((node.name,), "\n".join(lines[node.lineno - 1 : node.end_lineno])))
    return functions


def needed(statements: Sequence[Statement], roots: Iterable[str]) -> list[str]:
    """The statements that the names in `roots` come from."""
    wanted, kept = set(roots), []
    for targets, text in reversed(statements):
        if wanted.intersection(targets):
            wanted.update(WORD.findall(text))
            kept.append(text)
    return kept[::-1]


def functions_for(text: str) -> list[str]:
    definitions = {name: source for (name,), source in library()}
    used, pending = set[str](), [text]
    while pending:
        found = {node.id for node in ast.walk(ast.parse(pending.pop())) if isinstance(node, ast.Name)}
        new = (found & definitions.keys()) - used
        used |= new
        pending += [definitions[name] for name in new]
    return [source for name, source in definitions.items() if name in used]


class Script:
    def __init__(self) -> None:
        self.reserved = {*BUILTINS, *(name for (name,), _ in library())}
        self.names = Names(self.reserved)
        self.statements: list[Statement] = []
        self.weights: dict[str, Array] = {}
        self.net = "net"
        self._weight_names = Names(DICT_METHODS)
        self._constants: dict[Value, str] = {}
        self._terms: ChainMap[str, str] = ChainMap()

    def let(self, expression: str, name: str, fallback: str = "t") -> str:
        """A name for the expression's value."""
        if WORD.fullmatch(expression):
            return expression
        target = self.names.new(name, fallback)
        self.statements.append(Statement((target,), f"{target} = {expression}"))
        return target

    def term(self, expression: str) -> Term:
        """A name for a plain number, so that expressions neither repeat nor grow."""
        if expression not in self._terms:
            self._terms[expression] = self.let(expression, "n")
        return self._terms[expression]

    @contextlib.contextmanager
    def block(self) -> Iterator[list[Statement]]:
        """Collects the statements of a branch, whose names are of no use outside it."""
        outer = self.statements, self._terms
        self.statements, self._terms = [], self._terms.new_child()
        try:
            yield self.statements
        finally:
            self.statements, self._terms = outer

    def tensor(self, value: Value) -> str:
        """An expression for the value as a tensor of its type."""
        if value.known is None:
            return value.text
        if value not in self._constants:
            self._constants[value] = self._constant(value, value.known)
        return self._constants[value]

    def number(self, value: Value) -> str:
        """A known scalar as a plain number, which takes the type of the tensor that it meets."""
        if value.numbers is not None:
            return str(held(value.numbers, value.element)[()].astype(_printed_as(value)))
        assert value.known is not None
        return str(value.known.item())

    def _constant(self, value: Value, known: Array) -> str:
        dtype = dtype_of(value.element)
        if known.size == 0:
            return f"zeros({known.shape}, dtype={dtype})"
        if known.ndim == 0:
            return f"{dtype}({self.number(value)})"
        if value.numbers is None:
            return f"tensor({written(known.tolist())}, dtype={dtype})"
        array = held(known, value.element)
        if known.size <= LONGEST_LITERAL and not is_float(value.element):
            return f"tensor({array.tolist()}{'' if dtype == I32 else f', dtype={dtype}'})"
        key = f"{self.net}.{self._weight_names.new(value.name, 'w')}"
        self.weights[key] = array
        return key


def _printed_as(value: Value) -> str:
    """An f16 is written as the f32 that equals it, since its own shortest digits would not."""
    return F32.numpy if is_float(value.element) else str(np.dtype(dtype_of(value.element).numpy))
