"""Long sequences are attended to in blocks of queries."""

import numpy as np
import pytest

import tpx
from tests.guarded import Guarded
from tests.oracle import random_inputs
from tpx.lang.instructions import attention

TEXT = """
q: f32[2, 11, 4]
k: f32[keys, 4]
y = attention(q, k, k * 2, mask=k[:, 0] > -1, causal=True)
output(y, grad(sum(y * y), k))
"""


@pytest.mark.parametrize("keys", [3, 11, 17, 40, 50])
def test_blocks_give_what_one_pass_gives(keys, monkeypatch):
    inputs = random_inputs(q=(2, 11, 4), k=(keys, 4))
    whole = tpx.loads(TEXT, device="cpu")(inputs)
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 1)
    monkeypatch.setattr(attention, "LEAST_QUERIES", 4)
    for name, blocked in tpx.loads(TEXT, device="cpu")(inputs).items():
        np.testing.assert_allclose(blocked, whole[name], atol=1e-5)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("device", ["cpu", "vulkan", "least"])
def test_gradients_that_compute_the_scores_again(device, causal, request, monkeypatch):
    text = f"""
q: f32[2, 11, 4]
k: f32[17, 4]
v: f32[3, 1, 17, 5]
scale: f32 = 0.7
g = grad(sum(attention(q, k, v, mask=k[:, 0] > -1, causal={causal}, scale=scale) ** 2), [q, k, v, scale])
output(g{", grad(sum(g[1] ** 2), q)" * (device == "cpu")})
"""
    inputs = random_inputs(q=(2, 11, 4), k=(17, 4), v=(3, 1, 17, 5))
    whole = tpx.loads(text, device="cpu")(inputs)
    for name, value in {"SCORES_AT_ONCE": 1, "SCORES_KEPT": 1, "LEAST_QUERIES": 4}.items():
        monkeypatch.setattr(attention, name, value)
    device = device if device == "cpu" else Guarded(request.getfixturevalue(device))
    for name, blocked in tpx.loads(text, device=device)(inputs).items():
        np.testing.assert_allclose(blocked, whole[name], atol=1e-5 * abs(whole[name]).max())


@pytest.mark.parametrize(
    "arguments", ["ones((1, 4)), ones((1, 4)), ones(5) > 0", "ones((9, 4)), ones((10, 4))"]
)
def test_blocks_do_not_cut_away_a_mismatch_of_keys(arguments, monkeypatch):
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 1)
    monkeypatch.setattr(attention, "LEAST_QUERIES", 4)
    with pytest.raises(tpx.ProgramError, match="attention"):
        tpx.loads(f"output(attention(ones((11, 4)), {arguments}))", device="cpu")()
