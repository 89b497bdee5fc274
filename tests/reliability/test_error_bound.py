"""Sums keep their bound on the terms that strain it most: equal ones, whose roundings lean one way."""

import numpy as np
import pytest

import tpx

# x is [rows, k] with equal elements along k, and w is ones of [k, 24]. Each result is the sum of x's rows.
SUMS = {
    "rows": "sum(x, axis=1)",
    "columns": "sum(xt, axis=0)",
    "product": "(x @ w).T",
    "layers": "(abs(x @ w) @ eye(24)).T",
    "vector": "x @ w[:, 0]",
    "convolution": "conv1d(x[:, None], w.T[:, None])[..., 0].T",
    "running": "cumsum(x, axis=1)[:, -1]",
    "running columns": "cumsum(xt, axis=0)[-1]",
    "scatter": "scatter_add(zeros((40, rows)), i32(w[:, 0]), xt)[1]",
}


@pytest.mark.parametrize("device", ["vulkan", "wide", "cpu"])
@pytest.mark.parametrize(
    "terms", [pytest.param(n, marks=[pytest.mark.slow] * (n != 1000)) for n in (60, 250, 1000, 8000, 60000)]
)
def test_equal_terms(terms, device, request):
    device = device if device == "cpu" else request.getfixturevalue(device)
    row = np.linspace(1, 2, 96 if terms > 10000 else 512, endpoint=False, dtype=np.float32) * np.float32(0.1)
    x, exact = np.repeat(row[:, None], terms, 1), row.astype(float) * terms
    for name, expression in SUMS.items():
        text = f"x: f32[rows, k]\nxt: f32[k, rows]\nw: f32[k, 24]\noutput(y={expression})"
        result = tpx.loads(text, device=device)(x=x, xt=x.T, w=1)["y"]
        share = np.abs(result / exact - 1).max() / ((8 + 4 * terms**0.5) * 2.0**-24)
        assert share <= 1, f"{name}: {share:.2f} of the allowed error"
