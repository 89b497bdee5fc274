"""The values of a program besides tensors and Python's own, and how messages describe them all."""

import ast
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tpx.dtypes import DType, describe
from tpx.errors import DataError, Error, ProgramError
from tpx.ir.node import Node
from tpx.lang.spelling import nearest

if TYPE_CHECKING:
    from tpx.lang.module import Module

type Value = Any


@dataclass(eq=False)
class Scope:
    module: "Module"
    parent: "Scope | None" = None
    names: dict[str, Value] = field(default_factory=dict)

    def child(self) -> "Scope":
        return Scope(self.module, self)

    def chain(self) -> list["Scope"]:
        return [self, *(self.parent.chain() if self.parent else ())]

    def visible(self, name: str) -> Value:
        """What the program has bound `name` to, or None."""
        return next((outer.names[name] for outer in self.chain() if name in outer.names), None)


@dataclass(eq=False, repr=False)
class Function:
    name: str
    definition: ast.FunctionDef | ast.Lambda
    defaults: dict[str, Value]
    scope: Scope

    def __repr__(self) -> str:
        return f"<function {self.name}>"


@dataclass(eq=False, repr=False)
class Method:
    """`x.f`, waiting for the other arguments."""

    function: Value
    receiver: Value

    def __repr__(self) -> str:
        return "<method>"


class MissingData(DataError):
    """A program used an input that it was not given."""


@dataclass(frozen=True)
class Absent:
    """Stands where data was not given. Only using it is an error."""

    message: str
    hint: str | None = None

    def error(self) -> Error:
        return MissingData(self.message, hint=self.hint)


class Weights(dict[Value, Value]):
    """A level of a `weights` input, where a missing key is the data's fault."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def __missing__(self, key: Value) -> Value:
        given = [str(name) for name in self]
        hint = nearest(str(key), given) or f"{self.prefix} has {', '.join(given[:12])}"
        raise DataError(f"the given weights have no {self.prefix}.{key}", hint=hint)


class WeightList(list[Value]):
    """Such a level whose keys are whole numbers."""

    def __init__(self, level: Weights) -> None:
        self.prefix = level.prefix
        # Gaps are usual: PyTorch also numbers the layers that have no weights.
        self += [level.get(str(i)) or self.absent(i) for i in range(max(map(int, level)) + 1)]

    def absent(self, index: int) -> Absent:
        return Absent(f"the given weights have no {self.prefix}.{index}")


def present(value: Value) -> Value:
    if isinstance(value, Absent):
        raise value.error()
    return value


def is_number(value: Value) -> bool:
    return type(value) in (int, float, bool)


def shown(value: Value) -> str:
    """A few words for a value in a message."""
    if isinstance(present(value), Node):
        return describe(value.dtype, value.shape)
    if isinstance(value, DType):
        return f"the type {value.name}"
    if isinstance(value, list | tuple | dict):
        kind = "list" if isinstance(value, list) else "tuple" if isinstance(value, tuple) else "dict"
        return f"a {kind} of {len(value)}"
    if isinstance(value, slice):
        return "a slice"
    text = repr(value)
    return text if len(text) <= 40 else f"{text[:37]}..."


def expected(what: str, value: Value, hint: str | None = None) -> ProgramError:
    return ProgramError(f"expected {what}, not {shown(value)}", hint=hint)
