"""The cold start. While Python writes one kernel, glslang and the driver compile the earlier ones."""

import contextlib
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from tpx.compiler.compile import compile_graph
from tpx.compiler.lower_products import Choices
from tpx.errors import DeviceError
from tpx.executor import Job
from tpx.ir.graph import Graph
from tpx.plan import Kernel, Plan
from tpx.tuning.choices import choices_for, hopeful_choices, kinds_relied_on
from tpx.tuning.self_test import passes

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice
    from tpx.vulkan.pipelines import Pipeline


def build_plan(
    device: "VulkanDevice", job: Job, cache_key: object, with_images: bool
) -> tuple[Plan, list["Pipeline"]]:
    """The plan, and the pipelines that were built on the way, which last as long as they are held."""
    graph = job.trace()

    def attempt(choices: Choices) -> _Attempt:
        if not with_images:
            choices = choices._replace(target=choices.target._replace(image_side=0))
        return _Attempt(device, graph, choices, job, cache_key)

    hopeful = hopeful_choices(device, job.precision)
    made = attempt(hopeful)
    if not made.trusted and (proven := choices_for(device, graph, job.precision)).target != hopeful.target:
        made = attempt(proven)
    return made.plan, made.pipelines


class _Attempt:
    """A kernel that uses the matrix units starts the self-tests it relies on, which run beside the rest."""

    def __init__(
        self, device: "VulkanDevice", graph: Graph, choices: Choices, job: Job, cache_key: object
    ) -> None:
        self.pipelines: list[Pipeline] = []
        self._device, self._driver_cache = device, device.pipelines.driver_cache(cache_key)
        self._choices = choices
        self._verdicts: dict[str, Future[bool]] = {}
        self._lock = threading.Lock()
        with ThreadPoolExecutor() as self._testers:
            self.plan = compile_graph(graph, choices, job.fuse, job.carry, self._build)
            self._driver_cache.save()
        self.trusted = all(verdict.result() for verdict in self._verdicts.values())

    def _build(self, kernel: Kernel) -> None:
        with self._lock:
            for kind in kinds_relied_on(kernel, self._choices) - self._verdicts.keys():
                self._verdicts[kind] = self._testers.submit(passes, self._device, kind)
        with contextlib.suppress(DeviceError):  # loading meets it again, unless a self-test fails too
            self.pipelines.append(self._device.pipelines.pipeline(kernel, self._driver_cache))
