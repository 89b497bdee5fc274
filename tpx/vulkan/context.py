"""A logical device: its queue and its memory."""

import os
import threading
from collections.abc import Sequence
from typing import Any

from tpx.errors import DeviceError
from tpx.vulkan.adapters import COOPERATIVE_MATRIX, PORTABILITY_SUBSET, PUSH_DESCRIPTOR, Adapter
from tpx.vulkan.calls import check, create, ffi, struct, vk

LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_WAIT_SLICE_NS = 50_000_000  # Python sees Ctrl-C only between calls


class Context:
    def __init__(self, adapter: Adapter, push_descriptors: bool = True, shared_memory: bool = True) -> None:
        """The flags allow the faster ways, where the device offers them."""
        self.adapter = adapter
        self._process = os.getpid()
        self.shares_memory = shared_memory and adapter.kind in ("integrated", "software")
        wanted = {PORTABILITY_SUBSET}
        wanted |= {PUSH_DESCRIPTOR} if push_descriptors else set()
        wanted |= {COOPERATIVE_MATRIX} if adapter.target.matrix else set()
        extensions = sorted(wanted & adapter.extensions)

        features = ffi.NULL
        for name, fields in adapter.features.items():
            if "cooperativeMatrix" not in fields or adapter.target.matrix:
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
        while (result := vk.vkWaitForFences(self.device, 1, [fence], True, _WAIT_SLICE_NS)) == vk.VK_TIMEOUT:
            pass
        check(result, "finish the program")

    def wait_for_all(self) -> None:
        with self._queue_lock:
            check(vk.vkQueueWaitIdle(self._queue), "finish the program")


def memory_type(memory: Any, needs: Any, preferences: Sequence[int]) -> tuple[int, int]:
    """The first type that has the most preferred flags, in a heap that is large enough; and those flags."""
    for flags in preferences:
        for i, kind in enumerate(memory.memoryTypes[0 : memory.memoryTypeCount]):
            suits = needs.memoryTypeBits >> i & 1 and kind.propertyFlags & flags == flags
            if suits and memory.memoryHeaps[kind.heapIndex].size >= needs.size:
                return i, flags
    raise DeviceError(f"cannot allocate {needs.size:,} bytes: the device has no memory that large")


class Buffer:
    """A buffer with memory of its own. `mapped` is None where the host cannot see it."""

    def __init__(self, context: Context, size: int, for_shaders: bool) -> None:
        self._device = device = context.device
        self.size = size = max(size, 16)
        self.memory = ffi.NULL
        self.mapped: memoryview | None = None
        self.address = 0

        addressed = for_shaders and context.adapter.target.device_address
        usage = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        usage |= vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT if for_shaders else 0
        usage |= vk.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT if addressed else 0
        self.handle = create("Buffer", device, size=size, usage=usage)
        if not for_shaders:
            preferences = [MAPPABLE | CACHED, MAPPABLE]
        else:
            preferences = [LOCAL | MAPPABLE | CACHED] * context.shares_memory + [LOCAL, 0]
        try:
            self._allocate(context.adapter, preferences, addressed)
        except DeviceError:
            self.close()
            raise
        if addressed:
            info = struct("VkBufferDeviceAddressInfo", buffer=self.handle)
            self.address = context.function("vkGetBufferDeviceAddress")(device, info)

    def _allocate(self, adapter: Adapter, preferences: list[int], addressed: bool) -> None:
        needs = struct("VkMemoryRequirements")
        vk.vkGetBufferMemoryRequirements(self._device, self.handle, needs)
        kind, flags = memory_type(adapter.memory, needs, preferences)
        self.memory_type = kind
        extra = struct(
            "VkMemoryAllocateFlagsInfo", flags=vk.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT * addressed
        )
        info = struct("VkMemoryAllocateInfo", pNext=extra, allocationSize=needs.size, memoryTypeIndex=kind)
        doing, memory = f"allocate {self.size:,} bytes", ffi.new("VkDeviceMemory*")
        check(vk.vkAllocateMemory(self._device, info, ffi.NULL, memory), doing)
        self.memory = memory[0]
        check(vk.vkBindBufferMemory(self._device, self.handle, self.memory, 0), doing)
        if flags & MAPPABLE:
            pointer = ffi.new("void**")
            check(vk.vkMapMemory(self._device, self.memory, 0, self.size, 0, pointer), doing)
            self.mapped = memoryview(ffi.buffer(pointer[0], self.size))

    def close(self) -> None:
        self.mapped = None
        vk.vkDestroyBuffer(self._device, self.handle, ffi.NULL)
        vk.vkFreeMemory(self._device, self.memory, ffi.NULL)
