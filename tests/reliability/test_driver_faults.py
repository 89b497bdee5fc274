"""Whatever the driver does, the result is a tpx error, nothing leaks, and the next program runs."""

import itertools
import multiprocessing
import re
from types import SimpleNamespace

import numpy as np
import pytest

import tpx
from tpx.cli import app

LOST, OUT_OF_MEMORY = -4, -2
FALLIBLE = re.compile(
    r"vk(Create|Allocate|Map|Bind|Begin|End|QueueSubmit|ResetFences|GetQueryPool|GetPipelineCache)"
)
# With a staged input, a waiting one, a default and a loop that the host watches.
PROGRAM = """
x: f32[20000]
step: f32
total: f32 = 1
for i in repeat(1000):
    total += step
    stop_if(i == 70)
output(y=x + total)
"""


def run_program(device):
    with tpx.loads(PROGRAM, device=device).compile(x=1, step=2) as run:
        run.process()
        assert (run.get_output("y") == 144).all()


@pytest.mark.parametrize("device", ["vulkan", "least"])
def test_each_call_may_fail(device, driver, request, monkeypatch):
    monkeypatch.setattr("tpx.vulkan.transfers.MAILBOX_BYTES", 0)
    device = request.getfixturevalue(device)
    run_program(device)
    for failing in itertools.count():
        seen = itertools.count()

        def intercept(name, call, seen=seen, failing=failing):
            return OUT_OF_MEMORY if FALLIBLE.match(name) and next(seen) == failing else call()

        driver.intercept = intercept
        try:
            run_program(device)
        except tpx.DeviceError as error:
            assert "out of memory" in str(error)
        else:
            break
    assert next(seen) <= failing, "a failure went unnoticed"
    assert failing > 30
    assert not driver.leaked()


@pytest.mark.parametrize(
    ("failing", "result", "message"),
    [
        ("vkWaitForFences", LOST, "the device was lost"),
        ("vkQueueSubmit", LOST, "the device was lost"),
        ("vkAllocateMemory", OUT_OF_MEMORY, "the device is out of memory"),
    ],
)
def test_a_failing_device_is_status_3_and_harms_no_file(failing, result, message, driver, tmp_path, capsys):
    def intercept(name, call):
        if name == "vkWaitForFences":
            call()  # the real work must end before its memory goes
        return result if name == failing else call()

    (tmp_path / "y.npy").write_text("old")
    driver.intercept = intercept
    assert (
        app.main(["run", "-e", "output(rand(9))", "--device", "vulkan", "-o", str(tmp_path / "y.npy")]) == 3
    )
    assert message in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("y.npy", "old")]
    assert not driver.leaked()


@pytest.mark.parametrize("interrupted", ["vkResetFences", "vkQueueSubmit", "vkWaitForFences"])
def test_a_run_goes_on_after_an_interrupt(interrupted, driver, least):
    def intercept(name, call):
        result = call()
        if name == interrupted:
            driver.intercept = lambda name, call: call()
            raise KeyboardInterrupt
        return result

    with tpx.loads(PROGRAM, device=least).compile(x=1, step=2) as run:
        run.set_input("step", 3)
        driver.intercept = intercept
        with pytest.raises(KeyboardInterrupt):
            run.process()
        run.process()
        assert (run.get_output("y") == 215).all()


def test_a_gpu_is_chosen_before_a_software_driver(vulkan, monkeypatch):
    from tpx.vulkan import adapters

    def offered(kind, version=adapters.VERSION_1_1):
        return SimpleNamespace(kind=kind, version=version, queue_family=0)

    found = [offered("software"), offered("discrete", 1 << 22), offered("integrated"), offered("discrete")]
    monkeypatch.setattr(adapters, "enumerate_all", lambda *_: found)
    monkeypatch.setattr(adapters, "Adapter", lambda handle: handle)
    assert adapters._usable_adapters.__wrapped__() == [found[3], found[2], found[0]]


def test_memory_comes_from_a_heap_that_can_hold_it(vulkan):
    from tpx.vulkan.buffer import LOCAL, MAPPABLE, memory_type

    memory = SimpleNamespace(
        memoryTypeCount=2,
        memoryTypes=[
            SimpleNamespace(propertyFlags=flags, heapIndex=i)
            for i, flags in enumerate([LOCAL | MAPPABLE, LOCAL])
        ],
        memoryHeaps=[SimpleNamespace(size=256), SimpleNamespace(size=4096)],
    )

    def choose(size):
        return memory_type(memory, SimpleNamespace(size=size, memoryTypeBits=3), [LOCAL | MAPPABLE, LOCAL])

    assert [choose(256), choose(257)] == [(0, LOCAL | MAPPABLE), (1, LOCAL)]
    with pytest.raises(tpx.DeviceError):
        choose(4097)


@pytest.mark.parametrize("seconds", [1e-4, 60])
def test_polling_a_fence_ends_in_time_or_with_the_work(seconds, least, driver, monkeypatch):
    monkeypatch.setattr(least._context, "_poll_seconds", seconds)
    run_program(least)
    assert driver.calls["vkGetFenceStatus"]


def test_a_queue_without_timestamps(least, monkeypatch):
    monkeypatch.setattr(least.adapter, "timestamp_bits", 0)
    with tpx.loads("x: f32[9]\noutput(y=x * 2)", device=least).compile(x=1) as run:
        run.process()
        assert run.execution_time("process").execute_ms > 0
        assert np.array_equal(run.get_output("y"), np.full(9, 2))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_gets_an_error_and_does_not_hang(vulkan):
    def child():
        with pytest.raises(tpx.DeviceError, match="forked"):
            program()

    program = tpx.loads("output(rand(9))", device=vulkan)
    program()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0
