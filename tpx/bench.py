"""Timing one `process`, and the built-in suite."""

import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from tpx import resources
from tpx.api import Program, Run, loads
from tpx.devices import VulkanDevice
from tpx.executor import Device

BATCHES = 5
BATCH_SECONDS = 0.1
ROW_SECONDS = 2.0  # a row stops taking batches once it has spent this long on them
ONCE_SECONDS = 10.0  # a first run this long dwarfs its warming up, and is the only one
STEPS = "steps"  # the parameter by which a loop of the suite is divided
STEPS_ON_A_CPU = 10


class Result(NamedTuple):
    name: str
    median_us: float
    min_us: float
    dispatches: int
    arena_bytes: int


def suite() -> dict[str, Path]:
    """By name. A file that starts with an underscore is only imported by the others."""
    return {path.stem: path for path in sorted((resources.folder("programs") / "bench").glob("[!_]*.tp"))}


def time_batches(queue: Callable[[int], object], batch_seconds: float = BATCH_SECONDS) -> list[float]:
    """Microseconds a step in each of five batches, or of fewer where a step is slow.

    `queue(n)` runs n steps and waits for the last.
    """

    def seconds(steps: int) -> float:
        began = perf_counter()
        queue(steps)
        return perf_counter() - began

    steps, taken = 1, seconds(1)  # also warms up the driver and the clocks
    if taken > ONCE_SECONDS:
        return [taken * 1e6]
    taken = seconds(1)
    while taken < batch_seconds / 2:
        steps = min(steps * 100, round(steps * batch_seconds / taken))
        taken = seconds(steps)
    # A new count of steps is recorded in its first batch, which therefore does not count.
    batches = [taken] if steps == 1 else []
    while len(batches) < BATCHES and sum(batches) < ROW_SECONDS:
        batches.append(seconds(steps))
    return [batch / steps * 1e6 for batch in batches]


def dispatches_each(run: Run, steps: int) -> int:
    """Rounded, but not to 0 where several steps share one."""
    return round(run.executor.dispatches / steps) or min(run.executor.dispatches, 1)


def measure(run: Run, name: str, steps: int = 1) -> Result:
    """Wall time of queued calls of `process` with the inputs on the device, divided by `steps`."""
    times = [microseconds / steps for microseconds in time_batches(run.process)]
    dispatches = dispatches_each(run, steps)
    return Result(name, statistics.median(times), min(times), dispatches, run.executor.arena_bytes)


def measure_row(program: Program, name: str, values: Mapping[str, Any] | None = None) -> Result:
    """A program of the suite, for each of its `steps`."""
    values = dict(values or {})
    if STEPS in program.declarations:
        steps = _default_steps(program)
        values.setdefault(STEPS, steps if _is_gpu(program.device) else min(steps, STEPS_ON_A_CPU))
    with program.compile(values) as run:
        return measure(run, name, max(values.get(STEPS, 1), 1))


def _is_gpu(device: Device) -> bool:
    return isinstance(device, VulkanDevice) and not device.target.software


def _default_steps(program: Program) -> int:
    text = f"{program.declarations[STEPS].text}\noutput(count=i32({STEPS}))"
    return int(loads(text, device="cpu")()["count"])
