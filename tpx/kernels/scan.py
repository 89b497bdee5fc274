"""The kernel for running sums."""

import math
from typing import NamedTuple

from tpx.dtypes import Shape
from tpx.kernels import accessors
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import variable
from tpx.kernels.reduce import power_of_two_above
from tpx.kernels.scalars import CHAIN, GLSL_TYPES
from tpx.target import Target

THREADS = 128  # which every device allows
FEW_TURNS = 8  # which take no longer than the two further levels of a row in parts
FEW_NEIGHBOURS = 4  # rows side by side in memory, too few for a thread on each to load whole sectors
MOST_TURNS = 64  # for accuracy


class Walk(NamedTuple):
    """How a team of threads goes along one part of a row."""

    team: int
    width: int  # neighbouring elements of a member
    steps: int  # of `team * width` elements, which are loaded together in one turn
    turns: int

    @property
    def part(self) -> int:
        return self.team * self.width * self.steps * self.turns


def walk_for(shape: Shape, axis: int, target: Target) -> Walk:
    lines, inner = Group("scan", shape, (axis,)), math.prod(shape[axis + 1 :])
    width = 4 if inner == 1 and lines.columns % 4 == 0 else 1
    vectors, shuffles = (
        lines.columns // width,
        inner <= FEW_NEIGHBOURS and target.subgroup and not target.software,
    )
    team = min(power_of_two_above(vectors / 4), target.subgroup, THREADS) if shuffles else 1
    turns = -(-vectors // (team * (CHAIN // 2 if width > 1 else CHAIN)))
    steps, threads = -(-vectors // (team * turns)), lines.rows * team
    if turns > (MOST_TURNS if 4 * threads >= target.busy_threads else FEW_TURNS):
        turns = min(-(-turns * threads // target.busy_threads), MOST_TURNS)
    return Walk(team, width, steps, turns)


def generate(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    (x, before), axis = node.args, node.attrs["axis"]
    lines, starts = Group("scan", x.shape, (axis,)), Group("scan", before.shape, (axis,))
    walk, row = walk_for(x.shape, axis, target), variable("row", lines.rows)
    first = variable("vector", lines.columns // walk.width) * walk.width
    indices = [lines.index(row, first + lane) for lane in range(walk.width)]
    start = starts.index(row, variable("part", starts.columns))
    return shader(
        "scan.comp",
        buffers,
        THREADS,
        -(-before.size // (THREADS // walk.team)),
        f"{lines.rows}×{lines.columns}",
        subgroup=target.subgroup if walk.team > 1 else 0,
        scalar=GLSL_TYPES[node.dtype],
        walk=walk,
        rows=lines.rows,
        parts=starts.columns,
        vectors=lines.columns // walk.width,
        innermost=math.prod(x.shape[axis + 1 :]) == 1,
        fetch=accessors.fetch_values(group, buffers, x, indices),
        fetch_before=accessors.fetch_values(group, buffers, before, [start]),
        finish=accessors.finish(group, buffers, indices),
    )
