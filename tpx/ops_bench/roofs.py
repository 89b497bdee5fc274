"""The most that a device copies and multiplies in a second, measured."""

import math
import re
from typing import Self

from tpx import resources
from tpx.api import loads
from tpx.devices import VulkanDevice
from tpx.executor import Signature
from tpx.kernels.spirv import compile_glsl
from tpx.plan import Dispatch, Kernel, Level, Plan, Range
from tpx.target import Target
from tpx.tuning.search import WARM_UP_SECONDS, microseconds, warm_up
from tpx.vulkan.executor import VulkanExecutor

THREADS = 128
WAVES = 4  # of threads that fill the device
TIMED_MILLISECONDS = 10.0


def _fma_plan(target: Target) -> tuple[Plan, int]:
    """And its floating-point operations."""
    glsl = (resources.folder("shaders") / "fma_roof.comp").read_text(encoding="utf-8")
    groups = -(-WAVES * target.busy_threads // THREADS)
    flops = 2 * groups * THREADS * math.prod(map(int, re.findall(r"const int \w+ = (\d+);", glsl)))
    place, seconds = Range(0, 4 * groups * THREADS), flops / target.operations_per_second
    steps = (Level((Dispatch(0, groups, (place,), (0,), "FMA roof", (), (), place.size, flops, seconds),)),)
    kernels = (Kernel("map", glsl, compile_glsl(glsl), THREADS, 1, False, 0),)
    return Plan(Signature({}, {}, (), (), {}), kernels, place.size, {}, {}, (), (), (), (), (), steps), flops


class Roofs:
    def __init__(self, device: VulkanDevice, elements: int) -> None:
        """The copy is of so many floats, so that caches help it as much as what it is compared with."""
        plan, flops = _fma_plan(device.target)
        self._fma = device.load(plan)
        with loads(f"x: f32[{elements}] = rand({elements}); output(copy(x))", device).compile() as run:
            assert isinstance(run.executor, VulkanExecutor)
            run.process()
            self.warm_up()
            self.bytes_per_second = 8e6 * elements / microseconds(run.executor, TIMED_MILLISECONDS)
        self.flops_per_second = 1e6 * flops / microseconds(self._fma, TIMED_MILLISECONDS)

    def warm_up(self, seconds: float = WARM_UP_SECONDS) -> None:
        warm_up(lambda: self._fma.process(4), seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._fma.close()
