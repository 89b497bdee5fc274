"""Writes dispatches, barriers and copies into command buffers."""

import struct as packing
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tpx.plan import Dispatch, Kernel
from tpx.vulkan.buffer import Buffer
from tpx.vulkan.calls import check, create, ffi, struct, vk
from tpx.vulkan.context import Context
from tpx.vulkan.images import Images
from tpx.vulkan.pipelines import COMPUTE, FILLED, SAMPLED, STORAGE, Pipeline

_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_SHADER = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
_DEVICE = _SHADER | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_SHADER_ACCESS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_SHADER_WRITE_BIT
_COPY_ACCESS = vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_BETWEEN_LEVELS = struct(
    "VkMemoryBarrier", srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=_SHADER_ACCESS
)
_AROUND_COPIES = struct(
    "VkMemoryBarrier",
    srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT,
    dstAccessMask=_SHADER_ACCESS | _COPY_ACCESS | vk.VK_ACCESS_HOST_READ_BIT,
)
_REPLAYABLE = struct("VkCommandBufferBeginInfo", flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)
_SETS_IN_POOL = 64
_IMAGE_INFO = "VkDescriptorImageInfo*"


def level_barrier(command: Any) -> None:
    vk.vkCmdPipelineBarrier(command, _SHADER, _SHADER, 0, 1, _BETWEEN_LEVELS, 0, ffi.NULL, 0, ffi.NULL)


def full_barrier(command: Any) -> None:
    """Orders shaders and copies, and shows their results to the host."""
    after = _DEVICE | vk.VK_PIPELINE_STAGE_HOST_BIT
    vk.vkCmdPipelineBarrier(command, _DEVICE, after, 0, 1, _AROUND_COPIES, 0, ffi.NULL, 0, ffi.NULL)


def copy(command: Any, source: Buffer, target: Buffer, regions: Iterable[tuple[int, int, int]]) -> None:
    """Regions are (source offset, target offset, size)."""
    if filled := [region for region in regions if region[2]]:
        vk.vkCmdCopyBuffer(command, source.handle, target.handle, len(filled), filled)


