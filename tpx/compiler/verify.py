"""Checks a plan's use of memory, and what it asks of the device, without running it.

Vulkan's validation layers see neither two writes in one level nor anything behind a device address, and they
hold a kernel only to the features of the device at hand.
"""

import bisect
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from tpx.dtypes import F32, Shape
from tpx.kernels.buffers import MAX_ADDRESSES
from tpx.kernels.capabilities import lacking
from tpx.plan import Dispatch, Level, Loop, Plan, Range, Step
from tpx.target import Target

_SHARED_ARRAY = re.compile(r"^shared (\w+) \w+\[([\d\[\]]+)\];", re.MULTILINE)


def problems(plan: Plan, target: Target) -> list[str]:
    """What is wrong with the plan, in words."""
    steps = (*plan.setup, *plan.prepare, *plan.process)
    found = [*_misplaced(plan), *_shared_while_alive(plan), *_undefined_reads(plan, target)]
    for level in _levels(steps):
        found += _races(level)
        found += (problem for dispatch in level.dispatches for problem in _misbound(dispatch, plan, target))
    return list(dict.fromkeys(found))


def _levels(steps: Sequence[Step]) -> Iterator[Level]:
    for step in steps:
        yield from [step] if isinstance(step, Level) else _levels([*itertools.chain(*step.bodies)])


def _overlapping(places: Sequence[Range]) -> Iterator[tuple[int, int]]:
    """The positions of each two ranges that share a byte."""
    open_ranges: list[int] = []
    for new in sorted((i for i, place in enumerate(places) if place.size), key=places.__getitem__):
        open_ranges = [old for old in open_ranges if places[old].end > places[new].offset]
        yield from ((old, new) for old in open_ranges)
        open_ranges.append(new)


def _misplaced(plan: Plan) -> Iterator[str]:
    for name, place in (*plan.inputs.items(), *plan.outputs.items(), *(b[:2] for b in plan.blocks)):
        if place.offset < 0 or place.end > plan.arena_bytes:
            yield f"{name} lies outside the arena, at {place}"


def _shared_while_alive(plan: Plan) -> Iterator[str]:
    for pair in _overlapping([block.range for block in plan.blocks]):
        a, b = (plan.blocks[i] for i in pair)
        if max(a.first, b.first) <= min(a.last, b.last):
            yield f"{a.label} and {b.label} share memory while both are alive"


def _shared_bytes(glsl: str) -> int:
    def item_bytes(name: str) -> int:
        lanes = 4 if name == "Quad" else int(name[-1]) if "vec" in name else 1
        return lanes * (2 if "16" in name else 4)

    arrays = _SHARED_ARRAY.findall(glsl)
    return sum(item_bytes(name) * math.prod(map(int, extents.split("]["))) for name, extents in arrays)


def _misbound(dispatch: Dispatch, plan: Plan, target: Target) -> Iterator[str]:
    kernel = plan.kernels[dispatch.kernel]
    if kernel.images != tuple(slot for slot, _ in dispatch.images):
        yield f"{dispatch.label} does not match its kernel's images"
    if any(dispatch.ranges[slot].size < F32.itemsize * math.prod(shape) for slot, shape in dispatch.images):
        yield f"{dispatch.label} has an image of more than its ranges hold"
    if len(dispatch.ranges) != kernel.buffers or not dispatch.written or dispatch.groups < 1:
        yield f"{dispatch.label} does not match its kernel"
    if kernel.threads > target.max_threads or (kernel.subgroup and kernel.threads % kernel.subgroup):
        yield f"{dispatch.label} has {kernel.threads} threads, which the device cannot launch"
    if missing := lacking(kernel.spirv, target):
        yield f"{dispatch.label} needs {', '.join(missing)}, which the device does not offer"
    if _shared_bytes(kernel.glsl) > target.shared_bytes:
        yield f"{dispatch.label} needs too much shared memory"
    if kernel.buffers > (MAX_ADDRESSES if kernel.by_address else target.max_bindings):
        yield f"{dispatch.label} has too many bindings"
    for place in dispatch.ranges:
        if place.offset < 0 or place.end > plan.arena_bytes or not place.size:
            yield f"{dispatch.label} reaches outside the arena, at {place}"
        if place.offset % target.alignment or (
            not kernel.by_address and place.size > target.max_binding_bytes
        ):
            yield f"{dispatch.label} cannot bind {place}"


def _races(level: Level) -> Iterator[str]:
    """A kernel that updates a tensor in place binds it once, so even its own ranges must be apart."""
    uses = [(dispatch, slot) for dispatch in level.dispatches for slot in range(len(dispatch.ranges))]
    for pair in _overlapping([dispatch.ranges[slot] for dispatch, slot in uses]):
        if any(slot in dispatch.written for dispatch, slot in (uses[i] for i in pair)):
            first, second = (uses[i][0].label for i in pair)
            yield f"a barrier is missing between {first} and {second}"


class _Contents:
    """The ranges that still hold all of what was last written to them."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._intact: list[Range] = []
        self._images: dict[Range, Shape | None] = {}  # how each range was last written
        self.problems: list[str] = []

    def _windows(self, places: Iterable[Range | None]) -> Iterator[Range]:
        for place in filter(None, places):
            yield from place.split(self._target.windows(place.size))

    def write(self, places: Iterable[Range]) -> None:
        for place in self._windows(places):
            first = bisect.bisect_right(self._intact, place.offset, key=lambda other: other.end)
            last = bisect.bisect_left(self._intact, place.end, key=lambda other: other.offset)
            self._intact[first:last] = [place]

    def read(self, reader: str, places: Iterable[Range | None]) -> None:
        for place in self._windows(places):
            at = bisect.bisect_left(self._intact, place)
            if self._intact[at : at + 1] != [place]:
                self.problems.append(f"{reader} reads {place}, which nothing wrote or something overwrote")

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Loop):
                self._loop(step)
                continue
            for dispatch in step.dispatches:
                sources = (
                    place for slot, place in enumerate(dispatch.ranges) if slot not in dispatch.written
                )
                self.read(dispatch.label, sources)
                self._follow_images(dispatch)
            self.write(dispatch.ranges[slot] for dispatch in step.dispatches for slot in dispatch.written)

    def _follow_images(self, dispatch: Dispatch) -> None:
        """An image's layout is the driver's own, so its bytes mean nothing as a buffer or another image."""
        shapes = dict(dispatch.images)
        for slot, place in enumerate(dispatch.ranges):
            if slot in dispatch.written:
                self._images[place] = shapes.get(slot)
            elif self._images.get(place) != shapes.get(slot):
                self.problems.append(
                    f"{dispatch.label} reads {place} in another layout than it was written in"
                )

    def _loop(self, loop: Loop) -> None:
        """Every body follows every other within three iterations. A fourth keeps the first one's parity."""
        for left in reversed(range(min(loop.iterations, 4 - loop.iterations % 2))):
            self.run(loop.bodies[left % len(loop.bodies)])
        self.read("the host", [loop.stop, loop.fault, *(rows for _, rows in loop.recorded)])


def _undefined_reads(plan: Plan, target: Target) -> list[str]:
    contents = _Contents(target)
    given = [place for name, place in plan.inputs.items() if name not in plan.signature.defaulted]
    contents.write([*given, *(place for place, _ in plan.constants)])
    contents.run(plan.setup)
    contents.run(plan.prepare)
    for _ in range(2):
        contents.run(plan.process)
        contents.read("the host", plan.outputs.values())
        contents.read("the next run", [*plan.inputs.values(), *(place for place, _ in plan.constants)])
    return contents.problems
