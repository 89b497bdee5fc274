"""The table of instructions, complete: importing each family registers its members."""

from tpx.lang import plain
from tpx.lang.instructions import (  # noqa: F401
    algebra,
    arithmetic,
    convolution,
    creation,
    functions,
    images,
    library,
    movement,
    optimisers,
    pooling,
    program,
    random,
    reduction,
)
from tpx.lang.registry import INSTRUCTIONS, Instruction

__all__ = ["INSTRUCTIONS", "Instruction", "instructions"]

GROUPS = (
    "arithmetic", "comparison", "functions", "creation", "random", "movement", "reduction", "algebra",
    "networks", "library", "images", "program", plain.GROUP,
)  # fmt: skip


def instructions() -> list[Instruction]:
    """In the order of the manual."""
    return sorted(INSTRUCTIONS.values(), key=lambda entry: GROUPS.index(entry.group))
