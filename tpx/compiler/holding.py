"""Chooses the float32 tensors that a 16-bit `--precision` holds in its format between kernels."""

from collections.abc import Iterable, Mapping

from tpx.compiler.fuse import Task
from tpx.compiler.kinds import LEAVES, stored
from tpx.ir.graph import Key, postorder
from tpx.ir.node import PREDICATES, Node, originating
from tpx.ir.table import ELEMENTWISE
from tpx.kernels.views import VIEWS
from tpx.target import Target

FORMATS = {"f16": "f16", "f16-math": "f16", "bf16": "bf16"}
MULTIPLYING = ("product", "attention", "presplit")
LEAST_LEVELS = 0.1  # that moving a tensor must take, for it to be worth converting


def held_format(precision: str, target: Target) -> str | None:
    """A software driver spends more on converting than it saves on fetching."""
    return None if target.software else FORMATS.get(precision)


def _passes_on(node: Node) -> bool:
    return node.op in ELEMENTWISE or node.op in (*VIEWS, "update", "concat")


def _state(order: list[Node], ends: set[Node]) -> set[Node]:
    """What lies between an input or a carry and an output or a carry, with no product or reduction between.

    Rounding there would add up from step to step, and swallow small updates.
    """
    after: set[Node] = set()
    for node in order:
        if node.op in LEAVES or (_passes_on(node) and not after.isdisjoint(node.args)):
            after.add(node)
    before = postorder(ends, lambda node: node.args if _passes_on(node) else ())
    return ends | after.intersection(before)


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


def narrowed(
    roots: Mapping[Key, Node], tasks: Iterable[Task], storage: str, target: Target
) -> dict[Key, Node]:
    """`tasks` are those of the graph in float32, and tell which tensors are written at all."""
    order = postorder(roots.values())
    ends = {*roots.values(), *(arg for node in order if node.op == "loop" for arg in node.args)}
    large = filter(_is_plain_value, _worth_holding(list(tasks), target))
    held = set(large) - _state(order, ends).union(_compared(order))
    new: dict[Node, Node] = {}
    for old in order:
        node = old.with_args(tuple(new[arg] for arg in old.args))
        if old in held:
            with originating(old.origin):
                node = (
                    node.with_args(node.args, held=storage)
                    if old.op == "store"
                    else stored(node, held=storage)
                )
        new[old] = node
    return {key: new[root] for key, root in roots.items()}
