"""How long a product takes with a given tiling."""

from tpx.kernels.tiling import Problem, Tiling
from tpx.target import Target

REGISTERS = 65536  # of one core
CLOCK = 1.7e9


def kernel_seconds(problem: Problem, tiling: Tiling, target: Target) -> float:
    threads, tiles, groups = tiling.threads(target), tiling.tiles(problem), tiling.groups(problem)
    area, edge = tiling.rows * tiling.columns, tiling.rows + tiling.columns
    reuse = 1 / tiling.unit_rows + 1 / tiling.unit_columns
    if tiling.kind == "register":
        issue = tiling.depth * area * (0.09 + 8 * reuse) / 128
    elif tiling.matrix:
        products, pieces = sum(problem.pieces) - 1, sum(problem.pieces) / 2
        issue = tiling.depth * (area * max(products / 1200, pieces * reuse / 64) + edge * pieces / 48)
    else:
        issue = tiling.depth * (area * (0.8 + 1.6 * reuse) + edge * (24 if problem.linked else 8)) / 128
    ending = area * (1 + tiling.slices) / 16
    per_core = -(-groups // target.cores)
    if target.software:
        cycles = per_core * (tiles * (issue + threads / 4) + ending) * 60 * max(8 / threads, 1)
    else:
        registers = area * tiling.slices / threads * (2 if tiling.flush(problem) else 1) + 64
        resident = max(1, min(int(REGISTERS / (registers * threads)), 16, per_core))
        waves = -(-per_core // resident)
        alone = issue * max(1, 128 / threads)
        cycles = waves * (tiles * max(resident * issue, 500 + alone) + 1000) + per_core * ending
    return cycles / CLOCK


def seconds(problem: Problem, tiling: Tiling, target: Target) -> float:
    """With the kernels that pack the operands and add up the splits."""
    total = kernel_seconds(problem, tiling, target)
    if tiling.splits > 1:
        partial_bytes = 4 * problem.batch * problem.rows * problem.columns * tiling.splits
        total += 1.3 * target.level_seconds + 2 * partial_bytes / target.bytes_per_second
    if tiling.kind == "matrix" and problem.packed_elements:
        total += (3 if problem.linked else 1.5) * target.level_seconds
        total += 10 * problem.packed_elements / target.bytes_per_second
    return total
