"""No limit of a device shows: not workgroup count, binding size, loop length or the length of a submit."""

import numpy as np
import pytest

import tpx
from tests.guarded import Guarded
from tests.oracle import assert_matches_float64, random_inputs
from tpx.vulkan import player, tape
from tpx.vulkan.context import Context

MILLION = 1_000_000


def test_more_workgroups_than_a_dispatch_may_have(least):
    with tpx.loads("x: u8[n]\noutput(y=x + u8(arange(n) % 251))", device=least).compile(
        x=np.ones(35 * MILLION, "u1")
    ) as run:
        run.process()
        assert run.executor.plan.process[0].dispatches[0].groups > 65535
        assert np.array_equal(run.get_output("y"), np.resize(np.arange(1, 252, dtype="u1"), 35 * MILLION))


@pytest.mark.parametrize("device", ["vulkan", "least"])
def test_a_tensor_larger_than_a_binding(device, request):
    device, count = request.getfixturevalue(device), (1 << 25) + 1001
    device = (
        device if device.target.max_binding_bytes <= 1 << 27 else Guarded(device, max_binding_bytes=1 << 27)
    )
    x = np.ones(count, np.float32)
    x[-1] = 5
    result = tpx.loads("x: f32[n]\noutput(total=sum(i32(x)), last=argmax(x))", device=device)(x=x)
    assert (result["total"], result["last"]) == (count + 4, count - 1)


def test_without_addresses_tensors_are_reached_through_several_bindings(least, vulkan):
    text = (
        "x: f32[33, 35]\nfor i in repeat(3):\n    x = x * 0.5 + 1\n    x[i] = 0\n"
        "output(x @ x.T, f16(x).T, u8(x * 9).T, sort(x), softmax(x, axis=0))"
    )
    small = {"max_binding_bytes": 1024, "max_bindings": vulkan.target.max_bindings}
    assert_matches_float64(text, Guarded(least, **small), random_inputs(x=(33, 35)))


def test_fusion_leaves_room_for_a_large_tensors_bindings(least):
    text = "x: f32[500]\noutput(sum(x), argmax(x), min(x), max(x))"
    assert_matches_float64(text, Guarded(least, max_binding_bytes=1024), random_inputs(x=500))


def test_a_large_tensor_that_is_never_stored_takes_no_bindings(least):
    text = "x: f32[200]\ny: f32[200]\noutput(sum(abs(x[:, None] - y), axis=1))"
    assert_matches_float64(text, Guarded(least, max_binding_bytes=1024), random_inputs(x=200, y=200))


def test_tensors_that_outgrow_all_of_a_kernels_bindings_are_refused_with_the_line(least):
    with pytest.raises(tpx.DeviceError, match="only 4 bindings") as caught:
        tpx.loads("x: f32[800]\noutput(x + 1)", device=Guarded(least, max_binding_bytes=1024))(x=1)
    assert caught.value.span.line == 2


# Each reads or writes a whole x: f32[rows, 1024] whose row i holds i % 251, and gives that for the last rows.
FAR_USES = {
    "map": "y = x + 1\noutput(y)\noutput(last=y[-3:, -1] - 1)",
    "rows": "output(last=mean(x, axis=1)[-3:])",
    "columns": "output(last=max(x.T, axis=0)[-3:])",
    "gather": "output(last=x[i32(x[1, 0]) * arange(rows - 3, rows), 5])",
    "scan": "output(last=cumsum(x, axis=1)[-3:, -1] / 1024)",
    "product": "output(last=(x @ full((1024, 64), 1 / 1024))[-3:, -1])",
    "loop": "for i in repeat(3):\n    x = roll(x, 1, axis=1)\n    x[i] = 0\noutput(last=x[-3:, 0])",
}


