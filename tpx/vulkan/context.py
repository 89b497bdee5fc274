"""A logical device and its queue."""

import os
import threading
import time
from collections.abc import Sequence
from typing import Any

from tpx.errors import DeviceError
from tpx.vulkan.adapters import COOPERATIVE_MATRIX, PORTABILITY_SUBSET, PUSH_DESCRIPTOR, Adapter
from tpx.vulkan.calls import check, create, ffi, struct, vk

_WAIT_SLICE_NS = 50_000_000  # Python sees Ctrl-C only between calls
_POLL_SECONDS = 200e-6  # waking from the driver's wait adds 30 µs to a short submit


class Quota:
    """Objects whose number a device limits. A driver need not report a breach."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = limit, what
        self._owners: set[object] = set()  # with no lock, since a finaliser may release one at any time

    def claim(self, owner: object) -> None:
        self._owners.add(owner)
        if len(self._owners) > self._limit:
            self.release(owner)
            message = f"the device allows only {self._limit:,} {self._what} at a time"
            raise DeviceError(message, hint="close the programs and runs that are no longer needed")

    def release(self, owner: object) -> None:
        self._owners.discard(owner)


class Context:
    def __init__(self, adapter: Adapter, push_descriptors: bool = True, shared_memory: bool = True) -> None:
        """The flags allow the faster ways, where the device offers them."""
        self.adapter = adapter
        self._poll_seconds = 0 if adapter.kind == "software" else _POLL_SECONDS  # it needs the core
        self._process = os.getpid()
        self.shares_memory = shared_memory and adapter.kind in ("integrated", "software")
        self.allocations = Quota(adapter.limits.maxMemoryAllocationCount, "allocations")
        self.samplers = Quota(adapter.limits.maxSamplerAllocationCount, "samplers")
        wanted = {PORTABILITY_SUBSET}
        wanted |= {PUSH_DESCRIPTOR} if push_descriptors else set()
        wanted |= {COOPERATIVE_MATRIX} if adapter.target.matrix else set()
        extensions = sorted(wanted & adapter.extensions)

        features = ffi.NULL
        for name, fields in adapter.wanted_features.items():
            features = struct(name, pNext=features, **fields)
        queue = struct(
            "VkDeviceQueueCreateInfo",
            queueFamilyIndex=adapter.queue_family,
            queueCount=1,
            pQueuePriorities=[1.0],
        )
        self.device = create(
            "Device",
            adapter.handle,
            pNext=features,
            pEnabledFeatures=struct("VkPhysicalDeviceFeatures", shaderInt64=adapter.has_int64),
            queueCreateInfoCount=1,
            pQueueCreateInfos=queue,
            enabledExtensionCount=len(extensions),
            ppEnabledExtensionNames=extensions,
        )
        handle = ffi.new("VkQueue*")
        vk.vkGetDeviceQueue(self.device, adapter.queue_family, 0, handle)
        self._queue = handle[0]
        self._queue_lock = threading.Lock()
        self._submit_info = struct("VkSubmitInfo")
        self.push_descriptor_set = (
            self.function("vkCmdPushDescriptorSetKHR") if PUSH_DESCRIPTOR in extensions else None
        )

    def function(self, name: str) -> Any:
        """A command that an older loader may not export."""
        return ffi.cast(f"PFN_{name}", vk.vkGetDeviceProcAddr(self.device, name.encode()))

    def require_own_process(self) -> None:
        """A driver's threads do not survive `fork`, so a child would wait for them for ever."""
        if os.getpid() != self._process:
            hint = "start workers with multiprocessing.get_context('spawn')"
            raise DeviceError("the device was opened before this process forked", hint=hint)

    def submit(self, commands: Sequence[Any], fence: Any) -> None:
        array, info = ffi.new("VkCommandBuffer[]", commands), self._submit_info
        check(vk.vkResetFences(self.device, 1, [fence]), "submit work")
        with self._queue_lock:
            info.commandBufferCount, info.pCommandBuffers = len(commands), array
            check(vk.vkQueueSubmit(self._queue, 1, info, fence), "submit work")

    def wait(self, fence: Any) -> None:
        deadline = time.perf_counter() + self._poll_seconds
        while time.perf_counter() < deadline and vk.vkGetFenceStatus(self.device, fence) == vk.VK_NOT_READY:
            pass
        while (result := vk.vkWaitForFences(self.device, 1, [fence], True, _WAIT_SLICE_NS)) == vk.VK_TIMEOUT:
            pass
        check(result, "finish the program")

    def wait_for_all(self) -> None:
        with self._queue_lock:
            check(vk.vkQueueWaitIdle(self._queue), "finish the program")
