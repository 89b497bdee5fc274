"""A product's sizes, and the shape of a kernel for it."""

import math
from typing import Any, NamedTuple

from tpx.target import Target

HALVES = 8  # in one 16-byte vector
LINE = 32  # float32s that a cache serves at once
REGISTERS = 65536  # of one core
LANES = 32  # of a subgroup, in the kernels that know which lane holds what
REGISTER_STEP = 32  # terms that a subgroup splits at once
LEAST_SPLIT_DEPTH = 16  # below it, the error bound leaves no room for the bits that such a split drops
# In vectors of terms or of rows, or in neither. As windows: in vectors of channels that are terms, with four
# neighbouring terms in one tap, with each term in a tap of its own, or in vectors of channels that are rows.
LAYOUTS = ("terms", "rows", "single", "channels", "planes", "taps", "across")
WINDOWS = LAYOUTS[3:]


class Problem(NamedTuple):
    """`batch` products of `rows` × `depth` by `depth` × `columns`."""

    batch: int
    rows: int
    columns: int
    depth: int
    linked: int = 0  # axes along which windows slide
    pieces: tuple[int, int] = (2, 2)  # f16 pieces of each operand on matrix units; (0, 0) rules them out
    packed_elements: int | None = 0  # that `process` must pack; None if the operands cannot be packed
    packs_terms: bool = True  # both can be packed in vectors of terms
    lies: tuple[str, str] = ("terms", "terms")  # how each operand lies in memory: one of LAYOUTS
    prepared: str = ""  # the operands that depend on weights alone, so that laying them out anew is free
    filters: str = ""  # the one that is laid out anew in any case
    lines: int = 0  # of the cache, under a subgroup's load of eight windows by four single terms
    empty_windows: bool = False  # some results, or splits of them, have no terms but padding
    most_splits: int = 0  # of a filter's gradient, that the kernels on packed operands may take to fill cores

    @staticmethod
    def from_json(fields: list[Any]) -> "Problem":
        return Problem._make(tuple(x) if isinstance(x, list) else x for x in fields)


class Blocks(NamedTuple):
    """An operand that is split ahead: for each product of a batch, `units` × `steps` blocks."""

    total: int
    units: int
    steps: int
    vectors: int  # of each lane in a block
    scales: int  # of a block: one, or one for each row

    @property
    def words(self) -> int:
        """Of the blocks, which their scales follow."""
        return self.total * self.vectors * LANES * 4


class Tiling(NamedTuple):
    """Kinds: `thread` and `subgroup` multiply in float32, with and without tiles in shared memory. On the
    matrix units `packed` and `direct` do likewise with operands that other kernels have split, and
    `register` splits its own."""

    kind: str
    rows: int  # of a workgroup's tile
    columns: int
    depth: int
    unit_rows: int  # of a thread's share, or on matrix units a subgroup's
    unit_columns: int
    slices: int  # teams in a workgroup that share out the depth
    stages: int  # copies of the tile in shared memory
    splits: int  # workgroups that share out the depth
    presplit: str = ""  # the operands that a kernel of their own splits ahead of the register kernel

    @property
    def matrix(self) -> bool:
        return self.kind not in ("thread", "subgroup")

    @property
    def packs(self) -> bool:
        return self.kind in ("packed", "direct")

    @property
    def by_lane(self) -> bool:
        """Whether each lane loads its own part of the matrices."""
        return self.kind in ("direct", "register")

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

    def extents(self, problem: Problem, name: str) -> tuple[int, int, int]:
        """An operand's rows or columns: in all, in a workgroup's tile, and in a unit's share."""
        if name == "a":
            return problem.rows, self.rows, self.unit_rows
        return problem.columns, self.columns, self.unit_columns

    def blocks(self, problem: Problem, name: str) -> Blocks:
        size, _, unit = self.extents(problem, name)
        units, steps = -(-size // unit), -(-problem.depth // REGISTER_STEP)
        # Rows of `a` are often samples, of very different sizes, and a lane can unscale its rows for free.
        scales = unit if name == "a" and 2 in problem.pieces else 1
        return Blocks(
            problem.batch * units * steps, units, steps, unit // 8 * problem.pieces[name == "b"], scales
        )

    def longest_chain(self, problem: Problem) -> int:
        """The terms that one set of accumulators may take within the error bound."""
        root = math.sqrt(problem.depth)
        if not self.matrix:
            return int(max(3 * root, 28)) * self.slices
        return int(root * (64 if problem.pieces == (1, 1) else 2.5 * min(self.depth, 32 * self.slices)))

    def flush(self, problem: Problem) -> int:
        """Steps after which the accumulators join a second set; 0 if they need not, or cannot."""
        steps = max(self.longest_chain(problem) // self.depth, 1)
        return steps if self.tiles(problem) > steps and self.kind not in ("packed", "register") else 0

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
