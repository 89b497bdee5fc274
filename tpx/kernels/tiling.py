"""The shapes that a product kernel can take on a device, and which of them is likely to be fastest."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from tpx.target import Target

HALVES = 8  # in one 16-byte vector
LONGEST_LOOP = 8192  # terms for one workgroup; some drivers cap the iterations of an invocation
REGISTERS = 65536  # of one core
SPARE_REGISTERS = 64  # of a thread, besides its sums and what it has fetched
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


def _fitting(extents: tuple[int, ...], size: int) -> list[int]:
    """The extents that do not overhang `size` by half or more, or else the least."""
    return [n for n in extents if n < 2 * size] or [extents[0]]


def _thread_shapes(problem: Problem, target: Target) -> Iterator[Tiling]:
    extents = (4, 8, 16, 32, 64, 128)
    for rows, columns in itertools.product(
        _fitting(extents, problem.rows), _fitting(extents, problem.columns)
    ):
        for unit_rows, unit_columns in ((4, 4), (8, 4), (4, 8), (8, 8)):
            if unit_rows > rows or unit_columns > columns:
                continue
            for slices, per_slice in itertools.product((1, 2, 4, 8, 16, 32, 64), (4, 8, 16)):
                if slices * per_slice >= 8 and (
                    slices * per_slice < 2 * problem.depth or slices * per_slice == 8
                ):
                    shape = Tiling(
                        "thread", rows, columns, slices * per_slice, unit_rows, unit_columns, slices, 2, 1
                    )
                    if (rows + columns) * shape.depth <= 32 * shape.units() and shape.units() <= 512:
                        fits = shape.shared_bytes(problem, target) <= target.shared_bytes
                        yield shape if fits and not target.software else shape._replace(stages=1)


def _packed_shapes(problem: Problem, target: Target) -> Iterator[Tiling]:
    assert target.matrix
    extents: tuple[int, ...] = (16, 32, 64, 128, 256)
    # Accumulators in a lane. A software driver takes minutes to compile many.
    most = 32 if target.software else 128
    units = [
        (rows, columns)
        for rows, columns in itertools.product(extents[:3], repeat=2)
        if 32 <= rows * columns // target.subgroup <= most
        and max(rows, columns) <= 2 * min(rows, columns)
        and rows >= target.matrix[0]
        and columns >= target.matrix[1]
    ]
    least = min((min(unit) for unit in units), default=0)
    extents = tuple(n for n in extents if n >= least)
    for rows, columns in itertools.product(
        _fitting(extents, problem.rows), _fitting(extents, problem.columns)
    ):
        for (unit_rows, unit_columns), depth, stages in itertools.product(units, (16, 32, 64), (1, 2)):
            shape = Tiling("packed", rows, columns, depth, unit_rows, unit_columns, 1, stages, 1)
            straddles = problem.linked and depth > 16 and problem.depth % depth  # a convolution's taps
            if unit_rows <= rows and unit_columns <= columns and depth >= target.matrix[2] and not straddles:
                vectors = (rows * problem.pieces[0] + columns * problem.pieces[1]) * depth // HALVES
                threads = shape.threads(target)
                registers = rows * columns + 4 * vectors + SPARE_REGISTERS * threads
                fits = (
                    vectors <= 8 * threads if target.software else registers <= min(REGISTERS, 255 * threads)
                )
                if 2 <= shape.units() <= 16 and fits:
                    yield shape


def _subgroup_shapes(problem: Problem, target: Target) -> Iterator[Tiling]:
    """For devices whose shared memory is no faster than any other: a lane's column meets all of the rows."""
    for rows, unit_columns, subgroups in itertools.product(
        _fitting((8, 16, 32), problem.rows), (1, 2, 4), (1, 4)
    ):
        columns = subgroups * target.subgroup * unit_columns
        if (
            rows % target.subgroup == 0
            and rows * unit_columns <= 64
            and (columns < 2 * problem.columns or columns == target.subgroup)
        ):
            yield Tiling("subgroup", rows, columns, 4, rows, unit_columns, 1, 0, 1)


def _register_shapes(problem: Problem) -> Iterator[Tiling]:
    extents = (16, 32, 64)
    for unit in itertools.product(_fitting(extents, problem.rows), _fitting(extents, problem.columns)):
        for down, along, slices in itertools.product((1, 2, 4), (1, 2, 4), (1, 2, 4, 8, 16)):
            shape = Tiling(
                "register", unit[0] * down, unit[1] * along, REGISTER_STEP * slices, *unit, slices, 0, 1
            )
            used = all(
                n == 1 or n * part < 2 * whole
                for n, part, whole in zip(
                    (down, along, slices), (*unit, REGISTER_STEP), problem[1:4], strict=True
                )
            )
            most = 16 if sum(unit) <= 64 else 8  # subgroups whose registers fit in a core
            if used and 2 <= shape.units() <= most and (sum(unit) < 128 or problem.pieces == (1, 1)):
                yield shape


def candidates(problem: Problem, target: Target) -> list[Tiling]:
    shapes = list(_thread_shapes(problem, target))
    if target.subgroup:
        shapes += _subgroup_shapes(problem, target)
    if target.matrix and all(problem.pieces):
        if problem.packed_elements is not None and (target.splits_exactly or problem.pieces == (1, 1)):
            shapes += _packed_shapes(problem, target)
        if target.splits_in_registers:
            shapes += _register_shapes(problem)
    found = []
    for shape in shapes:
        if (
            shape.threads(target) > target.max_threads
            or shape.shared_bytes(problem, target) > target.shared_bytes
        ):
            continue
        longest = LONGEST_LOOP
        if shape.matrix:  # it has no second set of accumulators, so its chain of additions is the whole loop
            links = (
                64
                if problem.pieces == (1, 1) and shape.kind == "packed"
                else 2.5 * min(shape.depth, 32 * shape.slices)
            )
            longest = min(longest, int(links * math.sqrt(problem.depth)))
        least, tiles = -(-problem.depth // longest), shape.tiles(problem)
        # On matrix units, the result of a split that lies wholly in a convolution's padding is in doubt.
        most = least if shape.kind == "packed" and problem.linked else tiles
        filling = [-(-target.cores * n // 2) // shape.groups(problem) for n in (1, 2, 4, 6, 8)]
        for splits in {least, *(min(n, most) for n in filling if n > least)}:
            found.append(shape._replace(splits=-(-tiles // -(-tiles // splits))))
    return sorted(set(found))
