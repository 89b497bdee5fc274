import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tpx
from tpx.api import KEPT_COMPILATIONS
from tpx.reference.device import NumpyDevice

SCALE = "x: f32[n]\nk: int = 2\nshift: f32 = 0\noutput(y=x * k + shift)"


@pytest.fixture(params=["cpu", "vulkan"])
def loads(request):
    device = "cpu" if request.param == "cpu" else request.getfixturevalue("vulkan")
    return lambda text, **options: tpx.loads(text, device=device, **options)


class CountingDevice(NumpyDevice):
    built = closed = 0

    def build(self, job):
        executor = super().build(job)
        self.built += 1
        executor.close = lambda: setattr(self, "closed", self.closed + 1)
        return executor


def test_a_call_never_sees_an_earlier_one(loads):
    program = loads(SCALE)
    first = program(x=[1, 2], k=3, shift=10)["y"]
    assert program(x=[5, 6], k=3, shift=0.5)["y"].tolist() == [15.5, 18.5]
    assert program(x=[1, 2])["y"].tolist() == [2, 4]
    assert first.tolist() == [13, 16]
    with pytest.raises(tpx.DataError, match="x is missing"):
        program()


def test_a_default_follows_the_inputs_of_each_call(loads):
    program = loads("x: f32\ny: f32 = x * 2\noutput(y)")
    assert [program(x=x)["y"] for x in (1, 5)] == [2, 10]


def test_a_call_repeats_its_draws_and_process_draws_afresh(loads):
    program = loads("output(r=rand(8))")
    first = program()["r"]
    np.testing.assert_array_equal(program()["r"], first)
    with program.compile() as run:
        run.process()
        np.testing.assert_array_equal(run.get_output("r"), first)
        run.process()
        assert (run.get_output("r") != first).all()
        assert (list(run.inputs), list(run.outputs)) == ([], ["r"])
    program.seed = 2**40
    assert (program()["r"] != first).all()


def test_stages_and_their_times(loads):
    run = loads(SCALE).compile(x=np.ones(3))
    run.set_input("x", [1, 2, 3])
    run.set_input("shift", 1)
    run.process()
    assert run.get_output("y").tolist() == [3, 5, 7]
    assert run.execution_time("set_input").copy_to_device_ms > 0
    assert run.execution_time("process").execute_ms > 0
    assert run.execution_time("get_output").copy_from_device_ms > 0
    run.process()
    assert run.execution_time("process", total=True).execute_ms > run.execution_time("process").execute_ms


def test_a_carry_feeds_the_next_run(loads):
    run = loads("total: f32 = 1\noutput(twice=total * 2)").compile(carry={"twice": "total"})
    run.process(times=4)
    run.process()
    assert run.get_output("twice") == 32


@pytest.mark.parametrize(
    ("carry", "cause"),
    [({"yy": "x"}, "did you mean y"), ({"y": "k"}, "no input"), ({"y": "shift"}, r"f32\[2\].*f32\[\]")],
)
def test_a_carry_must_fit(carry, cause):
    with pytest.raises(tpx.Error, match=cause):
        tpx.loads(SCALE, device="cpu").compile(x=[1, 2], carry=carry)


def test_a_fault_names_its_line_and_the_next_call_works(loads):
    program = loads("i: i32\nx = arange(3)\noutput(y=x[i])")
    with pytest.raises(tpx.ProgramError) as caught:
        program(i=3)
    assert caught.value.span.line == 3
    assert program(i=2) == {"y": 2}


def test_records_hold_the_rows_that_ran(loads):
    outputs = loads("for i in repeat(100):\n    record(i=i, every=2)\n    stop_if(i == 4)")()
    assert {name: rows.tolist() for name, rows in outputs.items()} == {"i": [0, 2, 4]}


def test_weights_come_nested_or_dotted(loads):
    program = loads("net: weights\noutput(y=net['layers'][1][0] + net['bias'])")
    w = np.arange(2.0)
    nested = {"layers": [(w * 0,), (w,)], "bias": 1.0}
    dotted = {"net.layers.0.0": w * 0, "net.layers.1.0": w, "net.bias": 1.0}
    assert program(net=nested)["y"].tolist() == program(dotted)["y"].tolist() == [1, 2]
    run = program.compile(net=nested)
    run.set_input("net", {"bias": 5})
    run.process()
    assert run.get_output("y").tolist() == [5, 6]


def test_names_that_collide_with_keywords():
    program = tpx.loads("carry: f32\nvalues: f32\nself: f32\noutput(y=carry + values + self)", device="cpu")
    assert program(carry=1, values=2, self=3) == {"y": 6}
    assert list(program.compile({"carry": 1}, values=2, self=3).inputs) == ["carry", "values", "self"]


