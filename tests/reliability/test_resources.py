"""Long-lived and threaded processes."""

import gc
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tpx
from tests.lang.test_errors import BEYOND_LIMITS, PRELUDE

PROGRAM = "x: f32[n]\nfor i in repeat(3):\n    x = x * 2 + sum(x)\noutput(y=x)"


def expected(x):
    for _ in range(3):
        x = x * 2 + x.sum()
    return x


def compile_and_run(device, number, shapes):
    """The comment makes it a new program. Nothing is closed: dropping it must be enough."""
    x = np.ones(1 + number % shapes, np.float32)
    assert np.array_equal(tpx.loads(f"{PROGRAM} # {number}", device=device)(x=x)["y"], expected(x))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs huge pages")
def test_a_software_drivers_large_arena_asks_for_huge_pages(vulkan):
    def advised_kilobytes():
        mappings = re.findall(r"(?ms)^Size: +(\d+).*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text())
        return sum(int(size) for size, flags in mappings if "hg" in flags.split())

    if not vulkan.target.software:
        pytest.skip("the arena is the device's")
    gc.collect()
    before = advised_kilobytes()
    with tpx.loads("output(ones(1 << 25))", device=vulkan).compile():
        assert advised_kilobytes() - before >= 1 << 17


def test_programs_leave_no_objects_behind(least, driver):
    blocks = []
    for number in range(20):
        compile_and_run(least, number, 1)
        if number % 10 == 9:
            assert not driver.leaked()
            blocks.append(len(gc.get_objects()))
    assert blocks[1] - blocks[0] < 10


def test_a_long_lived_run_gives_back_its_command_buffers(least, driver, monkeypatch):
    """With a staged input, a loop that the host watches, and ever new counts."""
    monkeypatch.setattr("tpx.vulkan.transfers.MAILBOX_BYTES", 0)
    text = "x: f32[20000]\nfor i in repeat(100):\n    x = x + 1\n    stop_if(i == 2)\noutput(x)"
    held = []
    with tpx.loads(text, device=least).compile(x=0) as run:
        for times in range(1, 13):
            run.set_input("x", times)
            run.process(times)
            assert (run.get_output("x") == times + 3).all()
            held.append(driver.command_buffers)
    assert 0 < held[-1] <= held[8]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thousand_compiles_leak_no_memory(vulkan, driver):
    for number in range(1200):
        compile_and_run(vulkan, number, 40)
        if number == 199:
            gc.collect()
            before = resident_bytes()
    assert not driver.leaked()
    assert resident_bytes() - before < 30 << 20


@pytest.mark.parametrize("device", ["vulkan", "least"])
def test_threads_share_programs_and_a_device(device, request):
    device = request.getfixturevalue(device)
    shared = tpx.loads(PROGRAM, device=device)

    def work(number):
        x = np.full(3 + number % 2, number, np.float32)
        program = shared if number % 3 else tpx.loads(PROGRAM, device=device)
        return np.array_equal(program(x=x)["y"], expected(x))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(90)))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
@pytest.mark.parametrize("name", BEYOND_LIMITS)
def test_a_limit_is_refused_within_a_gigabyte_and_five_seconds(name, tmp_path):
    (tmp_path / "p.tp").write_text(PRELUDE + BEYOND_LIMITS[name] + "\ny = 1")
    capped = ["sh", "-c", 'ulimit -d 1048576; ulimit -t 5; exec "$@"', "sh", sys.executable, "-m", "tpx"]
    done = subprocess.run(
        [*capped, "run", "--device", "cpu", tmp_path / "p.tp"],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 1, done.stderr
    assert "p.tp:2:" in done.stderr
