"""Chooses the float32 tensors that a 16-bit `--precision` holds in its format between kernels."""

import math
from collections.abc import Iterable, Mapping

from tpx.compiler.fuse import Task
from tpx.compiler.kinds import LEAVES, stored
from tpx.dtypes import F32
from tpx.ir.graph import postorder
from tpx.ir.node import PREDICATES, Node, originating
from tpx.ir.table import ELEMENTWISE
from tpx.kernels.views import VIEWS
from tpx.target import Target

FORMATS = {"f16": "f16", "f16-math": "f16", "bf16": "bf16"}
MULTIPLYING = ("product", "attention", "presplit")
LARGEST_HALF = 65504
LEAST_LEVELS = 0.1  # that moving a tensor must take, for it to be worth converting


def held_format(precision: str, target: Target) -> str | None:
    """A software driver spends more on converting than it saves on fetching."""
    return None if target.software else FORMATS.get(precision)


def _passes_on(node: Node) -> bool:
    return node.op in ELEMENTWISE or node.op in (*VIEWS, "update", "concat")


def _made_from(sources: Iterable[Node], order: list[Node]) -> set[Node]:
    """In float32, and with no product or reduction between."""
    found = {x for x in sources if x.dtype == F32}
    for node in order:
        if node.dtype == F32 and _passes_on(node) and not found.isdisjoint(node.args):
            found.add(node)
    return found


def _state(order: list[Node], roots: Iterable[Node]) -> set[Node]:
    """What lies on the way from an input or a carry to an output or a carry.

    Rounding there would add up from step to step, and swallow small updates.
    """
    ends = {*roots, *(arg for node in order if node.op == "loop" for arg in node.args)}
    leading_there = postorder(ends, lambda node: node.args if _passes_on(node) else ())
    return ends | _made_from((x for x in order if x.op in LEAVES), order).intersection(leading_there)


def _too_large(order: list[Node]) -> set[Node]:
    """Such as scores that are masked with -1e9, a whole row of which must not become infinite."""
    constants = (x for x in order if x.op == "constant")
    return _made_from((x for x in constants if LARGEST_HALF < abs(x.attrs["value"]) < math.inf), order)


def _compared(order: list[Node]) -> list[Node]:
    """A maximum's gradient, for one, looks for the operand that equals it."""
    tests = [x for x in order if x.op in PREDICATES and all(arg.op != "constant" for arg in x.args)]
    return postorder((arg for x in tests for arg in x.args), lambda x: x.args if x.op in VIEWS else ())


def _is_plain_value(node: Node) -> bool:
    """Unlike a partial sum, or the words of a split operand."""
    if node.op == "product":
        return bool(node.attrs["tiling"].splits == 1)
    return node.op in ELEMENTWISE or node.op in ("attention", "store") or "unrolled" in node.attrs


def _worth_holding(tasks: list[Task], target: Target) -> set[Node]:
    """The large float32 tensors that a product's kernel writes or reads. A chain hands on whole words."""
    groups = [task.group for task in tasks]
    near = {x for group in groups if group.kind in MULTIPLYING for x in (*group.inputs, *group.outputs)}
    written = (x for group in groups if not group.chain for x in group.outputs)
    least = LEAST_LEVELS * target.level_seconds * target.bytes_per_second
    return {x for x in near.intersection(written) if x.storage == "f32" and x.nbytes >= least}


def narrowed[Key](
    roots: Mapping[Key, Node], tasks: Iterable[Task], storage: str, target: Target
) -> dict[Key, Node]:
    """`tasks` are those of the graph in float32, and tell which tensors are written at all."""
    order = postorder(roots.values())
    large = filter(_is_plain_value, _worth_holding(list(tasks), target))
    held = set(large).difference(_state(order, roots.values()), _too_large(order), _compared(order))
    new: dict[Node, Node] = {}
    for old in order:
        new[old] = node = old.with_args(tuple(new[arg] for arg in old.args))
        if old in held:
            with originating(old.origin):
                new[old] = stored(node.args[0] if node.op == "store" else node, held=storage)
    return {key: new[root] for key, root in roots.items()}
