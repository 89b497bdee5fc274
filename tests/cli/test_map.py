"""`tpx map`, here and on a Dask cluster."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.onnx.models import assert_matches_reference, dense, normal, saved
from tpx.reference.device import NumpyDevice

MAP = "map scale.tp x='shards/*.npy' -o out"


@pytest.fixture(autouse=True)
def shards(in_scratch_folder):
    Path("scale.tp").write_text("x: f32[n]\nk: f32 = 2\noutput(y=k * x, total=sum(x))")
    os.mkdir("shards")
    for number in range(4):
        np.save(f"shards/{number}.npy", np.float32([number, 1]))


def results(folder="out"):
    return {str(p.relative_to(folder)): np.load(p)["y"].tolist() for p in sorted(Path(folder).rglob("*.npz"))}


def inodes():
    """A result that is written anew is a new file."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path("out").glob("*.npz")}


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("it did not happen")


def test_each_file_gets_a_result_from_one_compilation(cli, monkeypatch):
    builds, build = [], NumpyDevice.build
    monkeypatch.setattr(NumpyDevice, "build", lambda *arguments: builds.append(1) or build(*arguments))
    assert "4 results written to out" in cli(f"{MAP} k=3").err
    assert results() == {f"{number}.npz": [3 * number, 3] for number in range(4)}
    assert len(builds) == 1


def test_a_bad_file_costs_only_its_own_result(cli):
    Path("shards/1.npy").write_bytes(b"\x93NUMPY broken")
    np.save("shards/2.npy", np.zeros((2, 2)))
    outcome = cli(MAP)
    assert outcome.status == 1
    assert all(text in outcome.err for text in ("shards/1.npy: ", "shards/2.npy: ", "2 of 4 files failed"))
    assert list(results()) == ["0.npz", "3.npz"]
    for number in (1, 2):
        np.save(f"shards/{number}.npy", np.ones(5))
    assert "2 results written to out, 2 done before" in cli(MAP).err


def test_only_what_changed_is_done_again(cli):
    cli(MAP)
    before = inodes()
    os.remove("out/0.npz")
    Path("out/1.npz").write_bytes(b"cut short")
    np.save("shards/2.npy", np.float32([7, 7, 7]))
    assert "3 results written to out, 1 done before" in cli(MAP).err
    assert inodes()["3.npz"] == before["3.npz"]
    assert results() == {"0.npz": [0, 2], "1.npz": [2, 2], "2.npz": [14, 14, 14], "3.npz": [6, 2]}
    for change in ("--force", "k=5", "--seed 1", ""):
        assert "4 results written to out\n" in cli(f"{MAP} {change}").err
    Path("scale.tp").write_text("x: f32[n]\noutput(y=-x)")
    cli(MAP)
    assert results()["3.npz"] == [-3, -1]


def test_a_models_new_weights_are_a_change(cli):
    np.save("shards/row.npy", x := normal(2, 40))
    for seed in (0, 1):
        saved(dense(seed), "m.onnx")
        assert cli("map m.onnx x='shards/r*' -o out").status == 0
        assert_matches_reference(dict(np.load("out/row.npz")), dense(seed), {"x": x})


def test_on_vulkan_a_result_is_that_of_run(cli, vulkan):
    Path("noisy.tp").write_text("x: f32[n]\nnet: weights\noutput(y=x * net.w + rand(n))")
    np.savez("w.npz", **{"net.w": np.float32([2, 3])})
    assert cli("map noisy.tp -i w.npz x=shards -o out --device vulkan").status == 0
    for number in range(4):
        alone = cli(f"run noisy.tp -i w.npz x=shards/{number}.npy --json").json["outputs"]["y"]["data"]
        np.testing.assert_allclose(results()[f"{number}.npz"], alone, rtol=1e-6)


def test_files_of_one_name_keep_their_results_apart(cli):
    for path, text in {"a/x.csv": "1", "b/x.csv": "2", "b/x.txt": "3", "b/it's [1].txt": "4"}.items():
        Path("in", path).parent.mkdir(parents=True, exist_ok=True)
        Path("in", path).write_text(text)
    for _ in ("first", "with its results among the matches"):
        assert cli("map scale.tp x='in/**/*' -o in/out").status == 0
        assert results("in/out") == {
            "a/x.npz": [2],
            "b/it's [1].npz": [8],
            "b/x.csv.npz": [4],
            "b/x.txt.npz": [6],
        }


def test_patterns_pair_by_name(cli):
    os.mkdir("factors")
    for number in (0, 1, 2):
        Path(f"factors/{number}.txt").write_text(str(10 * number))
    outcome = cli(f"{MAP} k='factors/*.txt'")
    assert (outcome.status, "shards/3.npy: no file for 'k'" in outcome.err) == (1, True)
    assert results() == {"0.npz": [0, 0], "1.npz": [10, 10], "2.npz": [40, 20]}


