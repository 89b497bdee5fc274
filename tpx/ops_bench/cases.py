"""Spreads the table's expressions over sizes, layouts and axes, and writes each case as a program."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tpx.errors import UsageError
from tpx.ops_bench.table import OPERANDS, SIZES, WITH_GRADIENT, WITHOUT_GRADIENT, Extents
from tpx.values import name_hint

AXES = (0, 1, 2)


def _words(text: str) -> list[str]:
    return re.findall(r"[\w=]+", text)


class Case(NamedTuple):
    expression: str
    size: str
    axis: int
    transposed: bool  # the first operand lies in memory with its last two axes exchanged
    gradient: bool  # the result and its gradients are computed
    extents: Extents

    @property
    def name(self) -> str:
        expression = self.expression.replace("=axis", f"={self.axis}")
        return f"{'grad ' * self.gradient}{expression} {self.size}{' transposed' * self.transposed}"

    @property
    def operands(self) -> list[str]:
        return [word for word in dict.fromkeys(_words(self.expression)) if word in OPERANDS]

    @property
    def learnt(self) -> list[str]:
        return [name for name in self.operands if OPERANDS[name].learnt and OPERANDS[name].dtype == "f32"]

    @property
    def declarations(self) -> str:
        """Every input has a default, so that it is made on the device."""
        lines = [f"{', '.join(Extents._fields)}, axis = {', '.join(map(str, self.extents))}, {self.axis}"]
        for name in self.operands:
            shape, dtype, value, _ = OPERANDS[name]
            stored, turned = name, self.transposed and name == self.operands[0]
            if turned:
                *others, down, across = shape.split(", ")
                stored, shape = f"{name}_stored", ", ".join([*others, across, down])
            lines.append(f"{stored}: {dtype}[{shape}] = {value.format(f'({shape},)')}")
            lines += [f"{name} = swapaxes({stored}, -1, -2)"] * turned
        return "\n".join(lines)

    @property
    def text(self) -> str:
        lines = [self.declarations, f"result = {self.expression}", "output(result)"]
        if self.gradient:
            lines.append("dy: f32[result.size] = randn(result.size)")
            lines.append(f"output(d=grad(sum(flatten(result) * dy), [{', '.join(self.learnt)}]))")
        return "\n".join(lines)


def _shrunk(size: str, divisor: int) -> Extents:
    pairs = zip(SIZES[size], SIZES["small"], strict=True)
    return Extents(*(max(extent // divisor, min(extent, least)) | (size == "odd") for extent, least in pairs))


def _variants(expression: str, gradient: bool, divisor: int) -> Iterator[Case]:
    for size in SIZES:
        for axis in AXES if "=axis" in expression and size != "small" else AXES[-1:]:
            case = Case(expression, size, axis, False, gradient, _shrunk(size, divisor))
            # Gradients double the table, so they are left out where they would tell least.
            if not gradient or size != "large":
                yield case
    if not gradient and case.operands and ", " in OPERANDS[case.operands[0]].shape:
        yield case._replace(size="large", transposed=True, extents=_shrunk("large", divisor))


def cases(only: Sequence[str] = (), divisor: int = 1) -> list[Case]:
    """Those whose name has all the words of one of `only`. `divisor` shrinks the large extents."""
    kinds = [(expression, gradient) for expression in WITH_GRADIENT for gradient in (False, True)]
    kinds += [(expression, False) for expression in WITHOUT_GRADIENT]
    every = {case: set(_words(case.name)) for kind in kinds for case in _variants(*kind, divisor)}
    for wanted in only:
        if not any(words.issuperset(_words(wanted)) for words in every.values()):
            hint = name_hint(wanted, sorted(set().union(*every.values())), "words")
            raise UsageError(f"no case matches '{wanted}'", hint=hint)
    return [case for case, words in every.items() if any(words.issuperset(_words(w)) for w in only or [""])]
