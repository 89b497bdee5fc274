"""The maths library against float64, over each function's whole domain."""

import itertools
import math
import os

import numpy as np
import pytest

import tpx
from tpx.devices import VulkanDevice
from tpx.ir import special
from tpx.kernels import glsl

SAMPLES = int(os.environ.get("TPX_MATHS_SAMPLES", 1 << 16))
TINY, LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
LANDMARKS = [
    0,
    TINY,
    2**-24,
    0.25,
    0.5,
    0.5**0.5,
    1,
    2**0.5,
    2,
    3,
    4,
    10,
    16000,
    80,
    87.33654,
    88.72283,
    2**24,
]
LANDMARKS += [2**31, 2**64, 2**126, LARGEST, math.pi / 4, math.pi / 2, math.pi, 1e6, 13.24, 65504, 65520]
# The floats that come closest to a multiple of pi / 2.
LANDMARKS += [16367173 * 2.0**72, 16573937 * 2.0**-16, 10741887 * 2.0**11]

UNARY = {
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log2": np.log2, "log1p": np.log1p, "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x), "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin,
    "acos": np.arccos, "atan": np.arctan, "tanh": np.tanh, "erf": special.erf, "sigmoid": special.sigmoid,
    "softplus": lambda x: np.logaddexp(x, 0), "gelu": special.gelu, "silu": lambda x: x * special.sigmoid(x),
    "relu": lambda x: np.maximum(x, 0), "sign": np.sign, "floor": np.floor, "ceil": np.ceil, "round": np.rint,
}  # fmt: skip
BINARY = {
    "div": np.divide,
    "pow": np.power,
    "atan2": np.arctan2,
    "minimum": np.minimum,
    "maximum": np.maximum,
}
RELATIVE = dict.fromkeys(("pow", "gelu", "silu", "softplus"), 1e-5)
ABSOLUTE = {"sin": 3e-7, "cos": 3e-7, "gelu": 3e-7, "silu": 1e-35}


def normal(values):
    """As float32, without subnormals, which may count as zero."""
    with np.errstate(all="ignore"):
        values = np.asarray(values).astype(np.float32)
        return np.where(np.abs(values) < TINY, np.copysign(np.float32(0), values), values)


def landmarks(neighbours):
    bits = np.float32(LANDMARKS).view(np.int32)[:, None] + np.arange(
        -neighbours, neighbours + 1, dtype=np.int32
    )
    values = np.append(bits.view(np.float32), np.float32([np.inf, np.nan]))
    return normal(np.concatenate([values, -values]))


def spread(seed):
    """Equal shares of every float, and of the ranges in which functions bend."""
    generator = np.random.default_rng(seed)
    parts = [generator.integers(0, 2**32, SAMPLES, np.uint32).view(np.float32)]
    parts += [np.float32(generator.uniform(-end, end, SAMPLES)) for end in (1, 2, 6, 100, 20000)]
    return normal(np.concatenate(parts))


def pairs():
    corners = np.array(list(itertools.product(landmarks(0), repeat=2))).T
    x, y = spread(1), spread(2)
    mixed = np.random.default_rng(3).permutation(y)
    return np.concatenate([corners[0], x, x]), np.concatenate([corners[1], y, mixed])


def evaluate(device, expression, **inputs):
    types = {"float32": "f32", "int32": "i32"}
    declarations = "".join(f"{name}: {types[array.dtype.name]}[n]\n" for name, array in inputs.items())
    return tpx.loads(f"{declarations}output(result={expression})", device=device)(inputs)["result"]


