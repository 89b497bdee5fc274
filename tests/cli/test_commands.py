import json
from pathlib import Path

import numpy as np
import pytest

import tpx
from tpx import bench
from tpx.cli.render.plots import ROWS, braille_lines

LOOP = "x: f32[64, 64] = rand((64, 64))\nfor i in repeat(5):\n    x = tanh(x @ x)\noutput(y=sum(x))\n"


@pytest.fixture
def loop(vulkan, monkeypatch):
    monkeypatch.setenv("TPX_DEVICE", "vulkan")
    Path("loop.tp").write_text(LOOP)


def test_version(cli):
    assert cli("--version").out == f"tpx {tpx.__version__}\n"


def test_devices_always_lists_cpu(cli):
    assert cli("devices").out.splitlines()[-1].startswith("cpu")


def test_ops(cli):
    assert {"conv3d", "softmax_grad", "matmul_t"} <= set(cli("ops").out.split())
    assert "stride=1" in cli("ops conv2d").out
    assert "did you mean conv2d" in cli("ops conv2dd").err


def test_cache_clear_removes_only_its_own_files(cli, loop, monkeypatch, tmp_path):
    monkeypatch.setenv("TPX_CACHE_DIR", str(tmp_path))
    cli("run loop.tp")
    assert len(list(tmp_path.iterdir())) > 1
    assert str(tmp_path) in cli("cache").out
    assert "removed" in cli("cache clear").out
    assert [path.name for path in tmp_path.iterdir()] == ["loop.tp"]
    assert cli("cache clean").status == 2


def test_explain(cli, loop):
    text = cli("explain loop.tp").out
    assert all(part in text for part in ["matmul", "loop.tp:3", "Kernels", "Levels", "5 times", "Arena", "█"])
    assert "#version" not in text
    assert "#version" in cli("explain loop.tp --glsl").out
    assert cli("explain loop.tp --glsl --device cpu").status == 2


def test_explain_needs_data_only_for_open_extents(cli):
    assert "f32[3,4]" in cli("explain -e 'x: f32[3, 4]; output(exp(x))'").out
    assert "x is missing" in cli("explain -e 'x: f32[n]; output(exp(x))'").err


def test_profile_and_trace_cover_every_dispatch(cli, loop):
    outcome = cli("run loop.tp --profile --trace t.json --json")
    document = outcome.json
    assert document["outputs"] == cli("run loop.tp --json").json["outputs"]
    assert sum(entry["runs"] for entry in document["profile"]) == document["dispatches"]
    assert all(part in outcome.err for part in ["GB/s", "GFLOP/s", "loop.tp:3"])
    events = [event for event in json.loads(Path("t.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["dur"] for event in events] == [entry["us"] for entry in document["profile"]]
    assert any("loop.tp:3: x = tanh(x @ x)" in event["args"]["source"] for event in events)


def test_no_fuse_takes_more_dispatches(cli, loop):
    line = "run -e 'x: f32[8] = 1; output(tanh(x + 1) * x)' --json"
    assert [cli(f"{line} {option}").json["dispatches"] for option in ("", "--no-fuse")] == [1, 3]


def test_bench_of_a_program(cli, loop, monkeypatch):
    monkeypatch.setattr(bench, "BATCH_SECONDS", 0.001)
    (result,) = cli("bench loop.tp --json").json["results"]
    assert list(result) == ["name", "median_us", "min_us", "dispatches", "arena_bytes"]
    assert result["name"] == "loop"
    assert 0 < result["min_us"] <= result["median_us"]


def test_the_suite_divides_its_loops_by_their_steps(cli, monkeypatch):
    Path("row.tp").write_text(
        "steps: int = 2 * 4\nx: f32 = 0\nfor i in repeat(steps):\n    x += 1\noutput(x)"
    )
    monkeypatch.setattr(bench, "suite", lambda: {"row": Path("row.tp"), "other": Path("missing.tp")})
    monkeypatch.setattr(bench, "time_batches", lambda queue: [300.0, 100.0, 200.0])
    (result,) = cli("bench --only row --json").json["results"]
    assert (result["median_us"], result["min_us"]) == (25, 12.5)
    assert "did you mean row" in cli("bench --only rwo").err


@pytest.mark.parametrize(("step_seconds", "batches"), [(1e-6, 5), (0.3, 5), (1.5, 2), (60, 1)])
def test_batches_suit_the_speed_of_a_step(monkeypatch, step_seconds, batches):
    spent = []
    monkeypatch.setattr(bench, "perf_counter", lambda: sum(spent))
    times = bench.time_batches(lambda steps: spent.append(1e-4 + steps * step_seconds))
    assert times == pytest.approx([step_seconds * 1e6] * batches, rel=0.01)
    assert sum(spent) < max(5, 1.1 * step_seconds)


def test_a_plot_keeps_a_lone_spike():
    values = np.zeros(10_000)
    values[7_001], values[5] = 1, np.nan
    lines = braille_lines(values, 10)
    assert len(lines) == ROWS
    assert [column for column, mark in enumerate(lines[0]) if mark != " "] == [7]
    assert " " not in lines[-1]
