"""The table of primitives, complete: importing each family registers its records."""

from tpx.ir import contraction, elementwise, indexing, movement, reduction, sampling, sources  # noqa: F401
from tpx.ir.primitive import PRIMITIVES

__all__ = ["ELEMENTWISE", "PRIMITIVES"]

ELEMENTWISE = frozenset(name for name, primitive in PRIMITIVES.items() if primitive.glsl)
