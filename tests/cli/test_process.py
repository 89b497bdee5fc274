"""What only a real process shows: signals, pipes, terminals and imports."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
from pathlib import Path
from subprocess import PIPE

import pytest

pytestmark = pytest.mark.usefixtures("on_path")
ENDLESS = "x = 1.0\nfor i in repeat(2_000_000_000):\n    x = cos(x)\n    record(loss=x, every=1_000_000)"


def shell(line):
    return subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True, timeout=60)


@contextlib.contextmanager
def on_terminal(*arguments, **variables):
    """Gives the process, and a function that reads the screen up to a text or to the end."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "80"} | variables
    process = subprocess.Popen(["tpx", *arguments], stdout=terminal, stderr=terminal, env=environment)
    os.close(terminal)

    def read(until=None):
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal reports its end
            while not (until and until.encode() in shown) and select.select([screen], [], [], 60)[0]:
                shown += os.read(screen, 4096)
        return shown.decode(errors="replace")

    try:
        yield process, read
    finally:
        process.kill()
        process.wait()
        os.close(screen)


def test_a_terminal_gets_abridged_tables_and_plots():
    program = "for i in repeat(50):\n    record(loss=exp(-i / 5))\noutput(big=randn((500, 300)))"
    with on_terminal("run", "-e", program, NO_COLOR="1") as (_, read):
        screen = read()
    assert all(part in screen for part in ["big f32[500,300]", "…", "[499]", "log scale", "get_output"])
    assert re.search("[\u2801-\u28ff]", screen)
    assert "\x1b" not in screen
    assert max(map(len, screen.splitlines())) <= 80


def test_a_programs_help_wraps_between_words():
    with on_terminal("run", "-e", f'"""{"blurring " * 20}"""', "--help", NO_COLOR="1") as (_, read):
        screen = read()
    assert screen.split().count("blurring") == 20
    assert max(map(len, screen.splitlines())) <= 80


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_ctrl_c_ends_a_loop_that_shows_its_progress(device, request):
    if device == "vulkan":
        request.getfixturevalue("vulkan")
    Path("y.npz").write_text("old")
    with on_terminal("run", "-e", ENDLESS, "-o", "y.npz", "--device", device) as (process, read):
        assert "/2,000,000,000" in read(until="loss")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in read()
        assert process.wait() == 130
    assert (os.listdir(), Path("y.npz").read_text()) == (["y.npz"], "old")


def test_a_stream_answers_each_item_at_once_and_leaves_no_draft_when_stopped():
    command = ["tpx", "run", "-e", "x: f32; output(y=x + 1, z=x)", "--stream", "x", "-o", "z=z.csv"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as process:
        for number in (1, 2):
            print(number, file=process.stdin)
            assert float(process.stdout.readline()) == number + 1
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert os.listdir() == []


@pytest.mark.parametrize(
    "line",
    ["tpx run -e 'output(zeros((99999, 9)))'", "(yes 0 || true) | tpx run -e 'x: f32; output(x)' --stream x"],
)
def test_a_closed_pipe_ends_the_run_quietly(line):
    done = shell(f"{line} | head -c 3")
    assert (done.returncode, done.stdout, done.stderr) == (0, "0.0", "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("where", ["> /dev/full", "-o /dev/full"])
def test_a_failed_write_is_status_1(where):
    done = shell(f"tpx run -e 'output(ones(3))' {where}")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "No space left" in done.stderr


def test_with_no_driver_auto_uses_numpy_and_vulkan_fails(monkeypatch):
    monkeypatch.delenv("TPX_DEVICE")
    for variable in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(variable, "none.json")
    done = shell("tpx run -e 'output(ones(1))' && tpx run -e 'output(ones(1))' --device vulkan -q")
    assert (done.returncode, done.stdout) == (3, "1.0\n")
    assert done.stderr.count("mesa-vulkan-drivers") == 2


def test_a_warm_run_imports_no_compiler(vulkan):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "tpx",
        "run",
        "-e",
        "output(ones(2))",
        "--device",
        "vulkan",
    ]
    cold, warm = (
        subprocess.run(command, capture_output=True, text=True, check=True).stderr for _ in range(2)
    )
    heavy = r"\| +(tpx\.(?:ir|compiler|kernels|lang\.trace)|jinja2|rich|PIL|safetensors|pydantic)\b"
    assert re.findall(heavy, cold)
    assert not re.findall(heavy, warm)


def test_completion_offers_a_program_its_names():
    Path("p.tp").write_text("hidden: int = 1\nsteps: int = 2\noutput(ones(1))")
    done = shell("_TPX_COMPLETE=complete_bash COMP_WORDS='tpx run p.tp hi' COMP_CWORD=3 tpx")
    assert done.stdout.split() == ["hidden="]
