"""Rules of Vulkan that no driver at hand enforces. The device poses as one that is bound by them."""

import contextlib

import numpy as np
import pytest

import tpx
from tests.compiler.planning import LARGE_GPU, plan_of
from tests.kernels.test_shapes import CASES, program
from tests.oracle import assert_matches_float64, random_inputs
from tpx.compiler.verify import problems
from tpx.devices import VulkanDevice
from tpx.ops_bench.cases import cases
from tpx.target import Target

GPU = Target(max_threads=1024, shared_bytes=32768, max_bindings=24, device_address=True)
OTHER_GPUS = {
    "64 lanes": GPU._replace(subgroup=64, shared_bytes=65536, matrix=(16, 16, 16), splits_exactly=True),
    "128 lanes": GPU._replace(subgroup=128, max_threads=128, shared_bytes=16384),
    "16 lanes": GPU._replace(subgroup=16, max_threads=384, matrix=(8, 8, 16), splits_exactly=True),
    "odd limits": GPU._replace(subgroup=64, max_threads=448, shared_bytes=28672),
    "known lanes, less shared memory": LARGE_GPU._replace(shared_bytes=32768),
}
EVERY_KERNEL = """
a: f32[16, 128] = 1
b: f32[5000, 128] = 1
index: i32[5000] = 1
output(attention(a, b, b), b.T @ b, softmax(b, axis=0), cumsum(b, axis=1), sort(a), sort(index))
output(few=scatter_add(zeros((300, 128)), index, b), many=scatter_add(zeros((90000, 128)), index, b))
"""


@pytest.fixture
def adapter(vulkan):
    """A second view of the device, whose properties a test may change before it asks for the target."""
    from tpx.vulkan.adapters import Adapter

    return Adapter(vulkan.adapter.handle)


def report(adapter, properties, **fields):
    """Makes the device give these values among those properties."""
    query = adapter._query

    def changed(name):
        result = query(name)
        for field, value in fields.items() if name == properties else ():
            setattr(result, field, value)
        return result

    adapter._query = changed


@pytest.mark.parametrize("name", OTHER_GPUS)
def test_plans_keep_to_the_limits_of_other_gpus(name):
    assert problems(plan_of(EVERY_KERNEL, OTHER_GPUS[name]), OTHER_GPUS[name]) == []


def test_no_instruction_asks_for_more_than_vulkan_promises():
    plans = {case.name: plan_of(case.text, Target()) for case in cases(["small"]) if not case.gradient}
    assert {name: found for name, plan in plans.items() if (found := problems(plan, Target()))} == {}


def test_plain_kernels_need_no_optional_feature(adapter, validating):
    """Nothing is enabled, so the layers name any capability or command beyond Vulkan 1.1's."""
    from tpx.vulkan.adapters import VERSION_1_1

    adapter.version, adapter.extensions, adapter.has_int64 = VERSION_1_1, set(), False
    device = VulkanDevice(adapter)
    assert not adapter.wanted_features
    for case in ("odd bytes", "odd rows", "half product", "running sums", "scatter into many rows"):
        outputs, shapes = CASES[case]
        assert_matches_float64(program(outputs, shapes), device, random_inputs(**shapes))


def test_a_memory_model_without_device_scope_stays_off(adapter):
    if not (features := adapter.features.get("VkPhysicalDeviceVulkan12Features")):
        pytest.skip("needs Vulkan 1.2")
    features.update(vulkanMemoryModel=True, vulkanMemoryModelDeviceScope=False)
    assert not any("vulkanMemoryModel" in fields for fields in adapter.wanted_features.values())


@pytest.mark.parametrize("operations", ["ARITHMETIC", "BALLOT", "VOTE", "SHUFFLE"])
def test_matrix_kernels_need_their_subgroup_operations(operations, adapter, matrix_device):
    from tpx.vulkan.calls import vk

    others = 0xFF ^ getattr(vk, f"VK_SUBGROUP_FEATURE_{operations}_BIT")
    report(adapter, "SubgroupProperties", supportedOperations=others)
    assert adapter.target.matrix is None


@pytest.mark.parametrize("kind", ["discrete", "integrated"])
def test_no_arena_is_larger_than_a_buffer_may_be(kind, adapter):
    from tpx.vulkan.adapters import VERSION_1_3

    if adapter.version < VERSION_1_3:
        pytest.skip("the limit is new in Vulkan 1.3")
    adapter.kind = kind
    report(adapter, "Maintenance4Properties", maxBufferSize=1 << 20)
    assert adapter.target.memory_bytes == 1 << 20


