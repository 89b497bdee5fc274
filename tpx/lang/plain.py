"""Operators, indexing and conversions of the values that exist only while compiling."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from tpx.dtypes import DType
from tpx.errors import ProgramError
from tpx.ir.node import Node, current_origin
from tpx.lang import limits, subscripts
from tpx.lang.arguments import KNOWN_EARLY, as_int
from tpx.lang.context import admit_bits, admit_items, current, weighed
from tpx.lang.registry import emit
from tpx.lang.spelling import nearest
from tpx.lang.trees import leaves
from tpx.lang.values import Value, WeightList, Weights, expected, is_number, present, shown

# An instruction's name -> the sign and the meaning of its operator on plain values.
OPERATORS: dict[str, tuple[str, Callable[..., Value]]] = {
    "add": ("+", operator.add), "sub": ("-", operator.sub), "mul": ("*", operator.mul),
    "div": ("/", operator.truediv), "floor_divide": ("//", operator.floordiv), "mod": ("%", operator.mod),
    "pow": ("**", operator.pow), "matmul": ("@", operator.matmul), "bitwise_and": ("&", operator.and_),
    "bitwise_or": ("|", operator.or_), "bitwise_xor": ("^", operator.xor),
    "left_shift": ("<<", operator.lshift), "right_shift": (">>", operator.rshift),
    "equal": ("==", operator.eq), "not_equal": ("!=", operator.ne), "less": ("<", operator.lt),
    "less_equal": ("<=", operator.le), "greater": (">", operator.gt), "greater_equal": (">=", operator.ge),
}  # fmt: skip
COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})
_TEXTS_AND_LISTS = (str, list, tuple)


def operate(name: str, a: Value, b: Value) -> Value:
    """Python's operator, refused before it makes anything too large."""
    sign, function = OPERATORS[name]
    try:
        if not (is_number(a) and is_number(b)):
            _admit_operands(name, a, b)
        elif name in ("pow", "left_shift") and isinstance(a, int) and isinstance(b, int) and b > 0:
            admit_bits((abs(a).bit_length() - 1) * b if name == "pow" else b if a else 0)
        result = function(a, b)
    except TypeError:
        raise ProgramError(f"cannot apply {sign} to {shown(a)} and {shown(b)}") from None
    except ZeroDivisionError:
        raise ProgramError("division by zero", hint="for an infinity, write inf") from None
    except (OverflowError, ValueError):
        raise ProgramError(f"{shown(a)} {sign} {shown(b)} is out of range") from None
    if type(result) is int and result.bit_length() > 64:
        admit_bits(result.bit_length())
        current().spend(result.bit_length() >> 8)
    return math.nan if type(result) is complex else result


def _admit_operands(name: str, a: Value, b: Value) -> None:
    if name in COMPARISONS:
        comparable(a), comparable(b)
    elif name == "add" and isinstance(a, _TEXTS_AND_LISTS) and isinstance(b, _TEXTS_AND_LISTS):
        admit_items(len(a) + len(b))
    elif name == "bitwise_or" and isinstance(a, dict) and isinstance(b, dict):
        current().spend(len(a) + len(b))
    elif name == "mul" and type(a) in (int, bool) and isinstance(b, _TEXTS_AND_LISTS):
        admit_items(a * len(b))
    elif name == "mul" and type(b) in (int, bool) and isinstance(a, _TEXTS_AND_LISTS):
        admit_items(len(a) * b)
    else:
        raise TypeError


def comparable(value: Value) -> Value:
    if any(isinstance(leaf, Node) for leaf in leaves(weighed(value))):
        raise ProgramError("tensors cannot be compared while compiling", hint="compare them one by one")
    return value


def is_true(value: Value) -> bool:
    if isinstance(value, Node):
        raise ProgramError(
            f"a condition must be known while compiling, and this is the tensor {shown(value)}",
            hint="choose with where(condition, a, b), combine with & | ~, or end a repeat with stop_if",
        )
    return bool(present(value))


def iterate(value: Value) -> Iterable[Value]:
    if isinstance(value, Node) and value.ndim:
        return _rows(value)
    if isinstance(value, dict):
        return list_of(iter(value))
    if isinstance(value, list | tuple):
        return map(present, value)
    if isinstance(value, range) and abs(value.start) + abs(value.stop) > 2**256:
        return map(weighed, value)  # each item takes memory
    if isinstance(value, range | str):
        return value
    raise expected("something to go through, such as a list or a range", value)


def _rows(x: Node) -> Iterator[Node]:
    for row in range(x.shape[0]):
        yield emit("index", current_origin().span, lambda: subscripts.read(x, row))  # noqa: B023 (called at once)


