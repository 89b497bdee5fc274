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
_COPY = vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_DEVICE = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | _COPY
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_ACCESSES = _WRITES | vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT
_FILLING = vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL
_FILLED = vk.VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _change_layout(command: Any, image: Any, old: int, new: int, accesses: int) -> None:
    """Also orders the arena's buffer, which holds the source and at other times these very bytes."""
    memory = struct("VkMemoryBarrier", srcAccessMask=_WRITES, dstAccessMask=_ACCESSES)
    change = struct(
        "VkImageMemoryBarrier",
        srcAccessMask=_WRITES,
        dstAccessMask=accesses,
        oldLayout=old,
        newLayout=new,
        image=image,
        subresourceRange=_ALL_LAYERS,
    )
    vk.vkCmdPipelineBarrier(command, _DEVICE, _DEVICE, 0, 1, memory, 0, ffi.NULL, 1, change)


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
        return self._sampler, self._views[place, shape], _FILLED

    def record_filling(self, command: Any, source: Range, place: Range, shape: Shape) -> None:
        (layers, height, width), image = shape, self._images[place, shape]
        region = struct(
            "VkBufferImageCopy",
            bufferOffset=source.offset,
            imageSubresource={"aspectMask": _COLOUR, "layerCount": layers},
            imageExtent=(width, height, 1),
        )
        # Other tensors may have used the memory since the image was last filled.
        _change_layout(
            command, image, vk.VK_IMAGE_LAYOUT_UNDEFINED, _FILLING, vk.VK_ACCESS_TRANSFER_WRITE_BIT
        )
        vk.vkCmdCopyBufferToImage(command, self._arena.handle, image, _FILLING, 1, region)
        _change_layout(command, image, _FILLING, _FILLED, vk.VK_ACCESS_SHADER_READ_BIT)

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
            usage=vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT | vk.VK_IMAGE_USAGE_SAMPLED_BIT,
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
