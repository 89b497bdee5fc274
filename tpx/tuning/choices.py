"""What is remembered about a device's products."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tpx import cache
from tpx.compiler.lower_products import Case, Choices, likely_best, oriented, problem_of
from tpx.ir.graph import Graph, postorder
from tpx.kernels.tiling import Problem, Tiling, candidates
from tpx.target import Target

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice


def remembered(device: "VulkanDevice", target: Target) -> dict[Problem, Tiling]:
    """The tuned tilings that this version of tpx can still build."""
    try:
        pairs = json.loads(cache.load("tuning", device.identity) or b"[]")
        found = {Problem(*p)._replace(pieces=tuple(Problem(*p).pieces)): Tiling(*t) for p, t in pairs}  # type: ignore[arg-type]
    except TypeError:
        return {}
    return {problem: tiling for problem, tiling in found.items() if tiling in candidates(problem, target)}


def remember(device: "VulkanDevice", tilings: Mapping[Problem, Tiling]) -> None:
    cache.store("tuning", device.identity, json.dumps(list(tilings.items())).encode())


def _wants_matrix_units(graph: Graph, choices: Choices) -> bool:
    """Whether any product might use them, at their cheapest."""
    nodes = postorder([*graph.outputs.values(), *graph.defaults.values()])
    problems = {problem_of(Case(oriented(x), (True, True)), choices) for x in nodes if x.op == "contract"}
    return any(likely_best(problem, choices.target).matrix for problem in problems if 2 in problem.pieces)


def choices_for(device: "VulkanDevice", graph: Graph, precision: str) -> Choices:
    target = device.target._replace(splits_exactly=bool(device.target.matrix))
    choices = Choices(target, precision, remembered(device, target), {})
    if target.matrix and (choices.tuned or _wants_matrix_units(graph, choices)):
        from tpx.tuning.self_test import splits_exactly

        if splits_exactly(device):
            return choices
    return choices._replace(target=device.target)
