import io
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

ECHO = "run -e 'x: f32[...]; output(x)'"
TWO = "run -e 'output(a=arange(2), b=ones((2, 2)))'"
NET = "run -e 'net: weights = [ones(2), ones(2)]; k: f32 = 1; output(sum(net[0] + net[1]) * k)'"
STAGES = ["set_input", "process", "get_output"]


@pytest.mark.parametrize(
    ("program", "text"),
    [
        ("output(sum(arange(101)))", "5050\n"),
        ("output(arange(3) / 2)", "0.0 0.5 1.0\n"),
        ("output(eye(2) > 0)", "1 0\n0 1\n"),
        ("output(y=arange(4).reshape(2, 1, 2))", "# y i32[2,1,2]\n0 1\n2 3\n"),
        ("output(a=f32(nan), b=zeros(0))", "# a f32[]\nnan\n# b f32[0]\n"),
    ],
)
def test_outputs_in_a_pipe(cli, program, text):
    assert cli(f"run -e '{program}'").out == text


def test_the_report_goes_to_standard_error(cli):
    report = cli(NET).err
    assert all(word in report for word in ["cpu", "compile", *STAGES, "copy to device", "API overhead"])
    assert "net.*, k" in report
    assert cli(f"{NET} -q").err == ""


def test_json(cli):
    document = cli("run -e 'output(y=tensor([1.5, nan, inf, -inf]), z=f32(1) > 0)' --json").json
    assert document["device"] == {"name": "cpu", "backend": "numpy"}
    assert document["outputs"] == {
        "y": {"dtype": "f32", "shape": [4], "data": [1.5, "NaN", "Infinity", "-Infinity"]},
        "z": {"dtype": "bool", "shape": [], "data": True},
    }
    assert list(document["timings"]) == ["compile_ms", *STAGES]
    figures = ["execute_ms", "copy_to_device_ms", "copy_from_device_ms", "api_overhead_ms"]
    assert all(list(document["timings"][stage]) == figures for stage in STAGES)


@pytest.mark.parametrize(
    "value",
    ["[1,2,3]", "x.NPY", "row.csv", "column.TXT", "x.bin", "x.npz", "x.npz:v", "x.safetensors:v", "-"],
)
def test_every_kind_of_value(cli, value):
    x = np.float32([1, 2, 3])
    with open("x.NPY", "wb") as file:
        np.save(file, x)
    Path("row.csv").write_text("a,b,c\n1,2,3\n")
    Path("column.TXT").write_text("1\n2\n3\n")
    x.tofile("x.bin")
    np.savez("x.npz", v=x)
    save_file({"v": x, "w": x * 0}, "x.safetensors")
    assert cli(f"run -e 'x: f32[n]; output(x * n)' x={value}", stdin="1 2 3").out == "3.0 6.0 9.0\n"


def test_numbers_fill_and_parameters_take_their_types(cli):
    program = 'n: int = 1; on: bool = False; mode: str = ""; x: f32[n]; output(x * len(mode) if on else x)'
    assert cli(f"run -e '{program}' n=1e0 on=yes mode=12 x=-3").out == "-6.0\n"
    assert cli(f"run -e '{program}' n=2 x=7").out == "7.0 7.0\n"


@pytest.mark.parametrize(
    ("declared", "given", "shape"),
    [
        ("x: i32[n, 3]", "", [4, 3]),
        ("x: i32[..., 2]", "", [6, 2]),
        ("k = 2; x: i32[k * 3, k]", "", [6, 2]),
        ("h: int = 3; w: int = 4; x: i32[h, w]", "", [3, 4]),
        ("w: int = 4; x: i32[h, w]", "w=6", [2, 6]),
        ("x: i32[h, w]", "", None),
        ("x: i32[n, 5]", "", None),
        ("x: i32[3, 3]", "", None),
    ],
)
def test_raw_elements_take_the_declared_shape(cli, declared, given, shape):
    np.arange(12, dtype=np.int32).tofile("x.bin")
    outcome = cli(f"run -e '{declared}; output(x)' x=x.bin {given} --json")
    if shape:
        assert outcome.json["outputs"]["x"]["data"] == np.arange(12).reshape(shape).tolist()
    else:
        assert outcome.status == 1
        assert "12 raw elements" in outcome.err


