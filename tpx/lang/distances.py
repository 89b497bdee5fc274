"""The constant distance between two integer scalars, which gives `x[i * k : (i + 1) * k]` its shape."""

from collections.abc import Hashable

from tpx.ir.node import Node, Operand

# A sum of terms: each unknown's coefficient, and the constant under the key None.
type Linear = dict[Hashable, int]

_DEEPEST = 30


class _Algebra:
    def __init__(self) -> None:
        self._forms: dict[Node, Linear] = {}
        self._unknowns: dict[Hashable, int] = {}  # numbered, so that keys stay small

    def form(self, x: Operand, depth: int = 0) -> Linear:
        if not isinstance(x, Node):
            return {None: int(x)}
        if x not in self._forms:
            self._forms[x] = self._expand(x, depth + 1) if x.args and depth < _DEEPEST else self._leaf(x)
        return self._forms[x]

    def _leaf(self, x: Node) -> Linear:
        whole = x.op == "constant" and isinstance(x.attrs["value"], int) and not x.shape
        if whole:
            return {None: int(x.attrs["value"])}
        return self._unknown(x) if x.args else self._by_structure(x, [])

    def _expand(self, x: Node, depth: int) -> Linear:
        if x.op == "alias":
            return self.form(x.args[0], depth)
        parts = [self.form(arg, depth) for arg in x.args]
        if x.dtype.name == "i32" and not x.shape:
            if x.op in ("add", "sub"):
                return _combined(parts[0], parts[1], 1 if x.op == "add" else -1)
            if x.op == "neg":
                return _combined({}, parts[0], -1)
            for factor, other in (parts, parts[::-1]) if x.op == "mul" else ():
                if factor.keys() <= {None}:
                    return _combined({}, other, factor.get(None, 0))
        return self._by_structure(x, parts)

    def _by_structure(self, x: Node, parts: list[Linear]) -> Linear:
        """One unknown for every spelling of the same computation, such as `i % 4` written twice."""
        operands = tuple(frozenset(part.items()) for part in parts)
        return self._unknown((x.op, x.shape, x.dtype, tuple(x.attrs.items()), operands))

    def _unknown(self, key: Hashable) -> Linear:
        return {self._unknowns.setdefault(key, len(self._unknowns)): 1}


def _combined(a: Linear, b: Linear, factor: int) -> Linear:
    total = {key: a.get(key, 0) + factor * b.get(key, 0) for key in a.keys() | b.keys()}
    return {key: coefficient for key, coefficient in total.items() if coefficient}


def distance(start: Operand, stop: Operand) -> int | None:
    """`stop - start`, if that is the same for all data."""
    algebra = _Algebra()
    difference = _combined(algebra.form(stop), algebra.form(start), -1)
    return difference.get(None, 0) if difference.keys() <= {None} else None
