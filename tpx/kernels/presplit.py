"""The kernel that splits an operand ahead of the register kernel, so that this is done once.

A `presplit` node has its product's attributes and one of its operands. It holds the blocks, and after them
the factors that unscale them.
"""

from tpx.kernels.buffers import Buffers
from tpx.kernels.glsl import shader
from tpx.kernels.group import Group, Shader
from tpx.kernels.index import variable
from tpx.kernels.product_loads import Loads
from tpx.kernels.stores import store
from tpx.kernels.tiling import LANES
from tpx.target import Target

SUBGROUPS = 2  # in a workgroup; few, so that a small operand is spread over the cores


def generate(group: Group, target: Target) -> Shader:
    loads = Loads(group.members[0], group, Buffers(group, target))
    (name,) = loads.operands
    layout = loads.tiling.blocks(loads.problem, name)
    block, words, unscale = variable("block", layout.total), loads.code(), loads.code()
    at = loads.vector_of(name, block, variable("vector", layout.vectors))
    words.line(words.home(loads.node).change("uvec4", words.place(at), "{} = words;"))
    store(unscale, loads.node, {at: f"unscales[{n}]" for n, at in enumerate(loads.unscales_of(name, block))})
    return shader(
        "presplit.comp",
        loads.buffers,
        SUBGROUPS * LANES,
        -(-layout.total // SUBGROUPS),
        f"{layout.total} blocks",
        subgroup=LANES,
        side=loads.side(name),
        depth=loads.problem.depth,
        blocks=layout.total,
        units=layout.units,
        steps=layout.steps,
        store_words=words.text,
        store_unscales=unscale.text,
    )