def list_of(items: Iterable[Value]) -> list[Value]:
    made = list(islice(items, limits.ITEMS + 1))
    admit_items(len(made))
    current().spend(len(made) // 4)
    return made


def as_key(key: Value) -> Value:
    if not all(is_number(part) or isinstance(part, str | DType | None) for part in leaves(weighed(key))):
        raise expected("a string or a number as a key", key)
    try:
        hash(key)
    except TypeError:
        raise expected("a string or a number as a key", key) from None
    return key


def position(items: Sequence[Value], key: Value) -> int | slice:
    if isinstance(key, Node):
        hint = "make it one tensor with stack(...) or tensor(...), or loop with range"
        raise ProgramError(f"{shown(items)} cannot be indexed by the tensor {shown(key)}", hint=hint)
    if isinstance(key, slice):
        parts = [None if part is None else as_int(part) for part in (key.start, key.stop, key.step)]
        if parts[2] == 0:
            raise ProgramError("the step of a slice cannot be 0")
        return slice(*parts)
    if not -len_(items) <= as_int(key) < len_(items):
        raise ProgramError(f"index {shown(key)} is out of range for {shown(items)}")
    return int(key)


def item(container: Value, key: Value) -> Value:
    if isinstance(container, dict):
        if as_key(key) not in container and not isinstance(container, Weights):
            raise ProgramError(
                f"the dict has no key {shown(key)}", hint=nearest(str(key), map(str, container))
            )
        return container[key]
    if not isinstance(container, list | tuple | str | range):
        raise ProgramError(f"{shown(container)} cannot be indexed")
    if isinstance(container, WeightList) and type(key) is int and key >= len(container):
        raise container.absent(key).error()
    found: Value = container[position(container, key)]
    if isinstance(key, slice) and not isinstance(found, range):
        admit_items(len(found))
    return present(found)


def set_item(container: Value, key: Value, value: Value) -> None:
    if isinstance(container, dict):
        container[as_key(key)] = value
    elif not isinstance(container, list):
        raise ProgramError(
            f"cannot assign to an item of {shown(container)}", hint="use a list, dict or tensor"
        )
    elif isinstance(key, slice):
        items = list_(value)
        admit_items(len(container) + len(items))
        try:
            container[position(container, key)] = items
        except ValueError as error:
            raise ProgramError(str(error)) from None
    else:
        container[position(container, key)] = value


def contains(container: Value, value: Value) -> bool:
    if isinstance(container, dict):
        return as_key(value) in container
    if isinstance(container, str) and isinstance(value, str):
        return value in weighed(container)
    if isinstance(container, range) and type(value) is int:
        return value in container
    return comparable(value) in comparable(list_(container))


def formatted(value: Value, conversion: str = "", specification: str = "") -> str:
    for digits in re.findall(r"\d+", specification):
        admit_items(int(digits[:20]))
    if isinstance(weighed(value), Node | DType):
        value = shown(value) if isinstance(value, Node) else value.name
    try:
        text = format(repr(value) if conversion in ("r", "a") else value, specification)
    except (TypeError, ValueError, OverflowError):
        raise ProgramError(f"cannot format {shown(value)} as {shown(specification)}") from None
    admit_items(len(text))
    return text


def len_(items: Value) -> int:
    """The number of items, or the first extent of a tensor."""
    if isinstance(items, Node) and items.ndim:
        return items.shape[0]
    if isinstance(items, range):
        return (items[-1] - items[0]) // items.step + 1 if items else 0
    if not isinstance(items, list | tuple | dict | str):
        raise expected("something with a length", items)
    return len(items)


def list_(items: Value = ()) -> list[Value]:
    """The items as a new list."""
    return list_of(iterate(items))


def _plain_number(kind: type, value: Value, tensor_type: str) -> Value:
    if isinstance(value, Node):
        raise expected("a plain value", value, f"convert a tensor with {tensor_type}(x); {KNOWN_EARLY}")
    try:
        return kind(weighed(value))
    except (TypeError, ValueError, OverflowError):
        raise ProgramError(f"cannot convert {shown(value)}") from None


def int_(value: Value) -> int:
    """A plain number or a string as a plain integer."""
    number: int = _plain_number(int, value, "i32")
    admit_bits(number.bit_length())
    return number


def float_(value: Value) -> Value:
    """A plain number or a string as a plain float."""
    return _plain_number(float, value, "f32")


def extend(items: Value, more: Value) -> None:
    added = list_(more)
    if len(items) + len(added) > limits.ITEMS:
        admit_items(len(items) + len(added))
    items += added