class Recorder:
    """Owns one program's command buffers, descriptors and images."""

    def __init__(
        self, context: Context, arena: Buffer, kernels: Sequence[Kernel], pipelines: Sequence[Pipeline]
    ) -> None:
        self._context, self._arena, self._kernels, self._pipelines = context, arena, kernels, pipelines
        self._pool = create("CommandPool", context.device, queueFamilyIndex=context.adapter.queue_family)
        self._descriptor_pools: list[Any] = []
        self._descriptors: dict[object, Any] = {}
        self.images = Images(context, arena)
        self._max_groups = min(context.adapter.limits.maxComputeWorkGroupCount[0], 1 << 30)

    @contextmanager
    def recording(self) -> Iterator[Any]:
        command = self.begin()
        yield command
        self.end(command)

    def begin(self) -> Any:
        handle = ffi.new("VkCommandBuffer*")
        info = struct("VkCommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        check(vk.vkAllocateCommandBuffers(self._context.device, info, handle), "record commands")
        check(vk.vkBeginCommandBuffer(handle[0], _REPLAYABLE), "record commands")
        return handle[0]

    def end(self, command: Any) -> None:
        check(vk.vkEndCommandBuffer(command), "record commands")

    def free(self, commands: Sequence[Any]) -> None:
        if commands:
            vk.vkFreeCommandBuffers(self._context.device, self._pool, len(commands), list(commands))

    def dispatch(self, command: Any, dispatch: Dispatch, groups: range) -> None:
        """Run these of the dispatch's workgroups."""
        if self._kernels[dispatch.kernel].fills_image and groups.start == 0:
            for slot, shape in dispatch.images:
                self.images.record_emptying(command, dispatch.ranges[slot], shape)
        pipeline = self._pipelines[dispatch.kernel]
        vk.vkCmdBindPipeline(command, _BIND_POINT, pipeline.handle)
        addresses = []
        if self._kernels[dispatch.kernel].by_address:
            addresses = [self._arena.address + place.offset for place in dispatch.ranges]
        if pipeline.layout.bindings:
            self._bind(command, pipeline, dispatch)
        for first in groups[:: self._max_groups]:
            if first:  # neighbouring workgroups may store the same values, and layers see only whole ranges
                level_barrier(command)
            constants = packing.pack(f"ii{len(addresses)}Q", first, 0, *addresses)
            vk.vkCmdPushConstants(command, pipeline.layout.pipeline, COMPUTE, 0, len(constants), constants)
            vk.vkCmdDispatch(command, min(self._max_groups, groups.stop - first), 1, 1)

    def _bind(self, command: Any, pipeline: Pipeline, dispatch: Dispatch) -> None:
        push, layout = self._context.push_descriptor_set, pipeline.layout
        if (key := (dispatch.ranges, dispatch.images, layout.bindings)) not in self._descriptors:
            infos = self._infos(dispatch)
            self._descriptors[key] = self._writes(pipeline, infos) if push else self._new_set(pipeline, infos)
        if push:
            push(command, _BIND_POINT, layout.pipeline, 0, len(layout.bindings), self._descriptors[key][0])
        else:
            vk.vkCmdBindDescriptorSets(
                command, _BIND_POINT, layout.pipeline, 0, 1, self._descriptors[key], 0, ffi.NULL
            )

    def _infos(self, dispatch: Dispatch) -> Any:
        """One array serves both kinds of descriptor, since an image's info is no larger than a buffer's."""
        infos = ffi.new("VkDescriptorBufferInfo[]", [(self._arena.handle, *at) for at in dispatch.ranges])
        for slot, shape in dispatch.images:
            ffi.cast(_IMAGE_INFO, infos + slot)[0] = self.images.descriptor(dispatch.ranges[slot], shape)
        return infos

    def _writes(self, pipeline: Pipeline, infos: Any) -> tuple[Any, Any]:
        common = {"sType": vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, "descriptorCount": 1}
        writes = [
            common
            | {"dstBinding": i, "descriptorType": kind}
            | (
                {"pBufferInfo": infos + i}
                if kind == STORAGE
                else {"pImageInfo": ffi.cast(_IMAGE_INFO, infos + i)}
            )
            for i, kind in pipeline.layout.bindings
        ]
        return ffi.new("VkWriteDescriptorSet[]", writes), infos

    def _new_set(self, pipeline: Pipeline, buffers: Any) -> Any:
        device = self._context.device
        if len(self._descriptors) % _SETS_IN_POOL == 0:
            total = _SETS_IN_POOL * self._context.adapter.target.max_bindings
            sizes = [
                struct("VkDescriptorPoolSize", type=t, descriptorCount=total)
                for t in (STORAGE, SAMPLED, FILLED)
            ]
            pool = create("DescriptorPool", device, maxSets=_SETS_IN_POOL, poolSizeCount=3, pPoolSizes=sizes)
            self._descriptor_pools.append(pool)
        info = struct(
            "VkDescriptorSetAllocateInfo",
            descriptorPool=self._descriptor_pools[-1],
            descriptorSetCount=1,
            pSetLayouts=[pipeline.layout.descriptors],
        )
        handle = ffi.new("VkDescriptorSet*")
        check(vk.vkAllocateDescriptorSets(device, info, handle), "allocate descriptors")
        vk.vkUpdateDescriptorSetWithTemplate(device, handle[0], pipeline.layout.template, buffers)
        return handle

    def close(self) -> None:
        vk.vkDestroyCommandPool(self._context.device, self._pool, ffi.NULL)
        for pool in self._descriptor_pools:
            vk.vkDestroyDescriptorPool(self._context.device, pool, ffi.NULL)
        self.images.close()
        self._pipelines = ()
