"""Sums by index in shared memory, which add floats as integers."""

import numpy as np
import pytest

import tpx

COUNT, TERMS = 700, 2000
LARGEST = np.finfo(np.float32).max


@pytest.fixture(scope="module")
def add_up(least):
    """A large GPU would compare so few terms with every place instead."""
    text = f"i: i32[{TERMS}] = 0\nx: f32[{TERMS}] = 0\noutput(y=scatter_add(zeros({COUNT}), i, x))"
    program = tpx.loads(text, least)
    with program.compile() as run:
        assert "bins" in {kernel.kind for kernel in run.executor.plan.kernels}
    return lambda i, x: program({"i": np.int32(i), "x": np.float32(x)})["y"]


def test_special_values(add_up):
    sums = [
        ([np.inf, -1e38, np.inf], np.inf),
        ([-np.inf, 3], -np.inf),
        ([np.inf, -np.inf], np.nan),
        ([1, np.nan], np.nan),
        ([LARGEST, LARGEST], np.inf),
        ([-LARGEST], -LARGEST),
        ([2e-38, 2e-38], 4e-38),
        ([1e30, -1e30], 0),
        ([2**24 - 1, -(2**24), 0.25], -0.75),
    ]
    index, terms = zip(*((i, term) for i, (terms, _) in enumerate(sums) for term in terms), strict=True)
    padding = (0, TERMS - len(terms))
    actual = add_up(np.pad(index, padding), np.pad(terms, padding))
    np.testing.assert_array_equal(actual, np.pad(np.float32([y for _, y in sums]), (0, COUNT - len(sums))))


@pytest.mark.parametrize("places", [1, 30, COUNT])
@pytest.mark.parametrize("signs", [(1,), (-1,), (-1, 1)])
def test_each_sum_is_accurate_at_its_own_scale_and_in_any_order(add_up, places, signs):
    generator = np.random.default_rng(0)
    index, order = generator.integers(places, size=TERMS), generator.permutation(TERMS)
    scales = np.logspace(-25, 25, COUNT)[index] * generator.choice(signs, TERMS)
    terms = np.float32(scales * generator.lognormal(0, 3, TERMS))
    exact, size, count = (np.bincount(index, x, COUNT) for x in (terms, abs(terms), None))
    actual = add_up(index, terms)
    assert np.all(abs(actual - exact) <= (3 + count / 64) * 2.0**-24 * size)
    np.testing.assert_array_equal(add_up(index[order], terms[order]), actual)
