"""A plan is made in the hope that the matrix units pass their self-tests, and made again if they do not."""

from types import SimpleNamespace

import pytest

import tpx
from tests.compiler.planning import LARGE_GPU
from tpx.building import build_plan
from tpx.executor import Job
from tpx.tuning import self_test

PRODUCT = "a: f32[256, 256]\noutput(a @ a)"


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


@pytest.mark.parametrize("verdict", [True, False])
def test_the_verdict_decides_and_is_remembered(build, verdict):
    assert build(PRODUCT, verdict) == (verdict, sorted(self_test.KINDS))
    assert build(PRODUCT, not verdict) == (verdict, [])


def test_a_plan_without_matrix_kernels_runs_no_self_test(build):
    assert build("a: f32[256, 8]\noutput(matmul_t(a, a))", True) == (False, [])
