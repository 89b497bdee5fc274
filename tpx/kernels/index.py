"""Integer expressions with known ranges. They simplify as they are built, so equal ones compare equal."""

from __future__ import annotations

import functools
import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tpx.dtypes import Shape

LONGEST_TEXT = 200


class Atom(NamedTuple):
    """A variable (`operand` is None), or the quotient or remainder of a non-negative operand."""

    text: str  # identifies it
    low: int
    high: int
    operand: Expr | None = None
    divisor: int = 1
    is_remainder: bool = False


class Expr:
    """A sum of multiples of atoms, and a constant."""

    __slots__ = ("constant", "high", "low", "terms", "text")

    def __init__(self, terms: Iterable[tuple[Atom, int]] = (), constant: int = 0) -> None:
        self.terms = tuple(sorted((term for term in terms if term[1]), key=lambda t: (-t[1], t[0].text)))
        self.constant = constant
        self.low = self.high = constant
        for atom, factor in self.terms:
            self.low += factor * (atom.low if factor > 0 else atom.high)
            self.high += factor * (atom.high if factor > 0 else atom.low)
        self.text = "+".join([f"{factor}*{atom.text}" for atom, factor in self.terms] + [str(constant)])

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.text == other.text

    def __add__(self, other: Expr | int) -> Expr:
        if isinstance(other, int):
            return _affine(self, 1, other) if other else self
        return _sum(self, other)

    def __sub__(self, other: Expr | int) -> Expr:
        return self + other * -1

    def __mul__(self, scale: int) -> Expr:
        return self if scale == 1 else _affine(self, scale, 0)

    def __floordiv__(self, divisor: int) -> Expr:
        return _divide(self, divisor)[0]

    def __mod__(self, divisor: int) -> Expr:
        return _divide(self, divisor)[1]

    def at(self, values: Mapping[str, int]) -> int:
        """The value for these variables, by their text; the others count as 0."""
        return self._at(dict(values))

    def _at(self, known: dict[str, int]) -> int:
        for atom, _ in self.terms:
            if atom.operand is not None and atom.text not in known:
                known[atom.text] = divmod(atom.operand._at(known), atom.divisor)[atom.is_remainder]
        return self.constant + sum(factor * known.get(atom.text, 0) for atom, factor in self.terms)

    def step(self, variable: Expr, to: int = 1) -> int:
        """How far the value moves when a variable goes from 0 `to` some number."""
        return abs(self.at({atom.text: to for atom, _ in variable.terms}) - self.at({}))


type Index = tuple[Expr, ...]
ZERO = Expr()


class Within(NamedTuple):
    """The condition `0 <= value < extent`."""

    value: Expr
    extent: int

    @property
    def always(self) -> bool:
        return self.value.low >= 0 and self.value.high < self.extent

    @property
    def never(self) -> bool:
        return self.value.high < 0 or self.value.low >= self.extent


def variable(name: str, extent: int) -> Expr:
    """A GLSL int that runs from 0 to `extent - 1`."""
    return Expr([(Atom(f"{name}<{extent}", 0, extent - 1), 1)]) if extent > 1 else ZERO


def flatten(index: Sequence[Expr], shape: Shape) -> Expr:
    total, stride = ZERO, 1
    for position, extent in zip(reversed(index), reversed(shape), strict=True):
        if extent > 1:
            total, stride = total + position * stride, stride * extent
    return total


def unflatten(flat: Expr, shape: Shape) -> Index:
    index, left = [], math.prod(shape)
    for extent in reversed(shape):
        left //= extent
        index.append(ZERO if extent == 1 else flat if left == 1 else flat % extent)
        flat = flat // extent
    return tuple(reversed(index))


def reshaped(index: Index, shape: Shape, new_shape: Shape) -> Index:
    """The same element's index in another shape. Only axes that are merged or split take part."""
    result: list[Expr] = []
    start = 0
    for end in range(1, len(shape) + 1):
        size, first = math.prod(shape[start:end]), len(result)
        for last in range(first, len(new_shape) + 1):
            if math.prod(new_shape[first:last]) == size:
                result += unflatten(flatten(index[start:end], shape[start:end]), new_shape[first:last])
                start = end
                break
    return (*result, *[ZERO] * (len(new_shape) - len(result)))


@functools.lru_cache(maxsize=1 << 16)
def _affine(x: Expr, scale: int, shift: int) -> Expr:
    return Expr(((atom, factor * scale) for atom, factor in x.terms), x.constant * scale + shift)


@functools.lru_cache(maxsize=1 << 16)
def _sum(a: Expr, b: Expr) -> Expr:
    factors = dict(a.terms)
    for atom, factor in b.terms:
        factors[atom] = factors.get(atom, 0) + factor
    total = Expr(factors.items(), a.constant + b.constant)
    # (x // d) * d + x % d is x again, which undoes a reshape that a load does not need.
    for atom, factor in total.terms:
        if atom.is_remainder and atom.operand is not None:
            whole = atom.operand // atom.divisor * (atom.divisor * factor)
            if whole.terms and all(factors.get(part) == share for part, share in whole.terms):
                rest = Expr(
                    set(total.terms) - {(atom, factor), *whole.terms}, total.constant - whole.constant
                )
                return rest + atom.operand * factor
    return total


def _split(x: Expr, divisor: int) -> tuple[Expr, Expr]:
    """`x` as `whole * divisor + rest`, where the least value of `rest` is in [0, divisor)."""
    whole = [(atom, factor // divisor) for atom, factor in x.terms if factor % divisor == 0]
    rest = Expr([(atom, factor) for atom, factor in x.terms if factor % divisor], x.constant)
    carried = rest.low // divisor
    return Expr(whole, carried), rest - carried * divisor


@functools.lru_cache(maxsize=1 << 16)
def _divide(x: Expr, divisor: int) -> tuple[Expr, Expr]:
    whole, rest = _split(x, divisor)
    if rest.high < divisor:
        return whole, rest
    quotient, remainder = _divide_rest(rest, divisor)
    return whole + quotient, remainder


def _divide_rest(x: Expr, divisor: int) -> tuple[Expr, Expr]:
    # Low digits that cannot carry stay outside: (4t + 1) // 12 is t // 3.
    for common in sorted({math.gcd(factor, divisor) for _, factor in x.terms} - {1}, reverse=True):
        upper, lower = _split(x, common)
        if lower.high < common:
            quotient, remainder = _divide(upper, divisor // common)
            return quotient, remainder * common + lower

    # Spelt out, the text would double with each reshape of a transposed tensor.
    name = x.text if len(x.text) <= LONGEST_TEXT else hashlib.sha256(x.text.encode()).hexdigest()
    quotient = Expr([(Atom(f"({name})/{divisor}", x.low // divisor, x.high // divisor, x, divisor), 1)])
    remainder = Expr([(Atom(f"({name})%{divisor}", 0, divisor - 1, x, divisor, True), 1)])
    (atom, factor), *others = x.terms
    if atom.operand is not None and factor == 1 and not others and not x.constant:
        if not atom.is_remainder:
            quotient = atom.operand // (atom.divisor * divisor)
        elif atom.divisor % divisor == 0:
            return atom.operand // divisor % (atom.divisor // divisor), atom.operand % divisor
    return quotient, remainder
