"""What the compiler hands to a kernel generator, and what it gets back."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tpx.dtypes import Shape
from tpx.ir.node import Node
from tpx.kernels.index import Expr, Index, reshaped, unflatten


class Chain(NamedTuple):
    """Groups that one workgroup runs in turn on each tile of rows."""

    phases: list["Group"]
    rows: int
    tile_rows: int
    threads: int
    held: dict[Node, tuple[int, int]]  # what phases hand on: its offset and bytes in shared memory
    in_registers: bool = False  # then a subgroup takes a tile, and nothing is `held`


@dataclass(eq=False)
class Group:
    """Nodes that one dispatch computes.

    Its members hold one value for each element of `shape`, in row-major order whatever their own
    shapes are. A reduce group also has `row_members`, which hold one for each row: an element of the
    axes that `axes` leaves.
    """

    kind: str  # map, reduce, chain, or the op of its first member
    shape: Shape
    axes: tuple[int, ...] = ()
    members: list[Node] = field(default_factory=list)  # operands before their users
    row_members: set[Node] = field(default_factory=set)
    inputs: dict[Node, None] = field(default_factory=dict)  # what it loads, in order
    outputs: list[Node] = field(default_factory=list)  # the members that it stores
    overwrites: dict[Node, Node] = field(default_factory=dict)  # output -> the input in the same memory
    chain: Chain | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def columns(self) -> int:
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def rows(self) -> int:
        return self.size // self.columns

    def index(self, row: Expr, column: Expr) -> Index:
        kept = tuple(n for axis, n in enumerate(self.shape) if axis not in self.axes)
        along, across = (
            iter(unflatten(row, kept)),
            iter(unflatten(column, tuple(self.shape[a] for a in self.axes))),
        )
        return tuple(next(across if axis in self.axes else along) for axis in range(len(self.shape)))

    def index_of(self, member: Node, index: Index) -> Index:
        """A member's own index for the element at `index` of the group's shape."""
        return index if member.shape == self.shape else reshaped(index, self.shape, member.shape)


class Shader(NamedTuple):
    glsl: str
    threads: int
    groups: int
    buffers: tuple[Node, ...]
    by_address: bool
    subgroup: int
    label: str  # the launch shape, in words
