"""How a row chain shares out each of its phases among a workgroup's threads, and what that costs."""

import functools
import itertools
import math
from typing import NamedTuple

from tpx.kernels.tiling import LEAST_SPLIT_DEPTH, Problem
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


# Chains that stay in registers; see lane_chain.py.

QUAD = 4  # lanes that share a row
FRAGMENT = 16  # columns of a matrix unit
WIDEST = 64
HELD_COLUMNS = 160  # of all tensors that are alive at once
MOST_TURNS = 32  # tiles that a subgroup takes
ISSUED = 0.65  # of a core's slots


def fragments(width: int) -> int:
    return -(-width // FRAGMENT)


def on_matrix_units(problem: Problem, target: Target) -> bool:
    return target.splits_in_registers and problem.depth >= LEAST_SPLIT_DEPTH


def split_weight_bytes(problem: Problem, target: Target) -> int:
    elements = fragments(problem.depth) * fragments(problem.columns) * FRAGMENT**2
    return 4 * elements if on_matrix_units(problem, target) else 0


def subgroup_turns(rows: int, threads: int, target: Target) -> tuple[int, int]:
    """Workgroups, in whole waves; and the tiles of each subgroup, which are many so that splitting pays."""
    rounds = -(-rows // (threads // 2))
    turns = -(-rounds // (-(-rounds // (MOST_TURNS * target.cores)) * target.cores))
    return -(-rounds // turns), turns


def lane_phase_seconds(
    instructions: float, problem: Problem | None, rows: int, threads: int, target: Target
) -> float:
    """`instructions` are those of one row, apart from the product's."""
    preparing = 0.0
    if problem:
        depth, columns = fragments(problem.depth) * FRAGMENT, fragments(problem.columns) * FRAGMENT
        if on_matrix_units(problem, target):
            instructions += 9 * depth + 2 * columns + depth * columns / 12
            preparing = depth * columns / 4 * threads / LANES + 2 * PHASE_CYCLES
        else:
            instructions += 2.5 * depth * columns  # bound by the loads of its weights
    groups, turns = subgroup_turns(rows, threads, target)
    each = turns * instructions * max(threads, 512) / 2 / LANES / ISSUED
    return -(-groups // target.cores) * (each + preparing) / CLOCK
