"""The tilings that a product can take on a device."""

from collections.abc import Iterator
from itertools import product

from tpx.kernels.tiling import HALVES, REGISTER_STEP, REGISTERS, WINDOWS, Problem, Tiling
from tpx.target import Target

LONGEST_LOOP = 8192  # terms for one workgroup; some drivers cap the iterations of an invocation
LEAST_THREADS = 32  # of a workgroup, where the product is large enough
MOST_WINDOWS = 1 << 22  # elements of the windows of a convolution that may be written out
SPARE_REGISTERS = 64  # of a thread, besides its sums and what it has fetched


def _fitting(extents: tuple[int, ...], size: int) -> list[int]:
    """The extents that do not overhang `size` by half or more, or else the least."""
    return [n for n in extents if n < 2 * size] or [extents[0]]


def _tiles(extents: tuple[int, ...], problem: Problem) -> Iterator[tuple[int, int]]:
    return product(_fitting(extents, problem.rows), _fitting(extents, problem.columns))


def _counts(choices: tuple[int, ...], each: int, size: int) -> list[int]:
    return [n for n in choices if n == 1 or n * each < 2 * size]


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


def _direct_shapes(problem: Problem, _: Target) -> Iterator[Tiling]:
    depth = 64 // min(problem.pieces)  # terms in two vectors of each of four lanes
    units = [(32, 32)]  # larger ones run out of registers
    if problem.rows % 32 in range(1, 17) and problem.rows < 128:
        units += [(16, 32)]
    if problem.columns % 32 in range(1, 17) and problem.columns < 128:
        units += [(32, 16)]
    for rows, columns in units:
        for down, along in product(
            _counts((1, 2, 4, 8), rows, problem.rows), _counts((1, 2, 4, 8), columns, problem.columns)
        ):
            if down * along <= 16:
                yield Tiling("direct", rows * down, columns * along, depth, rows, columns, 1, 0, splits=1)


def _presplits(problem: Problem) -> set[str]:
    """The operands to split ahead: those for which that is free, or else all that are not too large."""
    least, most = "", ""
    for name, size, lies in zip("ab", problem[1:3], problem.lies, strict=True):
        free = name in problem.prepared + problem.filters and lies not in WINDOWS
        least += name * free
        most += name * (lies not in WINDOWS or problem.batch * size * problem.depth <= MOST_WINDOWS)
    return {least, most}


def _register_shapes(problem: Problem, _: Target) -> Iterator[Tiling]:
    for rows, columns in _tiles((16, 32, 64), problem):
        light = rows + columns <= (96 if problem.pieces == (1, 1) else 64)
        most = 16 if light else 8  # subgroups whose registers fit in a core
        if max(rows, columns) > 2 * min(rows, columns) and problem.lies[columns < rows] not in WINDOWS:
            continue  # an oblong unit pays only by finding fewer windows
        for down, along, slices in product(
            _counts((1, 2, 4), rows, problem.rows),
            _counts((1, 2, 4), columns, problem.columns),
            _counts((1, 2, 4, 8, 16), REGISTER_STEP, problem.depth),
        ):
            if 2 <= down * along * slices <= most and (rows + columns < 128 or problem.pieces == (1, 1)):
                tile = rows * down, columns * along, REGISTER_STEP * slices
                for presplit in _presplits(problem):
                    yield Tiling("register", *tile, rows, columns, slices, 0, 1, presplit)


def kinds_for(problem: Problem, target: Target) -> list[str]:
    on_matrices = target.matrix is not None and all(problem.pieces)
    packable = on_matrices and problem.packed_elements is not None
    offered = {
        "thread": True,
        "subgroup": target.subgroup > 0,
        "packed": packable and (target.splits_exactly or problem.pieces == (1, 1)),
        "direct": packable and target.loads_directly and problem.linked > 0 and problem.packs_terms,
        "register": on_matrices and target.splits_in_registers,
    }
    return [kind for kind, usable in offered.items() if usable]


def shapes_of(kind: str, problem: Problem, target: Target) -> list[Tiling]:
    """Those that the device can run, with no splits yet."""
    generate = {
        "thread": _thread_shapes,
        "subgroup": _subgroup_shapes,
        "packed": _packed_shapes,
        "direct": _direct_shapes,
        "register": _register_shapes,
    }[kind]
    shapes = [
        shape
        for shape in generate(problem, target)
        if shape.threads(target) <= target.max_threads
        and shape.shared_bytes(problem, target) <= target.shared_bytes
    ]
    return [shape for shape in shapes if kind != "thread" or shape.units() >= LEAST_THREADS] or shapes


def with_splits(shape: Tiling, problem: Problem, target: Target, filling: bool = True) -> list[Tiling]:
    """With the fewest that keep loops and chains of additions short enough, and those that fill cores."""
    longest, tiles = LONGEST_LOOP, shape.tiles(problem)
    if shape.matrix and not shape.flush(problem):
        longest = min(longest, max(shape.longest_chain(problem), shape.depth))
    counts = {least := -(-problem.depth // longest)}
    if filling:
        # A split that lies wholly in a convolution's padding would be doubted, and recomputed.
        most = min(problem.most_splits // 2, tiles) if shape.packs and problem.linked else tiles
        wanted = (-(-target.cores * halves // 2) // shape.groups(problem) for halves in (1, 2, 4, 6, 8))
        counts |= {max(min(n, most), least) for n in wanted}
    return [shape._replace(splits=n) for n in {-(-tiles // -(-tiles // n)) for n in counts}]


def candidates(problem: Problem, target: Target) -> list[Tiling]:
    shapes = (shape for kind in kinds_for(problem, target) for shape in shapes_of(kind, problem, target))
    return sorted(tiling for shape in shapes for tiling in with_splits(shape, problem, target))
