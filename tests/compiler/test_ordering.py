"""Plans for sorting, scans and scatters, on devices that are not at hand."""

import pytest

import tpx
from tests.compiler.planning import busiest_levels, plan_of
from tpx.compiler.verify import problems
from tpx.target import Target


@pytest.mark.parametrize(("subgroup", "threads"), [(4, 128), (16, 1024), (64, 1024), (128, 128)])
def test_kernels_fit_the_least_shared_memory_with_any_subgroup(subgroup, threads):
    target = Target(subgroup=subgroup, max_threads=threads)
    plan = plan_of("i: i32[10**6] = 0\noutput(cumsum(i), scatter_add(zeros(60000), i, 1))", target)
    assert {"radix_pass", "bins", "scan"} <= {kernel.kind for kernel in plan.kernels}
    assert problems(plan, target) == []


@pytest.mark.parametrize("instruction", ["var", "argmax"])
def test_a_long_row_is_read_once(instruction):
    assert busiest_levels(plan_of(f"x: f32[10**7 + 1] = 0\noutput({instruction}(x))")) == [["reduce"]] * 2


def test_pairs_beyond_the_reach_of_an_index_are_refused():
    with pytest.raises(tpx.DeviceError, match=r"sort: .* 2³¹ elements"):
        plan_of("x: f32[1500000, 1000] = 0\noutput(sort(x))")
