"""Searches for the fastest tiling of each product of a program."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from tpx.compiler.lower_products import Choices, likely_best
from tpx.compiler.stage import build_stage
from tpx.errors import DeviceError
from tpx.ir.graph import Graph
from tpx.kernels import product_cost
from tpx.kernels.candidates import candidates
from tpx.kernels.tiling import Problem, Tiling
from tpx.tuning.choices import choices_for, remember
from tpx.tuning.trial import Trial, is_right, start

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice
    from tpx.vulkan.executor import VulkanExecutor

TIMED_MILLISECONDS = 2.0
WARM_UP_SECONDS = 0.2  # a GPU raises its clock only under load
FINALISTS = 3  # the least of many noisy times is too low, so the best are timed again
FINAL_ROUNDS = 5
CLEAR_WIN = 0.97  # a smaller gain over the default is noise


class Finding(NamedTuple):
    problem: Problem
    default: Tiling
    best: Tiling
    default_us: float
    best_us: float
    tried: int
    rejected: int  # candidates that the driver refused, or whose result was out of bounds


class _Race(NamedTuple):
    ratio: float  # of a candidate's time to the default's
    default_us: float
    tiling: Tiling


def microseconds(executor: "VulkanExecutor", milliseconds: float = TIMED_MILLISECONDS) -> float:
    """Device time of one `process`, in the best of three batches of about that length."""
    times = max(1, min(200, int(milliseconds / max(executor.process().execute_ms, 1e-3))))
    return min(executor.process(times).execute_ms for _ in range(3)) * 1e3 / times


def warm_up(load: Callable[[], object], seconds: float) -> None:
    """Keep the device busy, so that its clock rises or stays up."""
    end = perf_counter() + seconds
    while perf_counter() < end:
        load()


def shortlist(problem: Problem, choices: Choices, effort: int) -> list[Tiling]:
    """The default, an earlier winner, and then the cost model's favourites."""
    target = choices.target
    ranked = sorted(candidates(problem, target), key=lambda t: product_cost.seconds(problem, t, target))
    # The model is least sure between the two kinds of kernel, so both are always tried.
    other_kind = [tiling for tiling in ranked if tiling.matrix != ranked[0].matrix][: effort // 4]
    known = list(dict.fromkeys([likely_best(problem, target), choices.tuned.get(problem, ranked[0])]))
    return list(dict.fromkeys([*known, *other_kind, *ranked]))[: max(effort, len(known))]


class _Contest:
    """A clock that moves with the load makes times incomparable, unless they are taken side by side."""

    def __init__(self, device: "VulkanDevice", trial: Trial, tilings: Sequence[Tiling]) -> None:
        self._device, self._inputs = device, trial.random_inputs()
        self._expected = trial.expected(self._inputs)
        self._plans = {tiling: trial.plan(tiling) for tiling in tilings}
        kernels = dict.fromkeys(kernel for plan in self._plans.values() for kernel in plan.kernels)
        with contextlib.suppress(DeviceError):  # `race` finds out which one it was
            self._built_together = device.pipelines.build(list(kernels), None)
        self.default = start(device, self._plans[tilings[0]], self._inputs)
        self.default_is_right = is_right(self.default, self._expected)
        warm_up(lambda: microseconds(self.default), WARM_UP_SECONDS)

    def race(self, tiling: Tiling, rounds: int = 1) -> _Race | None:
        """None for a tiling that is of no use."""
        began = perf_counter()
        try:
            executor = start(self._device, self._plans[tiling], self._inputs)
        except DeviceError:
            return None
        with contextlib.closing(executor):
            if not is_right(executor, self._expected):
                return None
            # The clock falls while a large result is checked.
            warm_up(lambda: microseconds(self.default), min(perf_counter() - began, WARM_UP_SECONDS))
            ratios, defaults = [], [microseconds(self.default)]
            for _ in range(rounds):
                taken = microseconds(executor)
                defaults.append(microseconds(self.default))
                ratios.append(taken / statistics.mean(defaults[-2:]))
        return _Race(statistics.median(ratios), statistics.median(defaults), tiling)

    def close(self) -> None:
        self.default.close()


def _search(device: "VulkanDevice", trial: Trial, tilings: Sequence[Tiling]) -> Finding:
    default, *others = tilings
    with contextlib.closing(_Contest(device, trial, tilings)) as contest:
        heats = sorted(filter(None, map(contest.race, others)))
        limit = CLEAR_WIN if contest.default_is_right else float("inf")
        finals = [contest.race(heat.tiling, FINAL_ROUNDS) for heat in heats[:FINALISTS] if heat.ratio < limit]
        wins = [final for final in finals if final and final.ratio < limit]
        if not wins and not contest.default_is_right:
            shape = "×".join(map(str, trial.problem[:4]))
            raise DeviceError(f"{device.name} computes a {shape} product wrongly with every tiling tried")
        ratio, default_us, best = min(wins) if wins else (1.0, microseconds(contest.default), default)
    rejected = len(tilings) - len(heats) - contest.default_is_right
    return Finding(trial.problem, default, best, default_us, ratio * default_us, len(tilings), rejected)


def tune(device: "VulkanDevice", graph: Graph, precision: str, effort: int) -> Iterator[Finding]:
    """Try `effort` tilings for each product, remembering each winner as it is found."""
    choices = choices_for(device, graph, precision)
    build_stage(graph.outputs, choices, True)
    for problem, case in choices.met.items():
        finding = _search(device, Trial(case, choices), shortlist(problem, choices, effort))
        remember(device, problem, finding.best)
        yield finding
