"""Bodies of the functions through which a skeleton loads its operands and stores its results."""

from collections.abc import Sequence

from tpx.ir.node import Node
from tpx.kernels.buffers import Buffers
from tpx.kernels.group import Group
from tpx.kernels.index import Index, flatten, variable
from tpx.kernels.scalars import Scalars
from tpx.kernels.stores import store, store_members


def fetch(group: Group, buffers: Buffers, node: Node) -> str:
    """Returns the element at the row-major position `at`."""
    code = Scalars(group.inputs, buffers)
    code.line(f"return {code.at_flat(node, variable('at', node.size))};")
    return code.text


def fetch_values(group: Group, buffers: Buffers, node: Node, indices: Sequence[Index]) -> str:
    """Fills `values` with these elements."""
    code = Scalars(group.inputs, buffers)
    for lane, index in enumerate(indices):
        code.line(f"values[{lane}] = {code.value(node, index)};")
    return code.text


def put(group: Group, buffers: Buffers) -> str:
    """Stores `value` at the row-major position `at` of the result."""
    code, node = Scalars(group.inputs, buffers), group.members[0]
    store(code, node, {variable("at", node.size): "value"})
    return code.text


def finish(group: Group, buffers: Buffers, indices: Sequence[Index]) -> str:
    """Takes `values` for these elements of the first member, and stores the outputs that follow from them."""
    code, node = Scalars(group.inputs, buffers), group.members[0]
    for lane, index in enumerate(indices):
        code.provide(node, flatten(index, node.shape), f"values[{lane}]")
    store_members(code, group, group.outputs, indices)
    return code.text
