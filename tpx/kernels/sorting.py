"""Kernels that sort rows. Their results are two planes: the keys, and where in its row each came from."""

from typing import NamedTuple

from tpx.kernels import accessors
from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.reduce import power_of_two_above, power_of_two_below
from tpx.target import Target

THREADS = 128  # which every device allows
SORT_BLOCK = 2048  # pairs that fit in the least shared memory
HELD_BITS = 3  # levels of the network that a thread does in its registers
DIGIT_BITS = 8
WIDEST_TEAM = 32  # one bit of a word for each member
MOST_TEAMS = 8
MOST_HELD = 16  # pairs of one thread


class RadixTile(NamedTuple):
    """The pairs that one workgroup moves in a pass of the radix sort."""

    team: int
    teams: int
    held: int

    @property
    def size(self) -> int:
        return self.team * self.teams * self.held


def radix_tile(rows: int, length: int, target: Target) -> RadixTile:
    team = min(target.subgroup or WIDEST_TEAM, WIDEST_TEAM)
    # A team has two words for each digit. As much again is left for the offsets, and for other workgroups.
    teams = min(MOST_TEAMS, target.max_threads // team, target.shared_bytes // (16 << DIGIT_BITS))
    threads = team * power_of_two_below(teams)  # whole subgroups, also where they are wider than a team
    held = min(max(rows * length // (threads * target.cores), MOST_HELD // 4), MOST_HELD)
    tiles = -(-length // (threads * held))
    return RadixTile(team, threads // team, -(-length // (threads * tiles)))


def _unroll(target: Target) -> str:
    return "[[dont_unroll]]" if target.software else "[[unroll]]"  # a software driver compiles slowly


def radix_pass(group: Group, target: Target) -> Shader:
    node, buffers = group.members[0], Buffers(group, target)
    (rows, length), tile = node.shape[1:], node.attrs["tile"]
    tiles, digits = node.args[2].shape[2:]
    names = ("key", "position", "first")  # a digit's first slot in the tile, and then its first place
    return shader(
        "radix_pass.comp",
        buffers,
        tile.team * tile.teams,
        rows * tiles,
        f"from bit {node.attrs['shift']}",
        subgroup=target.subgroup,
        unroll=_unroll(target),
        tile=tile,
        rows=rows,
        tiles=tiles,
        length=length,
        plane=rows * length,
        digits=digits,
        shift=node.attrs["shift"],
        fetches={name: accessors.fetch(group, buffers, x) for name, x in zip(names, node.args, strict=True)},
        put=accessors.put(group, buffers),
    )


def sort_blocks(group: Group, target: Target) -> Shader:
    keys, buffers = group.members[0].args[0], Buffers(group, target)
    rows, length = keys.shape
    block = power_of_two_above(length)
    capacity = max(block, THREADS << HELD_BITS)
    return shader(
        "sort_blocks.comp",
        buffers,
        THREADS if target.software else min(capacity >> HELD_BITS, target.max_threads),
        -(-rows * block // capacity),
        f"blocks of {block}",
        rows=rows,
        length=length,
        block=block,
        capacity=capacity,
        held_bits=HELD_BITS,
        unroll=_unroll(target),
        fetch=accessors.fetch(group, buffers, keys),
        put=accessors.put(group, buffers),
    )
