"""A compiled program with its memory, driven in stages."""

import threading
import weakref
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, Self

import numpy as np

from tpx.dtypes import Array
from tpx.errors import DataError, ProgramError, UsageError
from tpx.executor import (
    EARLIER_FAULT,
    FAULT,
    RUN,
    SEED,
    Executor,
    Progress,
    TensorType,
    Timing,
    milliseconds_since,
)
from tpx.values import Tensor, as_tensor, fitted, name_hint, no_such_output, weights_in

STAGES = ("set_input", "process", "get_output")


def visible(types: Mapping[str, TensorType]) -> dict[str, TensorType]:
    """Without the tensors that tpx adds for itself."""
    return {name: kind for name, kind in types.items() if not name.startswith("#")}


class Run:
    """Made by `Program.compile`. It holds device memory until it is closed or collected."""

    def __init__(self, executor: Executor, compile_ms: float) -> None:
        self.executor = executor
        self.compile_ms = compile_ms
        self._signature = executor.signature
        self.inputs = visible(self._signature.inputs)
        self.outputs = visible(self._signature.outputs)
        self.defaulted = tuple(name for name in self._signature.defaulted if name in self.inputs)
        self._latest: dict[str, dict[str, Timing]] = {stage: {} for stage in STAGES}
        self._totals = {stage: Timing() for stage in STAGES}
        self._has_outputs = False
        self._lock = threading.RLock()
        self._release = weakref.finalize(self, executor.close)
        self._release.atexit = False  # the driver frees everything with the process

    def start(self, tensors: Mapping[str, Tensor], seed: int) -> None:
        """Set the given inputs, rewind the random draws and compute the defaults."""
        inputs = self._signature.inputs
        for name, tensor in tensors.items():
            if name in inputs:
                self._write(name, tensor, perf_counter())
        self._set_hidden(SEED, seed)
        self.draw_after(0)
        self._set_hidden(EARLIER_FAULT, 0)
        began = perf_counter()
        self._note("set_input", "#defaults", self.executor.initialise(), began)

    def draw_after(self, runs: int) -> None:
        """Go on with the random draws that follow so many runs."""
        self._set_hidden(RUN, runs)

    def set_input(self, name: str, value: Any) -> None:
        """Give an input new data of the compiled shape. A number fills it; weights take dicts and lists."""
        began = perf_counter()
        with self._lock:
            self._require_open()
            if name in self.inputs:
                self._write(name, as_tensor(name, value), began)
            elif any(known.startswith(f"{name}.") for known in self.inputs):
                for part, leaf in weights_in(name, value):
                    self.set_input(part, leaf)
            else:
                raise DataError(
                    f"the compiled program has no input '{name}'",
                    hint=name_hint(str(name), self.inputs, "inputs") + " (parameters are fixed by compile)",
                )

    def process(self, times: int = 1, progress: Callable[[Progress], None] | None = None) -> None:
        """Run the program `times` times, each with fresh random draws, applying the carries after each."""
        began = perf_counter()
        if not hasattr(times, "__index__") or times < 1:
            raise UsageError(f"times must be a whole number of at least 1, not {times!r}")
        with self._lock:
            self._require_open()
            self._has_outputs = False
            timing = self.executor.process(int(times), progress)
            fault = int(self.executor.read(FAULT)[0]) if FAULT in self._signature.outputs else 0
            self._note("process", "", timing, began)
            if fault:
                self._set_hidden(EARLIER_FAULT, 0)
                raise ProgramError(*self._signature.faults[fault - 1])
            self._has_outputs = True

    def get_output(self, name: str) -> Array:
        """A copy of what the latest `process` left in that output."""
        began = perf_counter()
        with self._lock:
            self._require_open()
            if name not in self.outputs:
                raise no_such_output(name, self.outputs)
            if not self._has_outputs:
                raise UsageError(f"output '{name}' has not been computed", hint="call process() first")
            array, timing = self.executor.read(name)
            if record := self._signature.records.get(name):
                array = array[: int(self.executor.read(record.rows)[0])]
            self._note("get_output", name, timing, began)
            return array

    def get_outputs(self) -> dict[str, Array]:
        """Every output, in the program's order."""
        with self._lock:
            return {name: self.get_output(name) for name in self.outputs}

    def execution_time(self, stage: str, *, total: bool = False) -> Timing:
        """The time of the latest `process`, or of the latest `set_input` or `get_output` of every tensor.

        With `total`, of all calls since the program was compiled.
        """
        if stage not in STAGES:
            raise UsageError(f"there is no stage {stage!r}", hint=name_hint(str(stage), STAGES, "stages"))
        result = Timing()
        with self._lock:
            for part in [self._totals[stage]] if total else self._latest[stage].values():
                result.add(part)
        return result

    def close(self) -> None:
        with self._lock:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _set_hidden(self, name: str, bits: int) -> None:
        if name in self._signature.inputs:
            self.executor.write(name, np.array(bits % 2**32, np.uint32).view(np.int32))

    def _require_open(self) -> None:
        if not self._release.alive:
            raise UsageError("this run is closed", hint="compile the program again")

    def _write(self, name: str, tensor: Tensor, began: float) -> None:
        timing = self.executor.write(name, fitted(name, tensor, self._signature.inputs[name]))
        self._note("set_input", name, timing, began)

    def _note(self, stage: str, tensor: str, timing: Timing, began: float) -> None:
        work_ms = timing.execute_ms + timing.copy_to_device_ms + timing.copy_from_device_ms
        timing.api_overhead_ms = max(milliseconds_since(began) - work_ms, 0.0)
        self._latest[stage][tensor] = timing
        self._totals[stage].add(timing)
