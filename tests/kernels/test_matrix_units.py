"""Cooperative-matrix kernels. Without a GPU, test_second_driver.py runs these."""

import numpy as np
import pytest

import tpx
from tests.kernels.nvidia_lanes import with_nvidia_lanes
from tests.kernels.test_shapes import CASES, program
from tests.oracle import assert_matches_float64, random_inputs
from tpx import cache
from tpx.compiler import lower_products
from tpx.kernels.candidates import candidates
from tpx.tuning.self_test import KINDS, passes

UNSUITED = {"vector product", "integer product", "strided convolution", "long product"}
PRODUCTS = [name for name in CASES if ("product" in name or "convolution" in name) and name not in UNSUITED]


@pytest.fixture(params=[*KINDS, "presplit"])
def kind(request):
    return request.param


@pytest.fixture
def device(kind, matrix_device, monkeypatch):
    return matrix_device if kind == "packed" else with_nvidia_lanes(matrix_device, monkeypatch)


def sort_of(tiling):
    return "presplit" if tiling.presplit == "ab" else tiling.kind


@pytest.fixture
def times(kind):
    """How to spell a matrix product for this kind of kernel."""
    return "conv1d({1}, {0}[..., None], padding=1)[:, 1:-1]".format if kind == "direct" else "{} @ {}".format


@pytest.fixture
def forced(device, kind, monkeypatch):
    """`forced(pick)` is the device, with every product that can on the tiling `pick(tilings)` of one kind."""
    usual, chosen, load = lower_products.likely_best, [], cache.load

    def force(pick):
        def choose(problem, target):
            tilings = [tiling for tiling in candidates(problem, target) if sort_of(tiling) == kind]
            chosen.extend(tilings)
            return pick(tilings) if tilings else usual(problem, target)

        monkeypatch.setattr(lower_products, "likely_best", choose)
        monkeypatch.setattr(cache, "load", lambda kind, key: None if kind == "plan" else load(kind, key))
        return device

    yield force
    assert chosen, "no product could use the matrix units"


def least_split(tilings):
    return min(tilings, key=lambda tiling: (tiling.splits, tiling))


def test_the_self_test_admits_the_device(device, kind):
    assert passes(device, kind.replace("presplit", "register"))


@pytest.mark.parametrize(
    "case",
    [pytest.param(name, marks=[pytest.mark.slow] * ("grad" in CASES[name][0])) for name in PRODUCTS],
)
def test_matches_float64(case, kind, request):
    if kind == "direct" and "convolution" not in case:
        pytest.skip("this kernel takes only convolutions")
    forced = request.getfixturevalue("forced")
    outputs, shapes = CASES[case]
    # Each case takes a different tiling.
    device = forced(lambda tilings: tilings[sum(case.encode()) % len(tilings)])
    assert_matches_float64(program(outputs, shapes), device, random_inputs(**shapes))


def spread(generator, shape, decades):
    return generator.standard_normal(shape) * 10 ** generator.uniform(-decades, decades, shape)


@pytest.mark.parametrize("decades", [0, 2, 3, 7, 18])
def test_keeps_the_bound_whatever_the_magnitudes(decades, forced, times):
    generator = np.random.default_rng(decades)
    a, b = (spread(generator, shape, decades).astype(np.float32) for shape in [(40, 256), (256, 48)])
    a[0], a[1], a[2], a[3] = 0, 1e20, 1e-20, 70000
    a[4, 0], a[39, 0], b[0], b[1:, 5] = 1e19, 1e7, 0, 0  # the largest element of a row meets only zeros
    text = f"a: f32[...]\nb: f32[...]\noutput(y={times('a', 'b.T')})"
    result = tpx.loads(text, device=forced(least_split))(a=a, b=b.T)["y"]
    exact, terms = a.astype(float) @ b, np.abs(a).astype(float) @ np.abs(b)
    representable = terms < 3e38
    assert (np.abs(result - exact) <= (8 + 4 * 16) * 2.0**-24 * terms + 1e-36)[representable].all()


@pytest.mark.parametrize("depth", [32, 96, 700])
def test_keeps_the_bound_where_tiny_elements_make_all_of_a_result(depth, kind, request, times):
    """Rows like a GELU's. One result meets only the tails, and some results cancel."""
    if depth < 64 and kind in ("packed", "direct"):
        pytest.skip("too short to pack")
    generator = np.random.default_rng(depth)
    a, b = generator.standard_normal((70, depth)), generator.standard_normal((depth, 96))
    a[:, ::2] *= 2.0 ** -generator.uniform(20, 60, a[:, ::2].shape)
    a[9, 3], b[3, 10:13], b[5::2, 10:13] = a[9, 1], -b[1, 10:13], 0
    a[50, 1::4], b[3::4, 77] = 0, 0  # so that their one result has nothing else
    a[50, ::2] *= 2.0**-22
    a[20:30] *= 2.0 ** -np.arange(0, 30, 3)[:, None]
    a, b = a.astype(np.float32), b.astype(np.float32)
    text = f"a: f32[...]\nb: f32[...]\noutput(y={times('a', 'b')})"
    result = tpx.loads(text, device=request.getfixturevalue("forced")(least_split))(a=a, b=b)["y"]
    exact, terms = a.astype(float) @ b, np.abs(a).astype(float) @ np.abs(b)
    assert (np.abs(result - exact) <= (8 + 4 * depth**0.5) * 2.0**-24 * terms).all()


