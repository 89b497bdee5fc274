"""Turning a program's values into tensors, and the rules by which types mix."""

import math
from collections.abc import Sequence

import numpy as np

from tpx.dtypes import BOOL, F16, F32, FLOATS, I32, U8, DType, Shape, describe
from tpx.errors import DeviceError, ProgramError
from tpx.ir.movement import concat, reshape
from tpx.ir.node import Node, Number, Operand, apply, cast, constant
from tpx.ir.sources import literal
from tpx.lang import limits
from tpx.lang.context import admit_items, current
from tpx.lang.values import Value, expected, is_number, shown

RANGES = {
    BOOL: (0, 1),
    U8: (0, 255),
    I32: (-(2**31), 2**31 - 1),
    F16: (-65504, 65504),
    F32: (-(2**128 - 2**104), 2**128 - 2**104),
}
_NUMBER_TYPES = {bool: BOOL, int: I32, float: F32}
SEQUENCES = (list, tuple, range)


def check_shape(shape: Shape, dtype: DType = F32) -> Shape:
    if len(shape) > limits.RANK:
        raise ProgramError(f"a tensor has at most {limits.RANK} axes, and this would have {len(shape)}")
    if max((math.prod(shape), *shape)) > limits.LARGEST_I32:
        raise DeviceError(
            f"{describe(dtype, shape)[:200]} is too large: a tensor has fewer than 2**31 elements"
        )
    return shape


def fits(number: Number, dtype: DType) -> bool:
    return isinstance(number, float) or RANGES[dtype][0] <= number <= RANGES[dtype][1]


def scalar(number: Number, dtype: DType) -> Node:
    """A number as a tensor of a type that it must fit."""
    if not fits(number, dtype):
        wider = "i32" if dtype < I32 and fits(number, I32) else "f32"
        raise ProgramError(
            f"{shown(number)} does not fit {dtype.name}", hint=f"convert with {wider}(...) first"
        )
    if isinstance(number, float) and dtype not in FLOATS:
        return converted(number, dtype)
    return constant(number if dtype not in FLOATS else float(number), dtype)


def _converted_numbers(numbers: Sequence[Number], dtype: DType) -> Value:
    if dtype == BOOL:
        return np.array([bool(number) for number in numbers], bool)
    huge = 2**200  # beyond every type, and within float64
    array = np.array([n if -huge < n < huge or n != n else huge if n > 0 else -huge for n in numbers], float)
    if dtype not in FLOATS:
        array = np.clip(np.nan_to_num(array), *RANGES[dtype])
    with np.errstate(over="ignore"):
        return array.astype(dtype.numpy)


def converted(value: Value, dtype: DType) -> Node:
    """An explicit conversion: toward zero and saturating, where the result is an integer."""
    if is_number(value):
        return constant(_converted_numbers([value], dtype).item(), dtype)
    return cast(
        from_nested(value, dtype, saturate=True) if isinstance(value, SEQUENCES) else as_tensor(value), dtype
    )


def stored(value: Value, dtype: DType) -> Node:
    """`value` on its way into a tensor of `dtype`."""
    if isinstance(value, SEQUENCES):
        return from_nested(value, dtype)
    return scalar(value, dtype) if type(value) is int and dtype != BOOL else converted(value, dtype)


def from_nested(value: Value, dtype: DType | None = None, saturate: bool = False) -> Node:
    """A tensor from nested lists of numbers or tensors."""
    shape: Shape = ()
    items = [value]
    while items and all(isinstance(item, SEQUENCES) for item in items):
        lengths = {len(item[: limits.ITEMS + 1]) for item in items}
        if len(lengths) > 1:
            raise ProgramError(f"the rows of this list differ in length: {min(lengths)} and {max(lengths)}")
        shape = check_shape((*shape, *lengths))
        admit_items(math.prod(shape))
        items = [part for item in items for part in item]
    current().spend(len(items) // 2)
    kinds = set(map(type, items))
    if kinds <= _NUMBER_TYPES.keys():
        dtype = dtype or max((_NUMBER_TYPES[kind] for kind in kinds), default=F32)
        if int in kinds and dtype != BOOL and not saturate:
            scalar(min(items), dtype), scalar(max(items), dtype)  # these refuse an int that does not fit
        array = _converted_numbers(items, dtype).reshape(shape)
        return literal(array, dtype) if array.size else constant(0, dtype, shape)
    if not any(isinstance(item, Node) for item in items):
        odd = next(item for item in items if not is_number(item))
        raise expected("numbers nested to the same depth", odd)
    current().count_instructions(len(items))
    parts = [converted(item, dtype) for item in items] if dtype else promoted(*map(as_operand, items))
    if odd := next((part for part in parts if part.shape != parts[0].shape), None):
        raise ProgramError(f"the items of this list differ in shape: {shown(parts[0])} and {shown(odd)}")
    return reshape(concat([reshape(part, (1, *part.shape)) for part in parts], 0), shape + parts[0].shape)


def as_tensor(value: Value) -> Node:
    if isinstance(value, Node):
        return value
    if is_number(value):
        return scalar(value, _NUMBER_TYPES[type(value)])
    if isinstance(value, SEQUENCES):
        return from_nested(value)
    raise expected("a tensor", value)


def as_operand(value: Value) -> Operand:
    """A tensor, or a number that will take its type from the other operands."""
    return value if isinstance(value, Node) or is_number(value) else as_tensor(value)


def common_type(*operands: Operand) -> DType:
    dtype = max([x.dtype for x in operands if isinstance(x, Node)], default=BOOL)
    for x in operands:
        if type(x) is float and dtype not in FLOATS:
            dtype = F32
        elif type(x) is int and dtype == BOOL:
            dtype = I32
    return dtype


def real_type(*operands: Operand) -> DType:
    dtype = common_type(*operands)
    return dtype if dtype in FLOATS else F32


def with_type(dtype: DType, *operands: Operand) -> list[Node]:
    return [cast(x, dtype) if isinstance(x, Node) else scalar(x, dtype) for x in operands]


def promoted(*operands: Operand) -> list[Node]:
    return with_type(common_type(*operands), *operands)


def accumulator(dtype: DType) -> DType:
    """The type in which sums of `dtype` are made."""
    return F32 if dtype in FLOATS else I32


def from_accumulator(x: Node, dtype: DType) -> Node:
    """Sums of bytes wrap, where a conversion would saturate."""
    return cast(x & 255 if dtype == U8 else x, dtype)


def truth(x: Node) -> Node:
    return x if x.dtype == BOOL else apply("not_equal", x, 0)


def as_index(x: Node) -> Node:
    if x.dtype not in (U8, I32):
        raise expected("an index of integers", x, "convert it with i32(...)")
    return cast(x, I32)
