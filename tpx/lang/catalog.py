"""The table of instructions, complete: importing each family registers its members."""

from tpx.lang.instructions import (  # noqa: F401
    algebra,
    arithmetic,
    compile_time,
    convolution,
    creation,
    functions,
    images,
    joining,
    library,
    movement,
    optimisers,
    picking,
    pooling,
    program,
    random,
    reduction,
)
from tpx.lang.registry import INSTRUCTIONS, Instruction

__all__ = ["INSTRUCTIONS", "Instruction", "instructions"]

GROUPS = (
    "arithmetic", "comparison", "functions", "creation", "random", "movement", "reduction", "algebra",
    "networks", "library", "images", "program", "compile time",
)  # fmt: skip


def instructions() -> list[Instruction]:
    """In the order of the manual."""
    return sorted(INSTRUCTIONS.values(), key=lambda entry: GROUPS.index(entry.group))
