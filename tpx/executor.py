"""What the Python API asks of a back end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tpx.dtypes import Array, DType, Shape
from tpx.errors import Span

if TYPE_CHECKING:
    from tpx.ir.graph import Graph

# Tensors that tpx adds to a program. No name in a program starts with "#".
SEED = "#seed"  # input, i32
RUN = "#run"  # input, i32: how many times `process` has run, which the back end counts
FAULT = "#fault"  # output, i32: 0, or 1 + an index into Signature.faults
EARLIER_FAULT = "#earlier fault"  # input, i32: with carries, the fault of a previous run until it is reported

PRECISIONS = ("f32", "f16", "bf16", "f16-math")
TUNING_EFFORT = 32  # tilings that are tried for each product


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape


class Fault(NamedTuple):
    """An error that only the data can show, such as an index out of range."""

    message: str
    span: Span | None


class Record(NamedTuple):
    """An output of `record`. The scalar output named `rows` says how many of its rows were filled."""

    rows: str
    every: int

    def latest_row(self, iterations: int) -> int:
        return (iterations - 1) // self.every


@dataclass(frozen=True)
class Signature:
    """A compiled program as seen from outside."""

    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]
    defaulted: tuple[str, ...]
    faults: tuple[Fault, ...]
    records: dict[str, Record]


@dataclass
class Timing:
    execute_ms: float = 0.0
    copy_to_device_ms: float = 0.0
    copy_from_device_ms: float = 0.0
    api_overhead_ms: float = 0.0  # a `Run` sets it to what the others leave of a call's wall time

    def add(self, part: "Timing") -> None:
        self.execute_ms += part.execute_ms
        self.copy_to_device_ms += part.copy_to_device_ms
        self.copy_from_device_ms += part.copy_from_device_ms
        self.api_overhead_ms += part.api_overhead_ms


def milliseconds_since(began: float) -> float:
    return (perf_counter() - began) * 1e3


@dataclass(frozen=True)
class Job:
    """A program to compile. `trace` is called only when nothing is cached under `key` and the options."""

    key: str  # covers the text, its imports, the parameters and the given shapes
    trace: Callable[[], "Graph"]
    fuse: bool = True
    precision: str = "f32"
    carry: dict[str, str] = field(default_factory=dict)  # output -> input of the same type


class Progress(NamedTuple):
    """How far a top-level loop has come, and the newest value of each recorded scalar."""

    done: int
    total: int
    latest: dict[str, float]


class Executor(Protocol):
    """One compiled program and its memory. The caller serialises calls."""

    signature: Signature
    arena_bytes: int
    dispatches: int  # executed in one `process`
    samples: bool  # whether it reads images through a sampler, whose weights have 8 bits

    def write(self, name: str, array: Array) -> Timing:
        """Set an input to an array of exactly its type and shape, in any memory order."""

    def initialise(self) -> Timing:
        """Compute the defaults. Called once, after every other input is written."""

    def process(self, times: int = 1, progress: Callable[[Progress], None] | None = None) -> Timing:
        """Run `times` times back to back, applying the carries after each; the timing is the total."""

    def read(self, name: str) -> tuple[Array, Timing]:
        """A copy of an output."""

    def close(self) -> None: ...


class DeviceInfo(NamedTuple):
    """A row of `tpx devices`."""

    selector: str  # what `--device` takes: an index, or "cpu"
    name: str
    kind: str  # discrete, integrated, virtual, software, other or numpy
    details: str


class Device(Protocol):
    name: str
    backend: str  # "vulkan" or "numpy"

    def build(self, job: Job) -> Executor: ...
