"""Buffers, and the memory that suits each."""

import ctypes
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tpx.dtypes import Array, Shape
from tpx.errors import DeviceError
from tpx.vulkan.adapters import Adapter
from tpx.vulkan.calls import check, create, ffi, struct, vk
from tpx.vulkan.context import Context

LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
HUGE_PAGES_FROM = 4 << 20  # bytes


def memory_type(memory: Any, needs: Any, preferences: Sequence[int]) -> tuple[int, int]:
    """The first type that has the most preferred flags, in a heap that is large enough; and those flags."""
    for flags in preferences:
        for i, kind in enumerate(memory.memoryTypes[0 : memory.memoryTypeCount]):
            suits = needs.memoryTypeBits >> i & 1 and kind.propertyFlags & flags == flags
            if suits and memory.memoryHeaps[kind.heapIndex].size >= needs.size:
                return i, flags
    raise DeviceError(f"cannot allocate {needs.size:,} bytes: the device has no memory that large")


def _ask_for_huge_pages(address: int, size: int) -> None:
    """A software driver's memory is the process's own, and touching it page by page outlasts most kernels."""
    start = address - address % mmap.PAGESIZE
    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)


class Buffer:
    """A buffer with memory of its own. `mapped` is None where the host cannot see it."""

    def __init__(self, context: Context, size: int, for_shaders: bool) -> None:
        self._device = device = context.device
        self._allocations = context.allocations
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
        self._allocations.claim(self)
        check(vk.vkAllocateMemory(self._device, info, ffi.NULL, memory), doing)
        self.memory = memory[0]
        check(vk.vkBindBufferMemory(self._device, self.handle, self.memory, 0), doing)
        if flags & MAPPABLE:
            pointer = ffi.new("void**")
            check(vk.vkMapMemory(self._device, self.memory, 0, self.size, 0, pointer), doing)
            self.mapped = memoryview(ffi.buffer(pointer[0], self.size))
            if adapter.target.software and sys.platform == "linux" and self.size >= HUGE_PAGES_FROM:
                _ask_for_huge_pages(int(ffi.cast("uintptr_t", pointer[0])), self.size)

    def window(self, offset: int, dtype: Any, shape: Shape) -> Array:
        """An array over the mapped bytes."""
        assert self.mapped is not None
        return np.ndarray(shape, dtype, self.mapped, offset)

    def close(self) -> None:
        self.mapped = None
        vk.vkDestroyBuffer(self._device, self.handle, ffi.NULL)
        vk.vkFreeMemory(self._device, self.memory, ffi.NULL)
        self._allocations.release(self)
