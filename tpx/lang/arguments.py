"""Checking the arguments of instructions. A parameter's annotation says how its argument is read."""

from collections.abc import Callable, Sequence
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from tpx.dtypes import DType, Shape
from tpx.errors import ProgramError
from tpx.ir.node import Node, Number
from tpx.lang import limits
from tpx.lang.context import admit_items, current
from tpx.lang.operands import SEQUENCES, as_operand, as_tensor, check_shape
from tpx.lang.spelling import nearest
from tpx.lang.values import Value, expected, is_number, shown

type Reader = Callable[[Value], Value]
KNOWN_EARLY = "this must be known while compiling: use a plain number or a parameter such as `n: int`"


def as_int(value: Value) -> int:
    if type(value) in (int, bool):
        return int(value)
    hint = KNOWN_EARLY if isinstance(value, Node) else None
    raise expected("a whole number", value, "use // or int(...)" if isinstance(value, float) else hint)


def as_number(value: Value) -> Value:
    if not is_number(value):
        raise expected("a number", value, KNOWN_EARLY if isinstance(value, Node) else None)
    return value


def as_ints(value: Value) -> tuple[int, ...]:
    if not isinstance(value, SEQUENCES):
        return (as_int(value),)
    admit_items(len(value[: limits.ITEMS + 1]))
    current().spend(len(value) // 2)
    return tuple(map(as_int, value))


def as_shape(value: Value) -> Shape:
    shape = as_ints(value)
    if any(extent < 0 for extent in shape):
        raise ProgramError(f"an extent cannot be negative, and this is {shown(min(shape))}")
    return check_shape(shape)


def as_flag(value: Value) -> bool:
    if type(value) not in (int, bool):
        raise expected("True or False", value, KNOWN_EARLY if isinstance(value, Node) else None)
    return bool(value)


def as_dtype(value: Value) -> DType:
    if isinstance(value, DType):
        return value
    name = value if isinstance(value, str) else getattr(value, "name", "")
    name = {"int": "i32", "float": "f32"}.get(name, name)
    if name in DType.__members__:
        return DType[name]
    hint = "a shape is one argument, such as (2, 3)" if is_number(value) else None
    raise expected("one of the types f32, f16, i32, u8 and bool", value, hint)


def as_tensors(value: Value) -> list[Node | Number]:
    if not isinstance(value, list | tuple) or not value:
        raise expected("a list of one or more tensors", value, "write the tensors in brackets: [a, b]")
    current().spend(4 * len(value))
    return [as_operand(item) for item in value]


def _one_of(choices: Sequence[str], value: Value) -> Value:
    if not isinstance(value, str) or value not in choices:
        hint = nearest(value, choices) if isinstance(value, str) else None
        raise expected(f"one of {', '.join(map(repr, choices))}", value, hint)
    return value


type Ints = Annotated[tuple[int, ...], as_ints]  # one whole number or several
type Extents = Annotated[Shape, as_shape]
type Term = Annotated[Node | Number, as_operand]  # a tensor, or a number that stays plain
type Terms = Annotated[Sequence[Node | Number], as_tensors]

_READERS: dict[Any, Reader] = {Node: as_tensor, int: as_int, float: as_number, bool: as_flag, DType: as_dtype}


def reader_for(annotation: Any) -> Reader | None:
    """None where any value will do."""
    if isinstance(annotation, TypeAliasType):
        return reader_for(annotation.__value__)
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return parts[1]  # type: ignore[no-any-return]
    if origin is Literal:
        return partial(_one_of, parts)
    if origin in (Union, UnionType) and parts[1:] == (NoneType,) and (inner := reader_for(parts[0])):
        return lambda value: None if value is None else inner(value)
    return None if annotation is Any else _READERS[annotation]


def axis_of(x: Node, axis: int, added: int = 0) -> int:
    """`axis` counted from the front, in `x` with `added` more axes."""
    rank = x.ndim + added
    if not -rank <= axis < rank:
        raise ProgramError(f"axis {shown(axis)} is out of range for {shown(x)}")
    return axis % rank


def axes_of(x: Node, axes: Sequence[int] | None, added: int = 0) -> tuple[int, ...]:
    """None stands for all of them."""
    found = tuple(range(x.ndim)) if axes is None else tuple(axis_of(x, axis, added) for axis in axes)
    if len(set(found)) < len(found):
        raise ProgramError(f"an axis of {shown(x)} is named twice")
    return found


def need_rank(x: Node, least: int, layout: str, most: int = limits.RANK) -> None:
    if not least <= x.ndim <= most:
        raise expected(layout, x)
