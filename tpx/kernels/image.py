"""The kernel that fills an image for the sampler."""

from tpx.kernels import accessors
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.target import Target

THREADS = 256
PATCH_WIDTH = 32


def generate(group: Group, target: Target) -> Shader:
    image, buffers = group.members[0], Buffers(group, target)
    (layers, height, width), threads = image.args[0].shape, min(THREADS, target.max_threads)
    across, down = -(-width // PATCH_WIDTH), -(-height // (threads // PATCH_WIDTH))
    return shader(
        "fill_image.comp",
        buffers,
        threads,
        layers * down * across,
        f"{layers}×{height}×{width}",
        height=height,
        width=width,
        across=across,
        down=down,
        patch_width=PATCH_WIDTH,
        slot=buffers.slots[image],
        fetch=accessors.fetch(group, buffers, image.args[0]),
    )
