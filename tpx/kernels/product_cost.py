"""How long a product takes with a given tiling: a model of one core, in cycles.

benchmarks/tilings.py measures, and benchmarks/fit_costs.py fits the constants to that.
"""

from typing import NamedTuple

from tpx.kernels.tiling import REGISTERS, Problem, Tiling
from tpx.target import Target

CLOCK = 1.9e9
EMULATED = 3000  # how much slower a software driver's matrix units are


class Constants(NamedTuple):
    multiplying: float  # for 1,000 products of two elements
    reading: float  # for 1,000 elements that a thread or a subgroup takes in
    fetching: float  # for 1,000 elements that a workgroup takes in
    linked: float  # what a convolution adds to that
    stepping: float  # for each 1,000 threads, in each step along the depth
    latency: float  # of a step
    lonely: float  # how many subgroups' worth of slots are lost for want of others to switch to
    ending: float  # for 1,000 results of a slice
    starting: float  # for each wave of workgroups
    registers: float  # of a thread, besides its sums and what it has fetched
    cache: float  # for 1,000 bytes from the device's cache, when all cores want them


ON_GPU = {
    "thread": Constants(9.25, 0.25, 5.38, 64.5, 601.0, 22.3, 2.78, 62.6, 1580.0, 72, 44.9),
    "packed": Constants(2.16, 0.0, 17.1, 37.7, 555.0, 0.0, 3.38, 518.0, 0.0, 96, 30.9),
    "register": Constants(0.84, 90.4, 0.0, 27.0, 230.0, 291.0, 4.89, 256.0, 274.0, 72, 0.0),
    "subgroup": Constants(12, 30, 100, 100, 600, 400, 4, 100, 1000, 72, 45),  # not fitted: left to `tpx tune`
}
IN_SOFTWARE = {
    "thread": Constants(300, 1500, 4000, 8000, 15000, 0, 0, 4000, 0, 0, 0),
    "subgroup": Constants(155, 0, 1480, 700, 0, 0, 0, 4000, 0, 0, 0),
}


def _resident(problem: Problem, tiling: Tiling, target: Target, spare_registers: float) -> int:
    """Workgroups that one core holds at a time."""
    threads, fetched = tiling.threads(target), tiling.rows + tiling.columns
    held = tiling.rows * tiling.columns * tiling.slices * (2 if tiling.flush(problem) else 1)
    registers = min((held + fetched * tiling.depth) / threads + spare_registers, 255)
    by_shared = target.shared_bytes * 4 // 3 // (tiling.shared_bytes(problem, target) + 1024)
    return max(1, min(int(REGISTERS / (registers * threads)), by_shared, 2048 // threads))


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
    read = area * (1 / tiling.unit_rows + 1 / tiling.unit_columns)
    fetched = read if tiling.kind == "register" else edge
    if tiling.kind == "subgroup":
        fetched = tiling.columns + tiling.rows * threads // target.subgroup
    lines = max(32 / (tiling.depth * width), 1) if tiling.matrix else 1  # a short run wastes its cache line
    loading = (read * c.reading + fetched * c.fetching * lines + fetched * c.linked * problem.linked) * width
    step = (tiling.depth * (area * products * c.multiplying + loading) + threads * c.stepping) / 1000
    ending = area * tiling.slices * c.ending / 1000
    if target.software:
        slowdown = max(target.subgroup / threads, 1)
        return -(-groups // target.cores) * (tiles * step + ending) * slowdown / CLOCK

    def wave(together: int) -> float:
        work = (tiles * step + ending) * (together + c.lonely * 32 / threads)
        return work + tiles * c.latency + c.starting if together else 0

    resident = _resident(problem, tiling, target, c.registers)
    waves, rest = divmod(-(-groups // target.cores), resident)
    busy = waves * wave(resident) + wave(rest)
    traffic = groups * tiles * tiling.depth * edge * 4 * width * c.cache / 1000 / target.cores
    return float((busy**3 + traffic**3) ** (1 / 3)) / CLOCK


def seconds(problem: Problem, tiling: Tiling, target: Target) -> float:
    """With the kernels that pack the operands and add up the splits."""
    total = kernel_seconds(problem, tiling, target)
    if target.software:  # it compiles slowly, so a long unrolled loop has to earn its place
        total += tiling.unit_rows * tiling.unit_columns * 4e-6
    if tiling.splits > 1:
        partial_bytes = 4 * problem.batch * problem.rows * problem.columns * tiling.splits
        total += 1.35 * target.level_seconds + partial_bytes / target.bytes_per_second
    if tiling.kind == "packed" and problem.packed_elements:
        scaled = 2 in problem.pieces
        total += (4.3 if problem.linked and scaled else 1.7 if scaled else 1.3) * target.level_seconds
        total += (12 if problem.linked else 6) * problem.packed_elements / target.bytes_per_second
    return total
