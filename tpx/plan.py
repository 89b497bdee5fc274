"""What to run, as plain data. A plan is made without a device, and the runtime knows no instruction."""

import base64
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tpx.dtypes import DType, Shape
from tpx.errors import Span
from tpx.executor import Fault, Record, Signature, TensorType


class Range(NamedTuple):
    """Bytes of the arena."""

    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    def split(self, starts: range) -> list["Range"]:
        return [Range(self.offset + start, min(starts.step, self.size - start)) for start in starts]


class Kernel(NamedTuple):
    kind: str  # map, reduce, product, ...
    glsl: str
    spirv: bytes
    threads: int  # specialisation constant 0, the workgroup's size
    buffers: int
    by_address: bool  # buffers arrive as addresses in the push constants, not as descriptors
    subgroup: int  # the subgroup size that it needs, or 0
    images: tuple[int, ...] = ()  # which of its buffers are images, always bound by descriptor

    @property
    def fills_image(self) -> bool:
        """Other kernels only sample theirs."""
        return self.kind == "image"

    @property
    def uses_matrices(self) -> bool:
        return "GL_KHR_cooperative_matrix" in self.glsl


class Dispatch(NamedTuple):
    kernel: int  # an index into Plan.kernels
    groups: int
    ranges: tuple[Range, ...]  # one for each buffer of the kernel
    written: tuple[int, ...]  # which of them it writes
    label: str
    instructions: tuple[str, ...]
    spans: tuple[Span, ...]
    bytes_moved: int
    flops: int
    seconds: float  # an estimate, which sizes submits
    images: tuple[tuple[int, Shape], ...] = ()  # which ranges hold images, and their layers, height and width


class Level(NamedTuple):
    """Dispatches that need no barrier between them."""

    dispatches: tuple[Dispatch, ...]


class Loop(NamedTuple):
    """Iterations alternate between the bodies, and the last one runs `bodies[0]`.

    The ranges are those that hold the carries after `bodies[0]`.
    """

    iterations: int
    bodies: tuple[tuple["Step", ...], ...]
    stop: Range | None = None  # a bool; once it is set, further iterations change nothing
    fault: Range | None = None  # an i32; once it is nonzero, the results are void
    recorded: tuple[tuple[str, Range], ...] = ()  # the rows of each recorded scalar
    copies: int = 1  # of the program's own body in each of these


type Step = Level | Loop


class Block(NamedTuple):
    """A tensor's place in the arena and the levels that it lives through, counting each loop's body once."""

    label: str
    range: Range
    first: int
    last: int


class Plan(NamedTuple):
    signature: Signature
    kernels: tuple[Kernel, ...]
    arena_bytes: int
    inputs: dict[str, Range]
    outputs: dict[str, Range]
    weights: tuple[str, ...]  # the inputs that `prepare` reads
    constants: tuple[tuple[Range, bytes], ...]
    blocks: tuple[Block, ...]
    setup: tuple[Step, ...]  # computes the defaults, once
    prepare: tuple[Step, ...]  # runs when weights have changed
    process: tuple[Step, ...]


def walk(steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Level, int]]:
    """Each level once, with how often it runs when no loop stops early."""
    for step in steps:
        if isinstance(step, Level):
            yield step, times
        else:
            yield from walk(step.bodies[0], times * step.iterations)


def count_dispatches(steps: Sequence[Step]) -> int:
    return sum(len(level.dispatches) * times for level, times in walk(steps))


def estimate_seconds(steps: Sequence[Step]) -> float:
    return sum(dispatch.seconds * times for level, times in walk(steps) for dispatch in level.dispatches)


def to_bytes(plan: Plan) -> bytes:
    """JSON, so that loading a cached plan executes nothing."""

    def plain(value: Any) -> Any:
        return base64.b64encode(value).decode() if isinstance(value, bytes) else list(vars(value).values())

    return json.dumps(plan, default=plain).encode()


def from_bytes(data: bytes) -> Plan:
    plan = Plan(*json.loads(data))
    raw: Any = plan
    return plan._replace(
        signature=_signature(*raw.signature),
        kernels=tuple(map(_kernel, raw.kernels)),
        inputs={name: Range(*place) for name, place in plan.inputs.items()},
        outputs={name: Range(*place) for name, place in plan.outputs.items()},
        weights=tuple(plan.weights),
        constants=tuple((Range(*place), base64.b64decode(text)) for place, text in plan.constants),
        blocks=tuple(Block(label, Range(*place), first, last) for label, place, first, last in plan.blocks),
        setup=_steps(plan.setup),
        prepare=_steps(plan.prepare),
        process=_steps(plan.process),
    )


def _signature(inputs: Any, outputs: Any, defaulted: Any, faults: Any, records: Any) -> Signature:
    def types(raw: Any) -> dict[str, TensorType]:
        return {name: TensorType(DType(dtype), tuple(shape)) for name, (dtype, shape) in raw.items()}

    return Signature(
        types(inputs),
        types(outputs),
        tuple(defaulted),
        tuple(Fault(message, span and Span(*span)) for message, span in faults),
        {name: Record(*record) for name, record in records.items()},
    )


def _kernel(raw: Any) -> Kernel:
    kernel = Kernel(*raw)
    return kernel._replace(spirv=base64.b64decode(kernel.spirv), images=tuple(kernel.images))


def _steps(raw: Any) -> tuple[Step, ...]:
    return tuple(Level(tuple(map(_dispatch, step[0]))) if len(step) == 1 else _loop(*step) for step in raw)


def _loop(iterations: int, bodies: Any, stop: Any, fault: Any, recorded: Any, copies: int) -> Loop:
    rows = tuple((name, Range(*place)) for name, place in recorded)
    steps = tuple(map(_steps, bodies))
    return Loop(iterations, steps, stop and Range(*stop), fault and Range(*fault), rows, copies)


def _dispatch(raw: Any) -> Dispatch:
    dispatch = Dispatch(*raw)
    return dispatch._replace(
        ranges=tuple(Range(*place) for place in dispatch.ranges),
        written=tuple(dispatch.written),
        instructions=tuple(dispatch.instructions),
        spans=tuple(Span(*span) for span in dispatch.spans),
        images=tuple((slot, tuple(shape)) for slot, shape in dispatch.images),
    )
