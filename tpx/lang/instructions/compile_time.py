"""Functions and methods of the values that exist only while compiling. Most are Python's."""

from collections.abc import Callable

from tpx.errors import ProgramError
from tpx.lang import limits
from tpx.lang.arguments import as_int
from tpx.lang.context import admit_items, current
from tpx.lang.plain import (
    as_key,
    comparable,
    extend,
    float_,
    formatted,
    int_,
    iterate,
    len_,
    list_,
    list_of,
    position,
)
from tpx.lang.registry import Instruction, instruction
from tpx.lang.trees import leaves, map_leaves
from tpx.lang.values import Value, shown

GROUP = "compile time"
_builtin = instruction(GROUP, emits=False)

_builtin(len_)


@_builtin
def range_(*bounds: int) -> range:
    """Whole numbers, as in Python. A loop over them is unrolled."""
    if not 1 <= len(bounds) <= 3 or bounds[2:] == (0,):
        raise ProgramError("expected (stop), (start, stop) or (start, stop, step), with a step other than 0")
    return range(*bounds)


@_builtin
def zip_(*sequences: Value, strict: bool = False) -> list[Value]:
    """Tuples of the sequences' items, side by side."""
    lengths = [len_(sequence) for sequence in sequences]
    if strict and len(set(lengths)) > 1:
        raise ProgramError(f"the lengths differ: {shown(min(lengths))} and {shown(max(lengths))}")
    admit_items(min(lengths, default=0))
    current().spend(min(lengths, default=0) * len(sequences) // 2)
    return list(zip(*map(iterate, sequences), strict=False))


@_builtin
def enumerate_(items: Value, start: int = 0) -> list[Value]:
    """Pairs of a count and an item."""
    return zip_(range(start, start + len_(items)), items)


@_builtin
def reversed_(items: Value) -> Value:
    """The items from last to first."""
    return items[::-1] if isinstance(items, range) else list_(items)[::-1]


@_builtin
def sorted_(items: Value, *, reverse: bool = False) -> list[Value]:
    """A sorted list of plain values."""
    try:
        return sorted(comparable(list_(items)), reverse=reverse)
    except TypeError:
        raise ProgramError("these items cannot be put in order") from None


_builtin(list_)


@_builtin
def tuple_(items: Value = ()) -> tuple[Value, ...]:
    """The items as a tuple."""
    return tuple(list_(items))


@_builtin
def dict_(pairs: Value = (), /, **entries: Value) -> dict[Value, Value]:
    """A new dict, from another, from pairs, or from keywords."""
    rows = [list_(pair) for pair in list_of(pairs.items() if isinstance(pairs, dict) else iterate(pairs))]
    if any(len(row) != 2 for row in rows):
        raise ProgramError("expected pairs of a key and a value")
    return {as_key(key): value for key, value in rows} | entries


_builtin(int_)
_builtin(float_)


@_builtin
def str_(value: Value) -> str:
    """A value as text. For a tensor, its type and shape."""
    return formatted(value)


@_builtin
def tree_map(function: Value, tree: Value, /, *others: Value) -> Value:
    """Lists, tuples and dicts nested as in `tree`, with `function(leaf, *those of others)` for each leaf."""
    return map_leaves(function, tree, *others)


@_builtin
def tree_leaves(tree: Value) -> list[Value]:
    """What a nesting of lists, tuples and dicts holds, in the order of `output`."""
    return leaves(tree)


def _append(items: Value, value: Value) -> None:
    if len(items) >= limits.ITEMS:
        admit_items(len(items) + 1)
    items.append(value)


def _pop(items: Value, index: int = -1) -> Value:
    admit_items(0 if index == -1 else len(items) // 8)
    return items.pop(as_int(position(items, index)))


def _items(table: Value) -> list[Value]:
    return list_of(table.items())


def _keys(table: Value) -> list[Value]:
    return list_(table)


def _values(table: Value) -> list[Value]:
    return list_of(table.values())


def _get(table: Value, key: Value, default: Value = None) -> Value:
    return table.get(as_key(key), default)


def _methods(*functions: Callable[..., Value]) -> dict[str, Instruction]:
    named = {function.__name__.lstrip("_"): function for function in functions}
    return {name: Instruction(name, GROUP, function, "", emits=False) for name, function in named.items()}


LIST_METHODS = _methods(_append, extend, _pop)
DICT_METHODS = _methods(_items, _keys, _values, _get)
