"""tpx's side of a row: compiled, and checked against the float64 evaluation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from benchmarks import rows
from benchmarks.harness import Built
from tpx import Run
from tpx.bench import dispatches_each
from tpx.dtypes import Array
from tpx.reference.device import NumpyDevice

PRECISIONS = {"tpx": "f32", "tpx-f16": "f16"}
TOLERANCES = {"f32": 1e-4, "f16": 2e-2}
# Adam moves a weight by the sign of its gradient, which rounding flips wherever that is nearly zero.
TRAINING_TOLERANCES = {"f32": 1e-2, "f16": 2e-1}


def relative_error(got: Mapping[str, Array], exact: Mapping[str, Array]) -> float:
    """The largest difference, as a share of the largest magnitude of its output."""
    errors = [np.abs(got[name] - y.astype(np.float64)).max() / np.abs(y).max() for name, y in exact.items()]
    return float(np.max(errors))


def _training_error(
    got: Mapping[str, Array], exact: Mapping[str, Array], given: Mapping[str, Array]
) -> float:
    """The distance from the exact weights, as a share of how far training moved them."""
    missed = sum(np.square(got[name] - y).sum() for name, y in exact.items())
    moved = sum(np.square(given[name.replace("net", "start", 1)] - y).sum() for name, y in exact.items())
    return float(np.sqrt(missed / moved))


def timed(run: Run, error: float, tolerance: float, device: str, steps: int = 1) -> Built:
    run.process()
    facts: dict[str, Any] = {"error": error, "wrong": not error <= tolerance, "device": device}
    facts |= {"dispatches": dispatches_each(run, steps), "arena_bytes": run.executor.arena_bytes}
    return Built(run.process, steps, facts | {"compile_ms": round(run.compile_ms)})


def build(row: rows.Row, peer: str) -> Built:
    precision = PRECISIONS[peer]
    program, sample = row.program("auto", precision), rows.sample(row)
    run = program.compile(row.timed)
    got, exact = program(row.checked | sample), row.program(NumpyDevice("float64"))(row.checked | sample)
    program.close()
    if row.trains:
        error, tolerance = _training_error(got, exact, sample), TRAINING_TOLERANCES[precision]
    else:
        halves = any(y.dtype == np.float16 for y in got.values())
        error, tolerance = relative_error(got, exact), 1e-3 if halves else TOLERANCES[precision]
    return timed(run, error, tolerance, program.device.name, rows.steps_of(row))
