"""The record that describes a primitive, and the table of all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tpx.ir.node import Node

# (gradient of the result, the result, *operands) -> the gradient of each operand, or None where it has none.
type GradientRule = Callable[..., Sequence[Node | None]]


@dataclass(frozen=True)
class Primitive:
    numpy: Callable[..., Any]  # (node, *operand arrays) -> array
    gradient: GradientRule | None = None
    # Elementwise primitives only: an expression over {0}, {1}, ... for each GLSL type of the last operand.
    glsl: dict[str, str] = field(default_factory=dict)
    cost: int = 0  # machine instructions for one element, roughly
    rough: str = ""  # quicker GLSL for floats, which is as accurate as f16


PRIMITIVES: dict[str, Primitive] = {}
