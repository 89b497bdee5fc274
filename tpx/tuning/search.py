"""Searches for the fastest tiling of each product of a program."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tpx.compiler.lower_products import Choices, likely_best
from tpx.compiler.stage import build_stage
from tpx.dtypes import Array
from tpx.executor import Job
from tpx.kernels import product_cost
from tpx.kernels.tiling import Problem, Tiling, candidates
from tpx.plan import Plan
from tpx.tuning.choices import choices_for, remember
from tpx.tuning.trial import Trial, is_right, start

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice
    from tpx.vulkan.executor import VulkanExecutor

TIMED_MILLISECONDS = 2.0
CLEAR_WIN = 0.97  # a smaller gain over the default is noise


class Finding(NamedTuple):
    problem: Problem
    default_us: float
    best_us: float
    best: Tiling
    tried: int
    wrong: int  # candidates whose result was out of bounds


def microseconds(executor: "VulkanExecutor") -> float:
    times = max(1, min(200, int(TIMED_MILLISECONDS / max(executor.process().execute_ms, 1e-3))))
    return min(executor.process(times).execute_ms for _ in range(3)) * 1e3 / times


def time_plans(
    device: "VulkanDevice", plans: Sequence[Plan], inputs: Mapping[str, Array], expected: tuple[Array, Array]
) -> Iterator[float | None]:
    """Each plan's microseconds, or None if its result is wrong."""
    built = device.pipelines.build(list(dict.fromkeys(k for plan in plans for k in plan.kernels)), None)
    for plan in plans:
        with contextlib.closing(start(device, plan, inputs)) as executor:
            yield microseconds(executor) if is_right(executor, expected) else None
    del built  # they were compiled together, on all cores


def _search(device: "VulkanDevice", trial: Trial, choices: Choices, effort: int) -> Finding | None:
    problem, target = trial.problem, choices.target
    ranked = sorted(candidates(problem, target), key=lambda t: product_cost.seconds(problem, t, target))
    # The model is least sure between the two kinds of kernel, so both are always tried.
    other_kind = [tiling for tiling in ranked if tiling.matrix != ranked[0].matrix][: effort // 4]
    tilings = list(dict.fromkeys([likely_best(problem, target), *other_kind, *ranked]))[:effort]
    inputs = trial.random_inputs()
    times = list(time_plans(device, [trial.plan(t) for t in tilings], inputs, trial.expected(inputs)))
    right = [(time, tiling) for time, tiling in zip(times, tilings, strict=True) if time is not None]
    if not right:
        return None
    default = times[0] or float("inf")
    best = min(right) if min(right)[0] < CLEAR_WIN * default else right[0]
    return Finding(problem, default, *best, len(times), len(times) - len(right))


def tune(device: "VulkanDevice", job: Job, effort: int, report: Callable[[Finding], None]) -> None:
    """Try `effort` tilings for each product, remembering each winner as it is found."""
    graph = job.trace()
    choices = choices_for(device, graph, job.precision)
    build_stage(graph.outputs, choices, job.fuse)
    tuned = dict(choices.tuned)
    for problem, case in choices.met.items():
        if finding := _search(device, Trial(case, choices), choices, effort):
            tuned[problem] = finding.best
            remember(device, tuned)
            report(finding)
