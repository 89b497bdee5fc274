"""`tpx import`, and `tpx run` on a model."""

import ast
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.onnx.models import assert_matches_reference, dense, model_of, normal, renamed, saved

PAIR = "g (float[n] a, float[n] b) => (float[n] y, float[n] x) { t = Sub(a, b) y = Mul(t, w) x = Relu(t) }"
AWKWARD = [
    "input.1",
    "a/../b:0",
    "7",
    "for",
    "relu",
    "net",
    "net.w",
    "n",
    "größe",
    "a b",
    '"""\noutput(z=1)#',
]


def pair(**names):
    return saved(renamed(model_of(PAIR, w=np.float32([2, 3])), names), "m.onnx")


def test_an_import_is_readable_and_runs(cli):
    saved(dense(), "m.onnx")
    assert cli("import m.onnx -o net.tp").out == ""
    assert Path("net.tp").read_text().split("\n")[1:] == [
        "x: f32[batch, 40]",
        "net: weights",
        "",
        "h = x @ net.w + net.b",
        "y = relu(h)",
        "output(y=y)",
        "",
    ]
    np.save("x.npy", x := normal(5, 40))
    for program in ("net.tp -i net.safetensors", "m.onnx --check"):
        assert cli(f"run {program} x=x.npy -o y.npz").out == ""
        assert_matches_reference(dict(np.load("y.npz")), dense(), {"x": x})


def test_a_model_without_weights_runs_with_its_file_or_without(cli):
    saved(model_of("g (float[2] x) => (float[2] y) { y = Neg(x) }"), "m.onnx")
    assert cli("import m.onnx -o net.tp").status == 0
    for weights in ("", "-i net.safetensors"):
        assert cli(f"run net.tp {weights} x=[1,2]").out.split() == ["-1.0", "-2.0"]


@pytest.mark.parametrize("name", AWKWARD)
def test_run_takes_and_gives_the_models_names(cli, name):
    pair(a=name)
    np.savez("in.npz", **{name: np.float32([5, 1])})
    assert cli("run m.onnx -i in.npz b=[1,2] --json").json["outputs"]["y"]["data"] == [8, -3]
    pair(y=name)
    outputs = cli("run m.onnx a=[5,1] b=[1,2] --json").json["outputs"]
    assert [y["data"] for y in outputs.values()] == [[8, -3], [4, 0]]
    assert name in outputs or not name.isprintable()


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("role", ["a", "y", "t", "w"])
def test_import_makes_any_name_an_identifier(cli, role, name):
    pair(**{role: name})
    assert cli("import m.onnx -o net.tp").status == 0
    assert sorted(os.listdir()) == ["m.onnx", "net.safetensors", "net.tp"]
    assert all(part.isidentifier() for key in load_file("net.safetensors") for part in key.split("."))
    first = ast.parse(Path("net.tp").read_text()).body[1].target.id
    outputs = cli(f"run net.tp -i net.safetensors {shlex.quote(first)}=[5,1] b=[1,2] --json").json["outputs"]
    assert [y["data"] for y in outputs.values()] == [[8, -3], [4, 0]]


def test_identifiers_stay_and_the_others_make_way(cli):
    pair(a="x.1", b="x_1", y="sum", x="output")
    assert "input 'x.1' is now x_1_1" in cli("import m.onnx -o net.tp").err
    assert list(cli("run net.tp -i net.safetensors x_1_1=[5,1] x_1=[1,2] --json").json["outputs"]) == [
        "sum",
        "output",
    ]
    pair(a="mean")
    assert cli("import m.onnx -o net.tp").status == 0
    assert cli("run net.tp -i net.safetensors mean=[5,1] b=[1,2]").status == 0


def test_raw_elements_bind_by_the_models_name(cli):
    saved(renamed(dense(), {"x": "input:0"}), "m.onnx")
    normal(2, 40).tofile("x.bin")
    assert cli("run m.onnx input:0=x.bin --json").json["outputs"]["y"]["shape"] == [2, 30]


def test_a_refused_import_leaves_files_as_they_were(cli):
    saved(model_of("g (float[2, 2] x) => (float y) { a = Det(x) y = NonZero(a) }"), "m.onnx")
    Path("net.tp").write_text("mine")
    outcome = cli("import m.onnx -o net.tp")
    assert (outcome.status, "Det, NonZero" in outcome.err) == (1, True)
    assert (sorted(os.listdir()), Path("net.tp").read_text()) == (["m.onnx", "net.tp"], "mine")


def test_an_input_that_decides_a_shape_is_given_to_import(cli):
    saved(model_of("g (float[n] x, int64[2] shape) => (float[] y) { y = Reshape(x, shape) }"), "m.onnx")
    assert "shape=VALUE" in cli("import m.onnx -o net.tp").err
    assert cli("import m.onnx shape=[2,-1] x=[1] -o net.tp").status == 2
    assert cli("import m.onnx shape=[2,-1] -o net.tp").status == 0
    assert (
        cli("run net.tp x=[1,2,3,4]").out
        == cli("run m.onnx x=[1,2,3,4] shape=[2,2]").out
        == "1.0 2.0\n3.0 4.0\n"
    )


@pytest.mark.parametrize(("output", "status"), [("m.onnx", 2), ("nowhere/net.tp", 1)])
def test_a_bad_destination_is_refused(cli, output, status):
    before = Path(pair()).read_bytes()
    assert cli(f"import m.onnx -o {output}").status == status
    assert (os.listdir(), Path("m.onnx").read_bytes()) == (["m.onnx"], before)