@pytest.mark.parametrize("how", ["", "-o -"])
@pytest.mark.parametrize("shape", [(), (5,), (3, 2), (2, 3, 2)])
def test_a_pipe_keeps_every_bit(cli, how, shape):
    source = f"run -e 'output(randn({shape}) * 1e-3)'"
    assert cli(f"{ECHO} x=- -o -", stdin=cli(f"{source} {how}").data).data == cli(f"{source} -o -").data


def test_bundles_bind_by_name_or_under_one(cli):
    np.savez("named.npz", **{"net.0": [1, 2], "net.1": [3, 4], "k": 2, "unrelated": 0})
    save_file({"0": np.float32([1, 2]), "1": np.float32([3, 4])}, "bare.safetensors")
    assert cli(f"{NET} -i named.npz").out == "20.0\n"
    assert cli(f"{NET} -i named.npz k=3").out == "30.0\n"
    assert cli(f"{NET} -i net=bare.safetensors").out == cli(f"{NET} net=named.npz:net").out == "10.0\n"


def test_a_default_never_stands_in_unnoticed(cli):
    np.savez("other.npz", model=[1])
    np.savez("part.npz", **{"net.0": [1, 2]})
    for file, cause in [("other.npz", "binds nothing"), ("part.npz", "net.1")]:
        outcome = cli(f"{NET} -i {file}")
        assert outcome.status == 1
        assert cause in outcome.err


def test_what_is_written_is_not_printed(cli):
    assert cli(f"{TWO} -o all.npz -o all.safetensors").out == ""
    assert list(np.load("all.npz")) == sorted(load_file("all.safetensors")) == ["a", "b"]
    assert cli(f"{TWO} -o b=b.csv").out == "0 1\n"
    assert Path("b.csv").read_text() == "1.0,1.0\n1.0,1.0\n"
    assert list(cli(f"{TWO} -o a=a.bin --json").json["outputs"]) == ["b"]
    assert Path("a.bin").read_bytes() == np.int32([0, 1]).tobytes()
    piped = io.BytesIO(cli(f"{TWO} -o a=-").data)
    assert (np.load(piped).tolist(), piped.read()) == ([0, 1], b"")


def test_a_group_of_outputs_loads_back_as_weights(cli):
    assert cli("run -e 'output(layers=[ones(2), ones(2) * 2], z=f32(0))' -o layers=m.npz").out == "0.0\n"
    assert cli(f"{NET} -i net=m.npz").out == "6.0\n"


def test_no_file_is_replaced_unless_all_can_be(cli):
    Path("a.npy").write_text("old")
    assert cli("run -e 'output(a=ones(2), b=ones(2))' -o a=a.npy -o b=b.png").status == 1
    assert (os.listdir(), Path("a.npy").read_text()) == (["a.npy"], "old")


def test_text_from_a_file_cannot_steer_the_terminal(cli):
    np.savez("odd.npz", **{"[b]\x1b[2J": 1})
    assert "[b]\\x1b[2J" in cli(f"{NET} -i odd.npz").err


