"""Lower precision is used only when asked for, and then stays close."""

import numpy as np
import pytest

import tpx
from tests.oracle import assert_matches_float64, random_inputs
from tpx.devices import VulkanDevice

TEXT = "x: f32[600, 200]\nw: f32[200, 200]\noutput(y=tanh(x @ w / 14) @ w)"


@pytest.fixture(scope="module")
def plain_gpu(least):
    """With no 16-bit storage, so that halves are packed in pairs."""
    return VulkanDevice(least.adapter, least.target._replace(software=False))


@pytest.mark.parametrize("device", ["vulkan", "plain_gpu"])
@pytest.mark.parametrize("precision", ["f16", "bf16", "f16-math"])
def test_stays_close(precision, device, request):
    inputs = random_inputs(x=(600, 200), w=(200, 200))
    assert_matches_float64(TEXT, request.getfixturevalue(device), inputs, tolerance=3e-3, precision=precision)


def test_an_intermediate_is_held_in_half_the_memory(plain_gpu):
    inputs = random_inputs(x=(600, 200), w=(200, 200))
    runs = [
        tpx.loads(TEXT, device=plain_gpu, precision=precision).compile(inputs) for precision in ("f32", "f16")
    ]
    for run in runs:
        run.process()
    assert runs[0].executor.arena_bytes - runs[1].executor.arena_bytes >= 600 * 200 * 2 - 256
    assert not np.array_equal(runs[0].get_output("y"), runs[1].get_output("y"))


@pytest.mark.parametrize("function", ["exp", "sin", "cos", "tanh", "sigmoid"])
def test_f16_math_takes_quicker_functions_as_accurate_as_f16(function, vulkan):
    x = np.concatenate([np.linspace(-11, 11, 4001), [-np.inf, np.inf, np.nan]]).astype(np.float32)
    text = f"x: f32[n]\noutput(y={function}(x))"
    rough, usual = (tpx.loads(text, vulkan, precision=mode)(x=x)["y"] for mode in ("f16-math", "f16"))
    np.testing.assert_allclose(rough, usual, rtol=2.0**-11, atol=2.0**-11)
    assert not np.array_equal(rough, usual, equal_nan=True)
