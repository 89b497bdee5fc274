"""What is remembered about a device's products."""

import json
from collections.abc import Collection
from typing import TYPE_CHECKING

from tpx import cache
from tpx.compiler.lower_products import Choices, likely_best
from tpx.ir.graph import Graph, postorder
from tpx.kernels.candidates import candidates
from tpx.kernels.tiling import Problem, Tiling
from tpx.plan import Kernel
from tpx.target import Target
from tpx.tuning.self_test import KINDS, admitting, known_verdict, passes

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice


def remembered(device: "VulkanDevice", target: Target) -> dict[Problem, Tiling]:
    """The tuned tilings that this version of tpx can still build."""
    try:
        pairs = json.loads(cache.load("tuning", device.identity) or b"[]")
        found = {Problem.from_json(problem): Tiling(*tiling) for problem, tiling in pairs}
    except (TypeError, ValueError):  # another version's format
        return {}
    return {problem: tiling for problem, tiling in found.items() if tiling in candidates(problem, target)}


def remember(device: "VulkanDevice", problem: Problem, tiling: Tiling) -> None:
    tilings = remembered(device, admitting(device.target, KINDS)) | {problem: tiling}
    cache.store("tuning", device.identity, json.dumps(list(tilings.items())).encode())


def _choices(device: "VulkanDevice", precision: str, kinds: Collection[str]) -> Choices:
    target = admitting(device.target, kinds)
    return Choices(target, precision, remembered(device, target), {})


def hopeful_choices(device: "VulkanDevice", precision: str) -> Choices:
    """With every kind of kernel that has not failed its self-test. It runs none."""
    return _choices(device, precision, [kind for kind in KINDS if known_verdict(device, kind) is not False])


def kinds_relied_on(kernel: Kernel, choices: Choices) -> set[str]:
    """The self-tests to pass, for a kernel of a graph that has been lowered with `choices`."""
    if not kernel.uses_matrices:
        return set()
    if kernel.kind != "product":
        return {"register"}  # whose way of splitting the other kernels share
    tilings = (choices.tuned.get(problem) or likely_best(problem, choices.target) for problem in choices.met)
    return {tiling.kind for tiling in tilings}.intersection(KINDS)


def choices_for(device: "VulkanDevice", graph: Graph, precision: str) -> Choices:
    """With the kinds of kernel that pass their self-tests, which only a graph with a product pays for."""
    nodes = postorder([*graph.outputs.values(), *graph.defaults.values()])
    tested = KINDS if device.target.matrix and any(node.op == "contract" for node in nodes) else ()
    return _choices(device, precision, [kind for kind in tested if passes(device, kind)])
