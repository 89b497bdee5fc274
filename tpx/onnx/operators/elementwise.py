"""Arithmetic, comparisons, activations and conversions."""

import string

import numpy as np

from tpx.dtypes import BOOL, FLOATS, I32, U8
from tpx.onnx.call import Call, rule
from tpx.onnx.elements import UnsupportedError, dtype_of, numpy_of, wrapped

# Numbers stand for the inputs, and words for the attributes.
_SAME_NAME = (
    "Acos Asin Atan Ceil Cos Erf Exp Expm1 Floor Log1p Relu Round Sigmoid Sign Sin Softplus Sqrt Tan Tanh"
)
FORMULAS = {name: f"{name.lower()}({{0}})" for name in _SAME_NAME.split()} | {
    "Abs": "abs({0})",
    "Add": "{0} + {1}",
    "And": "{0} & {1}",
    "BitwiseAnd": "{0} & {1}",
    "BitwiseNot": "~{0}",
    "BitwiseOr": "{0} | {1}",
    "BitwiseXor": "{0} ^ {1}",
    "Elu": "where({0} < 0, {alpha} * expm1({0}), {0})",
    "Equal": "{0} == {1}",
    "Greater": "{0} > {1}",
    "GreaterOrEqual": "{0} >= {1}",
    "HardSigmoid": "clip({alpha} * {0} + {beta}, 0, 1)",
    "HardSwish": "{0} * clip({0} / 6 + 0.5, 0, 1)",
    "IsNaN": "isnan({0})",
    "LeakyRelu": "leaky_relu({0}, {alpha})",
    "Less": "{0} < {1}",
    "LessOrEqual": "{0} <= {1}",
    "Mul": "{0} * {1}",
    "Neg": "-{0}",
    "Not": "~{0}",
    "Or": "{0} | {1}",
    "PRelu": "where({0} < 0, {0} * {1}, {0})",
    "Reciprocal": "1 / {0}",
    "Selu": "{gamma} * where({0} > 0, {0}, {alpha} * expm1({0}))",
    "Softsign": "{0} / (1 + abs({0}))",
    "Sub": "{0} - {1}",
    "ThresholdedRelu": "where({0} > {alpha}, {0}, 0)",
    "Where": "where({0}, {1}, {2})",
    "Xor": "{0} ^ {1}",
}
_OVERFLOWING = ("Abs", "Add", "BitwiseNot", "Mul", "Neg", "Sub")


@rule(*FORMULAS)
def _formula(call: Call) -> str:
    formula = FORMULAS[call.operator]
    fields = {field for _, field, _, _ in string.Formatter().parse(formula) if field and field.isalpha()}
    text = formula.format(*call.operands(), **{name: call.attribute(name) for name in fields})
    return wrapped(text, call.elements[0]) if call.operator in _OVERFLOWING else text


@rule("Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
def _hyperbolic(call: Call) -> str:
    return call.typed(f"{call.operator.lower()}_of({call.wide()})")


@rule("Gelu")
def _gelu(call: Call) -> str:
    return f"{'gelu' if call.choice('approximate', 'none', 'tanh') == 'none' else 'gelu_tanh'}({call.x()})"


@rule("IsInf")
def _is_infinite(call: Call) -> str:
    x, signs = call.x(), (call.attribute("detect_negative"), call.attribute("detect_positive"))
    if all(signs) or not any(signs):
        return f"isinf({x})" if all(signs) else f"zeros_like({x}, dtype=bool)"
    return f"{x} == {'-inf' if signs[0] else 'inf'}"


@rule("Div")
def _divide(call: Call) -> str:
    a, b = call.operands()
    if call.dtype() == I32:
        return wrapped(f"quotient({a}, {b})", call.elements[0])
    return f"{a} {'//' if call.dtype() == U8 else '/'} {b}"


@rule("Mod")
def _modulo(call: Call) -> str:
    a, b = call.operands()
    return f"remainder({call.x()}, {b})" if call.attribute("fmod") and call.dtype() != U8 else f"{a} % {b}"


@rule("Pow")
def _power(call: Call) -> str:
    exponent = call.value(1).numbers
    if exponent is not None and exponent.ndim == 0 and call.dtype() in FLOATS:
        return f"{call.x()} ** {call.script.number(call.value(1))}"
    if call.dtype() not in FLOATS:
        return f"integer_power({call.x()}, {call.x(1)})"
    if call.dtype() != call.dtype(1):
        return call.typed(f"pow({call.x()}, f32({call.x(1)}))")
    return f"pow({call.x()}, {call.x(1)})"


@rule("BitShift")
def _shift(call: Call) -> str:
    name, element = f"shifted_{call.choice('direction', 'LEFT', 'RIGHT').lower()}", call.elements[0]
    if numpy_of(element).itemsize > 4:
        raise UnsupportedError("shifts of 64 bits are not supported")
    text = f"{name}(i32({call.x()}), i32({call.x(1)}))"
    return f"u8({text} & 255)" if call.dtype() == U8 else wrapped(text, element)


@rule("Min", "Max")
def _extreme(call: Call) -> str:
    text, *others = call.operands()
    for at, other in enumerate(others):
        text = f"{call.operator.lower()}imum({call.let(text) if at else text}, {other})"
    return text


@rule("Sum", "Mean")
def _sum(call: Call) -> str:
    total = " + ".join(call.operands())
    return total if call.operator == "Sum" else f"({total}) / {len(call.inputs)}"


@rule("Clip")
def _clip(call: Call) -> str:
    bounds = []
    for at, name in ((1, "min"), (2, "max")):
        if call.has(at):
            bounds.append(call.operands(0, at)[1])
        else:
            given = any(attribute.name == name for attribute in call.node.attribute)
            bounds.append(str(call.attribute(name) if given else None))
    return f"clip({call.x()}, {bounds[0]}, {bounds[1]})"


@rule("Cast", "CastLike")
def _cast(call: Call) -> str:
    call.ignore("to", 1)
    x, source, element = call.x(), call.dtype(), call.elements[0]
    target = dtype_of(element)
    if source not in (BOOL, *FLOATS) and not np.can_cast(numpy_of(call.value().element), numpy_of(element)):
        x = f"{x} & 255" if target == U8 else wrapped(f"i32({x})" if source == U8 else x, element)
    return x if source == target else f"{target}({x})"


@rule("Dropout")
def _dropout(call: Call) -> list[str]:
    if call.has(2) and call.ints(2)[0] and (not call.has(1) or call.terms(1) != [0]):
        raise UnsupportedError("training mode is not supported")
    call.ignore("ratio", "is_test", 1)
    return [call.x(), f"ones_like({call.x()}, dtype={dtype_of(call.elements[-1])})"]


def _per_axis(call: Call, at: int) -> str:
    """A quantiser's scale or zero point, ready to broadcast against its input."""
    if not call.has(at):
        return "0"
    axis, block = call.attribute("axis", 1), call.attribute("block_size", 0)
    return f"quantiser_part({call.x(at)}, {call.x()}, {axis}, {block})"


@rule("DequantizeLinear")
def _dequantise(call: Call) -> str:
    call.ignore("output_dtype")
    return call.typed(f"f32(i32({call.x()}) - {_per_axis(call, 2)}) * {_per_axis(call, 1)}")


@rule("QuantizeLinear")
def _quantise(call: Call) -> str:
    call.ignore("output_dtype")
    limits, scale = np.iinfo(numpy_of(call.elements[0])), _per_axis(call, 1)
    return call.typed(
        f"clip(round(f32({call.x()}) / {scale}) + {_per_axis(call, 2)}, {limits.min}, {limits.max})"
    )
