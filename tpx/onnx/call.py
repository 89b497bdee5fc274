"""One node of a model, as the rule for its operator sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from tpx.dtypes import F32, Array, DType
from tpx.errors import ProgramError
from tpx.onnx.elements import UnsupportedError, dtype_of
from tpx.onnx.script import Script
from tpx.onnx.values import Extents, NotKnownError, Term, Value

# An expression for each output, or for the only one.
type Rule = Callable[[Call], str | Sequence[str]]
RULES: dict[str, Rule] = {}

# These tune training, memory, or types that tpx refuses anyway.
HARMLESS = frozenset({"consumed_inputs", "momentum", "round_mode", "saturate", "seed", "stash_type"})


def rule[R: Rule](*operators: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(operators, function))
        return function

    return register


class Call:
    """It notes what the rule has read, so that no attribute or input of a later opset is silently dropped."""

    def __init__(
        self, node: onnx.NodeProto, schema: onnx.defs.OpSchema, inputs: list[Value | None], script: Script
    ) -> None:
        self.node, self.operator, self.version = node, node.op_type, schema.since_version
        self.script = script
        self.inputs = inputs
        self.elements: list[int] = []  # of the outputs, as ONNX infers them
        self.extents: Extents | None = None  # of the first output, from a rule that knows better
        self._schema = schema
        self._attributes = {attribute.name: attribute for attribute in node.attribute}
        self._unread: set[str | int] = {*self._attributes, *(i for i, x in enumerate(inputs) if x)}

    def attribute(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        declared = self._schema.attributes.get(name)
        found = self._attributes.get(name) or (declared.default_value if declared else None)
        if found is None or not found.type:
            return default
        value = onnx.helper.get_attribute_value(found)
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return float(str(np.float32(value))) if isinstance(value, float) else value

    def choice(self, name: str, *known: str) -> str:
        """A text attribute, which is one of these; by default, the first."""
        if (value := self.attribute(name) or known[0]) not in known:
            raise UnsupportedError(f"{name}={value!r} is not supported")
        return str(value)

    def has(self, at: int) -> bool:
        return at < len(self.inputs) and self.inputs[at] is not None

    def value(self, at: int = 0) -> Value:
        self._unread.discard(at)
        if at >= len(self.inputs) or (value := self.inputs[at]) is None:
            raise ProgramError(f"input {at} is missing")
        return value

    def values(self) -> list[Value]:
        return [self.value(at) for at in range(len(self.inputs))]

    def x(self, at: int = 0) -> str:
        """That input as a tensor; `None` if an optional one is left out."""
        return self.script.tensor(self.value(at)) if at == 0 or self.has(at) else "None"

    def operands(self, *places: int) -> list[str]:
        """Inputs of elementwise work: a scalar is a plain number where another input gives it its type."""
        values = [self.value(at) for at in places or range(len(self.inputs))]
        scalars = [value for value in values if value.known is not None and value.known.ndim == 0]
        typed = {value.element for value in values if value not in scalars}
        return [
            self.script.number(value)
            if value in scalars and value.element in typed
            else self.script.tensor(value)
            for value in values
        ]

    def known(self, at: int) -> Array:
        value = self.value(at)
        if value.known is None:
            raise NotKnownError(value.sources)
        return value.known

    def terms(self, at: int, attribute: str = "") -> list[Term]:
        """An input that is needed while compiling, or the attribute that it was in earlier opsets."""
        if self.has(at):
            return list(self.known(at).ravel().tolist())
        return list(np.ravel(self.attribute(attribute, [])).tolist())

    def ints(self, at: int, attribute: str = "") -> list[int]:
        """The same, where no symbolic extent will do."""
        terms = self.terms(at, attribute)
        if any(isinstance(term, str) for term in terms):
            raise NotKnownError(frozenset())
        return list(map(int, terms))

    def shape(self, at: int = 0) -> Extents:
        if (extents := self.value(at).extents) is None:
            raise UnsupportedError(f"the number of axes of {self.value(at).name!r} is not known")
        return extents

    def axis(self, axis: int, at: int = 0) -> int:
        """Counted from the front."""
        rank = len(self.shape(at))
        if not -rank <= axis < rank:
            raise ProgramError(f"axis {axis} is out of range for {rank} axes")
        return axis % rank

    def dtype(self, at: int = 0) -> DType:
        return dtype_of(self.value(at).element)

    def typed(self, expression: str) -> str:
        """Back in the output's type, from an instruction that widens everything but `f32`."""
        dtype = dtype_of(self.elements[0])
        return expression if dtype == F32 else f"{dtype}({expression})"

    def wide(self) -> str:
        """The first input as `f32`, for work of several steps that is rounded once."""
        return self.x() if self.dtype() == F32 else f"f32({self.x()})"

    def after(self, operator: str) -> Call | None:
        """The node that computed the first input, if it is of that operator."""
        producer = self.value().producer
        return producer if producer and producer.operator == operator else None

    def let(self, expression: str, name: str = "") -> str:
        return self.script.let(expression, name or f"{self.operator.lower()}_part")

    def ignore(self, *parts: str | int) -> None:
        self._unread.difference_update(parts)

    def require_all_read(self) -> None:
        for part in sorted(self._unread - HARMLESS, key=str):
            what = f"the attribute {part!r}" if isinstance(part, str) else f"input {part}"
            raise UnsupportedError(f"{what} is not supported")


def keywords(**options: tuple[Any, Any]) -> str:
    """`, name=value` for each pair of a value and its default that differ."""
    return "".join(f", {name}={value}" for name, (value, default) in options.items() if value != default)
