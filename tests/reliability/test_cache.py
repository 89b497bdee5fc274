"""Damaged, shared, stale or unwritable, the cache never changes a result or fails a run."""

import errno
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tpx
from tpx import building, cache, plan

PROGRAM = "x: f32 = 2\noutput(y=sum(arange(100) * x))"
COMMAND = [sys.executable, "-m", "tpx", "run", "-q", "--device", "vulkan", "-e", PROGRAM]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, vulkan):
    monkeypatch.setenv("TPX_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    calls, compile_graph = [], building.compile_graph
    monkeypatch.setattr(building, "compile_graph", lambda *args: calls.append(1) or compile_graph(*args))
    return calls


def assert_runs(device):
    program = tpx.loads(PROGRAM, device=device)
    assert program()["y"] == 9900
    program.close()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "a flipped bit": flip_a_bit,
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "empty": lambda path: path.write_bytes(b""),
    "another entry": lambda path: path.write_bytes(min(set(path.parent.iterdir()) - {path}).read_bytes()),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
    "a pickle": lambda path: path.write_bytes(pickle.dumps(print)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_a_compile(damage, vulkan, folder, compiles):
    assert_runs(vulkan)
    assert_runs(vulkan)
    assert len(compiles) == 1
    for path in sorted(folder.iterdir(), key=lambda path: ".plan." not in path.name):
        DAMAGE[damage](path)
    assert_runs(vulkan)
    assert len(compiles) == 2


def test_a_plan_is_stored_as_json_and_comes_back_whole(vulkan):
    text = "x = tensor([1, 2])\nfor i in repeat(3): x = flip(x); record(r=x[i]); stop_if(i == 1)"
    with tpx.loads(text, device=vulkan).compile() as run:
        stored = plan.to_bytes(run.executor.plan)
        assert json.loads(stored)
        assert plan.from_bytes(stored) == run.executor.plan


def test_what_another_driver_left_is_not_used(vulkan, compiles, monkeypatch):
    assert_runs(vulkan)
    monkeypatch.setattr(
        vulkan.adapter.properties, "driverVersion", vulkan.adapter.properties.driverVersion ^ 1
    )
    monkeypatch.setattr(vulkan, "identity", (vulkan.adapter.identity, vulkan.target))
    assert_runs(vulkan)
    assert len(compiles) == 2


def test_what_another_version_of_tpx_left_is_not_used(vulkan, compiles, monkeypatch):
    assert_runs(vulkan)
    monkeypatch.setattr(cache, "code_stamp", lambda: "newer")
    assert_runs(vulkan)
    assert len(compiles) == 2


def test_the_least_recently_used_entries_go_when_it_is_full(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 7 << 19)
    for number in range(6):
        for path in folder.glob("*"):
            os.utime(path, (0, path.stat().st_mtime - 10))
        cache.load("test", 0)
        cache.store("test", number, bytes(1 << 20))
    assert [number for number in range(6) if cache.load("test", number)] == [0, 4, 5]


def test_small_entries_alone_cannot_outgrow_the_cap(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1 << 20)
    for number in range(1000):
        cache.store("test", number, bytes(1 << 14))
    assert cache.usage()[1] < 5 << 20  # of 16 MiB; it is trimmed about once for each MiB written


def test_several_processes_on_one_cold_cache(folder):
    processes = [subprocess.Popen(COMMAND, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [(process.communicate()[0], process.returncode) for process in processes] == [("9900.0\n", 0)] * 3
    assert all(path.suffix == ".tpx" for path in folder.iterdir())


def test_a_home_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("a file, so that not even root can make folders in it")
    monkeypatch.delenv("TPX_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    done = subprocess.run(COMMAND, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "9900.0\n")


def run_after(statements, *arguments):
    """The command, in a process that first runs these statements."""
    start = f"{statements}\nfrom tpx.__main__ import main\nmain()"
    return subprocess.run(
        [sys.executable, "-B", "-c", start, *COMMAND[3:], *arguments], capture_output=True, text=True
    )


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_full_disk_fails_the_output_and_keeps_the_old_one(tmp_path):
    (tmp_path / "y.npy").write_text("old")
    full = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))"
    done = run_after(full, "--device", "cpu", "-o", str(tmp_path / "y.npy"))
    assert done.returncode == 1
    assert "y.npy" in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.glob("*.*")] == [("y.npy", "old")]


def test_a_full_disk_under_the_cache_fails_nothing(vulkan, folder, monkeypatch):
    def write_half(path, data, write=Path.write_bytes):
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert_runs(vulkan)
    assert not list(folder.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("written", [".plan.tpx", "y.txt"])
def test_a_process_killed_while_it_writes(written, tmp_path, vulkan):
    (tmp_path / "y.txt").write_text("old")
    dying = f"event == 'os.rename' and str(args[1]).endswith({written!r}) and os.kill(os.getpid(), 9)"
    done = run_after(
        f"import os, sys\nsys.addaudithook(lambda event, args: {dying})", "-o", str(tmp_path / "y.txt")
    )
    assert (done.returncode, (tmp_path / "y.txt").read_text()) == (-signal.SIGKILL, "old")
    assert_runs(vulkan)


def test_no_loader(tmp_path):
    (tmp_path / "vulkan.py").write_text("raise OSError('which is how the package reports it')")
    hidden = f"import sys\nsys.path.insert(0, {str(tmp_path)!r})"
    done = run_after(hidden)
    assert done.returncode == 3
    assert "libvulkan1" in done.stderr
    assert run_after(hidden, "--device", "auto").stdout == "9900.0\n"
