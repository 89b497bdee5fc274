"""NumPy as a device."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from tpx.dtypes import Array
from tpx.executor import RUN, Job, Progress, Timing, milliseconds_since
from tpx.ir.graph import carrying_faults
from tpx.ir.node import Node
from tpx.reference.evaluator import Evaluator
from tpx.reference.quick.evaluator import QuickEvaluator

PROGRESS_SECONDS = 0.05


class NumpyDevice:
    name = "cpu"
    backend = "numpy"

    def __init__(self, real: str = "float32") -> None:
        """With `real="float64"`, f32 tensors are computed and returned in that type."""
        self.real = real

    def build(self, job: Job) -> "NumpyExecutor":
        return NumpyExecutor(job, self.real)


class NumpyExecutor:
    arena_bytes = 0
    dispatches = 0
    samples = False

    def __init__(self, job: Job, real: str) -> None:
        graph, self._carry = carrying_faults(job.trace(), job.carry)
        self.signature = graph.signature()
        self._defaults, self._program = (
            QuickEvaluator(outputs) if real == "float32" else Evaluator(outputs, real)
            for outputs in (graph.closed_defaults(), graph.outputs)
        )
        self._inputs: dict[str, Array] = {}
        self._outputs: dict[str, Array] = {}

    def write(self, name: str, array: Array) -> Timing:
        start = time.perf_counter()
        self._inputs[name] = np.array(array, order="C")
        return Timing(copy_to_device_ms=milliseconds_since(start))

    def initialise(self) -> Timing:
        start = time.perf_counter()
        self._inputs |= self._defaults(self._inputs)
        return Timing(execute_ms=milliseconds_since(start))

    def process(self, times: int = 1, progress: Callable[[Progress], None] | None = None) -> Timing:
        start = time.perf_counter()
        due = start

        def observe(loop: Node, done: int, state: Mapping[int, Array]) -> None:
            nonlocal due
            if progress and time.perf_counter() >= due:
                due = time.perf_counter() + PROGRESS_SECONDS
                region, records = loop.attrs["region"], self.signature.records
                latest = {
                    name: float(state[slot][records[name].latest_row(done)])
                    for name, slot in region.recorded.items()
                }
                progress(Progress(done, region.count, latest))

        for _ in range(times):
            self._outputs = self._program(self._inputs, observe if progress else None)
            self._inputs |= {target: self._outputs[source] for source, target in self._carry.items()}
            if RUN in self._inputs:
                self._inputs[RUN] = np.asarray(self._inputs[RUN] + 1)
        return Timing(execute_ms=milliseconds_since(start))

    def read(self, name: str) -> tuple[Array, Timing]:
        start = time.perf_counter()
        array = np.array(self._outputs[name], order="C")
        return array, Timing(copy_from_device_ms=milliseconds_since(start))

    def close(self) -> None:
        self._inputs, self._outputs = {}, {}
