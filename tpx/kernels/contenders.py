"""Narrows a product's tilings to the sorts that win on a GPU, since costing them all would slow a cold start.

The rules come from what benchmarks/tilings.py measured. `tpx tune` is not bound by them.
"""

import math

from tpx.kernels.candidates import candidates, kinds_for, shapes_of, with_splits
from tpx.kernels.tiling import Problem, Tiling
from tpx.target import Target

SLICED = ("thread", "register")  # kinds that share out the depth within a workgroup first
SPLIT_STEPS = 16  # that a workgroup must have, to gain from sharing them with others
DIRECT_SUBGROUPS = 8  # with fewer, drivers may spill that kernel's registers
MOST_OBLONG = 8
DEEP = 64  # terms, from which matrix units pay for their splitting


def _is_outrun(kind: str, kinds: list[str], problem: Problem, levels: float) -> bool:
    if kind in ("packed", "direct") and problem.empty_windows and 2 in problem.pieces:
        return True  # a result with no terms cannot outweigh any slack, so each would be recomputed
    if kind == "packed":  # halves that it can take as they lie need no level of their own
        return "register" in kinds and (problem.linked > 0 or problem.pieces != (1, 1))
    if kind == "thread":
        return "register" in kinds and problem.depth >= DEEP and levels > 1.2
    return kind == "subgroup"


def _is_shapely(shape: Tiling, problem: Problem, target: Target) -> bool:
    if shape.kind == "direct":
        return shape.units() == DIRECT_SUBGROUPS
    sliced = shape.slices > (2 if shape.tiles(problem) >= SPLIT_STEPS else 1)
    crowded = sliced and shape.groups(problem) * shape.threads(target) > 2 * target.busy_threads
    return not crowded and max(shape.rows, shape.columns) <= MOST_OBLONG * min(shape.rows, shape.columns)


def _fills(tiling: Tiling, problem: Problem, target: Target, levels: float) -> bool:
    groups = tiling.groups(problem)
    spread = levels < 0.1 or 2 * groups >= target.cores
    return spread and (levels < 0.4 or 7 * groups * tiling.threads(target) >= target.busy_threads)


def contenders(problem: Problem, target: Target) -> list[Tiling]:
    if target.software:
        return candidates(problem, target)
    levels = math.prod(problem[:4]) / target.operations_per_second / target.level_seconds  # of float32 work
    kinds, tilings = kinds_for(problem, target), []
    for kind in kinds:
        for shape in () if _is_outrun(kind, kinds, problem, levels) else shapes_of(kind, problem, target):
            if _is_shapely(shape, problem, target):
                long = shape.slices > 1 and shape.tiles(problem) >= SPLIT_STEPS
                filling = kind not in SLICED or (long and shape.groups(problem) < target.cores)
                tilings += with_splits(shape, problem, target, filling)
    filling_ones = [tiling for tiling in tilings if _fills(tiling, problem, target, levels)]
    return sorted(filling_ones or tilings) or candidates(problem, target)
