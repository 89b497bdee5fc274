"""Makes misuse of memory show: plans are verified, the arena is poisoned, and guard bytes follow tensors."""

import contextlib
import dataclasses
import random
from unittest import mock

import numpy as np

from tpx.compiler import arena, chains, phases, unroll
from tpx.compiler.compile import compile_graph
from tpx.compiler.verify import problems
from tpx.dtypes import U8
from tpx.executor import TensorType
from tpx.kernels.candidates import candidates
from tpx.plan import Range
from tpx.tuning.choices import choices_for

POISON = 0xFF  # NaN, -1 or true
GUARD_BYTES = 64
ARENA = "#arena"
place_tightly = arena.place


def place_apart(tensors, alignment):
    spaced = [dataclasses.replace(x, size=x.size and x.size + GUARD_BYTES) for x in tensors]
    size = place_tightly(spaced, alignment)
    for tensor, twin in zip(tensors, spaced, strict=True):
        tensor.offset = twin.offset
    return size


def unwritten(plan, size):
    """The ranges that the host leaves alone. Its writes arrive in no set order, so they must not overlap."""
    taken = sorted(x for x in (*plan.inputs.values(), *(place for place, _ in plan.constants)) if x.size)
    edges = zip([0, *(x.end for x in taken)], [*(x.offset for x in taken), size], strict=True)
    return [Range(start, end - start) for start, end in edges if end > start]


class AnyTiling:
    """Stands for the tuner, which may settle on any candidate."""

    def __init__(self, target, seed):
        self._target, self._chooser = target, random.Random(seed)

    def get(self, problem):
        tilings = candidates(problem, self._target)
        kind = self._chooser.choice(sorted({tiling.kind for tiling in tilings}))
        return self._chooser.choice([tiling for tiling in tilings if tiling.kind == kind])


class Guarded:
    """A device for one program. `changes` make it pose as another target, and a seed tunes it at random.

    `free` names the cost of a kind of row chain, which then forms wherever it can.
    """

    backend = "vulkan"

    def __init__(self, device, tuning_seed=0, free=None, **changes):
        self.name, self._device, self._changes = device.name, device, changes
        self._tuning_seed, self._free = tuning_seed, free

    def plan(self, job):
        graph = job.trace()
        choices = choices_for(self._device, graph, job.precision)
        choices = choices._replace(target=choices.target._replace(**self._changes))
        if self._tuning_seed:
            choices = choices._replace(tuned=AnyTiling(choices.target, self._tuning_seed))
        free = (
            mock.patch.object(chains, self._free, lambda *_: 0.0) if self._free else contextlib.nullcontext()
        )
        with mock.patch.object(arena, "place", place_apart), free, contextlib.ExitStack() as eager:
            if self._tuning_seed:  # then also the rewrites that pay only for long work
                eager.enter_context(mock.patch.object(unroll, "LEAST_ROUNDS", 1))
                eager.enter_context(mock.patch.object(phases, "WORTH_LEVELS", 0))
            plan = compile_graph(graph, choices, job.fuse, job.carry)
        found = problems(plan, choices.target)
        assert not found, found
        return plan

    def build(self, job):
        plan = self.plan(job)
        whole = Range(0, plan.arena_bytes + GUARD_BYTES)
        poison = [(gap, bytes([POISON]) * gap.size) for gap in unwritten(plan, whole.size)]
        outputs = plan.signature.outputs | {ARENA: TensorType(U8, (whole.size,))}
        self._executor = self._device.load(
            plan._replace(
                signature=dataclasses.replace(plan.signature, outputs=outputs),
                arena_bytes=whole.size,
                outputs=plan.outputs | {ARENA: whole},
                constants=(*poison, *plan.constants),
            )
        )
        return self._executor

    def assert_untouched(self, inputs):
        """Neither the guard bytes nor these inputs were written."""
        plan, (memory, _) = self._executor.plan, self._executor.read(ARENA)
        for name, array in inputs.items():
            if name in plan.inputs:
                assert memory[plan.inputs[name].offset :][: array.nbytes].tobytes() == array.tobytes(), name
        for block in plan.blocks:
            memory[block.range.offset : block.range.end] = POISON
        assert (memory == POISON).all(), f"written outside every tensor, at {np.argmax(memory != POISON)}"
