"""Lists, tuples and dicts of tensors, nested to any depth."""

from collections.abc import Callable

from tpx.errors import ProgramError
from tpx.lang.context import admit_depth, current
from tpx.lang.values import Absent, Value, Weights, shown

CONTAINERS = (list, tuple, dict)


def map_named(
    function: Callable[..., Value], name: str, tree: Value, *others: Value, depth: int = 0
) -> Value:
    """`tree` with `function(dotted name, leaf, *the others' leaves)` for each leaf."""
    current().spend(1)
    admit_depth(depth)
    if isinstance(tree, Absent):
        return tree  # a gap in a list of weights
    for other in others:
        _check_alike(name, tree, other)
    if not isinstance(tree, CONTAINERS):
        return function(name, tree, *others)
    mapped = Weights(tree.prefix) if isinstance(tree, Weights) else {}
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        parts = [other[key] for other in others]
        mapped[key] = map_named(function, f"{name}.{key}", tree[key], *parts, depth=depth + 1)
    if isinstance(tree, dict):
        return mapped
    return list(mapped.values()) if isinstance(tree, list) else tuple(mapped.values())


def map_leaves(function: Callable[..., Value], tree: Value, *others: Value) -> Value:
    return map_named(lambda _, *parts: function(*parts), "the value", tree, *others)


def named_leaves(name: str, tree: Value) -> list[tuple[str, Value]]:
    found: list[tuple[str, Value]] = []
    map_named(lambda *pair: found.append(pair), name, tree)
    return found


def leaves(tree: Value) -> list[Value]:
    return [leaf for _, leaf in named_leaves("", tree)]


def _check_alike(name: str, tree: Value, other: Value) -> None:
    """Lists and tuples are alike, since a saved tuple comes back as a list."""
    if isinstance(tree, dict) and isinstance(other, dict):
        if odd := tree.keys() ^ other.keys():
            raise ProgramError(f"the structure of {name} differs in the key {min(map(shown, odd))}")
    elif isinstance(tree, CONTAINERS) or isinstance(other, CONTAINERS):
        sequences = isinstance(tree, list | tuple) and isinstance(other, list | tuple)
        if not sequences or len(tree) != len(other):
            raise ProgramError(f"the structure of {name} differs: {shown(tree)}, and then {shown(other)}")
