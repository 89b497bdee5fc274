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


def test_four_angles_at_once_are_as_accurate_as_one(wide):
    generator = np.random.default_rng(0)
    x = (generator.standard_normal(1 << 15) * 10 ** generator.uniform(-2, 9, 1 << 15)).astype(np.float32)
    x[[5, 10, 99]] = np.inf, np.nan, 3e38
    with tpx.loads("x: f32[n]\noutput(s=sin(x), c=cos(x))", device=wide).compile(x=x) as run:
        run.process()
        assert "tpx_sin4(" in run.executor.plan.kernels[0].glsl
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(run.get_output("s"), np.sin(x.astype(float)), rtol=0, atol=3e-7)
            np.testing.assert_allclose(run.get_output("c"), np.cos(x.astype(float)), rtol=0, atol=3e-7)


def test_sorting_keeps_each_element_to_the_bit(vulkan):
    x = np.array([0.0, np.nan, -0.0, -np.inf, -np.nan, 2e-38, 0.0, -3, np.inf, -0.0], np.float32)
    up, down = tpx.loads("x: f32[n]\noutput(sort(x), sort(x, descending=True))", vulkan)(x=x).values()
    assert up.tobytes() == x[[3, 7, 0, 2, 6, 9, 5, 8, 1, 4]].tobytes()
    assert down.tobytes() == x[[1, 4, 8, 5, 0, 2, 6, 9, 7, 3]].tobytes()


@pytest.mark.parametrize(
    "zeros",
    [
        "pad(pad(x, ((0, 0), (0, 3))), ((1, 1), (0, 0)))",
        "where(k[:, None] > 0, pad(x, ((0, 2), (0, 3))), 0)",
        "-abs(pad(x, ((0, 2), (0, 3))))",
        "pad(x, ((0, 2), (0, 3)), 1) - 1",
        "f32(arange(4) % 2) + zeros((m, 1))",
    ],
)
def test_a_zero_that_the_driver_can_work_out_still_makes_nan(zeros, wide):
    """A thread takes a whole row, so the kernel's text shows which of its elements are zero."""
    rows = 1 << 14
    text = f"x: f32[n, 1]\nk: f32[m]\nw: f32[m, 4]\noutput(y=w * ({zeros}))"
    inputs = {"x": np.ones((rows - 2, 1)), "k": np.ones(rows), "w": np.full((rows, 4), np.inf)}
    actual, expected = (tpx.loads(text, device=device)(inputs)["y"] for device in (wide, "cpu"))
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(actual, expected)
