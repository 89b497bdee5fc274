"""Elementwise primitives: one record each, with its NumPy meaning, GLSL and gradient.

Functions spelt `tpx_*` are in shaders/maths/.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tpx.dtypes import FLOATS, I32, U8, Array
from tpx.ir import special
from tpx.ir.node import Node, apply, cast, where
from tpx.ir.primitive import PRIMITIVES, GradientRule, Primitive

REAL_FUNCTIONS: dict[str, str] = {}  # of one operand, each with its line in the manual
UFUNCS: dict[str, np.ufunc] = {}  # the meanings that NumPy has ready


def _define(
    name: str,
    numpy: Callable[..., Any],
    gradient: GradientRule | None = None,
    cost: int = 1,
    every: str | None = None,
    **glsl: str,
) -> None:
    """`every` is the GLSL for the types that `glsl` does not name."""
    common = dict.fromkeys(("float", "int", "bool"), every) if every else {}
    PRIMITIVES[name] = Primitive(lambda _, *arrays: numpy(*arrays), gradient, common | glsl, cost)
    if isinstance(numpy, np.ufunc):
        UFUNCS[name] = numpy


def _function(
    name: str,
    manual: str,
    numpy: Callable[..., Any],
    cost: int,
    slope: Callable[[Node, Node], Node],
    glsl: str = "",
    rough: str = "",
) -> None:
    """A real function, which is an instruction too. Its derivative is `slope(x, y)`."""
    _define(name, numpy, lambda g, y, x: (g * slope(x, y),), cost, float=glsl or f"tpx_{name}({{0}})")
    PRIMITIVES[name] = replace(PRIMITIVES[name], rough=rough)
    REAL_FUNCTIONS[name] = manual


def _extreme_gradient(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    """Ties share the gradient, as in PyTorch."""
    share = where(apply("equal", a, b), g * 0.5, g)
    return where(apply("equal", a, y), share, 0), where(apply("equal", b, y), share, 0)


def _pow_gradient(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    # The zero cases are replaced before the singular function, so that second derivatives stay finite.
    by_base = b * apply("pow", a, where(apply("equal", b, 0), 1, b - 1))
    by_exponent = y * apply("log", where(apply("equal", a, 0) & (b >= 0), 1, a))
    return g * by_base, g * by_exponent


def _atan2_gradient(g: Node, _: Node, a: Node, b: Node) -> tuple[Node, Node]:
    scaled = g / (a * a + b * b)
    return scaled * b, -scaled * a


def _gelu_slope(x: Node, _: Node) -> Node:
    density = apply("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return apply("erf", x * math.sqrt(0.5)) * 0.5 + 0.5 + x * density


def _convert(node: Node, x: Array) -> Array:
    if node.dtype in (U8, I32) and x.dtype.kind in "fi":
        limits = np.iinfo(node.dtype.numpy)
        return np.asarray(np.clip(np.nan_to_num(x.astype(np.float64)), limits.min, limits.max))
    return x  # the evaluator converts every result to its node's type


_define("add", np.add, lambda g, y, a, b: (g, g), every="{0} + {1}", bool="{0} || {1}")
_define("sub", np.subtract, lambda g, y, a, b: (g, -g), every="{0} - {1}")
_define("mul", np.multiply, lambda g, y, a, b: (g * b, g * a), every="{0} * {1}", bool="{0} && {1}")
_define("neg", np.negative, lambda g, y, x: (-g,), every="-{0}")
_define("div", np.divide, lambda g, y, a, b: (g / b, -(g / b) * y), 10, float="tpx_div({0}, {1})")
_define("floordiv", np.floor_divide, None, 45, "tpx_floordiv({0}, {1})")
_define("mod", np.mod, lambda g, y, a, b: (g, -g * (a // b)), 45, "tpx_mod({0}, {1})")
_define("pow", special.power, _pow_gradient, 85, "tpx_pow({0}, {1})")
_define("abs", np.abs, lambda g, y, x: (g * apply("sign", x),), every="abs({0})", bool="{0}")
_define("sign", np.sign, None, 3, float="tpx_sign({0})", int="sign({0})")
_define(
    "minimum", np.minimum, _extreme_gradient, 3,
    float="tpx_minimum({0}, {1})", int="min({0}, {1})", bool="{0} && {1}",
)  # fmt: skip
_define(
    "maximum", np.maximum, _extreme_gradient, 3,
    float="tpx_maximum({0}, {1})", int="max({0}, {1})", bool="{0} || {1}",
)  # fmt: skip
_define(
    "relu", lambda x: np.maximum(x, 0), lambda g, y, x: (where(y > 0, g, 0),), 2,
    float="tpx_relu({0})", int="max({0}, 0)",
)  # fmt: skip

_define("equal", np.equal, every="{0} == {1}")
_define("not_equal", np.not_equal, every="!({0} == {1})")
_define("less", np.less, every="{0} < {1}", bool="!{0} && {1}")
_define("less_equal", np.less_equal, every="{0} <= {1}", bool="!{0} || {1}")
_define("isnan", np.isnan, every="false", float="tpx_isnan({0})")
_define("isinf", np.isinf, every="false", float="tpx_isinf({0})")
_define("where", np.where, lambda g, y, c, a, b: (None, where(c, g, 0), where(c, 0, g)), 1, "{0} ? {1} : {2}")

_define("and", np.bitwise_and, int="{0} & {1}", bool="{0} && {1}")
_define("or", np.bitwise_or, int="{0} | {1}", bool="{0} || {1}")
_define("xor", np.bitwise_xor, int="{0} ^ {1}", bool="{0} != {1}")
_define("not", np.invert, int="~{0}", bool="!{0}")
_define("shift_left", np.left_shift, int="uint({1}) < 32u ? {0} << ({1} & 31) : 0")
_define("shift_right", np.right_shift, int="{0} >> min(uint({1}), 31u)")

_define("floor", np.floor, float="floor({0})")
_define("ceil", np.ceil, float="ceil({0})")
_define("round", np.rint, float="roundEven({0})")
_define("atan2", np.arctan2, _atan2_gradient, 35, float="tpx_atan2({0}, {1})")
_function("exp", "e to the power of `x`.", np.exp, 16, lambda x, y: y, rough="exp({0})")
_function("expm1", "`exp(x) - 1`, accurate near 0.", np.expm1, 30, lambda x, y: y + 1)
_function("log", "The natural logarithm.", np.log, 22, lambda x, y: 1 / x)
_function("log2", "The logarithm to base 2.", np.log2, 22, lambda x, y: 1 / math.log(2) / x)
_function("log1p", "`log(1 + x)`, accurate near 0.", np.log1p, 28, lambda x, y: 1 / (x + 1))
_function("sqrt", "The square root.", np.sqrt, 8, lambda x, y: 0.5 / y)
_function("rsqrt", "`1 / sqrt(x)`.", lambda x: 1 / np.sqrt(x), 2, lambda x, y: y * y * y * -0.5)
_function("sin", "The sine of radians.", np.sin, 15, lambda x, y: apply("cos", x), rough="sin({0})")
_function("cos", "The cosine of radians.", np.cos, 15, lambda x, y: -apply("sin", x), rough="cos({0})")
_function("tan", "The tangent of radians.", np.tan, 65, lambda x, y: y * y + 1)
_function("asin", "The inverse sine.", np.arcsin, 25, lambda x, y: apply("rsqrt", (1 - x) * (1 + x)))
_function("acos", "The inverse cosine.", np.arccos, 28, lambda x, y: -apply("rsqrt", (1 - x) * (1 + x)))
_function("atan", "The inverse tangent.", np.arctan, 35, lambda x, y: 1 / (x * x + 1))
_function("tanh", "The hyperbolic tangent.", np.tanh, 23, lambda x, y: 1 - y * y, rough="tpx_rough_tanh({0})")
_function(
    "erf",
    "The error function.",
    special.erf,
    22,
    lambda x, y: apply("exp", -(x * x)) * (2 / math.sqrt(math.pi)),
)
_function(
    "sigmoid",
    "`1 / (1 + exp(-x))`.",
    special.sigmoid,
    23,
    lambda x, y: y * (1 - y),
    rough="tpx_rough_sigmoid({0})",
)
_function(
    "softplus",
    "`log(1 + exp(x))`, without overflow.",
    lambda x: np.logaddexp(x, 0),
    26,
    lambda x, y: apply("sigmoid", x),
)
_function("gelu", "`x * (1 + erf(x / sqrt(2))) / 2`.", special.gelu, 14, _gelu_slope)

# 32 random bits from six i32: block, call, iteration, run, seed, and which of the block's four words.
_define("random_bits", special.philox, cost=35, int="tpx_philox({0}, {1}, {2}, {3}, {4}, {5})")
# The upper half of the unsigned 64-bit product, which maps random bits to a range.
_define("mul_high", special.mul_high, int="tpx_mul_high({0}, {1})")
# Two f32, rounded to f16, as the lower and the upper half of an i32.
_define("pack_halves", special.pack_halves, float="int(packHalf2x16(vec2({0}, {1})))")

# The GLSL of conversions depends on both types; tpx.kernels.scalars has it.
PRIMITIVES["cast"] = Primitive(
    _convert, lambda g, y, x: (cast(g, x.dtype) if x.dtype in FLOATS else None,), {"any": ""}, 1
)
PRIMITIVES["bitcast"] = Primitive(
    lambda node, x: x.astype(node.args[0].dtype.numpy).view(node.dtype.numpy),
    glsl={"float": "floatBitsToInt({0})", "int": "intBitsToFloat({0})"},
)
