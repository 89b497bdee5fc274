"""How a row chain shares out each of its phases among a workgroup's threads, and what that costs."""

import functools
import itertools
import math
from typing import NamedTuple

from tpx.kernels.tiling import Problem
from tpx.target import Target

CLOCK = 1.7e9
LANES = 128  # operations that a core issues in a cycle
CACHE_BYTES_PER_CYCLE = 40  # from the device's cache to one core
CORE_CACHE_BYTES = 1 << 16
PHASE_CYCLES = 700  # a barrier, and a load that has to wait for the device's cache


class Share(NamedTuple):
    """A thread's part of a product phase: a block of results, over one slice of the depth."""

    rows: int
    columns: int
    slices: int
    cycles: float  # that the workgroup keeps a core busy


@functools.lru_cache(maxsize=4096)
def product_share(problem: Problem, tile_rows: int, threads: int, target: Target) -> Share:
    columns, terms = math.gcd(problem.columns, 4), 4 if problem.depth % 4 == 0 else 1
    steps, options = problem.depth // terms, []
    for rows, slices in itertools.product((1, 2, 4, 8), (1, 2, 4, 8, 16, 32, 64)):
        if rows <= tile_rows and slices <= min(target.subgroup, max(2 * steps - 1, 1)):
            block, units = rows * columns, tile_rows // rows * (problem.columns // columns) * slices
            loads = 4 * (rows + terms)  # a load occupies its path for as long as four other instructions
            each = -(-steps // slices) * max(block * terms + loads / 4, 2 * loads)
            each += 6 * (block if slices > 1 else 0) + 30 * max(block / slices, 1) + 20
            options.append(
                Share(rows, columns, slices, -(-units // threads) * each * 1.25 * max(threads / LANES, 3))
            )
    return min(options, key=lambda share: share.cycles)


def phase_seconds(cycles: float, weight_bytes: int, groups: int, target: Target) -> float:
    """For `groups` workgroups that each compute for `cycles` and all read the same `weight_bytes`."""
    per_core = -(-groups // target.cores)
    fetching = (1 if weight_bytes <= CORE_CACHE_BYTES else per_core) * weight_bytes / CACHE_BYTES_PER_CYCLE
    shorter, longer = sorted((per_core * cycles, fetching))
    return (longer + shorter / 2 + PHASE_CYCLES * max(per_core / 2, 1)) / CLOCK