def test_one_output_in_another_format(cli):
    assert cli(f"{MAP} --format csv --keep total -q").err == ""
    assert Path("out/3.csv").read_text() == "4.0\n"


def test_raw_files_take_their_shape_from_the_parameters(cli):
    np.arange(6, dtype=np.float32).tofile("shards/a.bin")
    assert cli("map -e 'w: int = 2; x: f32[n, w]; output(y=x[0])' w=3 x='shards/*.bin' -o out").status == 0
    assert results() == {"a.npz": [0, 1, 2]}


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("scale.tp x='none/*.npy' -o out", 1, "no file matches"),
        ("scale.tp x=[1,2] -o out", 2, "no input names many files"),
        ("scale.tp xx=shards -o out", 1, "no input or parameter 'xx'"),
        ("scale.tp k=shards -o out", 1, "the input x is missing"),
        ("scale.tp x=shards -o shards --format npy --keep y", 2, "would replace the input"),
        ("scale.tp x=shards -o out --format exe", 2, "no format"),
        ("scale.tp x=shards -o out --format npy", 1, "--keep"),
        ("scale.tp x=shards -o scale.tp", 1, "cannot write to scale.tp"),
        ("scale.tp x=shards -o out --scheduler carrier://pigeon", 2, "not a scheduler's address"),
    ],
)
def test_a_wrong_command_changes_no_file(cli, line, status, message):
    outcome = cli(f"map {line}")
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    assert np.load("shards/3.npy").tolist() == [3, 1]
    assert not list(Path().glob("out/[0-9]*"))


def test_a_scheduler_that_does_not_answer(cli):
    import dask

    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        unused.bind(("127.0.0.1", 0))
        outcome = cli(f"{MAP} --scheduler tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert (outcome.status, "no Dask scheduler answers" in outcome.err) == (3, True)


def stalling(number):
    """A file whose reader waits, so that a map stops there for as long as the test likes."""
    os.remove(path := f"shards/{number}.npy")
    os.mkfifo(path)
    return path


def test_it_resumes_after_being_killed(cli, on_path):
    path = stalling(2)
    with subprocess.Popen(f"exec tpx {MAP}", shell=True) as process:
        try:
            wait_for(
                lambda: os.path.exists("out/.tpx-map") and len(Path("out/.tpx-map").read_text().split()) == 3
            )
        finally:
            process.kill()
    os.remove(path)
    np.save(path, np.float32([2, 1]))
    assert "1 result written to out, 3 done before" in cli(MAP).err
    assert results() == {f"{number}.npz": [2 * number, 2] for number in range(4)}


@pytest.fixture
def cluster(on_path):
    """A scheduler, and the processes of its two workers."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen(command, cwd="shards", stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            local.wait_for_workers(2, timeout=120)
            yield local, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.skipif(sys.platform != "linux", reason="finds the reader of a pipe in /proc")
def test_a_cluster_finishes_when_a_worker_dies_halfway(cluster):
    scheduler, workers = cluster
    for number in range(4, 20):
        np.save(f"shards/{number}.npy", np.float32([number, 1]))
    Path("shards/bad.npy").write_text("no array")
    path = os.path.realpath(stalling(10))

    def is_stalled(worker):
        return path in map(os.path.realpath, Path(f"/proc/{worker.pid}/fd").iterdir())

    command = f"exec tpx {MAP} --scheduler {scheduler.scheduler_address}"
    with (
        open(path, "r+b", 0),
        subprocess.Popen(command, shell=True, stderr=subprocess.PIPE, text=True) as client,
    ):
        try:
            wait_for(lambda: any(map(is_stalled, workers)) and len(results()) >= 5)
            victim = next(filter(is_stalled, workers))
            np.save("whole.npy", np.float32([10, 1]))
            os.replace("whole.npy", path)
            victim.kill()
            _, report = client.communicate(timeout=300)
        finally:
            client.kill()
    assert (client.returncode, "bad.npy: " in report, "1 of 21 files failed" in report) == (1, True, True), (
        report
    )
    assert results() == {f"{number}.npz": [2 * number, 2] for number in range(20)}


def test_losing_the_scheduler_ends_the_map(cluster):
    scheduler, _ = cluster
    stalling(2)
    command = f"exec tpx {MAP} --scheduler {scheduler.scheduler_address}"
    with subprocess.Popen(command, shell=True, stderr=subprocess.PIPE, text=True) as client:
        try:
            wait_for(results)
            scheduler.close()
            _, report = client.communicate(timeout=300)
        finally:
            client.kill()
    assert (client.returncode, "is gone" in report, "Traceback" in report) == (3, True, False), report