@pytest.mark.slow
@pytest.mark.parametrize("use", FAR_USES)
def test_a_tensor_and_an_arena_beyond_four_gibibytes(use, vulkan):
    if vulkan.target.memory_bytes < 24 << 30:
        pytest.skip("the device is too small")
    rows = (1 << 20) + 100_003
    x = f"rows = {rows}\nx: f32[rows, 1024] = f32(arange(rows) % 251)[:, None]\n"
    with tpx.loads(x + FAR_USES[use], device=vulkan).compile() as run:
        run.process()
        wanted = np.arange(rows) % 251
        assert np.array_equal(run.get_output("last"), wanted[-3:])
        if use == "map":
            y = run.get_output("y")
            assert np.array_equal(y[:, ::341].T, [wanted + 1] * 4)
            run.set_input("x", y)
            run.process()
            assert np.array_equal(run.get_output("last"), wanted[-3:] + 1)


@pytest.mark.parametrize("device", ["vulkan", "least"])
@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("sum(x)", MILLION),
        ("sum(broadcast_to(x[0], (2**26,)))", 2**26),
        ("broadcast_to(x, (5, n)) @ broadcast_to(x[:, None], (n, 6))", MILLION),
        ("softmax(x)[-1] * n", 1),
        ("cumsum(x)[-1]", MILLION),
        ("sum(i32(x) ** arange(n) + randint(1, n))", MILLION),
        ("sum(sin(x * 1e30) * 0 + x % 2)", MILLION),
    ],
)
def test_a_million_terms(expression, wanted, device, request):
    program = tpx.loads(f"x: f32[n]\noutput(y={expression})", device=request.getfixturevalue(device))
    np.testing.assert_allclose(program(x=np.ones(MILLION, np.float32))["y"], wanted, rtol=2e-7)


def test_a_loop_longer_than_sixteen_bits_count(vulkan):
    count = 70001 if vulkan.target.software else 1_000_001
    text = f"a, b = 0, 1\nfor i in repeat({count}):\n    a, b = b, a + 2\noutput(a, b)"
    assert list(tpx.loads(text, device=vulkan)().values()) == [count, count + 1]


CHAINED = "x: f32[side, side]\nsteps: int\ny = eye(side)\nfor i in repeat(steps):\n    y = y @ x\noutput(y)"


def test_long_work_is_cut_into_short_submits(least, monkeypatch):
    """The limits are shrunk so far that even one product must be sliced."""
    monkeypatch.setattr(tape, "PIECE_SECONDS", 1e-5)
    monkeypatch.setattr(player, "SUBMIT_SECONDS", 1e-9)
    sizes, submit = [], Context.submit
    monkeypatch.setattr(
        Context,
        "submit",
        lambda self, commands, fence: (sizes.append(len(commands)), submit(self, commands, fence)),
    )
    shift = np.roll(np.eye(192, dtype=np.float32), 1, axis=1)
    result = tpx.loads(CHAINED, device=least)(x=shift, steps=5)["y"]
    assert np.array_equal(result, np.roll(np.eye(192), 5, axis=1))
    assert len(sizes) > 10
    assert max(sizes) <= 3


@pytest.mark.slow
def test_a_minute_of_chained_products(vulkan):
    side = 512 if vulkan.target.software else 4096
    program, shift = tpx.loads(CHAINED, device=vulkan), np.roll(np.eye(side, dtype=np.float32), 1, axis=1)
    with program.compile(x=shift, steps=20) as run:
        run.process(2)
        run.process()
        steps = int(60_000 / run.execution_time("process").execute_ms * 20)
    assert np.array_equal(program(x=shift, steps=steps)["y"], np.roll(np.eye(side), steps, axis=1))


def test_an_arena_beyond_the_device_is_refused_before_anything_is_allocated(vulkan, driver):
    count = vulkan.target.memory_bytes // 2**32 + 1
    with pytest.raises(tpx.DeviceError, match="the program needs"):
        tpx.loads(f"output([full(2**30, i + 0.5) for i in range({count})])", device=vulkan)()
    assert "vkAllocateMemory" not in driver.calls
