"""Functions of each element, and conversions."""

import math
from collections.abc import Callable

import numpy as np

from tpx.dtypes import BOOL, F32, FLOATS, I32, DType
from tpx.ir.elementwise import REAL_FUNCTIONS
from tpx.ir.node import Node, Operand, apply, broadcast, broadcast_shapes, cast, where
from tpx.ir.sources import alias
from tpx.ir.table import PRIMITIVES
from tpx.lang import plain
from tpx.lang.arguments import Term
from tpx.lang.instructions.arithmetic import all_plain, div, maximum, minimum, mul
from tpx.lang.operands import converted, promoted, real_type, with_type
from tpx.lang.registry import instruction
from tpx.lang.values import Value

GROUP = "functions"


def real_function(op: str, *operands: Operand) -> Value:
    """A primitive on floats. Plain numbers give a plain number, in double precision."""
    if not all_plain(*operands):
        return apply(op, *with_type(real_type(*operands), *operands))
    with np.errstate(all="ignore"):
        return float(PRIMITIVES[op].numpy(None, *(np.asarray(plain.float_(x)) for x in operands)))


def in_f32(x: Node, compute: Callable[[Node], Node]) -> Node:
    """A real composition, rounded once at its end."""
    return cast(compute(cast(x, F32)), real_type(x))


def _real(op: str, doc: str) -> None:
    @instruction(GROUP, op, doc)
    def function(x: Term) -> Value:
        return real_function(op, x)


for _op, _doc in REAL_FUNCTIONS.items():
    _real(_op, _doc)


@instruction(GROUP)
def atan2(y: Term, x: Term) -> Value:
    """The angle of the point (x, y), from -pi to pi."""
    return real_function("atan2", y, x)


@instruction(GROUP)
def log10(x: Term) -> Value:
    """The logarithm to base 10."""
    if not isinstance(x, Node):
        return math.log10(x) if x > 0 else real_function("log", x)
    return in_f32(x, lambda x: apply("log2", x) * math.log10(2))


@instruction(GROUP)
def square(x: Term) -> Value:
    """`x * x`."""
    return mul(x, x)


@instruction(GROUP)
def abs_(x: Term) -> Operand:
    """The absolute value."""
    return apply("abs", x) if isinstance(x, Node) else abs(x)


@instruction(GROUP)
def sign(x: Term) -> Operand:
    """-1, 0 or 1; NaN for NaN."""
    if isinstance(x, Node):
        return apply("sign", cast(x, I32) if x.dtype == BOOL else x)
    return real_function("sign", x) if isinstance(x, float) else (x > 0) - (x < 0)


def _to_whole(op: str, on_plain: Callable[[float], int], x: Operand) -> Operand:
    if isinstance(x, Node):
        return apply(op, x) if x.dtype in FLOATS else x
    return on_plain(x) if isinstance(x, int) or math.isfinite(x) else x


@instruction(GROUP)
def floor(x: Term) -> Operand:
    """The nearest whole number at or below `x`. A plain number gives a plain integer."""
    return _to_whole("floor", math.floor, x)


@instruction(GROUP)
def ceil(x: Term) -> Operand:
    """The nearest whole number at or above `x`."""
    return _to_whole("ceil", math.ceil, x)


@instruction(GROUP)
def round_(x: Term, decimals: int = 0) -> Value:
    """The nearest number with that many decimals; halves go to even."""
    if decimals == 0 or (decimals > 0 and isinstance(x, Node) and x.dtype not in FLOATS):
        return _to_whole("round", round, x)
    decimals = max(-38, min(decimals, 38))
    if not isinstance(x, Node):
        return round(x, decimals)
    there, back = (mul, div) if decimals > 0 else (div, mul)
    scale = 10.0 ** abs(decimals)
    return cast(back(apply("round", there(cast(x, F32), scale)), scale), x.dtype)


@instruction(GROUP)
def clip(x: Term, min: Term | None = None, max: Term | None = None) -> Value:
    """`x` held from `min` to `max`. Either may be left out."""
    if all_plain(x, min, max):
        x = x if min is None else maximum(x, min)
        return x if max is None else minimum(x, max)
    operands = promoted(x, *(bound for bound in (min, max) if bound is not None))
    shape = broadcast_shapes(*(operand.shape for operand in operands))
    result, *bounds = (broadcast(operand, shape) for operand in operands)
    for op, bound in (("maximum", min), ("minimum", max)):
        if bound is not None:
            result = _bounded(op, result, bounds.pop(0))
    return result


def _bounded(op: str, x: Node, bound: Node) -> Node:
    """As the primitive, but at a tie the whole gradient goes to `x`, as in PyTorch's `clamp`."""

    def rule(g: Node, y: Node, x: Node, bound: Node) -> tuple[Node, Node]:
        passes = x >= bound if op == "maximum" else x <= bound
        return where(passes, g, 0), where(passes, 0, g)

    return alias(apply(op, x, bound), [x, bound], rule)


@instruction(GROUP)
def relu(x: Term) -> Value:
    """`maximum(x, 0)`, with the gradient 0 at 0."""
    if not isinstance(x, Node):
        return maximum(x, type(x)(0))
    return x if x.dtype == BOOL else apply("relu", x)


@instruction(GROUP)
def leaky_relu(x: Term, negative_slope: Term = 0.01) -> Value:
    """`x` where it is positive, and `x * negative_slope` elsewhere."""
    if all_plain(x, negative_slope):
        return mul(x, 1.0 if x > 0 else negative_slope)
    y, slope = with_type(real_type(x, negative_slope), x, negative_slope)
    return where(y > 0, y, y * slope)


@instruction(GROUP)
def silu(x: Term) -> Value:
    """`x * sigmoid(x)`."""
    if not isinstance(x, Node):
        return mul(x, real_function("sigmoid", x))
    return in_f32(x, lambda x: x * apply("sigmoid", x))


def _conversion(dtype: DType, doc: str) -> None:
    @instruction(GROUP, dtype.name, doc)
    def function(x: Value) -> Node:
        return converted(x, dtype)


_conversion(DType.f32, "Convert to 32-bit floats.")
_conversion(DType.f16, "Convert to 16-bit floats, rounding to nearest even.")
_conversion(DType.i32, "Convert to 32-bit integers: toward zero, saturating, NaN as 0.")
_conversion(DType.u8, "Convert to bytes: toward zero, saturating, NaN as 0.")
_conversion(DType.bool, "Whether each element is nonzero.")


@instruction(GROUP)
def astype(x: Value, dtype: DType) -> Node:
    """Convert to `dtype`, as `f32(x)` and the like do."""
    return converted(x, dtype)
