"""A plan is made in the hope that the matrix units pass their self-tests, and made again if they do not."""

from types import SimpleNamespace

import pytest

import tpx
from tests.compiler.planning import LARGE_GPU
from tpx.building import build_plan
from tpx.executor import Job
from tpx.tuning import self_test

PRODUCT = "a: f32[1024, 1024]\noutput(a @ a)"
CONVOLUTION = "a: f32[32, 128, 56, 56]\noutput(conv2d(a, randn((128, 128, 3, 3))))"


@pytest.fixture
def build(monkeypatch, tmp_path):
    """`build(text, verdict)` tells whether the plan uses the matrix units, and which self-tests ran."""
    monkeypatch.setenv("TPX_CACHE_DIR", str(tmp_path))
    driver_cache = SimpleNamespace(save=lambda: None)
    pipelines = SimpleNamespace(driver_cache=lambda key: driver_cache, pipeline=lambda kernel, _: kernel)
    device = SimpleNamespace(target=LARGE_GPU, identity="large", pipelines=pipelines)

    def build(text, verdict):
        tested = []
        monkeypatch.setattr(self_test, "_passes", lambda _, kind: tested.append(kind) or verdict)
        job = Job("", lambda: tpx.loads(text, device="cpu").graph({"a": 0}))
        plan, built = build_plan(device, job, None, with_images=True)
        assert set(built) == set(plan.kernels)
        return any(kernel.uses_matrices for kernel in plan.kernels), sorted(tested)

    return build


@pytest.mark.parametrize(("text", "kind"), [(PRODUCT, "register"), (CONVOLUTION, "direct")])
def test_a_plan_runs_the_self_test_that_it_relies_on_once(build, text, kind):
    assert build(text, True) == (True, [kind])
    assert build(text, False) == (True, [])


def test_a_failed_self_test_keeps_products_off_the_matrix_units(build):
    assert build(PRODUCT, False) == (False, sorted(self_test.KINDS))
    assert build(PRODUCT, True) == (False, [])


def test_a_plan_without_matrix_kernels_runs_no_self_test(build):
    assert build("a: f32[256, 8]\noutput(matmul_t(a, a))", True) == (False, [])
