"""Places tensors in one arena, sharing memory between those that are never alive in the same level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tpx.plan import Range

FOREVER = 2**31 - 1


@dataclass(eq=False)
class Tensor:
    label: str
    size: int
    first: int = FOREVER
    last: int = -1
    offset: int = 0

    @property
    def range(self) -> Range:
        return Range(self.offset, self.size)

    def touch(self, *levels: int) -> None:
        self.first, self.last = min(self.first, *levels), max(self.last, *levels)

    def keep(self) -> "Tensor":
        self.touch(0, FOREVER)
        return self


def place(tensors: Sequence[Tensor], alignment: int) -> int:
    """Lasting tensors first, then the largest, each in the lowest gap that holds it. Returns the size."""
    ordered = sorted((t for t in tensors if t.size), key=lambda t: (t.last != FOREVER, -t.size, t.first))
    first, last = np.array([t.first for t in ordered]), np.array([t.last for t in ordered])
    starts, ends = np.zeros(len(ordered), np.int64), np.zeros(len(ordered), np.int64)
    floor = lasting = 0
    for i, tensor in enumerate(ordered):
        size = -(-tensor.size // alignment) * alignment
        if tensor.last == FOREVER:
            tensor.offset, floor, lasting = floor, floor + size, i + 1
        else:
            alive = (
                np.flatnonzero((first[lasting:i] <= tensor.last) & (last[lasting:i] >= tensor.first))
                + lasting
            )
            alive = alive[np.argsort(starts[alive])]
            gap_starts = np.maximum.accumulate(np.append(floor, ends[alive]))
            fits = np.append(starts[alive] - gap_starts[:-1] >= size, True)
            tensor.offset = int(gap_starts[fits.argmax()])
        starts[i], ends[i] = tensor.offset, tensor.offset + size
    return int(ends.max(initial=0))