@pytest.mark.parametrize(
    ("dtype", "data"),
    [
        ("f32", np.array([0.1, np.inf, np.nan], ">f8")),
        ("f32", [2**70, 1]),
        ("i32", np.arange(6.0)[::-2]),
        ("u8", np.int64([0, 255])),
        ("bool", [0, 1.0]),
        ("f16", [1e-9, 65504]),
    ],
)
def test_data_is_converted_when_only_rounding_is_lost(dtype, data):
    got = tpx.loads(f"x: {dtype}[n]\noutput(x)", device="cpu")(x=data)["x"]
    np.testing.assert_array_equal(got, np.array(data).astype(got.dtype))


@pytest.mark.parametrize(
    ("dtype", "data"),
    [
        ("i32", [1.5]), ("i32", [2**31]), ("i32", np.float32([2**31])), ("i32", [np.nan]), ("u8", [-1]),
        ("u8", [256]), ("bool", [2]), ("f32", [1e39]), ("f16", [70000]), ("f32", [1j]), ("f32", ["1"]),
        ("f32", None), ("f32", [[1], [2, 3]]), ("f32", [[1]]),
    ],
)  # fmt: skip
def test_data_that_does_not_fit_is_refused(dtype, data):
    with pytest.raises(tpx.DataError, match="x"):
        tpx.loads(f"x: {dtype}[n]\noutput(x)", device="cpu")(x=data)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda program, run: program(x=[1], shif=1), "did you mean shift"),
        (lambda program, run: program(x=[1], k=1.5), "whole number"),
        (lambda program, run: program([1]), "by name"),
        (lambda program, run: run.get_output("y"), "process"),
        (lambda program, run: run.get_output("#fault"), "no output"),
        (lambda program, run: run.set_input("x", [1, 2, 3]), r"f32\[2\].*\[3\]"),
        (lambda program, run: run.set_input("k", 3), "parameters are fixed"),
        (lambda program, run: run.process(times=0), "at least 1"),
        (lambda program, run: run.execution_time("proces"), "did you mean process"),
        (lambda program, run: (run.close(), run.process()), "closed"),
        (lambda program, run: tpx.loads(SCALE, precision="f8"), "precision"),
        (lambda program, run: tpx.loads(SCALE, seed=0.5), "seed"),
        (lambda program, run: tpx.loads(SCALE, device="no such card"), "device|Vulkan"),
        (lambda program, run: tpx.load("missing.tp"), "missing.tp"),
    ],
)
def test_misuse_is_a_tpx_error(misuse, cause):
    program = tpx.loads(SCALE, device="cpu")
    with pytest.raises(tpx.Error, match=cause):
        misuse(program, program.compile(x=[1, 2]))


def test_compilations_are_reused_and_freed():
    device = CountingDevice()
    program = tpx.loads(SCALE, device=device)
    for n in range(1, 21):
        program(x=np.ones(n))
        program(x=np.ones(1, np.float32))
    assert (device.built, device.closed) == (20, 20 - KEPT_COMPILATIONS)
    program.compile(x=[1])
    del program
    gc.collect()
    assert device.closed == device.built


def test_threads_share_a_program(loads):
    program = loads(SCALE)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: program(x=np.full(1 + i % 2, i))["y"][0], range(100)))
    assert results == list(range(0, 200, 2))


def test_a_used_program_pickles(loads):
    program = loads("output(r=rand(3))", seed=7)
    expected = program()["r"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(program))()["r"], expected)


def test_the_environment_chooses_only_for_auto(monkeypatch):
    monkeypatch.setenv("TPX_DEVICE", "cpu")
    assert tpx.loads(SCALE).device.backend == "numpy"
    monkeypatch.setenv("TPX_DEVICE", "no such card")
    assert tpx.loads(SCALE, device="cpu").device.backend == "numpy"


def test_importing_tpx_does_not_load_numpy():
    subprocess.run([sys.executable, "-c", "import sys, tpx; sys.exit('numpy' in sys.modules)"], check=True)


@pytest.mark.parametrize("device", ["vulkan", "least"])
@pytest.mark.parametrize("order", "CF")
def test_a_large_tensor_travels_in_parts_and_on_threads(device, order, request, monkeypatch):
    monkeypatch.setattr("tpx.vulkan.transfers.MAILBOX_BYTES", 0)
    monkeypatch.setattr("tpx.vulkan.staging.PART_BYTES", 30_000)
    monkeypatch.setattr("tpx.vulkan.staging.PARALLEL_BYTES", 100_000)
    x = np.asarray(np.arange(3 * 40_001, dtype=np.int32).reshape(3, -1), order=order)
    text = "small: i32[20000]\nx: i32[...]\noutput(z=small * 2, y=x + 1)"
    outputs = tpx.loads(text, device=request.getfixturevalue(device))(small=x[0, :20000], x=x)
    np.testing.assert_equal(outputs, {"z": x[0, :20000] * 2, "y": x + 1})
