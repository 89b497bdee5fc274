"""A plan's images. Each is bound to the arena's own memory, inside the range that the plan keeps for it."""

from typing import Any

from tpx.dtypes import Shape
from tpx.errors import ImagePlacementError
from tpx.plan import Plan, Range, walk
from tpx.vulkan.buffer import Buffer
from tpx.vulkan.calls import check, create, ffi, struct, vk
from tpx.vulkan.context import Context

_FORMAT = vk.VK_FORMAT_R32_SFLOAT
_COLOUR = vk.VK_IMAGE_ASPECT_COLOR_BIT
_ALL_LAYERS = {"aspectMask": _COLOUR, "levelCount": 1, "layerCount": 0xFFFFFFFF}
_DEVICE = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_LAYOUT = vk.VK_IMAGE_LAYOUT_GENERAL


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


class Images:
    def __init__(self, context: Context, arena: Buffer) -> None:
        self._context, self._arena = context, arena
        self._sampler: Any = None
        self._images: dict[tuple[Range, Shape], Any] = {}
        self._views: dict[tuple[Range, Shape], Any] = {}

    def place_all(self, plan: Plan) -> None:
        for level, _ in walk((*plan.setup, *plan.prepare, *plan.process)):
            for dispatch in level.dispatches:
                for slot, shape in dispatch.images:
                    if (dispatch.ranges[slot], shape) not in self._images:
                        self._place(dispatch.ranges[slot], shape)

    def descriptor(self, place: Range, shape: Shape) -> tuple[Any, Any, int]:
        """The fields of a VkDescriptorImageInfo."""
        return self._sampler, self._views[place, shape], _LAYOUT

    def record_emptying(self, command: Any, place: Range, shape: Shape) -> None:
        """Before each filling, since other tensors may have used the memory after the last."""
        accesses = {"srcAccessMask": _WRITES, "dstAccessMask": vk.VK_ACCESS_SHADER_WRITE_BIT}
        change = struct(
            "VkImageMemoryBarrier",
            oldLayout=vk.VK_IMAGE_LAYOUT_UNDEFINED,
            newLayout=_LAYOUT,
            image=self._images[place, shape],
            subresourceRange=_ALL_LAYERS,
            **accesses,
        )
        memory = struct("VkMemoryBarrier", **accesses)
        vk.vkCmdPipelineBarrier(command, _DEVICE, _DEVICE, 0, 1, memory, 0, ffi.NULL, 1, change)

    def _place(self, place: Range, shape: Shape) -> None:
        (layers, height, width), device = shape, self._context.device
        image = self._images[place, shape] = create(
            "Image",
            device,
            imageType=vk.VK_IMAGE_TYPE_2D,
            format=_FORMAT,
            extent=(width, height, 1),
            mipLevels=1,
            arrayLayers=layers,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            tiling=vk.VK_IMAGE_TILING_OPTIMAL,
            usage=vk.VK_IMAGE_USAGE_STORAGE_BIT | vk.VK_IMAGE_USAGE_SAMPLED_BIT,
        )
        needs = struct("VkMemoryRequirements")
        vk.vkGetImageMemoryRequirements(device, image, needs)
        page = self._context.adapter.limits.bufferImageGranularity  # which no live tensor may share
        offset = _rounded_up(place.offset, max(needs.alignment, page))
        suits = needs.memoryTypeBits >> self._arena.memory_type & 1
        if not suits or _rounded_up(offset + needs.size, page) > place.end:
            raise ImagePlacementError(f"the device cannot keep an image of {list(shape)} in the arena")
        check(vk.vkBindImageMemory(device, image, self._arena.memory, offset), "place an image")
        self._views[place, shape] = create(
            "ImageView",
            device,
            image=image,
            viewType=vk.VK_IMAGE_VIEW_TYPE_2D_ARRAY,
            format=_FORMAT,
            subresourceRange=_ALL_LAYERS,
        )
        edges = {f"addressMode{axis}": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE for axis in "UVW"}
        self._context.samplers.claim(self)
        self._sampler = self._sampler or create(
            "Sampler", device, magFilter=vk.VK_FILTER_LINEAR, minFilter=vk.VK_FILTER_LINEAR, **edges
        )

    def close(self) -> None:
        device = self._context.device
        for view in self._views.values():
            vk.vkDestroyImageView(device, view, ffi.NULL)
        for image in self._images.values():
            vk.vkDestroyImage(device, image, ffi.NULL)
        if self._sampler:
            vk.vkDestroySampler(device, self._sampler, ffi.NULL)
        self._context.samplers.release(self)
