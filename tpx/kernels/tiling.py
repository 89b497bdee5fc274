"""A product's sizes, and the shape of a kernel for it."""

import math
from typing import NamedTuple

from tpx.target import Target

HALVES = 8  # in one 16-byte vector
REGISTERS = 65536  # of one core
REGISTER_STEP = 32  # terms that a subgroup splits at once


class Problem(NamedTuple):
    """`batch` products of `rows` × `depth` by `depth` × `columns`."""

    batch: int
    rows: int
    columns: int
    depth: int
    linked: bool = False
    pieces: tuple[int, int] = (2, 2)  # f16 pieces of each operand on matrix units; (0, 0) rules them out
    packed_elements: int | None = (
        0  # that `process` must pack for the packed kernel; None if that cannot be done
    )


class Tiling(NamedTuple):
    """Kinds: `thread` and `subgroup` multiply in float32, with and without tiles in shared memory. On the
    matrix units, `packed` takes operands that other kernels have split, and `register` splits its own."""

    kind: str
    rows: int  # of a workgroup's tile
    columns: int
    depth: int
    unit_rows: int  # of a thread's share, or on matrix units a subgroup's
    unit_columns: int
    slices: int  # teams in a workgroup that share out the depth
    stages: int  # copies of the tile in shared memory
    splits: int  # workgroups that share out the depth

    @property
    def matrix(self) -> bool:
        return self.kind not in ("thread", "subgroup")

    def units(self) -> int:
        return self.rows // self.unit_rows * (self.columns // self.unit_columns) * self.slices

    def threads(self, target: Target) -> int:
        return self.units() * (target.subgroup if self.matrix else 1)

    def tiles(self, problem: Problem) -> int:
        """Steps along the depth that one workgroup takes."""
        return -(-problem.depth // (self.depth * self.splits))

    def groups(self, problem: Problem) -> int:
        return (
            problem.batch * -(-problem.rows // self.rows) * -(-problem.columns // self.columns) * self.splits
        )

    def flush(self, problem: Problem) -> int:
        """Steps after which the accumulators join a second set, so that no chain of additions breaks
        the error bound; 0 if one set will do."""
        steps = int(max(3 * math.sqrt(problem.depth), 28)) // (self.depth // self.slices)
        return max(steps, 1) if self.tiles(problem) > steps and not self.matrix else 0

    def shared_bytes(self, problem: Problem, target: Target) -> int:
        if not self.matrix:
            operands = (self.rows + self.columns) * self.depth * 4 * self.stages
            return operands and max(operands, self.units() * 4 * self.unit_columns * 4)
        assert target.matrix
        results = self.units() * target.matrix[0] * (self.unit_columns + 4) * 4
        sides = zip((self.rows, self.columns), problem.pieces, strict=True)
        # Either orientation, with a vector of padding in each line.
        halves = sum(max(n * (self.depth * p + HALVES), self.depth * (n * p + HALVES)) for n, p in sides)
        return max(halves * 2 * self.stages, results)
