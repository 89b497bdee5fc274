"""Lower precision is used only when asked for, and then stays close."""

import numpy as np
import pytest

import tpx
from tests.compiler.planning import plan_of
from tests.oracle import assert_matches_float64, random_inputs
from tpx.devices import VulkanDevice

TEXT = "x: f32[600, 200]\nw: f32[200, 200]\noutput(y=tanh(x @ w / 14) @ w)"
BITS = {"f16": 11, "f16-math": 11, "bf16": 8}


@pytest.fixture(scope="module")
def plain_gpu(least):
    """With no 16-bit storage, so that halves are packed in pairs."""
    return VulkanDevice(least.adapter, least.target._replace(software=False))


@pytest.mark.parametrize("device", ["vulkan", "plain_gpu"])
@pytest.mark.parametrize("precision", BITS)
def test_stays_close(precision, device, request):
    inputs, tolerance = random_inputs(x=(600, 200), w=(200, 200)), 4 * 2.0 ** -BITS[precision]
    assert_matches_float64(TEXT, request.getfixturevalue(device), inputs, tolerance, precision=precision)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_an_intermediate_is_held_in_its_format(precision, native, plain_gpu, vulkan):
    """Its rows are odd, so that neighbours in a word come from different threads."""
    target = plain_gpu.target._replace(storage16=native and vulkan.target.storage16)
    device, x = VulkanDevice(vulkan.adapter, target), random_inputs(x=(601, 33))["x"]
    x[0] = [np.nan] * 33
    x[1:4, 0] = 1e-30, 1e30, 1 + 2.0 ** -BITS[precision]  # the last is a tie
    text = "x: f32[601, 33]\none: f32[33, 33]\noutput(y=(x @ one) @ one)"
    with tpx.loads(text, device, precision=precision).compile(x=x, one=np.eye(33)) as run:
        run.process()
        with np.errstate(all="ignore"):
            wanted = (rounded(x, precision)[..., None] * np.eye(33, dtype=np.float32)).sum(1)
        np.testing.assert_array_equal(run.get_output("y"), wanted)
        assert any(block.range.size == -(-601 * 33 * 2 // 16) * 16 for block in run.executor.plan.blocks)
        assert any("uint16_t" in kernel.glsl for kernel in run.executor.plan.kernels) == target.storage16


def rounded(x, precision):
    if precision == "f16":
        return x.astype(np.float16).astype(np.float32)
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def held_shapes(text):
    labels = (block.label for block in plan_of(text, precision="f16").blocks)
    return sorted(label.split("f16")[1] for label in labels if "f16[" in label)


def test_a_residual_is_held_once():
    text = "x: f32[4096, 512] = 1\nw: f32[512, 512] = 1\nh = relu(x @ w)\noutput(tanh(h @ w) + h)"
    assert held_shapes(text) == ["[4096,512]"]
    assert plan_of(text, precision="f16").arena_bytes <= plan_of(text).arena_bytes - 4096 * 512 * 2


def test_state_and_what_is_compared_or_masked_stay_float32():
    start = "x: f32[2048, 2048] = 1\n"
    update = "for i in repeat(9):\n    half = x - (x @ x) / 9\n    x = half - (half @ half) / 9\noutput(x)"
    assert held_shapes(start + update) == []
    assert held_shapes(start + "y = relu(x @ x)\noutput(y @ x)") == ["[2048,2048]"]
    assert held_shapes(start + "y = relu(x @ x)\noutput(y @ x, sum(y == x.T))") == []
    masked = start + "output(where(x > 0, x @ x, {}) @ x)"
    assert [held_shapes(masked.format(fill)) for fill in (-1e3, -1e9)] == [["[2048,2048]"], []]


@pytest.mark.parametrize("precision", ["f32", "f16-math"])
def test_arithmetic_on_f16_rounds_each_step(precision, vulkan):
    bits = np.random.default_rng(0).integers(1 << 16, size=(3, 50001), dtype=np.uint16)
    a, b, c = bits.view(np.float16)
    with tpx.loads(
        "a: f16[n]\nb: f16[n]\nc: f16[n]\noutput(y=a * b + c - a)", vulkan, precision=precision
    ).compile(a=a, b=b, c=c) as run:
        run.process()
        native = any("TPX_HALF" in kernel.glsl for kernel in run.executor.plan.kernels)
        with np.errstate(all="ignore"):
            steps = np.stack([a, b, c, a * b, a * b + c, a * b + c - a])
        # Only a lower precision may flush subnormals.
        sure = (precision == "f32") | ~(np.abs(steps) < np.finfo(np.float16).tiny).any(0)
        np.testing.assert_array_equal(run.get_output("y")[sure], steps[-1, sure])
    target = vulkan.target
    assert native == (target.half_arithmetic and (target.half_subnormals or precision == "f16-math"))


@pytest.mark.parametrize("function", ["exp", "sin", "cos", "tanh", "sigmoid"])
def test_f16_math_takes_quicker_functions_as_accurate_as_f16(function, vulkan):
    x = np.concatenate([np.linspace(-11, 11, 4001), [-np.inf, np.inf, np.nan]]).astype(np.float32)
    text = f"x: f32[n]\noutput(y={function}(x))"
    rough, usual = (tpx.loads(text, vulkan, precision=mode)(x=x)["y"] for mode in ("f16-math", "f16"))
    np.testing.assert_allclose(rough, usual, rtol=2.0**-11, atol=2.0**-11)
    assert not np.array_equal(rough, usual, equal_nan=True)
