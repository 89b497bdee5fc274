"""Rewrites a graph so that every node is something a kernel generator knows."""

from collections.abc import Callable, Mapping

from tpx.compiler.kinds import PREPARE, find_scopes
from tpx.compiler.layouts import without_trivial_links
from tpx.compiler.lower_concat import joined
from tpx.compiler.lower_products import Choices, lower_contract
from tpx.compiler.lower_reductions import lower_reduce, running_sum
from tpx.compiler.lower_scatters import lower_last_writer, lower_segment_sum
from tpx.compiler.lower_sorting import lower_argsort, lower_sort
from tpx.compiler.lower_textures import lower_texture
from tpx.ir.graph import postorder
from tpx.ir.movement import reshape
from tpx.ir.node import Node, originating
from tpx.ir.table import ELEMENTWISE
from tpx.target import Target

LOWERINGS: dict[str, Callable[[Node, Target], Node]] = {
    "after": lambda node, _: Node("store", node.args, node.shape, node.dtype),
    "reduce": lower_reduce,
    "cumsum": lambda node, target: running_sum(node.args[0], node.attrs["axis"], target),
    "argsort": lower_argsort,
    "sort": lower_sort,
    "segment_sum": lower_segment_sum,
    "last_writer": lower_last_writer,
    "concat": lambda node, target: joined(node.args, node.attrs["axis"], target),
    "texture": lower_texture,
}


def lower[Key](roots: Mapping[Key, Node], choices: Choices) -> dict[Key, Node]:
    order = postorder(roots.values())
    scopes = find_scopes(order)
    new: dict[Node, Node] = {}
    for old in order:
        node = old.with_args(tuple(new[arg] for arg in old.args))
        with originating(node.origin):
            if node.op == "contract":
                hoisted = tuple(scopes[x] is PREPARE or scopes[x].depth < scopes[old].depth for x in old.args)
                node = reshape(lower_contract(without_trivial_links(node), hoisted, choices), node.shape)
            elif node.op in LOWERINGS:
                node = LOWERINGS[node.op](node, choices.target)
            elif choices.precision == "f16-math" and node.op in ELEMENTWISE:
                node = node.with_args(node.args, rough=True)
        new[old] = node
    return {key: new[root] for key, root in roots.items()}
