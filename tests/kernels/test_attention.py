"""Attention in one kernel."""

import itertools

import numpy as np
import pytest

import tpx
from tests.compiler.planning import busiest_levels, plan_of
from tests.kernels.nvidia_lanes import with_nvidia_lanes
from tests.oracle import assert_matches_float64, random_inputs

ONE_PASS = [["presplit"] * 3, ["attention"]]
CASES = {
    "plain": ("attention(q, k, v)", (2, 3, 197, 64), (2, 3, 197, 64), (2, 3, 197, 64)),
    "causal, one head": ("attention(q, k, v, causal=True)", (1, 1, 70, 32), (1, 1, 70, 32), (1, 1, 70, 32)),
    "odd features": ("attention(q, k, v) + 1", (5, 33, 21), (5, 45, 21), (5, 45, 7)),
    "wide": ("attention(q, k, v)", (2, 16, 128), (2, 300, 128), (2, 300, 100)),
    "shared keys": ("attention(q, k, v)", (300, 9, 16), (64, 16), (64, 24)),
    "peaked": ("softmax(q @ swapaxes(k, 1, 2) * 4) @ v", (2, 40, 32), (2, 96, 32), (2, 96, 48)),
    "spelt out": (
        "einsum('hqk,khe->qhe', softmax(tanh(einsum('qhd,khd->hqk', q, k) / 9) * 5 - arange(50) / 9), v)",
        (40, 2, 24), (50, 2, 24), (50, 2, 24),
    ),
    "long": ("attention(q, k, v)", (20, 16), (30000, 16), (30000, 16)),
    "halves": ("attention(f16(q), f16(k), f16(v))", (2, 40, 32), (2, 96, 32), (2, 96, 48)),
}  # fmt: skip


def program(expression, q, k, v):
    return f"q: f32{list(q)} = 1\nk: f32{list(k)} = 1\nv: f32{list(v)} = 1\noutput(y={expression})"


def kinds(text):
    return [kind for level in busiest_levels(plan_of(text)) for kind in level]


@pytest.fixture
def device(matrix_device, monkeypatch):
    return with_nvidia_lanes(matrix_device, monkeypatch)


def test_takes_two_levels():
    assert busiest_levels(plan_of(program(*CASES["plain"]))) == ONE_PASS


@pytest.mark.parametrize("case", CASES)
def test_is_found_however_it_is_spelt(case):
    found = kinds(program(*CASES[case]))
    assert "attention" in found and "product" not in found


@pytest.mark.parametrize(
    "expression",
    ["grad(sum(attention(q, k, v)), k)", "[p @ v + p[..., :1] for p in [softmax(matmul_t(q, k))]][0]"],
)
def test_scores_that_others_read_are_stored(expression):
    assert "attention" not in kinds(program(expression, *CASES["plain"][1:]))


QUICK = [("odd features", "f32"), ("causal, one head", "f32"), ("shared keys", "f32"), ("halves", "f16")]


@pytest.mark.parametrize(
    ("case", "precision"),
    [
        pytest.param(*pair, marks=[pytest.mark.slow] * (pair not in QUICK))
        for pair in itertools.product(CASES, ["f32", "f16", "bf16"])
    ],
)
def test_matches_float64(case, precision, device):
    inputs = random_inputs(**dict(zip("qkv", CASES[case][1:], strict=True)))
    tolerance = 5e-2 if precision != "f32" else 1e-3 if case == "halves" else 3e-5
    assert_matches_float64(program(*CASES[case]), device, inputs, tolerance=tolerance, precision=precision)


def test_special_values_come_out_as_in_numpy(device):
    inputs = random_inputs(q=(6, 40, 32), k=(6, 70, 32), v=(6, 70, 32))
    inputs["q"][0, 3, 4], inputs["k"][1, 69, 0], inputs["v"][2, 35, 5] = np.nan, np.inf, np.inf
    inputs["v"][3] = 3e37
    inputs["q"][4, 0] *= 1e-20
    bias = "where(arange(40)[:, None] - 2 > arange(70) % 50, 0, -inf)"
    text = program(f"softmax(matmul_t(q, k) / 6 + {bias}) @ v", *(x.shape for x in inputs.values()))
    got, exact = (tpx.loads(text, device=where)(inputs)["y"] for where in (device, "cpu"))
    np.testing.assert_allclose(got, exact, rtol=1e-5, atol=1e-5)


def test_tiny_weights_keep_their_precision(device):
    text = "q: f32[16, 16]\nk: f32[64, 16]\noutput(y=softmax(matmul_t(q, k)) @ eye(64))"
    q, k = np.eye(16, dtype=np.float32), np.tile(-np.arange(64, dtype=np.float32)[:, None], 16)
    weights = np.exp(-np.arange(64.0))
    got = tpx.loads(text, device=device)(q=q, k=k)["y"]
    np.testing.assert_allclose(got, np.tile(weights / weights.sum(), (16, 1)), rtol=2e-6)
