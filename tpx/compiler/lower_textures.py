"""Gives a texture to the device's sampler, or else leaves it to its plain definition.

An `image` node is its operand in the driver's own layout, and its shape is only the room kept for that.
A `sample` node reads one, and is computed inside whatever kernel needs it.
"""

from tpx.compiler.kinds import LEAVES, stored
from tpx.dtypes import F32
from tpx.ir.node import Node
from tpx.ir.sampling import is_sparse
from tpx.target import Target

# Only the driver knows an image's size. These allow for the layouts in common use.
LEAST_TILE = 16
TILE_WIDTH = 128
TILE_HEIGHT = 256
ALIGNMENT_BYTES = 1 << 17


def _tiled(extent: int, largest_tile: int) -> int:
    tile = min(max(1 << (extent - 1).bit_length(), LEAST_TILE), largest_tile)
    return -(-extent // tile) * tile


def room_for(layers: int, height: int, width: int) -> int:
    return F32.itemsize * layers * _tiled(height, TILE_HEIGHT) * _tiled(width, TILE_WIDTH) + ALIGNMENT_BYTES


def lower_texture(node: Node, target: Target) -> Node:
    plain, planes, u, v = node.args
    layers, *sides = planes.shape
    room = room_for(*planes.shape)
    fits = layers <= target.image_layers and max(sides) <= target.image_side
    if not fits or room > target.max_binding_bytes or is_sparse(planes, u):
        return plain
    source = planes if planes.op in (*LEAVES, "store") else stored(planes)
    return Node("sample", (Node("image", (source,), (room // F32.itemsize,), F32), u, v), node.shape, F32)
