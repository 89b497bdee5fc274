"""Vulkan leaves a matrix unit's inner precision open, so each device must show that it can split products."""

import contextlib
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from tpx import cache
from tpx.compiler.lower_products import Choices
from tpx.compiler.problems import Case
from tpx.dtypes import F32, Array
from tpx.errors import DeviceError
from tpx.ir.contraction import Link, contract
from tpx.ir.movement import reshape
from tpx.ir.sources import placeholder
from tpx.kernels.candidates import candidates
from tpx.target import Target
from tpx.tuning.trial import Trial, is_right, start

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice

# With the depths at which the error bound leaves each the least room.
DEPTHS = {"packed": 128, "direct": 128, "register": 32}
KINDS = tuple(DEPTHS)
SIDE = 64


def _hard_operands(depth: int) -> dict[str, Array]:
    """Rows that each expose one way of cutting corners."""
    generator = np.random.default_rng(0)
    a, b = generator.uniform(1, 2, (2, SIDE, depth))  # all positive, so that truncation adds up
    a[16:32] *= generator.choice([-1, 1], (16, depth))
    a[32:48, 1:] *= 2.0**-13  # small terms after a large one
    a[48:, 1:] *= 2.0**-17  # low pieces that are subnormal, and whose errors nothing hides
    a[56:, 1:] *= 2.0**-7
    b[32:, 0] = 0
    return {"a": a.astype(np.float32), "b": b.astype(np.float32)}


def _passes(device: "VulkanDevice", kind: str) -> bool:
    target, operand = admitting(device.target, KINDS), placeholder("x", (SIDE, DEPTHS[kind]), F32)
    node = contract(operand, operand, ("mk", "nk", "mn"), (SIDE, SIDE))
    if kind == "direct":  # it takes only convolutions
        filters = reshape(operand, (*operand.shape, 1))
        node = contract(
            filters, operand, ("mkt", "wk", "mn"), (SIDE, SIDE + 2), [Link("w", "n", "t", padding=1)]
        )
    trial = Trial(Case(node, (False, False)), Choices(target, "f32", {}, {}))
    inputs = {
        name: x.reshape(trial.graph.inputs[name].shape) for name, x in _hard_operands(DEPTHS[kind]).items()
    }
    tilings = [t for t in candidates(trial.problem, target) if t.kind == kind and t.splits == 1]
    if not tilings:
        return False
    with contextlib.closing(start(device, trial.plan(tilings[0]), inputs)) as executor:
        return is_right(executor, trial.expected(inputs))


def admitting(target: Target, kinds: Collection[str]) -> Target:
    """The target with these kinds of product kernel allowed, as far as its matrix units could run them."""
    known_lanes = (target.matrix, target.subgroup) == ((16, 16, 16), 32)
    return target._replace(
        splits_exactly="packed" in kinds and target.matrix is not None,
        splits_in_registers="register" in kinds and known_lanes,
        loads_directly="direct" in kinds and known_lanes,
    )


def _key(device: "VulkanDevice", kind: str) -> object:
    return cache.code_stamp(), device.identity, kind


def known_verdict(device: "VulkanDevice", kind: str) -> bool | None:
    saved = cache.load("verdict", _key(device, kind))
    return bool(saved[0]) if saved else None


def passes(device: "VulkanDevice", kind: str) -> bool:
    if (verdict := known_verdict(device, kind)) is None:
        try:
            verdict = _passes(device, kind)
        except DeviceError:
            return False
        cache.store("verdict", _key(device, kind), bytes([verdict]))
    return verdict
