"""Large overlapping windows are pooled one axis at a time."""

import numpy as np
import pytest

import tpx
from tests.compiler.planning import plan_of
from tests.oracle import assert_matches_float64, random_inputs
from tpx.lang.instructions import pooling

POOLS = [
    "max_pool2d(x, 5, 1, 2)",
    "max_pool2d(x, (7, 3), (1, 2), (3, 0))",
    "max_pool2d(x, (5, 4), (1, 4))",
    "max_pool3d(x, (3, 1, 6), 1, (1, 0, 2))",
    "max_pool3d(x, 3, 2, 1)",
    "avg_pool2d(x, 6, 2, 3)",
    "avg_pool3d(x, (2, 3, 4), 1)",
]


@pytest.mark.parametrize("pool", POOLS)
def test_stages_give_what_whole_windows_give(pool, vulkan, monkeypatch):
    text = f"x: f32[...]\ny = {pool}\noutput(y=y, d=grad(sum(y * arange(y.size).reshape(y.shape)), x))"
    x = np.rint(random_inputs(x=(2, 3, 9, 12))["x"])  # with many ties
    assert_matches_float64(text, vulkan, {"x": x})
    x[0, 1, 2, 3] = x[0, 1, 3, 2] = np.nan
    x[1, :, :6] = -np.inf
    staged = tpx.loads(text, device="cpu")(x=x)
    monkeypatch.setattr(pooling, "MOST_TAPS_AT_ONCE", np.inf)
    for name, whole in tpx.loads(text, device="cpu")(x=x).items():
        np.testing.assert_allclose(staged[name], whole, rtol=1e-5, atol=1e-6)


def test_the_windows_of_a_gradient_may_hold_more_elements_than_a_tensor_can():
    text = "x: f32[32, 96, 56, 56] = 1\noutput(grad(sum(max_pool2d(x, 13, 1, 6)), x))"
    assert plan_of(text).arena_bytes < 8 * 4 * 32 * 96 * 56 * 56