def assert_accurate(name, actual, function, *inputs):
    with np.errstate(all="ignore"):
        wanted = function(*(x.astype(np.float64) for x in inputs))
        place = np.ldexp(1.0, np.frexp(wanted)[1] - 24) * (wanted != 0)
        allowed = RELATIVE[name] * np.abs(wanted) if name in RELATIVE else 4 * place
        allowed = np.maximum(allowed, ABSOLUTE.get(name, 0))
        share = np.nan_to_num(np.abs(actual - wanted) / allowed, nan=np.inf)
        share[(actual == wanted.astype(np.float32)) | (np.isnan(actual) & np.isnan(wanted))] = 0
        share[(np.abs(wanted) < TINY) & (np.abs(actual) <= TINY)] = 0
    worst = share.argmax()
    report = (
        f"{name}({', '.join(str(x[worst]) for x in inputs)}) is {actual[worst]!s} for {wanted[worst]}: "
        f"{share[worst]:.3g} of the allowed error; {(share > 1).sum()} of {share.size} fail"
    )
    print(report)
    assert share[worst] <= 1, report


def assert_equal(actual, wanted, *inputs):
    wrong = np.flatnonzero((actual != wanted) & ((actual == actual) | (wanted == wanted)))
    cases = [f"{[str(x[i]) for x in inputs]} gives {actual[i]!s} for {wanted[i]!s}" for i in wrong[:5]]
    assert not cases, f"{wrong.size} of {actual.size} differ: {cases}"


# Rounds once, but for rare ties and near underflow.
FUSED_FMA = """
float fused_fma(float a, float b, float c) {
    uint mask = 0xfffff000u;
    float scale = abs(c) > 1e30 ? 0.25 : abs(c) + abs(a * b) < 1e-20 && abs(a) < 1e18 ? 1073741824.0 : 1.0;
    a *= scale, c *= scale;
    if (abs(a) < 1e-20) a *= 1073741824.0, b /= 1073741824.0;
    precise float a1 = uintBitsToFloat(floatBitsToUint(a) & mask), a2 = a - a1;
    precise float b1 = uintBitsToFloat(floatBitsToUint(b) & mask), b2 = b - b1;
    precise float product = a * b, product_lost = a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2;
    precise float sum = product + c, added = sum - product;
    precise float result = sum + ((product - (sum - added)) + (c - added) + product_lost);
    return (abs(result) < 3.4e38 && abs(product) > 1e-30 ? result : sum) / scale;
}
#define fma fused_fma
"""


@pytest.fixture(scope="module")
def other_fma(vulkan):
    return VulkanDevice(vulkan.adapter, vulkan.target._replace(fuses_fma=not vulkan.target.fuses_fma))


@pytest.fixture(params=["vulkan", "other_fma"])
def device(request, monkeypatch, vulkan, other_fma):
    """Both variants of the library run everywhere: a fused multiply-add is emulated if there is none."""
    device = vulkan if request.param == "vulkan" else other_fma
    if device is other_fma and device.target.fuses_fma:
        library = glsl._maths_for
        monkeypatch.setattr(glsl, "_maths_for", lambda code: FUSED_FMA + library(code))
    return device


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_argument(device, name):
    x = np.concatenate([landmarks(40), spread(0), normal(np.arange(20000) * (math.pi / 2))])
    assert_accurate(name, evaluate(device, f"{name}(x)", x=x), UNARY[name], x)


@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_arguments(device, name):
    x, y = pairs()
    assert_accurate(name, evaluate(device, f"{name}(x, y)", x=x, y=y), BINARY[name], x, y)


def test_powers_up_to_the_ends_of_the_range(device):
    x = np.abs(np.concatenate([spread(0), 1 + spread(1)[SAMPLES : 2 * SAMPLES] / 1000]))
    with np.errstate(all="ignore"):
        y = normal(np.random.default_rng(0).uniform(-128, 129, x.size) / np.log2(x))
    assert_accurate("pow", evaluate(device, "x ** y", x=x, y=y), np.power, x, y)


@pytest.mark.parametrize(("operator", "function"), [("//", np.floor_divide), ("%", np.mod)])
def test_float_floor_division_is_exact(device, operator, function):
    x, y = pairs()
    with np.errstate(all="ignore"):
        multiples = normal(
            y * np.random.default_rng(0).integers(-(2**24), 2**24, y.size) / 2 ** (np.arange(y.size) % 24)
        )
        x, y = np.concatenate([x, multiples, normal(y * np.rint(x))]), np.tile(y, 3)
        promised = ~(np.abs(x.astype(float) / y) >= 2**24) | np.isinf(x) | (y == 0)
        x, y = x[promised], y[promised]
        wanted = normal(function(x.astype(float), y.astype(float)))
    assert_equal(normal(evaluate(device, f"x {operator} y", x=x, y=y)), wanted, x, y)


