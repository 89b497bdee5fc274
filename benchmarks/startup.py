"""What tpx costs before and around the device's work: starting warm, starting cold, and a call from Python.

python3 -m benchmarks.startup [--json FILE]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

import tpx

ROOT = Path(__file__).parents[1]
WARM_RUNS = 5
CALLS = 2000
SMALL = "x: f32[256] = 1; output(y=softmax(x * 2))"
# It ends as tpx does, without the interpreter's and the driver's teardown.
FLOOR = "import os, numpy; from tpx.devices import open_device; open_device('vulkan'); os._exit(0)"
COLD = {
    "training": ["programs/bench/mlp_train.tp", "steps=1"],
    "resnet18": ["programs/bench/resnet18.tp"],
}


def environment_in(folder):
    """Keeps tpx's, NVIDIA's and Mesa's caches there, and Python's bytecode where it is."""
    names = ("TPX_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")
    return {**os.environ, **dict.fromkeys(names, folder), "TPX_DEVICE": "vulkan"}


def milliseconds(words, environment):
    began = perf_counter()
    subprocess.run([sys.executable, *words], env=environment, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    return (perf_counter() - began) * 1e3


def warm_start():
    commands = {"warm_run_ms": ["-m", "tpx", "run", "-q", "-e", SMALL], "numpy_and_device_ms": ["-c", FLOOR]}
    with tempfile.TemporaryDirectory() as folder:
        turns = [
            [milliseconds(words, environment_in(folder)) for words in commands.values()]
            for _ in range(1 + WARM_RUNS)
        ]
    return dict(zip(commands, map(statistics.median, zip(*turns[1:], strict=True)), strict=True))


def cold_start(name):
    with tempfile.TemporaryDirectory() as folder:
        words = ["-m", "tpx", "run", "-q", *COLD[name], "-o", f"{folder}/outputs.npz"]
        return {
            f"{name}_{state}_ms": milliseconds(words, environment_in(folder)) for state in ("cold", "warm")
        }


def small_call():
    program, x = tpx.loads(SMALL, device="vulkan"), np.ones(256, np.float32)
    calls, device = [], []
    for _ in range(CALLS):
        began = perf_counter()
        program(x=x)
        calls.append((perf_counter() - began) * 1e6)
    with program.compile(x=x) as run:
        for _ in range(CALLS):
            run.process()
            device.append(run.execution_time("process").execute_ms * 1e3)
    call_us, device_us = statistics.median(calls), statistics.median(device)
    return {"call_us": call_us, "call_on_device_us": device_us, "call_overhead_us": call_us - device_us}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path)
    arguments, figures = parser.parse_args(), {}

    def note(measured):
        for name, value in measured.items():
            print(f"{name:<22}{value:10,.1f}", flush=True)
        figures.update(measured)
        if arguments.json:
            arguments.json.write_text(json.dumps(figures))

    note(warm_start())
    for name in COLD:
        note(cold_start(name))
    note(small_call())  # last, since a device that this process holds open would speed the others' start


if __name__ == "__main__":
    main()