@pytest.mark.parametrize("side", ["rows", "columns"])
def test_a_lone_result_of_tiny_elements_is_noticed_whichever_lanes_hold_it(side, forced, times):
    a, b = random_inputs(a=(32, 64), b=(160, 64)).values()
    a[3, ::2] = 0
    b[::19, 1::2] *= 2.0**-50
    a, b = (b, a) if side == "rows" else (a, b)
    text = f"a: f32[...]\nb: f32[...]\noutput(y={times('a', 'b.T')})"
    result = tpx.loads(text, device=forced(least_split))(a=a, b=b)["y"]
    assert (np.abs(result - a.astype(float) @ b.T) <= 40 * 2.0**-24 * (np.abs(a) @ np.abs(b.T))).all()


@pytest.mark.parametrize("depth", [64, 256])
def test_keeps_the_bound_where_tiny_elements_just_begin_to_matter(depth, forced, times):
    """Each row's other terms are smaller than the last one's. A large element meets only zeros."""
    generator = np.random.default_rng(depth)
    a, b = 1 + generator.random((2, 48, depth))
    a[:, 1::32] *= 2.0 ** -np.linspace(10, 34, 48)[:, None]
    a[:, np.arange(depth) % 32 > 1] *= 2.0**-39.1  # which f16 rounds down to nothing
    b[:, ::32] = 0
    a, b = a.astype(np.float32), b.astype(np.float32)
    text = f"a: f32[...]\nb: f32[...]\noutput(y={times('a', 'b.T')})"
    result = tpx.loads(text, device=forced(least_split))(a=a, b=b)["y"]
    np.testing.assert_allclose(result, a.astype(float) @ b.T, rtol=(8 + 4 * depth**0.5) * 2.0**-24)


@pytest.mark.parametrize("sharpness", [1, 30, 200])
def test_keeps_the_bound_for_exponentials(sharpness, forced, times):
    """Their blocks range from near 1 to nothing. A result far from the diagonal has only tiny terms."""
    generator = np.random.default_rng(sharpness)
    distances = np.abs(np.linspace(0, 1, 72)[:, None] - np.linspace(0, 1, 192))
    a = np.float32(-sharpness * distances * (1 + generator.random(distances.shape)) / 5)
    b = np.float32(generator.standard_normal((192, 48)) * (np.arange(192)[:, None] < np.arange(4, 196, 4)))
    text = f"a: f32[...]\nb: f32[...]\noutput(e=exp(a), y={times('exp(a)', 'b')})"
    e, result = tpx.loads(text, device=forced(least_split))(a=a, b=b).values()
    assert (np.abs(result - e.astype(float) @ b) <= 63 * 2.0**-24 * (e @ np.abs(b)) + 1e-36).all()


@pytest.mark.parametrize("kind", ["register", "presplit"])
@pytest.mark.parametrize("side", ["rows", "columns"])
def test_a_dead_unit_stays_on_the_matrix_units(side, forced):
    """Starting again in float32 would change the last bits of the other results."""
    a, b = random_inputs(a=(64, 256), b=(64, 256)).values()
    a[:, ::7] *= 2.0**-40
    dead = b * (np.arange(64) % 5 > 0)[:, None]
    text = f"a: f32[...]\nb: f32[...]\noutput(y={'a @ b.T' if side == 'columns' else 'b @ a.T'})"
    program = tpx.loads(text, device=forced(least_split))
    whole, partly = (program(a=a, b=x)["y"] for x in (b, dead))
    np.testing.assert_array_equal(partly, whole * (partly != 0))
    assert np.count_nonzero(partly) == 64 * 51


@pytest.mark.parametrize("kind", ["register", "presplit"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_line_of_tiny_elements_is_not_taken_for_a_dead_one(turned, forced):
    """Its results come out of the matrix units as zeros too. Each operand has one, in turn, among zeros."""
    text = "a: f32[...]\nb: f32[...]\noutput(y=" + ("a.T @ b)" if turned else "a @ b.T)")
    program = tpx.loads(text, device=forced(lambda tilings: max(tilings, key=lambda t: (-t.splits, t[4:6]))))
    for line in range(128):
        operands = np.ones((2, 64, 64), np.float32)
        own = operands[line // 64]
        own[:] = 0
        own[line % 64, ::2], own[line % 64, 1], operands[1 - line // 64, :, 1] = 2.0**-60, 1, 0
        a, b = operands.transpose(0, 2, 1) if turned else operands
        np.testing.assert_array_equal(program(a=a, b=b)["y"], operands[0] @ operands[1].T)


def test_infinities_and_nan_come_out_as_in_numpy(forced, times):
    inputs = random_inputs(a=(40, 128), b=(128, 48))
    inputs["a"][[1, 2, 3, 3], [5, 6, 7, 8]] = np.inf, np.nan, np.inf, -np.inf
    inputs["b"][[9, 5], [4, 6]] = -np.inf, 0
    text = f"a: f32[...]\nb: f32[...]\noutput({times('a', 'b')}, {times('a', 'f16(b)')})"
    assert_matches_float64(text, forced(least_split), inputs)


def test_bf16_keeps_what_lies_beside_a_nan_and_far_from_one(forced):
    inputs = random_inputs(x=(2, 32, 24), w=(32, 32, 3))
    inputs["x"][0, 3, 5] = np.nan
    inputs["x"][1] *= 1e25
    text = "x: f32[...]\nw: f32[...]\ny = conv1d(x, w)\noutput(y[0], y[1])"
    assert_matches_float64(text, forced(least_split), inputs, tolerance=2e-3, precision="bf16")


@pytest.mark.parametrize(("precision", "bits", "scale"), [("f16", 11, 1), ("bf16", 8, 1e15)])
def test_sixteen_bit_operands(precision, bits, scale, forced, times):
    inputs = {name: x * scale for name, x in random_inputs(a=(40, 72), b=(72, 48)).items()}
    text = f"a: f32[...]\nb: f32[...]\noutput({times('a', 'b')})"
    assert_matches_float64(text, forced(least_split), inputs, tolerance=4 * 2.0**-bits, precision=precision)
