"""What instructions share while one program is traced: the graph, the open loops and the budgets."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from tpx.errors import ProgramError
from tpx.ir.graph import Graph
from tpx.ir.loops import LoopBuilder
from tpx.ir.node import Node, Origin
from tpx.lang import limits
from tpx.lang.values import Value

# Items that Python's own code goes through in about the time of one evaluation step.
ITEMS_A_STEP = 8


@dataclass
class Recording:
    value: Node
    every: int
    origin: Origin


@dataclass
class OpenLoop:
    """A `repeat` whose body is being traced."""

    builder: LoopBuilder
    firsts: dict[Node, Node] = field(default_factory=dict)  # carry -> its value before the loop
    fault: Node | None = None
    stop: Node | None = None
    recordings: dict[str, Recording] = field(default_factory=dict)


@dataclass
class Context:
    graph: Graph = field(default_factory=Graph)
    loops: list[OpenLoop] = field(default_factory=list)
    fault: Node | None = None  # the code of the first failed check outside all loops
    bounds: dict[Node, tuple[int, int]] = field(default_factory=dict)  # of integer tensors, where known
    imported_faults: list[tuple[Node, Origin]] = field(default_factory=list)  # codes, with what they check
    heights: dict[Node, int] = field(default_factory=dict)  # the longest path below a node, where known
    importing: int = 0  # how many imported files are being evaluated
    steps: int = 0
    instructions: int = 0
    draws: int = 0
    unnamed_outputs: int = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > limits.STEPS:
            raise ProgramError(
                f"compiling passes the limit of {limits.STEPS:,} evaluation steps",
                hint="do long work on tensors, and write a long loop with repeat",
            )

    def count_instructions(self, count: int) -> None:
        self.instructions += count
        if self.instructions > limits.INSTRUCTIONS:
            raise ProgramError(
                f"the program passes the limit of {limits.INSTRUCTIONS:,} instructions",
                hint="a loop over range is unrolled; one over repeat is compiled once",
            )


active: ContextVar[Context] = ContextVar("tracing")
current = active.get


def admit_items(count: int) -> None:
    """Pay for a list or string of `count` items, before making it."""
    if count > limits.ITEMS:
        raise ProgramError(f"this passes the limit of {limits.ITEMS:,} items in a list or string")
    current().spend(max(count, 0) // ITEMS_A_STEP)


def admit_bits(bits: int) -> None:
    if bits > limits.INTEGER_BITS:
        raise ProgramError(f"this integer passes the limit of {limits.INTEGER_BITS:,} bits")


def admit_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise ProgramError(f"this passes the limit of {limits.NESTING} nested calls or brackets")


def weighed(value: Value) -> Value:
    """Pay for comparing, hashing or printing `value`, whose shared parts may unfold to any size."""
    level, depth = [value], 0
    while level:
        admit_depth(depth)
        below: list[Value] = []
        for item in level:
            if isinstance(item, list | tuple | dict):
                current().spend(4 + len(item) // 2)
                below += (*item, *item.values()) if isinstance(item, dict) else item
            elif isinstance(item, str):
                current().spend(len(item) // (4 * ITEMS_A_STEP))
            elif isinstance(item, int):
                current().steps += item.bit_length() >> 6
        level, depth = below, depth + 1
    current().spend(0)
    return value
