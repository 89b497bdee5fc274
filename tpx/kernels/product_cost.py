"""How long a product takes with a given tiling: a model of one core, in cycles.

benchmarks/tilings.py measures, and benchmarks/fit_costs.py fits the constants to that.
"""

import math
from typing import NamedTuple

from tpx.kernels.tiling import REGISTERS, WINDOWS, Problem, Tiling
from tpx.target import Target

CLOCK = 1.9e9
# Of a thread, besides its sums and what it has fetched.
SPARE_REGISTERS = {"thread": 72, "subgroup": 72, "packed": 64, "direct": 32, "register": 16}
CACHED_BYTES = 1 << 17  # for each core, that pass through the device's cache
SHARING = 0.7  # what a short product pays, as a share of its time, for taking all cores from others
EMULATED = 3000  # how much slower a software driver's matrix units are


class Constants(NamedTuple):
    multiplying: float  # for 1,000 products of two elements
    reading: float  # for 1,000 elements that a thread or a subgroup takes from shared memory
    stepping: float  # for each 1,000 threads, in each step along the depth
    latency: float  # of a step
    lonely: float  # how many subgroups' worth of slots are lost for want of others to switch to
    ending: float  # for 1,000 results of a slice
    unaligned: float  # what is added to that where results are stored one by one
    starting: float  # once
    cache: float  # for 1,000 bytes from the device's cache, when all cores want them
    narrow: float  # for 1,000 elements of rows that a lane takes two at a time
    masking: float  # for 1,000 elements of windows, for each axis beyond two
    # For fetching 1,000 elements: by each of LAYOUTS (packed ones as `terms` or `channels`), or split ahead.
    terms: float
    rows: float
    single: float
    channels: float
    planes: float
    taps: float
    across: float
    ahead: float
    lines: float  # for 1,000 elements of windows, times `Problem.lines` squared: a few cost nothing


ON_GPU = {
    "thread": Constants(9.02, 2.2, 256, 77, 1.7, 67.8, 136, 0, 16, 0, 51.8,
                        65.1, 57.2, 134, 60.3, 207, 268, 176, 0, 0.54),
    "packed": Constants(2.79, 0, 635, 1.1, 2.55, 542, 289, 0, 32.2, 0, 0,
                        8.76, 0, 0, 37.5, 0, 0, 0, 0, 0),
    "direct": Constants(1.97, 0, 68, 14, 6.79, 294, 363, 0, 7.4, 0, 0,
                        0, 0, 0, 28, 0, 0, 0, 0, 0),
    "register": Constants(1.68, 14.2, 0, 276, 4.78, 140, 158, 550, 16.1, 22.6, 16.8,
                          73.8, 103, 111, 66.9, 112, 154, 187, 0, 1.5),
    # Not fitted: left to `tpx tune`.
    "subgroup": Constants(12, 30, 600, 400, 4, 100, 0, 1000, 45, 0, 0,
                          100, 100, 100, 200, 200, 200, 200, 0, 0),
}  # fmt: skip
IN_SOFTWARE = {
    "thread": Constants(300, 1500, 15000, 0, 0, 4000, 0, 0, 0, 0, 0,
                        4000, 4000, 4000, 12000, 12000, 12000, 12000, 0, 0),
    "subgroup": Constants(155, 0, 0, 0, 0, 4000, 0, 0, 0, 0, 0,
                          1480, 1480, 1480, 1480, 1480, 1480, 1480, 0, 0),
}  # fmt: skip


