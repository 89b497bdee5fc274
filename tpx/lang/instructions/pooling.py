"""Pooling: reductions over sliding windows."""

import functools
import math
from itertools import accumulate
from typing import NamedTuple

from tpx.dtypes import FLOATS, Shape
from tpx.errors import ProgramError
from tpx.ir.movement import pad, reshape, transpose, unskew, windows
from tpx.ir.node import Node, apply, broadcast, cast, constant, where
from tpx.ir.sources import alias, iota
from tpx.lang.arguments import Ints, need_rank
from tpx.lang.instructions.convolution import GROUP, per_axis
from tpx.lang.instructions.functions import in_f32
from tpx.lang.instructions.reduction import average, reduced, total
from tpx.lang.operands import RANGES, accumulator, from_accumulator
from tpx.lang.registry import instruction
from tpx.lang.values import expected, shown

MOST_TAPS_AT_ONCE = 16


class Slide(NamedTuple):
    """The windows along one axis."""

    axis: int
    size: int
    stride: int
    padding: int
    places: int

    @property
    def reach(self) -> int:
        return (self.places - 1) * self.stride + self.size


def pool_of(x: Node, rank: int, window: Shape, stride: Shape | None, padding: Shape) -> "Pool":
    need_rank(x, rank, f"a tensor with at least {rank} axes to pool")
    sizes = per_axis("window", window, rank, 1)
    strides = sizes if stride is None else per_axis("stride", stride, rank, 1)
    slides = []
    settings = zip(sizes, strides, per_axis("padding", padding, rank, 0), strict=True)
    for axis, (size, step, border) in enumerate(settings, x.ndim - rank):
        if 2 * border > size:
            raise ProgramError(f"the padding {border} is more than half of the window {size}")
        if size > x.shape[axis] + 2 * border or x.shape[axis] == 0:
            raise ProgramError(f"the window {list(sizes)} is larger than {shown(x)}")
        slides.append(Slide(axis, size, step, border, (x.shape[axis] + 2 * border - size) // step + 1))
    return Pool(x.shape[:-rank], slides)


class Pool:
    def __init__(self, leading: Shape, slides: list[Slide]) -> None:
        self.slides, self.sizes = slides, tuple(slide.size for slide in slides)
        self.shape = (*leading, *(slide.places for slide in slides))
        self.taps = tuple(len(self.shape) + n for n in range(len(slides)))  # the axes through a window

    def stages(self, given: Shape) -> list["Pool"]:
        """Large windows that overlap go an axis at a time: the last first, so that ties fall the same way."""
        taps = math.prod(self.sizes)
        if taps <= MOST_TAPS_AT_ONCE or taps <= 2 * math.prod(slide.stride for slide in self.slides):
            return [self]
        still = [Slide(slide.axis, 1, 1, 0, slide.places) for slide in self.slides]
        moving = reversed([(n, slide) for n, slide in enumerate(self.slides) if slide[1:3] != (1, 1)])
        return [Pool(given[: slide.axis], [slide, *still[n + 1 :]]) for n, slide in moving]

    def windows(self, x: Node, fill: float) -> Node:
        for slide in self.slides:
            x = pad(x, slide.axis, slide.padding, slide.padding, fill)
        for slide in self.slides:
            x = windows(x, slide.axis, slide.size, slide.places, slide.stride)
        return x

    def returned(self, parts: Node, shape: Shape) -> Node:
        """Add each element of each window at the place of `shape` that it came from."""
        if all(slide.stride == slide.size for slide in self.slides):  # tiles: nothing to add
            leading = self.slides[0].axis
            pairs = [
                axis for slide, tap in zip(self.slides, self.taps, strict=True) for axis in (slide.axis, tap)
            ]
            parts = transpose(parts, [*range(leading), *pairs])
            x = reshape(parts, (*shape[:leading], *(slide.reach for slide in self.slides)))
        else:
            for slide, tap in zip(self.slides, self.taps, strict=True):
                parts = unskew(parts, slide.axis, tap, slide.reach, slide.stride, 1)
            sums = total(cast(parts, accumulator(parts.dtype)), self.taps, keepdims=False)
            x = from_accumulator(sums, parts.dtype)
        for slide in self.slides:
            x = pad(x, slide.axis, -slide.padding, shape[slide.axis] + slide.padding - slide.reach)
        return x

    def peaks(self, kind: str, x: Node) -> Node:
        lowest = -math.inf if x.dtype in FLOATS else RANGES[x.dtype][0]
        return reduced(kind, self.windows(x, lowest), self.taps, keepdims=False)

    def peak_gradient(self, x: Node, dy: Node) -> Node:
        """`dy` at the first maximum of each window."""
        if x.size == 0:
            return constant(0, dy.dtype, x.shape)
        spread_out = self.shape + (1,) * len(self.taps)
        tap = reshape(iota((math.prod(self.sizes),), 0), self.sizes)
        first = apply("equal", reshape(self.peaks("argmax", x), spread_out), tap)
        return self.returned(where(first, reshape(dy, spread_out), 0), x.shape)


def _peak_gradient(pool: Pool, x: Node, dy: Node) -> Node:
    stages = pool.stages(x.shape)
    if len(stages) == 1:
        return pool.peak_gradient(x, dy)
    operands = accumulate(stages[:-1], lambda x, stage: stage.peaks("max", x), initial=x)
    g = cast(dy, accumulator(dy.dtype))
    for stage, operand in reversed(list(zip(stages, operands, strict=True))):
        g = stage.peak_gradient(operand, g)
    return from_accumulator(g, dy.dtype)


def _means(x: Node, pool: Pool) -> Node:
    def rule(g: Node, y: Node, x: Node) -> tuple[Node]:
        share = reshape(g / math.prod(pool.sizes), pool.shape + (1,) * len(pool.taps))
        return (pool.returned(broadcast(share, pool.shape + pool.sizes), x.shape),)

    return alias(average(pool.windows(x, 0), pool.taps, keepdims=False), [x], rule)


def _define_pooling(rank: int) -> None:
    axes = f"the last {('axis', 'two axes', 'three axes')[rank - 1]}"

    @instruction(
        GROUP, f"max_pool{rank}d", f"The maximum of each window over {axes}. `stride` defaults to `window`."
    )
    def max_pool(x: Node, window: Ints, stride: Ints | None = None, padding: Ints = (0,)) -> Node:
        pool = pool_of(x, rank, window, stride, padding)
        peaks = functools.reduce(lambda x, stage: stage.peaks("max", x), pool.stages(x.shape), x)
        return alias(peaks, [x], lambda g, y, x: (_peak_gradient(pool, x, g),))

    @instruction(
        GROUP,
        f"max_pool{rank}d_grad",
        f"The gradient of `max_pool{rank}d`: `dy` at each window's first maximum.",
    )
    def max_pool_grad(
        x: Node, dy: Node, window: Ints, stride: Ints | None = None, padding: Ints = (0,)
    ) -> Node:
        pool = pool_of(x, rank, window, stride, padding)
        if dy.shape != pool.shape:
            raise expected(f"a dy in the pooled shape {list(pool.shape)}", dy)
        return _peak_gradient(pool, x, dy)

    @instruction(GROUP, f"avg_pool{rank}d", f"The mean of each window over {axes}. Padding counts, as zeros.")
    def avg_pool(x: Node, window: Ints, stride: Ints | None = None, padding: Ints = (0,)) -> Node:
        stages = pool_of(x, rank, window, stride, padding).stages(x.shape)
        return in_f32(x, lambda x: functools.reduce(_means, stages, x))


for _rank in (1, 2, 3):
    _define_pooling(_rank)