@pytest.mark.parametrize(("in_a_set", "portable", "most"), [(99, False, 31), (24, False, 24), (99, True, 24)])
def test_bindings_keep_to_every_limit(in_a_set, portable, most, adapter):
    from tpx.vulkan.adapters import PORTABILITY_SUBSET

    adapter.limits.maxPerStageDescriptorStorageBuffers = 31
    adapter.limits.maxDescriptorSetStorageBuffers = in_a_set
    adapter.extensions = {PORTABILITY_SUBSET} if portable else set()
    assert adapter.target.max_bindings == most


@pytest.mark.parametrize(
    ("limit", "count"), [("maxMemoryAllocationCount", 5), ("maxSamplerAllocationCount", 2)]
)
def test_more_objects_than_the_device_allows_are_refused_until_some_are_closed(limit, count, adapter, driver):
    if not adapter.target.image_side:
        pytest.skip("the device has no sampler for floats")
    setattr(adapter.limits, limit, count)
    lookup = tpx.loads("x: f32[1, 4, 4] = 3\noutput(y=texture(x, zeros(2)))", device=VulkanDevice(adapter))
    for _ in range(2):
        with contextlib.ExitStack() as runs:
            first, _ = (runs.enter_context(lookup.compile()) for _ in range(2))
            with pytest.raises(tpx.DeviceError, match=f"allows only {count}"):
                lookup.compile()
            first.process()
            assert first.get_output("y") == 3
    assert driver.leaked() == {"Device": 1}  # which lasts as long as the process


def test_kernels_of_one_text_and_different_bindings_stay_apart_in_a_plan():
    loops = "".join(f"for i in repeat(99):\n    x = x * {factor}\n" for factor in ("a", "concat([a, b])[:8]"))
    plan = plan_of(f"x: f32[8] = 1\na: f32[8] = 1\nb: f32[8] = 1\n{loops}output(x)", Target())
    assert problems(plan, Target()) == []


def test_kernels_of_one_text_and_different_bindings_share_no_pipeline(least):
    """The first never reads its last tensor."""
    text = "x: f32[8]\na: f32[8]\nb: f32[8]\nfor i in repeat(99):\n    x = x * {}\noutput(x)".format
    with contextlib.ExitStack() as runs:
        for factor in ("concat([a, b])[:8]", "a"):
            run = runs.enter_context(tpx.loads(text(factor), device=least).compile(x=3, a=-1, b=0))
            kernels = run.executor.plan.kernels
            layouts = [pipeline.layout for pipeline in least.pipelines.build(kernels, None)]
            assert [len(layout.bindings) for layout in layouts] == [kernel.buffers for kernel in kernels]
            run.process()
            assert (run.get_output("x") == -3).all()


@pytest.mark.parametrize(
    ("bits", "ticks", "host_ms", "wanted"),
    [
        (36, [2**36 - 10**6, 2 * 10**6], 4, [3]),
        (36, [0, 10**6], 70_000, None),
        (64, [10**12, 10**6], 4, None),
        (0, [0, 0], 4, None),
    ],
    ids=["wraps", "wraps all the way", "is reset", "is missing"],
)
def test_a_timer_that(bits, ticks, host_ms, wanted, adapter, driver):
    from tpx.vulkan.clock import Clock
    from tpx.vulkan.context import Context

    adapter.timestamp_bits, adapter.limits.timestampPeriod = bits, 1
    driver.intercept = lambda name, call: 0 if name == "vkGetQueryPoolResults" else call()
    with contextlib.closing(Clock(Context(adapter), 2)) as clock:
        clock._ticks[0:2] = ticks
        assert clock.intervals_ms(host_ms) == (wanted and pytest.approx(wanted))


def test_a_device_that_allows_few_workgroups(adapter, driver):
    adapter.limits.maxComputeWorkGroupCount[0] = 1
    device, x = VulkanDevice(adapter), np.arange(10_000, dtype=np.float32)
    with tpx.loads("x: f32[n]\noutput(y=x + 1)", device=device).compile(x=x) as run:
        run.process()
        assert np.array_equal(run.get_output("y"), x + 1)
        assert driver.calls["vkCmdPipelineBarrier"] > driver.calls["vkCmdDispatch"] > 4