def test_quotients_that_a_float_holds_are_exact(device):
    generator = np.random.default_rng(0)
    wanted, y = np.float32(generator.integers(1, 4096, (2, SAMPLES)))
    y = np.append(np.ldexp(y, generator.integers(-120, 100, SAMPLES)), np.float32([49, 255, 2e38]))
    wanted = np.append(wanted, np.float32([1, 1, 0.5]))
    assert_equal(evaluate(device, "x / y", x=wanted * y, y=y), wanted, wanted * y, y)


def test_bytes_over_255_round_as_in_numpy(device):
    x = np.arange(256, dtype=np.float32)
    assert_equal(evaluate(device, "x / 255", x=x), x / 255, x)


def test_roots_of_squares_are_exact(device):
    wanted = np.float32(np.outer(np.arange(4097), [2.0**-40, 1, 2.0**50]).ravel())
    assert_equal(evaluate(device, "sqrt(x)", x=wanted**2), wanted, wanted**2)


def test_powers_that_a_float_holds_are_exact(device):
    cases = [(a, b, a**b) for a in range(-300, 4097) for b in range(25) if abs(a**b) <= 2**24]
    cases += [(a * a, 0.5, a) for a in range(4097)] + [(2, b, 2.0**b) for b in range(-126, 128)]
    x, y, wanted = np.float32([*cases, (10, 10, 1e10)]).T
    assert_equal(evaluate(device, "x ** y", x=x, y=y), wanted, x, y)


def test_logarithms_of_powers_of_two_are_exact(device):
    wanted = np.arange(-126, 128, dtype=np.float32)
    assert_equal(evaluate(device, "log2(x)", x=2**wanted), wanted, wanted)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "sigmoid"])
def test_bounded_functions_reach_one_and_never_pass_it(device, name):
    peaks = np.float32(math.pi / 2).view(np.int32) + np.arange(-20000, 20000, dtype=np.int32)
    x = np.concatenate([peaks.view(np.float32), np.linspace(0, 20, SAMPLES, dtype=np.float32)])
    result = evaluate(device, f"{name}(x)", x=x)
    assert np.abs(result).max() == 1, x[np.abs(result).argmax()]
    assert name != "sin" or result[20000] == 1


@pytest.mark.parametrize(
    ("operator", "function"), [("//", np.floor_divide), ("%", np.mod), ("**", special.power)]
)
def test_integer_arithmetic(device, operator, function):
    corners = [*range(-9, 10), 31, 32, 2**31 - 1, -(2**31), 1 - 2**31]
    generator = np.random.default_rng(0)
    random = generator.integers(-(2**31), 2**31, (2, SAMPLES)) >> generator.integers(0, 31, (2, SAMPLES))
    x, y = np.int32(np.hstack([np.array(list(itertools.product(corners, repeat=2))).T, random]))
    with np.errstate(all="ignore"):
        assert_equal(evaluate(device, f"x {operator} y", x=x, y=y), function(x, y), x, y)


def test_conversion_to_f16_rounds_to_even(device):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate(
        [landmarks(40), spread(0), ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9)]
    )
    with np.errstate(all="ignore"):
        wanted = x.astype(np.float16)
    assert_equal(evaluate(device, "f32(f16(x))", x=x), wanted, x)
    assert_equal(evaluate(device, "f16(x)", x=x), wanted, x)


@pytest.mark.parametrize(("name", "low", "high"), [("i32", -(2**31), 2**31 - 1), ("u8", 0, 255)])
def test_conversion_to_integers_saturates(device, name, low, high):
    x = np.concatenate([landmarks(40), spread(0)])
    with np.errstate(all="ignore"):
        wanted = np.trunc(np.clip(np.nan_to_num(x.astype(float)), low, high))
    assert_equal(evaluate(device, f"{name}(x)", x=x), wanted, x)