def _resident(problem: Problem, tiling: Tiling, target: Target) -> int:
    """Workgroups that one core holds at a time."""
    threads, held = tiling.threads(target), tiling.rows * tiling.columns * tiling.slices
    if tiling.by_lane:
        step = tiling.depth // tiling.slices * sum(problem.pieces) / 4
        fetched = (tiling.unit_rows + tiling.unit_columns) * step * tiling.units()
        held *= 1 if problem.pieces == (1, 1) else 2
    else:
        fetched = (tiling.rows + tiling.columns) * tiling.depth
        held *= 2 if tiling.flush(problem) else 1
    registers = min((held + fetched) / threads + SPARE_REGISTERS[tiling.kind], 255)
    registers = min(registers, 128) if registers <= 144 else registers  # drivers squeeze to get there
    by_shared = target.shared_bytes * 5 // 4 // (tiling.shared_bytes(problem, target) + 1024)
    return max(1, min(int(REGISTERS / (registers * threads)), by_shared, 2048 // threads, 32))


def _fetching(problem: Problem, tiling: Tiling, target: Target, c: Constants) -> float:
    """For each 1,000 terms of a workgroup."""
    total = 0.0
    for side, (name, lies) in enumerate(zip("ab", problem.lies, strict=True)):
        _, extent, unit = tiling.extents(problem, name)
        count = unit * tiling.units() / tiling.slices if tiling.by_lane else extent
        if tiling.kind == "subgroup" and name == "a":
            count *= tiling.threads(target) // target.subgroup
        if name in tiling.presplit:
            total += count * c.ahead * problem.pieces[side] / 2
        elif tiling.packs:
            run = tiling.depth * problem.pieces[side] / 2
            lines = 1 if tiling.by_lane else max(32 / run, 1)  # a short run wastes its cache line
            total += count * (c.channels if lies in WINDOWS else c.terms) * lines * problem.pieces[side] / 2
        else:
            converts = tiling.matrix and lies not in WINDOWS  # finding a window costs more than that
            each = getattr(c, lies) * ((1 + problem.pieces[side]) / 3 if converts else 1)
            each += c.narrow * (lies == "rows" and unit == 16)
            each += (c.masking * (problem.linked - 2) + c.lines * problem.lines**2) * (lies in WINDOWS)
            total += count * each
    return total


def _share_at_work(problem: Problem, tiling: Tiling) -> float:
    """Subgroups past the edge have nothing to do, where they need not fetch for others."""
    share = 1.0
    for size, extent, unit in (tiling.extents(problem, name) for name in "ab"):
        share *= -(-size // unit) * unit / (-(-size // extent) * extent) if tiling.by_lane else 1
    return share


def _memory_seconds(problem: Problem, target: Target) -> float:
    """To read each operand and write the result once. Windows overlap, so they are left out."""
    sizes = zip(problem[1:3], problem.lies, strict=True)
    read = sum(n * problem.depth for n, lies in sizes if lies not in WINDOWS)
    return 4 * problem.batch * (read + problem.rows * problem.columns) / target.bytes_per_second


def kernel_seconds(
    problem: Problem, tiling: Tiling, target: Target, constants: Constants | None = None
) -> float:
    if target.software and tiling.matrix:
        return EMULATED * kernel_seconds(problem, tiling, target._replace(software=False))
    c = constants or (IN_SOFTWARE if target.software else ON_GPU)[tiling.kind]
    threads, tiles, groups = tiling.threads(target), tiling.tiles(problem), tiling.groups(problem)
    area, edge = tiling.rows * tiling.columns, tiling.rows + tiling.columns
    products = (sum(problem.pieces) - 1) / 3 if tiling.matrix else 1
    width = sum(problem.pieces) / 4 if tiling.matrix else 1
    read = area * (1 / tiling.unit_rows + 1 / tiling.unit_columns) * width
    each_term = area * products * c.multiplying + read * c.reading + _fetching(problem, tiling, target, c)
    step = (tiling.depth * each_term + threads * c.stepping) / 1000
    ending = area * tiling.slices * (c.ending + c.unaligned * (problem.columns % 4 > 0)) / 1000
    if target.software:
        slowdown = max(target.subgroup / threads, 1)
        return -(-groups // target.cores) * (tiles * step + ending) * slowdown / CLOCK
    at_work = _share_at_work(problem, tiling)

    def wave(together: int) -> float:
        work = (tiles * step + ending) * (together * at_work + c.lonely * 32 / threads)
        return work + tiles * c.latency if together else 0

    resident = _resident(problem, tiling, target)
    waves, rest = divmod(-(-groups // target.cores), resident)
    busy = waves * wave(resident) + wave(rest)
    traffic = groups * tiles * tiling.depth * edge * 4 * width * c.cache / 1000 / target.cores
    limits = busy, traffic, _memory_seconds(problem, target) * CLOCK
    return (c.starting + math.cbrt(sum(cycles**3 for cycles in limits))) / CLOCK


def _laying_out_seconds(problem: Problem, tiling: Tiling, target: Target) -> float:
    """Of the kernels that pack, split or repack the operands in each run."""
    sizes = {name: problem.batch * n * problem.depth for name, n in zip("ab", problem[1:3], strict=True)}
    if not tiling.packs:
        pending = set(tiling.presplit + problem.filters) - set(problem.prepared)
        moved = sum(sizes[name] * (3.5 * problem.pieces[name == "b"] or 8) for name in pending)
        speed = target.bytes_per_second * (1.6 if moved < target.cores * CACHED_BYTES else 1)
        return bool(pending) * 1.45 * target.level_seconds + moved / speed
    elements, scaled = problem.packed_elements or 0, 2 in problem.pieces
    levels = 3.7 if problem.linked and scaled else 1.5 if scaled else 1.3
    if tiling.kind == "direct" and not elements and problem.prepared != "ab":  # halves are laid out anew too
        return 3 * target.level_seconds
    moved = (10 if problem.linked and scaled else 6) * elements
    if tiling.kind == "direct" and "across" in problem.lies:  # a filter's gradient is packed along the batch
        moved *= 4
    return bool(elements) * levels * target.level_seconds + moved / target.bytes_per_second


def seconds(problem: Problem, tiling: Tiling, target: Target) -> float:
    """With the kernels that lay out the operands and add up the splits."""
    own = kernel_seconds(problem, tiling, target)
    total = own + _laying_out_seconds(problem, tiling, target)
    total += SHARING * min(own, target.level_seconds / 2) * min(tiling.groups(problem) / target.cores, 1)
    if target.software:  # it compiles slowly, so a long unrolled loop has to earn its place
        total += tiling.unit_rows * tiling.unit_columns * 4e-6
    if tiling.splits > 1:
        partial_bytes = 4 * problem.batch * problem.rows * problem.columns * tiling.splits
        total += 1.35 * target.level_seconds + partial_bytes / target.bytes_per_second
    return total
