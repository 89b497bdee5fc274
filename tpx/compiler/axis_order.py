"""Tells from the views under a tensor in which order its axes will lie in memory."""

from bisect import bisect_left
from itertools import accumulate
from operator import mul

from tpx.dtypes import Shape
from tpx.ir.node import Node
from tpx.ir.table import ELEMENTWISE

LOOKED_THROUGH = 10  # elementwise nodes and views


def _split_from(shape: Shape, source: Shape) -> list[int] | None:
    """For each axis of `shape`, the axis of `source` that it is a part of; None if some were merged."""
    ends, wanted = (list(accumulate(extents, mul)) for extents in (shape, source))
    return [bisect_left(wanted, end) for end in ends] if source and {1, *ends}.issuperset(wanted) else None


def memory_order(x: Node, steps: int = LOOKED_THROUGH, computed: bool = True) -> tuple[int, ...]:
    """The axes of `x` from the slowest in memory to the fastest, as far as transposes under it tell.

    What is computed under a transpose is likely to be stored as it is, so only views count there.
    """
    if steps and x.op == "transpose":
        return tuple(x.attrs["axes"].index(axis) for axis in memory_order(x.args[0], steps - 1, False))
    if steps and (x.op in ("slice", "spread") or (computed and x.op in ELEMENTWISE)):
        main = next((arg for arg in x.args if arg.op not in ("broadcast", "constant")), x.args[0])
        return memory_order(main, steps - 1, computed)
    if steps and x.op == "reshape" and (owners := _split_from(x.shape, x.args[0].shape)):
        order = memory_order(x.args[0], steps - 1, computed)
        return tuple(sorted(range(x.ndim), key=lambda axis: order.index(owners[axis])))
    return tuple(range(x.ndim))


def is_turned(x: Node) -> bool:
    """Whether elements that are neighbours in `x` lie apart in memory."""
    while x.op == "reshape":
        x = x.args[0]
    wide = [axis for axis in memory_order(x) if x.shape[axis] > 1]
    return bool(wide) and wide[-1] != max(wide)
