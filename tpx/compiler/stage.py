"""Takes one graph from its outputs to scheduled tasks."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tpx.compiler.attention import fuse_attention
from tpx.compiler.chains import chain_rows
from tpx.compiler.cuts import choose_cuts
from tpx.compiler.fuse import Task, fuse
from tpx.compiler.holding import held_format, narrowed
from tpx.compiler.kinds import find_scopes
from tpx.compiler.layouts import channels_last
from tpx.compiler.lower import lower
from tpx.compiler.lower_products import Choices
from tpx.compiler.phases import without_transposed
from tpx.compiler.pin import pin
from tpx.compiler.prefetch import prefetch
from tpx.compiler.schedule import assign_levels, carries_in_place
from tpx.compiler.simplify import separate_instructions, simplify
from tpx.compiler.unroll import unroll
from tpx.errors import DeviceError
from tpx.ir.graph import postorder
from tpx.ir.node import Node, Region
from tpx.kernels.buffers import most_tensors
from tpx.target import Target

MAX_ELEMENTS = 2**31 - 1


class Stage(NamedTuple):
    outputs: dict[str, Node]
    tasks: dict[Region, list[Task]]
    in_place: dict[Region, set[int]]  # the slots of each loop that need one range, not two


def _check_size(node: Node) -> None:
    if node.size > MAX_ELEMENTS:
        raise DeviceError(
            f"{node.origin.name}: a tensor of shape {list(node.shape)} has 2³¹ elements or more",
            node.origin.span,
            "work on it in parts",
        )


def build_stage(roots: Mapping[str, Node], choices: Choices, fused: bool, own_memory: bool = True) -> Stage:
    """Without `own_memory`, each output is written to a range that is given from outside."""
    target = choices.target
    for node in postorder(roots.values()):
        _check_size(node)
    if fused:
        roots = unroll(without_transposed(channels_last(simplify(roots, True)), target), target)
        roots = fuse_attention(prefetch(simplify(roots, True)), choices)
    else:
        roots = simplify(separate_instructions(roots), False)
    roots = pin(simplify(lower(roots, choices), fused), own_memory)
    stage = _scheduled(roots, target, fused)
    if not (storage := held_format(choices.precision, target)):
        return stage
    narrow = narrowed(roots, itertools.chain(*stage.tasks.values()), storage, target)
    return stage if narrow == roots else _scheduled(narrow, target, fused)


def _scheduled(roots: dict[str, Node], target: Target, fused: bool) -> Stage:
    written = [node for node in roots.values() if node.size]
    order = postorder(written)
    scopes = find_scopes(order)
    kept = choose_cuts(order, written, scopes, target.max_bindings - 1, target)
    if (max_buffers := most_tensors(kept, target)) < target.max_bindings:
        kept = choose_cuts(order, written, scopes, max_buffers - 1, target)
    tasks: dict[Region, list[Task]] = defaultdict(list)
    for task in fuse(order, kept, set(written), scopes, max_buffers, fused):
        tasks[task.scope].append(task)
    owners = {node: scope for scope, body in tasks.items() for task in body for node in task.group.outputs}
    for node in owners:  # lowering may have made larger ones, such as a sort's pairs
        _check_size(node)
    crossing = {
        x for s, body in tasks.items() for t in body for x in t.group.inputs if owners.get(x) is not s
    }
    needed = crossing.union(written, *(node.args for node in order if node.op == "loop"))
    for scope, body in tasks.items():
        tasks[scope] = chain_rows(body, needed, max_buffers, target) if fused else body
        assign_levels(tasks[scope], target)
    loops = {node.attrs["region"]: node for node in order if node.op == "loop"}
    return Stage(
        roots, tasks, {region: carries_in_place(loop, tasks[region]) for region, loop in loops.items()}
    )
