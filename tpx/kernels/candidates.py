"""The tilings that a product can take on a device."""

import math
from collections.abc import Iterator
from itertools import product

from tpx.kernels.tiling import HALVES, REGISTER_STEP, REGISTERS, Problem, Tiling
from tpx.target import Target

LONGEST_LOOP = 8192  # terms for one workgroup; some drivers cap the iterations of an invocation
LEAST_THREADS = 32  # of a workgroup, where the product is large enough
SPARE_REGISTERS = 64  # of a thread, besides its sums and what it has fetched


def _fitting(extents: tuple[int, ...], size: int) -> list[int]:
    """The extents that do not overhang `size` by half or more, or else the least."""
    return [n for n in extents if n < 2 * size] or [extents[0]]


def _tiles(extents: tuple[int, ...], problem: Problem) -> Iterator[tuple[int, int]]:
    return product(_fitting(extents, problem.rows), _fitting(extents, problem.columns))


def _thread_shapes(problem: Problem, target: Target) -> Iterator[Tiling]:
    depths = [(slices * each, slices) for slices, each in product((1, 2, 4, 8, 16, 32, 64), (4, 8, 16))]
    depths = [(depth, slices) for depth, slices in depths if depth == 8 or 8 < depth < 2 * problem.depth]
    tiles = _tiles((4, 8, 16, 32, 64, 128), problem)
    for (rows, columns), unit, (depth, slices) in product(tiles, product((4, 8), repeat=2), depths):
        shape = Tiling("thread", rows, columns, depth, unit[0], unit[1], slices, stages=2, splits=1)
        threads = shape.units()
        if 0 < threads <= 512 and (rows + columns) * depth <= 32 * threads:
            doubles = not target.software and shape.shared_bytes(problem, target) <= target.shared_bytes
            yield shape if doubles else shape._replace(stages=1)


def _subgroup_shapes(problem: Problem, target: Target) -> Iterator[Tiling]:
    """For devices whose shared memory is no faster than any other: a lane's column meets all of the rows."""
    for rows, unit_columns, subgroups in product(_fitting((8, 16, 32), problem.rows), (1, 2, 4), (1, 4)):
        columns = subgroups * target.subgroup * unit_columns
        used = columns < 2 * problem.columns or columns == target.subgroup
        if used and rows % target.subgroup == 0 and rows * unit_columns <= 64:
            yield Tiling("subgroup", rows, columns, 4, rows, unit_columns, slices=1, stages=0, splits=1)


def _packed_units(target: Target) -> Iterator[tuple[int, int]]:
    assert target.matrix
    most = 32 if target.software else 128  # sums in a lane; a software driver takes minutes to compile many
    for rows, columns in product((16, 32, 64), repeat=2):
        whole = rows >= target.matrix[0] and columns >= target.matrix[1]
        if whole and 32 <= rows * columns // target.subgroup <= most and rows / columns in (0.5, 1, 2):
            yield rows, columns


def _holds_its_fetches(shape: Tiling, problem: Problem, target: Target) -> bool:
    vectors = (shape.rows * problem.pieces[0] + shape.columns * problem.pieces[1]) * shape.depth // HALVES
    threads = shape.threads(target)
    if target.software:
        return vectors <= 8 * threads
    registers = shape.rows * shape.columns + 4 * vectors + SPARE_REGISTERS * threads
    return registers <= min(REGISTERS, 255 * threads)


def _packed_shapes(problem: Problem, target: Target) -> Iterator[Tiling]:
    assert target.matrix
    units = list(_packed_units(target))
    extents = tuple(n for n in (16, 32, 64, 128, 256) if n >= min(map(min, units), default=0))
    # A convolution's tile should not straddle two taps.
    depths = [n for n in (16, 32, 64) if n == 16 or not problem.linked or problem.depth % n == 0]
    for (rows, columns), unit, depth, stages in product(_tiles(extents, problem), units, depths, (1, 2)):
        shape = Tiling("packed", rows, columns, depth, *unit, slices=1, stages=stages, splits=1)
        if (
            depth >= target.matrix[2]
            and 2 <= shape.units() <= 16
            and _holds_its_fetches(shape, problem, target)
        ):
            yield shape


def _register_shapes(problem: Problem) -> Iterator[Tiling]:
    def counts(choices: tuple[int, ...], each: int, size: int) -> list[int]:
        return [n for n in choices if n == 1 or n * each < 2 * size]

    for rows, columns in _tiles((16, 32, 64), problem):
        most = 16 if rows + columns <= 64 else 8  # subgroups whose registers fit in a core
        for down, along, slices in product(
            counts((1, 2, 4), rows, problem.rows),
            counts((1, 2, 4), columns, problem.columns),
            counts((1, 2, 4, 8, 16), REGISTER_STEP, problem.depth),
        ):
            if 2 <= down * along * slices <= most and (rows + columns < 128 or problem.pieces == (1, 1)):
                tile = rows * down, columns * along, REGISTER_STEP * slices
                yield Tiling("register", *tile, rows, columns, slices, stages=0, splits=1)


def _splits(shape: Tiling, problem: Problem, target: Target) -> set[int]:
    """The fewest that keep loops and chains of additions short enough, and those that fill the device."""
    longest, tiles = LONGEST_LOOP, shape.tiles(problem)
    if shape.matrix:  # it has no second set of accumulators, so its chain of additions is the whole loop
        in_unit = shape.kind == "packed" and problem.pieces == (1, 1)
        terms_each = 64 if in_unit else 2.5 * min(shape.depth, 32 * shape.slices)
        longest = min(longest, int(terms_each * math.sqrt(problem.depth)))
    least = -(-problem.depth // longest)
    # The packed kernel would doubt, and recompute, a split that lies wholly in a convolution's padding.
    most = least if shape.kind == "packed" and problem.linked else tiles
    filling = (-(-target.cores * halves // 2) // shape.groups(problem) for halves in (1, 2, 4, 6, 8))
    return {-(-tiles // -(-tiles // n)) for n in (least, *(min(n, most) for n in filling if n > least))}


def candidates(problem: Problem, target: Target) -> list[Tiling]:
    shapes = list(_thread_shapes(problem, target))
    shapes = [shape for shape in shapes if shape.units() >= LEAST_THREADS] or shapes
    if target.subgroup:
        shapes += _subgroup_shapes(problem, target)
    if target.matrix and all(problem.pieces):
        if problem.packed_elements is not None and (target.splits_exactly or problem.pieces == (1, 1)):
            shapes += _packed_shapes(problem, target)
        if target.splits_in_registers:
            shapes += _register_shapes(problem)
    return sorted(
        shape._replace(splits=splits)
        for shape in shapes
        if shape.threads(target) <= target.max_threads
        and shape.shared_bytes(problem, target) <= target.shared_bytes
        for splits in _splits(shape, problem, target)
    )
