"""The pipeline factory. Equal kernels share a pipeline for as long as any program uses it."""

import functools
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from tpx import cache
from tpx.plan import Kernel
from tpx.vulkan.calls import check, create, ffi, struct, vk
from tpx.vulkan.context import Context

PUSH_BYTES = 128  # the least that a device offers
COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
FILLED = vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE
SAMPLED = vk.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER

type Bindings = tuple[tuple[int, int], ...]  # the slot and the type of each descriptor


class Layout(NamedTuple):
    bindings: Bindings
    descriptors: Any
    pipeline: Any
    template: (
        Any  # fills a descriptor set from an array of VkDescriptorBufferInfo; None with push descriptors
    )


class Pipeline:
    def __init__(self, device: Any, handle: Any, layout: Layout) -> None:
        self.handle = handle
        self.layout = layout
        weakref.finalize(self, vk.vkDestroyPipeline, device, handle, ffi.NULL).atexit = False


class DriverCache:
    """The driver's compiled code for one program. It is kept on disk under `key`, if there is one."""

    def __init__(self, device: Any, key: object) -> None:
        self._device, self._key = device, key
        saved = cache.load("pipelines", key) or b""
        self.saved_bytes = len(saved)
        self.handle = create("PipelineCache", device, initialDataSize=len(saved), pInitialData=saved)
        weakref.finalize(self, vk.vkDestroyPipelineCache, device, self.handle, ffi.NULL).atexit = False

    def save(self) -> None:
        size, doing = ffi.new("size_t*"), "read the pipeline cache"
        check(vk.vkGetPipelineCacheData(self._device, self.handle, size, ffi.NULL), doing)
        if self._key and size[0] > self.saved_bytes:
            data = ffi.new("char[]", size[0])
            check(vk.vkGetPipelineCacheData(self._device, self.handle, size, data), doing)
            cache.store("pipelines", self._key, bytes(ffi.buffer(data, size[0])))


class PipelineFactory:
    """Any thread may call it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._layouts_lock = threading.Lock()
        self._layouts: dict[Bindings, Layout] = {}
        self._built: weakref.WeakValueDictionary[Kernel, Pipeline] = weakref.WeakValueDictionary()

    def driver_cache(self, key: object) -> DriverCache:
        self._context.require_own_process()
        return DriverCache(self._context.device, key)

    def pipeline(self, kernel: Kernel, driver_cache: DriverCache) -> Pipeline:
        return self._built.get(kernel) or self._compile(kernel, driver_cache)

    def build(self, kernels: Sequence[Kernel], cache_key: object) -> list[Pipeline]:
        self._context.require_own_process()
        ready = [self._built.get(kernel) for kernel in kernels]
        if all(ready):
            return [pipeline for pipeline in ready if pipeline]
        driver_cache = self.driver_cache(cache_key)
        one = functools.partial(self.pipeline, driver_cache=driver_cache)
        if driver_cache.saved_bytes or len(kernels) == 1:
            pipelines = list(map(one, kernels))
        else:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(os.cpu_count()) as pool:
                pipelines = list(pool.map(one, kernels))
        driver_cache.save()
        return pipelines

    def _compile(self, kernel: Kernel, driver_cache: DriverCache) -> Pipeline:
        device, layout = self._context.device, self._layout(kernel)
        module = create("ShaderModule", device, codeSize=len(kernel.spirv), pCode=kernel.spirv)
        threads = struct(
            "VkSpecializationInfo",
            mapEntryCount=1,
            pMapEntries=struct("VkSpecializationMapEntry", size=4),
            dataSize=4,
            pData=ffi.new("uint32_t*", kernel.threads),
        )
        stage = struct(
            "VkPipelineShaderStageCreateInfo",
            stage=COMPUTE,
            module=module,
            pName=b"main",
            pSpecializationInfo=threads,
        )
        lanes = struct(
            "VkPipelineShaderStageRequiredSubgroupSizeCreateInfo", requiredSubgroupSize=kernel.subgroup
        )
        if kernel.subgroup:
            stage.flags = vk.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
            stage.pNext = lanes if self._context.adapter.varies_subgroups else ffi.NULL
        info = struct("VkComputePipelineCreateInfo", stage=stage, layout=layout.pipeline)
        handle = ffi.new("VkPipeline*")
        result = vk.vkCreateComputePipelines(device, driver_cache.handle, 1, info, ffi.NULL, handle)
        vk.vkDestroyShaderModule(device, module, ffi.NULL)
        check(result, f"build the pipeline of a {kernel.kind} kernel")
        pipeline = self._built[kernel] = Pipeline(device, handle[0], layout)
        return pipeline

    def _layout(self, kernel: Kernel) -> Layout:
        slots = kernel.images if kernel.by_address else range(kernel.buffers)
        image = FILLED if kernel.fills_image else SAMPLED
        bindings = tuple((slot, image if slot in kernel.images else STORAGE) for slot in slots)
        with self._layouts_lock:
            if bindings not in self._layouts:
                self._layouts[bindings] = self._new_layout(bindings)
            return self._layouts[bindings]

    def _new_layout(self, bindings: Bindings) -> Layout:
        device, pushed = self._context.device, self._context.push_descriptor_set is not None
        slots = {i: {"descriptorType": kind, "descriptorCount": 1} for i, kind in bindings}
        count = len(slots)
        descriptors = create(
            "DescriptorSetLayout",
            device,
            flags=vk.VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR * pushed,
            bindingCount=count,
            pBindings=[
                struct("VkDescriptorSetLayoutBinding", binding=i, stageFlags=COMPUTE, **slot)
                for i, slot in slots.items()
            ],
        )
        pipeline = create(
            "PipelineLayout",
            device,
            setLayoutCount=min(count, 1),
            pSetLayouts=[descriptors],
            pushConstantRangeCount=1,
            pPushConstantRanges=struct("VkPushConstantRange", stageFlags=COMPUTE, size=PUSH_BYTES),
        )
        if pushed or not count:
            return Layout(bindings, descriptors, pipeline, None)
        stride = ffi.sizeof("VkDescriptorBufferInfo")
        template = create(
            "DescriptorUpdateTemplate",
            device,
            descriptorUpdateEntryCount=count,
            pDescriptorUpdateEntries=[
                struct("VkDescriptorUpdateTemplateEntry", dstBinding=i, offset=i * stride, **slot)
                for i, slot in slots.items()
            ],
            descriptorSetLayout=descriptors,
        )
        return Layout(bindings, descriptors, pipeline, template)
