"""Bounds are five standard errors or more, and the seed is fixed."""

import numpy as np

import tpx

N = 20_001


def test_distributions(run):
    text = f"output(a=rand({N}), b=randn({N}), c=randint(7, {N}), d=rand({N}, dtype=f16), e=permutation(9))"
    uniform, normal, dice, half, order = run(text).values()
    assert 0 <= uniform.min() < uniform.max() < 1
    assert abs(np.sort(uniform) - np.linspace(0, 1, N)).max() < 0.02
    moments = [np.mean(normal.astype(float) ** k) for k in (1, 2, 3, 4)]
    assert np.all(abs(np.subtract(moments, [0, 1, 0, 3])) < [0.04, 0.05, 0.15, 0.35])
    assert abs(np.bincount(dice) / N - np.full(7, 1 / 7)).max() < 0.015
    assert half.dtype == np.float16 and 0.99 < half.max() < 1
    assert sorted(order) == list(range(9)) != list(order)


def test_a_wide_range_favours_no_value(run):
    # From 32 bits alone, of each three neighbours one would come up a third less often.
    draws = run(f"output(x=randint(3 * 2**29, {N}))")["x"]
    assert abs(np.bincount(draws % 3) / N - 1 / 3).max() < 0.02
    assert draws.min() >= 0 and 1.6e9 < draws.max() < 3 * 2**29


def test_every_call_and_iteration_draws_afresh(run):
    text = """
seen = zeros((3, 4, 2))
for i in repeat(3):
    for j in repeat(4):
        seen[i, j] = stack([rand(), rand()])
output(seen)
"""
    assert len(np.unique(run(text)["seen"])) == 24


def test_draws_are_the_same_on_every_device(run):
    text = "output(a=rand((3, 5)), b=randint(1000, 7), c=randn(9))"
    here, cpu = run(text), tpx.loads(text, device="cpu")()
    assert np.array_equal(here["a"], cpu["a"]) and np.array_equal(here["b"], cpu["b"])
    np.testing.assert_allclose(here["c"], cpu["c"], atol=2e-6)


def test_dropout_rescales(run):
    y = run(f"output(y=dropout(ones({N}), 0.2))")["y"]
    assert set(np.unique(y)) == {0, 1.25}
    assert abs(np.mean(y == 0) - 0.2) < 0.015
