"""The verifier passes a sound plan, and names each way of breaking one."""

import pytest

import tpx
from tests.compiler.planning import LARGE_GPU, plan_of
from tpx.compiler.compile import compile_graph
from tpx.compiler.lower_products import Choices
from tpx.compiler.verify import problems
from tpx.plan import Level, Loop, Range
from tpx.target import Target

PROGRAM = "x: f32[20, 20]\nfor i in repeat(5):\n    x = x @ x\noutput(y=x @ x @ x)"


@pytest.fixture(scope="module")
def plan():
    graph = tpx.loads(PROGRAM, device="cpu").graph({"x": 1})
    return compile_graph(graph, Choices(Target(), "f32", {}, {}))


def without_a_barrier(plan):
    *before, first, second = plan.process
    return plan._replace(process=(*before, Level(first.dispatches + second.dispatches)))


def with_the_wrong_parity(plan):
    return plan._replace(
        process=tuple(s._replace(iterations=4) if isinstance(s, Loop) else s for s in plan.process)
    )


def writing(plan, place):
    """With the last dispatch writing elsewhere."""
    dispatch = plan.process[-1].dispatches[0]
    moved = dispatch._replace(ranges=(*dispatch.ranges[:-1], place))
    return plan._replace(process=(*plan.process[:-1], Level((moved,))))


BREAKS = [
    (without_a_barrier, "a barrier is missing"),
    (with_the_wrong_parity, "which nothing wrote"),
    (lambda plan: plan._replace(process=plan.process[1:]), "which nothing wrote"),
    (lambda plan: plan._replace(arena_bytes=plan.arena_bytes // 2), "outside the arena"),
    (lambda plan: plan._replace(blocks=plan.blocks + plan.blocks[:1]), "share memory"),
    (lambda plan: writing(plan, Range(plan.inputs["x"].offset, 16)), "the next run reads"),
    (lambda plan: writing(plan, Range(16, 16)), "cannot bind"),
    (lambda plan: writing(plan, plan.process[-1].dispatches[0].ranges[0]), "a barrier is missing"),
]


def test_a_sound_plan(plan):
    assert problems(plan, Target()) == []


@pytest.mark.parametrize(("spoil", "problem"), BREAKS)
def test_a_broken_plan(plan, spoil, problem):
    assert problem in "\n".join(problems(spoil(plan), Target()))


def test_a_plan_for_a_larger_device(plan):
    found = "\n".join(problems(plan, Target(max_threads=1, max_bindings=1, shared_bytes=16)))
    assert "cannot launch" in found
    assert "too much shared memory" in found
    assert "too many bindings" in found


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"glsl": "shared uvec4 weights[17][2][32];"}, "too much shared memory"),
        ({"by_address": True, "buffers": 16}, "too many bindings"),
    ],
)
def test_a_kernel_beyond_the_device(plan, changes, problem):
    kernels = tuple(kernel._replace(**changes) for kernel in plan.kernels)
    assert problem in "\n".join(problems(plan._replace(kernels=kernels), Target(max_bindings=32)))


@pytest.mark.parametrize(
    ("field", "capability"),
    [
        ("device_address", "PhysicalStorageBufferAddresses"),
        ("half_arithmetic", "RoundingModeRTE"),
        ("matrix", "CooperativeMatrixKHR"),
        ("storage8", "StorageBuffer8BitAccess"),
        ("subgroup", "GroupNonUniformShuffle"),
    ],
)
def test_a_kernel_that_needs_what_the_device_lacks(field, capability):
    plan = plan_of("x: f32[512, 512] = 1\nh: f16[9] = 1\noutput(x @ x, sum(x, axis=1), h * h + h, h > 0)")
    assert problems(plan, LARGE_GPU) == []
    assert capability in "\n".join(
        problems(plan, LARGE_GPU._replace(**{field: Target._field_defaults[field]}))
    )
