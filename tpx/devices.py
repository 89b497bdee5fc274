"""Choosing a device, and getting a plan onto it from the cache or the compiler."""

import functools
import threading
from typing import TYPE_CHECKING

from tpx import cache, plan
from tpx.errors import DeviceError, ImagePlacementError, UsageError
from tpx.executor import Device, DeviceInfo, Job
from tpx.target import Target

if TYPE_CHECKING:
    from tpx.vulkan.adapters import Adapter
    from tpx.vulkan.executor import VulkanExecutor

INSTALL_HINT = (
    "install your GPU's Vulkan driver; on Debian or Ubuntu: apt install libvulkan1 mesa-vulkan-drivers"
)
_opening = threading.Lock()


class VulkanDevice:
    backend = "vulkan"

    def __init__(self, adapter: "Adapter", target: Target | None = None, **allowed: bool) -> None:
        """A narrower `target`, and the flags of `Context`, make a device use its plain paths."""
        from tpx.vulkan.context import Context
        from tpx.vulkan.pipelines import PipelineFactory

        self.adapter = adapter
        self.name = adapter.name
        self.target = target or adapter.target
        self.identity = (adapter.identity, self.target)
        self._context = Context(adapter, **allowed)
        self.pipelines = PipelineFactory(self._context)

    def build(self, job: Job) -> "VulkanExecutor":
        try:
            return self._build(job, with_images=True)
        except ImagePlacementError:
            return self._build(job, with_images=False)

    def _build(self, job: Job, with_images: bool) -> "VulkanExecutor":
        """A plan without images replaces the one that did not fit."""
        tuning = cache.load("tuning", self.identity)
        key = (cache.code_stamp(), self.identity, tuning, job.key, job.fuse, job.precision, job.carry)
        if with_images and (saved := cache.load("plan", key)):
            return self.load(plan.from_bytes(saved), key)
        from tpx.kernels import spirv

        spirv.start_glslang()  # before the compiler is imported, which takes about as long
        from tpx.building import build_plan

        made, _held = build_plan(self, job, key, with_images)
        cache.store("plan", key, plan.to_bytes(made))
        return self.load(made, key)

    def load(self, made: plan.Plan, cache_key: object = None) -> "VulkanExecutor":
        from tpx.vulkan.executor import VulkanExecutor

        return VulkanExecutor(self._context, made, self.pipelines.build(made.kernels, cache_key))


def require_vulkan(device: Device, needed: str) -> VulkanDevice:
    """`needed` completes "NumPy has no …"."""
    if not isinstance(device, VulkanDevice):
        raise UsageError(f"NumPy has no {needed}", hint="choose a Vulkan device from `tpx devices`")
    return device


def _adapters() -> list["Adapter"]:
    try:
        from tpx.vulkan.adapters import adapters

        found = adapters()
    except OSError as error:
        raise DeviceError("the Vulkan loader is not installed", hint=INSTALL_HINT) from error
    except DeviceError as error:
        raise DeviceError(error.message, hint=INSTALL_HINT) from error
    if not found:
        raise DeviceError("no device offers Vulkan 1.1", hint=INSTALL_HINT)
    return found


@functools.cache
def _open(adapter: "Adapter") -> VulkanDevice:
    return VulkanDevice(adapter)


def _numpy() -> Device:
    from tpx.reference.device import NumpyDevice

    return NumpyDevice()


def _describe(adapter: "Adapter") -> str:
    version, target = adapter.version, adapter.target
    parts = [f"Vulkan {version >> 22 & 127}.{version >> 12 & 1023}", f"{target.memory_bytes / 2**30:.1f} GiB"]
    return ", ".join(parts + ["matrix units"] * bool(target.matrix))


def list_devices() -> list[DeviceInfo]:
    """Every usable device, best first; the last is always NumPy."""
    try:
        found = _adapters()
    except DeviceError:
        found = []
    rows = [DeviceInfo(str(i), a.name, a.kind, _describe(a)) for i, a in enumerate(found)]
    return [*rows, DeviceInfo("cpu", "cpu", "numpy", "NumPy")]


def open_device(choice: str = "auto") -> Device:
    """The device that `--device` names. Devices are opened once and shared; any thread may call this."""
    wanted = choice.lower()
    if wanted == "cpu":
        return _numpy()
    try:
        found = _adapters()
    except DeviceError:
        if wanted == "auto":
            return _numpy()
        raise
    for index, adapter in enumerate(found):
        named = wanted == str(index) if wanted.isdigit() else wanted in adapter.name.lower()
        if named or wanted in ("auto", "vulkan"):
            with _opening:
                return _open(adapter)
    names = ", ".join(f"{index} ({adapter.name})" for index, adapter in enumerate(found))
    raise UsageError(f"no device matches {choice!r}", hint=f"the devices are {names}, cpu")
