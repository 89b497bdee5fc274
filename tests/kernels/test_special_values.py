"""Drivers reason about the range of abs(x) or x * x, and may then fold away what handles NaN and infinity."""

import numpy as np
import pytest

import tpx

FUNCTIONS = [
    "exp",
    "expm1",
    "log",
    "log2",
    "log1p",
    "sqrt",
    "rsqrt",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "tanh",
    "erf",
    "sigmoid",
    "softplus",
    "gelu",
    "silu",
    "relu",
    "sign",
]
OUTER = [f"{name}({{}})" for name in FUNCTIONS]
OUTER += ["maximum({}, 0)", "minimum({}, 0)", "clip({}, -1, 1)", "f32(i32({}))", "f32(f16({}))", "1 / {}"]
OUTER += ["{} ** 1.5", "2 ** {}", "{} % 2", "f32({} <= 0)", "f32({} >= 0)", "{} * 0"]


@pytest.mark.parametrize("inner", ["abs(x)", "-abs(x)", "x * x", "-relu(x)", "tanh(x)"])
def test_nan_and_infinity_survive_compositions(inner, vulkan):
    expressions = [outer.format(f"({inner})") for outer in OUTER]
    text = f"x: f32[4]\noutput({', '.join(expressions)})"
    x = np.array([np.nan, -np.nan, np.inf, -np.inf], np.float32)
    actual, expected = (list(tpx.loads(text, device=device)(x=x).values()) for device in (vulkan, "cpu"))
    # Where a zero decides an infinity's sign, that sign is open.
    pairs = zip(expressions, np.abs(actual), np.abs(expected), strict=True)
    assert [(name, a) for name, a, e in pairs if not np.allclose(a, e, rtol=1e-5, equal_nan=True)] == []
