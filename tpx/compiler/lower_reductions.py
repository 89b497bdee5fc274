"""Rewrites reductions into those that one kernel does well."""

import math
from typing import NamedTuple

from tpx.compiler.axis_order import is_turned, memory_order
from tpx.compiler.kinds import reduced_count, stored
from tpx.dtypes import BOOL, F32, FLOATS, I32
from tpx.ir.graph import postorder
from tpx.ir.movement import pad, replaced, reshape, slice_axis, transpose
from tpx.ir.node import Node, Number, apply, broadcast, cast, constant, where
from tpx.ir.reduction import reduce
from tpx.ir.sources import iota
from tpx.kernels.scalars import CHAIN, neutral
from tpx.kernels.scan import walk_for
from tpx.kernels.views import VIEWS
from tpx.target import Target

GROUP_ELEMENTS = 1 << 14  # that one workgroup reduces in about the time of another level
UNROLLED_TAPS = 49
LONGEST_ROW = 1 << 18
MEAN_STEPS = ("broadcast", "reshape", "transpose", "spread", "reduce", "div", "mul")
NEIGHBOURS = 32  # rows in a workgroup, when rows lie side by side in memory


def _even_parts(count: int, least: int, otherwise: int) -> tuple[int, int]:
    """How many parts of what length: whole vectors with no padding if possible, else `otherwise` long."""
    length = next((count // n for n in range(least, 2 * least) if count % (4 * n) == 0), otherwise)
    return -(-count // length), length


def _overlap(x: Node) -> bool:
    """Whether neighbouring windows share elements."""
    views = postorder([x], lambda node: node.args if node.op in (*VIEWS, "mul") else ())
    return any(v.op == "skew" and v.attrs["stride"] < v.shape[v.attrs["tap_axis"]] for v in views)


def _slides(x: Node, axes: tuple[int, ...]) -> bool:
    """Whether the axes are the taps of sliding windows."""
    return (x.args[0] if x.op == "transpose" else x).op == "skew" and axes[0] == x.ndim - len(axes)


def over_windows(kind: str, x: Node, axes: tuple[int, ...], target: Target) -> Node:
    """A reduction of sliding windows, whose taps are the last axes.

    The taps unroll, so that a thread's neighbours share their loads. Of a large window only the last few do,
    inside a loop over the others.
    """
    node, taps = reduce(kind, x, axes), x
    count = reduced_count(node)
    if count == 1 or node.size < target.busy_threads // 4:
        return reduction(kind, x, axes, target)
    if count <= UNROLLED_TAPS:
        return node.with_args(node.args, unrolled=True)
    if not _overlap(x):
        return reduction(kind, x, axes, target)
    if x.shape[-1] > UNROLLED_TAPS:
        taps = pad(x, x.ndim - 1, 0, -x.shape[-1] % CHAIN, neutral(kind, x.dtype))
        taps = reshape(taps, (*x.shape[:-1], taps.shape[-1] // CHAIN, CHAIN))
    first = next(a for a in range(node.ndim, taps.ndim) if math.prod(taps.shape[a:]) <= UNROLLED_TAPS)
    inner = over_windows(kind, taps, tuple(range(first, taps.ndim)), target)
    outer = reduce(kind, inner, range(node.ndim, first))
    if reduced_count(outer) > 3 * math.sqrt(count):  # too long a chain for the error bound
        return reduction(kind, x, axes, target)
    return outer.with_args(outer.args, slides=True)


class _Split(NamedTuple):
    """How the rows of a reduction are cut into parts."""

    kept: tuple[int, ...]
    reduced: tuple[int, ...]  # in the order of memory
    parts: int
    length: int
    axis: int  # of the parts, among their results

    def pieces(self, x: Node, fill: Number) -> Node:
        """The parts of `x`, each along the last axis."""
        shape, rank = tuple(x.shape[axis] for axis in self.kept), len(self.kept)
        rows = reshape(transpose(x, self.kept + self.reduced), (*shape, x.size // math.prod(shape)))
        rows = pad(rows, rank, 0, self.parts * self.length - rows.shape[-1], fill)
        order = [*range(self.axis), rank, *range(self.axis, rank), rank + 1]
        return transpose(reshape(rows, (*shape, self.parts, self.length)), order)


def _split(x: Node, axes: tuple[int, ...], target: Target) -> _Split | None:
    """None if the rows fill the device as they are."""
    count, order = math.prod(x.shape[axis] for axis in axes), memory_order(x)
    along = next((axis for axis in reversed(order) if x.shape[axis] > 1), 0) in axes
    together = 1 if along else min(NEIGHBOURS, x.size // count)
    groups = -(-x.size // (count * together))
    if count <= LONGEST_ROW and (count * together <= 2 * GROUP_ELEMENTS or 2 * groups > target.cores):
        return None
    parts = -(-count * together // (GROUP_ELEMENTS // 2))
    if not along or target.software:  # otherwise short parts keep the memory busy to the end
        parts = min(parts, -(-8 * target.cores // groups))
    parts = max(parts, -(-count // LONGEST_ROW), 2)
    parts, length = _even_parts(count, parts, -(-count // (parts * 64)) * 64)
    kept = tuple(axis for axis in range(x.ndim) if axis not in axes)
    return _Split(kept, tuple(sorted(axes, key=order.index)), parts, length, len(kept) if along else 0)


def _of_each(kind: str, pieces: Node) -> Node:
    return reduce(kind, pieces, [pieces.ndim - 1])


def reduction(kind: str, x: Node, axes: tuple[int, ...], target: Target) -> Node:
    """A reduction, in two stages where its rows alone would not fill the device."""
    node = reduce(kind, x, axes)
    if reduced_count(node) == 1:
        return reshape(x, node.shape)
    if not (split := _split(x, axes, target)):
        return node
    return reduction(kind, _of_each(kind, split.pieces(x, neutral(kind, x.dtype))), (split.axis,), target)


def _is_extreme(x: Node, extreme: Node) -> Node:
    hit = apply("equal", x, extreme)
    return hit | apply("isnan", x) if x.dtype in FLOATS else hit


def _first_extreme(kind: str, x: Node, positions: Node, axes: tuple[int, ...], target: Target) -> Node:
    """The least of the positions that hold the extreme. The two passes over a part share a kernel."""
    nowhere = neutral("min", I32)
    if _slides(x, axes) and _overlap(x) and math.prod(x.shape[axes[0] :]) <= UNROLLED_TAPS:
        extreme = over_windows(kind, x, axes, target)
        hit = _is_extreme(x, reshape(extreme, extreme.shape + (1,) * len(axes)))
        return over_windows("min", where(hit, positions, nowhere), axes, target)
    if split := _split(x, axes, target):
        x, positions = split.pieces(x, neutral(kind, x.dtype)), split.pieces(positions, nowhere)
        axes = (x.ndim - 1,)
    hit = _is_extreme(x, reduce(kind, x, axes, keepdims=True))
    first = reduce("min", where(hit, positions, nowhere), axes)
    return _first_extreme(kind, _of_each(kind, x), first, (split.axis,), target) if split else first


def _deviating(squares: Node, axes: tuple[int, ...]) -> tuple[Node, Node] | None:
    """`x` and `centre`, if these are the squares of `x - centre` for a mean of `x` over the axes."""
    if squares.op != "mul" or squares.dtype != F32 or squares.args[0] is not squares.args[1]:
        return None
    if (difference := squares.args[0]).op != "sub" or difference.args[1].op != "broadcast":
        return None
    x, source = difference.args
    centre = source.args[0]
    while source is not x and source.op in MEAN_STEPS:
        source = source.args[0]
    wanted = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    return (x, centre) if source is x and (1,) * (x.ndim - centre.ndim) + centre.shape == wanted else None


def _squares_about(x: Node, centre: Node, split: _Split, target: Target) -> Node:
    """Each part sums its squares about its own mean, so that one pass through memory serves both moments."""
    pieces, count = split.pieces(x, 0), x.size // centre.size
    sums = _of_each("sum", pieces)
    sizes = cast(apply("minimum", count - iota(sums.shape, split.axis) * split.length, split.length), F32)
    means, exists = sums / sizes, split.pieces(constant(True, BOOL, x.shape), False)
    deviations = where(exists, pieces - reshape(means, (*means.shape, 1)), 0)
    offsets = means - reshape(centre, replaced(sums.shape, split.axis, 1))
    moved = offsets * (_of_each("sum", deviations) * 2 + sizes * offsets)
    squares = apply("maximum", _of_each("sum", deviations * deviations) + moved, 0)
    return reduction("sum", squares, (split.axis,), target)


def lower_reduce(node: Node, target: Target) -> Node:
    x, kind, axes = node.args[0], node.attrs["kind"], node.attrs["axes"]
    if kind.startswith("arg"):
        extents = tuple(n if axis in axes else 1 for axis, n in enumerate(x.shape))
        positions = broadcast(reshape(iota((reduced_count(node),), 0), extents), x.shape)
        return _first_extreme(kind[3:], x, positions, axes, target)
    if kind == "sum" and (found := _deviating(x, axes)) and (split := _split(found[0], axes, target)):
        return _squares_about(*found, split, target)
    return (over_windows if _slides(x, axes) else reduction)(kind, x, axes, target)


def running_sum(x: Node, axis: int, target: Target) -> Node:
    """A long row goes in parts, each of which starts from the sum of those before it."""
    length, part = x.shape[axis], walk_for(x.shape, axis, target).part
    before = constant(0, x.dtype, replaced(x.shape, axis, 1))
    if (parts := -(-length // part)) > 1:
        x = stored(x) if is_turned(x) else x
        pieces = reshape(pad(x, axis, 0, parts * part - length), replaced(x.shape, axis, parts, part))
        sums = pad(reduction("sum", pieces, (axis + 1,), target), axis, 0, -parts % 4)  # whole vectors
        before = slice_axis(pad(running_sum(sums, axis, target), axis, 1, 0), axis, 0, parts)
    return Node("scan", (x, before), x.shape, x.dtype, axis=axis)
