"""Compiles and times the cases. One that fails is reported, and stops no other."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from tpx.compiler.compile import compile_graph
from tpx.compiler.lower_products import Choices
from tpx.devices import VulkanDevice
from tpx.errors import DeviceError
from tpx.lang.module import parse
from tpx.lang.trace import trace
from tpx.ops_bench.cases import Case
from tpx.ops_bench.roofs import Roofs
from tpx.plan import Plan, count_dispatches, walk
from tpx.tuning.choices import choices_for
from tpx.tuning.search import WARM_UP_SECONDS, microseconds
from tpx.tuning.trial import start

DIVISOR_ON_A_CPU = 4  # of each large extent
BATCH = 64  # cases whose pipelines are built together, on all cores
TIMED_MILLISECONDS = 1.0  # three times for each case
IDLE_SECONDS = 0.1  # after which a GPU's clock may have dropped
NUDGE_SECONDS = 0.001
ANY_PRODUCT = "a: f32[1024, 1024] = 1; output(a @ a)"  # has the device take its self-tests


class Compiled(NamedTuple):
    case: Case
    plan: Plan | str  # or why there is none
    pipelines: object  # which live as long as they are held


class Result(NamedTuple):
    name: str
    us: float | None = None
    dispatches: int | None = None
    roof: str | None = None  # "copy" or "FMA", whichever allows less
    share: float | None = None  # of that roof
    error: str | None = None


def reason(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _plan(choices: Choices, fuse: bool, case: Case) -> Plan | str:
    try:
        return compile_graph(trace(parse(case.text), {}, {}), choices._replace(met={}), fuse)
    except Exception as error:
        return reason(error)


def compiled(
    device: VulkanDevice,
    cases: Sequence[Case],
    precision: str = "f32",
    fuse: bool = True,
    map_in_order: Callable[..., Iterable[Any]] = map,
) -> Iterator[Compiled]:
    choices = choices_for(device, trace(parse(ANY_PRODUCT), {}, {}), precision)
    pairs = zip(cases, map_in_order(functools.partial(_plan, choices, fuse), cases), strict=True)
    pipelines = None
    while batch := list(itertools.islice(pairs, BATCH)):
        kernels = dict.fromkeys(k for _, plan in batch if isinstance(plan, Plan) for k in plan.kernels)
        with contextlib.suppress(DeviceError):  # the case that it belongs to meets it again
            pipelines = device.pipelines.build(list(kernels), None)
        yield from (Compiled(case, plan, pipelines) for case, plan in batch)


def _least_bytes(plan: Plan) -> int:
    """Each operand that is looked at read once, and each result written once."""
    bound = {place for level, _ in walk(plan.process) for d in level.dispatches for place in d.ranges}
    return sum(place.size for place in bound & {*plan.inputs.values(), *plan.outputs.values()})


class Stopwatch(Roofs):
    def __init__(self, device: VulkanDevice, cases: Sequence[Case]) -> None:
        super().__init__(device, max(math.prod(case.extents[:3]) for case in cases))
        self._device, self._last_busy = device, perf_counter()

    def keep_clock_up(self) -> None:
        if not self._device.target.software:
            self.warm_up(
                WARM_UP_SECONDS if perf_counter() > self._last_busy + IDLE_SECONDS else NUDGE_SECONDS
            )
        self._last_busy = perf_counter()

    def time(self, compiled: Compiled) -> Result:
        name, plan = compiled.case.name, compiled.plan
        if isinstance(plan, str):
            return Result(name, error=plan)
        try:
            with contextlib.closing(start(self._device, plan, {})) as executor:
                self.keep_clock_up()
                taken = microseconds(executor, TIMED_MILLISECONDS)
        except DeviceError as error:
            return Result(name, error=reason(error))
        flops = sum(d.flops * times for level, times in walk(plan.process) for d in level.dispatches)
        least, roof = max(
            (_least_bytes(plan) / self.bytes_per_second, "copy"), (flops / self.flops_per_second, "FMA")
        )
        return Result(name, taken, count_dispatches(plan.process), roof, least * 1e6 / taken)
