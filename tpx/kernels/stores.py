"""Writes the GLSL that stores elements, as few and as wide accesses as their addresses allow."""

from collections.abc import Mapping, Sequence

from tpx.ir.node import Node
from tpx.kernels.buffers import WORDS, Home
from tpx.kernels.group import Group
from tpx.kernels.index import Expr, Index, flatten
from tpx.kernels.scalars import Scalars


def compute_members(
    code: Scalars, group: Group, nodes: Sequence[Node], indices: Sequence[Index]
) -> dict[Node, dict[Expr, str]]:
    """The values of members at these indices of the group's shape, by row-major position."""
    for node in nodes:
        code.foresee(node, [group.index_of(node, index) for index in indices])
    return {
        node: {
            flatten(index, group.shape): code.value(node, group.index_of(node, index)) for index in indices
        }
        for node in nodes
    }


def store_members(code: Scalars, group: Group, nodes: Sequence[Node], indices: Sequence[Index]) -> None:
    # Every load comes before the first store, since an output may overwrite an input.
    for node, values in compute_members(code, group, nodes, indices).items():
        store(code, node, values)


def store(code: Scalars, node: Node, values: Mapping[Expr, str]) -> None:
    assert code.buffers
    for home in code.buffers.homes(node):
        _store_in(code, home, node, {flat - home.first: value for flat, value in values.items()})


def _store_in(code: Scalars, home: Home, node: Node, left: dict[Expr, str]) -> None:
    packed = 4 // node.itemsize
    for count in home.counts:
        span = count * packed
        for flat in list(left):
            run = [flat + lane for lane in range(span)]
            if (flat % span).high == 0 and all(position in left for position in run):
                items = [left.pop(position) for position in run]
                words = ", ".join(_word(items[i : i + packed], node.storage) for i in range(0, span, packed))
                vector = words if count == 1 else f"{WORDS[count]}({words})"
                code.line(home.change(WORDS[count], code.place(flat // span), f"{{}} = {vector};"))
    for flat, value in left.items():
        _store_part_of_word(code, home, node, flat, value)


def _word(items: Sequence[str], storage: str) -> str:
    if storage == "f32":
        return f"floatBitsToUint({items[0]})"
    if storage == "i32":
        return f"uint({items[0]})"
    if storage == "f16":
        return f"packHalf2x16(vec2({', '.join([*items, '0.0'][:2])}))"
    if storage == "bf16":  # rounding has cleared their lower halves
        return " | ".join(f"floatBitsToUint({item}) >> {16 - 16 * i}" for i, item in enumerate(items))
    return " | ".join(f"uint({item}) << {8 * i}" for i, item in enumerate(items))


def _store_part_of_word(code: Scalars, home: Home, node: Node, flat: Expr, value: str) -> None:
    assert code.buffers
    target, bits, alone = code.buffers.target, 8 * node.itemsize, _word([value], node.storage)
    if target.storage16 if bits == 16 else target.storage8:
        code.line(home.change(f"uint{bits}_t", code.place(flat), f"{{}} = uint{bits}_t({alone});"))
    else:
        # The rest of the word belongs to other threads.
        word = code.place(flat // (32 // bits))
        shift = code.integer(flat % (32 // bits) * bits)
        code.line(home.change("uint", word, f"atomicAnd({{}}, ~({(1 << bits) - 1}u << ({shift})));"))
        code.line(home.change("uint", word, f"atomicOr({{}}, ({alone}) << ({shift}));"))