def test_the_seed_fixes_the_draws(cli):
    draws = [cli(f"run -e 'output(rand(4))' {option}").out for option in ("", "--seed 0", "--seed 1")]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("run missing.tp", 1, "missing.tp"),
        ("run -e 'output(sofmax(ones(2)))'", 1, ":1:8"),
        (f"{ECHO}", 1, "x is missing"),
        (f"{ECHO} x=1 xx=2", 1, "did you mean x"),
        (f"{ECHO} x=gone.npy", 1, "gone.npy"),
        (f"{ECHO} x=1,2", 1, "brackets"),
        (f"{ECHO} x=[1,[2]]", 1, "differ in length"),
        (f"{ECHO} x=-", 1, "no numbers"),
        (f"{ECHO} x=.", 1, "directory"),
        ("run -e 'x: u8[2]; output(x)' x=[1,300]", 1, "cannot hold 300"),
        ("run -e 'x: f32[2]; output(x)' x=[1,2,3]", 1, "[3]"),
        (f"{TWO} -o no/such/folder.npz", 1, "no/such/folder.npz"),
        (f"{TWO} -o aa=a.npy", 1, "did you mean a"),
        ("", 2, "Usage"),
        ("run", 2, "no program"),
        ("run x=1", 2, "no program"),
        ("rum", 2, "rum"),
        (f"{TWO} --jsno", 2, "--jsno"),
        (f"{TWO} model.npz", 2, "-i model.npz"),
        (f"{TWO} -o both.npy", 2, "one output"),
        (f"{TWO} -o a.xlsx", 2, ".npz"),
        (f"{TWO} -o a=- --json", 2, "standard output"),
        (f"{TWO} --precision f8", 2, "bf16"),
        (f"{TWO} --rtol -1 --check", 2, "--rtol"),
        (f"{TWO} --carry a=b", 2, "--stream"),
        (f"{TWO} --profile", 2, "NumPy"),
        (f"{ECHO} x=1 x=2", 2, "twice"),
        (f"{ECHO} x=- y=-", 2, "standard input"),
        ("run -e 'output(zeros((65536, 65536)))'", 3, "65536"),
    ],
)
def test_faults_have_their_status_and_cause(cli, line, status, cause):
    outcome = cli(line)
    assert (outcome.status, outcome.data) == (status, b"")
    assert cause in outcome.err
    assert "internal error" not in outcome.err


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--expect y=[1000000,0.1,nan]", 0),
        ("--expect y=[1000000,0.1,nan] --rtol 0 --atol 0", 0),
        ("--expect y=[1000000,0.11,nan]", 4),
        ("--expect y=[1000000,0.11,nan] --atol 0.02", 0),
        ("--expect y=[1100000,0.11,nan] --rtol 0.2", 0),
        ("--expect y=[1000000,0.1,0]", 4),
        ("--expect y=[1,2]", 4),
        ("--expect n=100000", 0),
        ("--expect n=100001", 4),
        ("--expect nn=1", 1),
    ],
)
def test_expect(cli, options, status):
    assert cli(f"run -e 'output(y=tensor([1e6, 0.1, nan]), n=i32(100000))' {options}").status == status


def test_check_finds_cancellation_and_accepts_rounding(cli):
    assert (
        "agrees"
        in cli("run -e 'a = randn((40, 300)); output(a @ a.T, exp(a * 99))' --check --seed 3 --rtol 1e-3").err
    )
    outcome = cli("run -e 'x: f32[2]; output(y=(x + 1e8) - 1e8)' x=[0,1] --check")
    assert outcome.status == 4
    assert "y[1] = 0.0, float64 1.0" in outcome.err


def test_help_after_a_program_describes_it(cli):
    Path("p.tp").write_text('"""Blur [it]."""\nimage: u8[h, w]  # grey\nradius: int = 2\noutput(image)')
    text = cli("run p.tp --help").out
    assert all(part in text for part in ["Blur [it].", "image: u8[h, w]  grey", "radius: int = 2"])
    assert "--stream" in cli("run --help").out


@pytest.mark.parametrize("path", ["-", "/dev/stdout", "/dev/fd/1"])
def test_json_does_not_share_standard_output(cli, path):
    outcome = cli(f"run -e 'output(ones(2))' --json -o {path}")
    assert (outcome.status, outcome.data) == (2, b"")
