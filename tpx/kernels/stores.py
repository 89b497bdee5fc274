"""Writes the GLSL that stores elements, as few and as wide accesses as their addresses allow."""

from collections.abc import Mapping, Sequence

from tpx.dtypes import F16, F32, I32, DType
from tpx.ir.node import Node
from tpx.kernels.buffers import WORDS
from tpx.kernels.group import Group
from tpx.kernels.index import Expr, Index, flatten
from tpx.kernels.scalars import Scalars


def compute_members(
    code: Scalars, group: Group, nodes: Sequence[Node], indices: Sequence[Index]
) -> dict[Node, dict[Expr, str]]:
    """The values of members at these indices of the group's shape, by row-major position."""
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
    left, packed = dict(values), 4 // node.dtype.itemsize
    for count in (4, 2, 1):
        span = count * packed
        for flat in list(left):
            run = [flat + lane for lane in range(span)]
            if (flat % span).high == 0 and all(position in left for position in run):
                items = [left.pop(position) for position in run]
                words = ", ".join(_word(items[i : i + packed], node.dtype) for i in range(0, span, packed))
                place = code.buffers.element(node, WORDS[count], code.integer(flat // span))
                code.line(f"{place} = {words if count == 1 else f'{WORDS[count]}({words})'};")
    for flat, value in left.items():
        _store_part_of_word(code, node, flat, value)


def _word(items: Sequence[str], dtype: DType) -> str:
    if dtype == F32:
        return f"floatBitsToUint({items[0]})"
    if dtype == I32:
        return f"uint({items[0]})"
    if dtype == F16:
        return f"packHalf2x16(vec2({', '.join([*items, '0.0'][:2])}))"
    return " | ".join(f"uint({item}) << {8 * i}" for i, item in enumerate(items))


def _store_part_of_word(code: Scalars, node: Node, flat: Expr, value: str) -> None:
    assert code.buffers
    buffers, bits = code.buffers, 8 * node.dtype.itemsize
    if node.dtype == F16 and buffers.target.storage16:
        code.line(f"{buffers.element(node, 'float16_t', code.integer(flat))} = float16_t({value});")
    elif node.dtype != F16 and buffers.target.storage8:
        code.line(f"{buffers.element(node, 'uint8_t', code.integer(flat))} = uint8_t(uint({value}));")
    else:
        # The rest of the word belongs to other threads.
        word = buffers.element(node, "uint", code.integer(flat // (32 // bits)))
        shift = code.integer(flat % (32 // bits) * bits)
        code.line(f"atomicAnd({word}, ~({(1 << bits) - 1}u << ({shift})));")
        code.line(f"atomicOr({word}, ({_word([value], node.dtype)}) << ({shift}));")
