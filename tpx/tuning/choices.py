"""What is remembered about a device's products."""

import json
from typing import TYPE_CHECKING

from tpx import cache
from tpx.compiler.lower_products import Case, Choices, likely_best, oriented, problem_of
from tpx.ir.graph import Graph, postorder
from tpx.kernels.candidates import candidates
from tpx.kernels.tiling import Problem, Tiling
from tpx.target import Target
from tpx.tuning.self_test import KINDS, admitting, passes

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice

AHEAD = ((False, False), (True, False), (False, True))  # which operand might turn out to be prepared


def remembered(device: "VulkanDevice", target: Target) -> dict[Problem, Tiling]:
    """The tuned tilings that this version of tpx can still build."""
    try:
        pairs = json.loads(cache.load("tuning", device.identity) or b"[]")
        found = {Problem(*p)._replace(pieces=tuple(Problem(*p).pieces)): Tiling(*t) for p, t in pairs}  # type: ignore[arg-type]
    except (TypeError, ValueError):  # another version's format
        return {}
    return {problem: tiling for problem, tiling in found.items() if tiling in candidates(problem, target)}


def remember(device: "VulkanDevice", problem: Problem, tiling: Tiling) -> None:
    tilings = remembered(device, admitting(device.target, KINDS)) | {problem: tiling}
    cache.store("tuning", device.identity, json.dumps(list(tilings.items())).encode())


def _likely_kinds(graph: Graph, choices: Choices) -> set[str]:
    nodes = postorder([*graph.outputs.values(), *graph.defaults.values()])
    cases = (Case(oriented(x), ahead) for x in nodes if x.op == "contract" for ahead in AHEAD)
    problems = {problem_of(case, choices) for case in cases}
    return {likely_best(problem, choices.target).kind for problem in problems if all(problem.pieces)}


def choices_for(device: "VulkanDevice", graph: Graph, precision: str, every_kind: bool = True) -> Choices:
    """Without `every_kind`, only the kernels that the graph is likely to use are self-tested and admitted."""
    choices = Choices(admitting(device.target, KINDS), precision, {}, {})
    kinds = _likely_kinds(graph, choices) if device.target.matrix else set()
    failed = not all(passes(device, kind) for kind in kinds.intersection(KINDS))
    if kinds and (every_kind or failed or remembered(device, choices.target)):
        kinds = {*KINDS}
    target = admitting(device.target, [kind for kind in KINDS if kind in kinds and passes(device, kind)])
    return choices._replace(target=target, tuned=remembered(device, target))
