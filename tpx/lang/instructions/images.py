"""Image layouts, sizes, orientations and colours. All are index arithmetic, and fuse into what reads them."""

from typing import Literal

import numpy as np

from tpx.dtypes import F32, I32, U8
from tpx.errors import ProgramError
from tpx.ir.indexing import clamped, gather, segment_sum
from tpx.ir.movement import concat, flip, pad, reshape, slice_axis, transpose
from tpx.ir.node import Node, apply, broadcast, cast, constant, where
from tpx.ir.reduction import sum_to
from tpx.ir.sampling import is_sparse, sampled
from tpx.ir.sources import alias, iota, literal
from tpx.lang.arguments import Extents, need_rank
from tpx.lang.context import ITEMS_A_STEP, current
from tpx.lang.instructions.convolution import per_axis
from tpx.lang.instructions.functions import clip, in_f32
from tpx.lang.instructions.movement import swapaxes
from tpx.lang.operands import real_type
from tpx.lang.registry import instruction
from tpx.lang.values import expected, shown

GROUP = "images"
type Layout = Literal["nchw", "nhwc", "nc4hw4"]
LUMA_OF_RED_AND_BLUE = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}


@instruction(GROUP)
def to_layout(x: Node, source: Layout, target: Layout, channels: int | None = None) -> Node:
    """Convert between "nchw", "nhwc" and "nc4hw4", which is [n, ceil(c / 4), h, w, 4] padded with zeros.
    `channels` drops that padding again."""
    rank = 5 if source == "nc4hw4" else 4
    need_rank(x, rank, f"{rank} axes for the layout {source}", rank)
    spare = 0
    if source == "nc4hw4":
        n, blocks, h, w, lanes = x.shape
        if lanes != 4:
            raise expected("a last axis of 4 for the layout nc4hw4", x)
        planes, spare = reshape(transpose(x, (0, 1, 4, 2, 3)), (n, blocks * 4, h, w)), 3
    else:
        planes = transpose(x, (0, 3, 1, 2)) if source == "nhwc" else x
    if channels is not None:
        if not max(planes.shape[1] - spare, 0) <= channels <= planes.shape[1]:
            raise ProgramError(f"{shown(x)} in the layout {source} does not hold {shown(channels)} channels")
        planes = slice_axis(planes, 1, 0, channels)
    if target != "nc4hw4":
        return transpose(planes, (0, 2, 3, 1)) if target == "nhwc" else planes
    n, c, h, w = planes.shape
    return transpose(reshape(pad(planes, 1, 0, -c % 4), (n, (c + 3) // 4, 4, h, w)), (0, 1, 3, 4, 2))


def _repeated(x: Node, axis: int, times: int) -> Node:
    """Each element so many times in a row along `axis`."""
    before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = broadcast(reshape(x, (*before, n, 1, *after)), (*before, n, times, *after))
    return reshape(copies, (*before, n * times, *after))


def _nearest(x: Node, axis: int, extent: int) -> Node:
    n = x.shape[axis]
    if extent % n == 0:
        return _repeated(x, axis, extent // n)
    # PyTorch scales in f32, and where a position is nearly whole that decides the pixel.
    positions = np.arange(extent, dtype=np.float32) * (np.float32(n) / np.float32(extent))
    return gather(x, literal(np.minimum(positions.astype(np.int64), n - 1), I32), axis)


def _between(a: Node, b: Node, share: Node) -> Node:
    return a * (1 - share) + b * share


def _linear(x: Node, axis: int, extent: int) -> Node:
    n = x.shape[axis]
    positions = np.clip((np.arange(extent) + 0.5) * n / extent - 0.5, 0, n - 1)
    low = np.floor(positions)
    share = literal((positions - low).reshape((extent,) + (1,) * (x.ndim - 1 - axis)), F32)
    below, above = (gather(x, literal(index, I32), axis) for index in (low, np.minimum(low + 1, n - 1)))
    return _between(below, above, share)


@instruction(GROUP)
def resize(x: Node, size: Extents, mode: Literal["nearest", "bilinear"] = "nearest") -> Node:
    """Bring the last two axes to `(h, w)`, as PyTorch's `interpolate` without corner alignment or
    antialiasing. "bilinear" gives floats."""
    need_rank(x, 2, "an image in the last two axes")
    if 0 in x.shape[-2:]:
        raise expected("an image with at least one pixel", x)

    def resized(x: Node) -> Node:
        for axis, extent in enumerate(per_axis("size", size, 2, 1), x.ndim - 2):
            current().spend(extent // ITEMS_A_STEP)
            if extent != x.shape[axis]:
                x = (_nearest if mode == "nearest" else _linear)(x, axis, extent)
        return x

    return resized(x) if mode == "nearest" else in_f32(x, resized)


@instruction(GROUP)
def orient(image: Node, orientation: int) -> Node:
    """Turn upright an image [h, w, c] that has this EXIF orientation, from 1 to 8."""
    need_rank(image, 2, "an image [h, w] or [h, w, c]", 3)
    if not 1 <= orientation <= 8:
        raise expected("an orientation from 1 to 8", orientation)
    if orientation > 4:
        image = swapaxes(image, 0, 1)
    for axis in ((), (1,), (0, 1), (0,))[(orientation - 1) % 4]:
        image = flip(image, axis)
    return image


def _planes(frame: Node, layout: str) -> tuple[Node, Node, Node]:
    """Y, and U and V at half its size."""
    if frame.dtype != U8 or frame.ndim != 2 or frame.shape[0] % 3 or frame.shape[1] % 2:
        raise expected("a frame u8[h * 3 / 2, w] with even h and w", frame)
    h, w = frame.shape[0] // 3 * 2, frame.shape[1]
    axis = 0 if layout == "i420" else 2
    chroma = reshape(
        slice_axis(frame, 0, h, h // 2), (2, h // 2, w // 2) if axis == 0 else (h // 2, w // 2, 2)
    )
    u, v = (reshape(slice_axis(chroma, axis, at, 1), (h // 2, w // 2)) for at in (0, 1))
    return slice_axis(frame, 0, 0, h), *((v, u) if layout == "nv21" else (u, v))


def _to_bytes(x: Node) -> Node:
    return cast(apply("round", x), U8)


@instruction(GROUP)
def from_yuv(
    frame: Node,
    format: Literal["nv12", "nv21", "i420"] = "nv12",
    to: Literal["rgb", "bgr", "rgba", "gray"] = "rgb",
    standard: Literal["bt601", "bt709"] = "bt601",
    full_range: bool = False,
) -> Node:
    """Convert a video frame u8[h * 3 / 2, w] to u8[h, w, channels], or to u8[h, w] for "gray".
    The formats are "nv12", "nv21" and "i420"; the standards "bt601" and "bt709"."""
    luma, *chroma = _planes(frame, format)
    y = cast(luma, F32) if full_range else (cast(luma, F32) - 16) * (255 / 219)
    if to == "gray":
        return _to_bytes(y)
    u, v = (cast(_repeated(_repeated(plane, 0, 2), 1, 2), F32) - 128 for plane in chroma)
    red, blue = LUMA_OF_RED_AND_BLUE[standard]
    green, gain = 1 - red - blue, 2 if full_range else 2 * 255 / 224
    v_in_red, u_in_blue = (1 - red) * gain, (1 - blue) * gain
    colours = {
        "r": _to_bytes(y + v * v_in_red),
        "g": _to_bytes(y - u * (u_in_blue * blue / green) - v * (v_in_red * red / green)),
        "b": _to_bytes(y + u * u_in_blue),
        "a": constant(255, U8, y.shape),
    }
    return concat([reshape(colours[letter], (*y.shape, 1)) for letter in to], 2)


def _bilinear(planes: Node, u: Node, v: Node) -> Node:
    (c, h, w), points = planes.shape, u.shape

    def neighbours(along: Node, n: int) -> tuple[Node, Node, Node]:
        position = clip(along * n - 0.5, 0, n - 1)
        low = cast(position, I32)
        return low, clamped(low + 1, n - 1), position - cast(low, F32)

    (left, right, across), (top, bottom, down) = neighbours(u, w), neighbours(v, h)
    pixels = reshape(planes, (c, h * w))
    places = [[row * w + column for column in (left, right)] for row in (top, bottom)]
    corners = [[gather(pixels, place, 1) for place in pair] for pair in places]
    upper, lower = (_between(first, second, across) for first, second in corners)

    def to_pixels(g: Node) -> Node:
        shape = (2, 2, *g.shape)
        for axis, share in enumerate((down, across)):
            g = g * where(iota(shape, axis) < 1, 1 - share, share)
        if is_sparse(planes, u):
            terms = reshape(transpose(reshape(g, (4, c, u.size)), (1, 0, 2)), (c, 4 * u.size))
            index = concat([reshape(place, (u.size,)) for pair in places for place in pair], 0)
            return reshape(segment_sum(terms, index, h * w, 1), planes.shape)
        # One scatter, to each point's first pixel. The sums for the other three then move over to them.
        sums = segment_sum(reshape(g, (2, 2, c, u.size)), reshape(places[0][0], (u.size,)), h * w, 3)
        sums = reshape(sums, (2, 2, c, h, w))
        for axis in range(2):
            sums = slice_axis(sums, axis, 0, 1) + pad(slice_axis(sums, axis, 1, 1), axis + 3, 1, -1)
        return reshape(sums, planes.shape)

    def rule(g: Node, *_: Node) -> tuple[Node, Node, Node]:
        above, below = (second - first for first, second in corners)
        slope = _between(above, below, down)
        return to_pixels(g), sum_to(g * slope, points), sum_to(g * (lower - upper), points)

    return alias(_between(upper, lower, down), [planes, across, down], rule)


@instruction(GROUP)
def texture(x: Node, uv: Node) -> Node:
    """Bilinear lookup in [c, h, w] at points [..., 2] of the unit square, giving [c, ...]. `u` runs across
    and `v` down; pixel centres lie at `(i + 0.5) / n`, and the edges continue outward. The device's
    sampler does it where it can, with 8-bit weights, unless the points are few and the image is large.
    The gradient is that of exact weights."""
    if x.ndim != 3 or 0 in x.shape[1:]:
        raise expected("an image [c, h, w] with at least one pixel", x)
    if uv.shape[-1:] != (2,):
        raise expected("points [..., 2]", uv)
    planes = cast(x, F32)
    u, v = (reshape(slice_axis(cast(uv, F32), uv.ndim - 1, at, 1), uv.shape[:-1]) for at in (0, 1))
    return cast(sampled(_bilinear(planes, u, v), planes, u, v), real_type(x))
