"""What is remembered about a device's products."""

import json
from typing import TYPE_CHECKING

from tpx import cache
from tpx.compiler.lower_products import Case, Choices, problem_of
from tpx.ir.graph import Graph, postorder
from tpx.kernels.tiling import Problem, Tiling, candidates
from tpx.target import Target
from tpx.tuning.self_test import KINDS, admitting, passes

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice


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


def choices_for(device: "VulkanDevice", graph: Graph, precision: str) -> Choices:
    """The self-tests run once for each device, when a program first has a product that could use them."""
    hopeful = admitting(device.target, KINDS)
    choices = Choices(hopeful, precision, {}, {})
    nodes = postorder([*graph.outputs.values(), *graph.defaults.values()])
    wanted = any(all(problem_of(Case(x, (True, True)), choices).pieces) for x in nodes if x.op == "contract")
    target = admitting(device.target, [kind for kind in KINDS if wanted and passes(device, kind)])
    return choices._replace(target=target, tuned=remembered(device, target))
