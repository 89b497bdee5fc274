"""Arithmetic, comparisons and logic, element by element."""

import math
from collections.abc import Callable

from tpx.dtypes import BOOL, F16, F32, FLOATS, I32, DType
from tpx.errors import ProgramError
from tpx.ir import node
from tpx.ir.node import Node, Operand, apply, cast
from tpx.lang import plain
from tpx.lang.arguments import Term
from tpx.lang.operands import as_tensor, common_type, converted, fits, promoted, real_type, truth, with_type
from tpx.lang.registry import instruction
from tpx.lang.values import Value, expected, shown

type Binary = Callable[[Operand, Operand], Value]


def all_plain(*operands: Value) -> bool:
    return not any(isinstance(x, Node) for x in operands)


def _operator(group: str, name: str, doc: str, build: Callable[[Operand, Operand], Node]) -> Binary:
    @instruction(group, name, f"`a {plain.OPERATORS[name][0]} b`. {doc}")
    def function(a: Term, b: Term) -> Value:
        return build(a, b) if isinstance(a, Node) or isinstance(b, Node) else plain.operate(name, a, b)

    return function


def _in_common_type(op: str, least: DType = BOOL) -> Callable[[Operand, Operand], Node]:
    """With `least=I32`, two bools count as integers."""

    def build(a: Operand, b: Operand) -> Node:
        dtype = common_type(a, b)
        return apply(op, *with_type(least if dtype == BOOL else dtype, a, b))

    return build


def _subtract(a: Operand, b: Operand) -> Node:
    if common_type(a, b) == BOOL:
        raise ProgramError("cannot subtract bools", hint="use ^, or convert with i32(...)")
    return apply("sub", *promoted(a, b))


def _divide(a: Operand, b: Operand) -> Node:
    dtype = real_type(a, b)
    if all(isinstance(x, Node) or fits(x, dtype) for x in (a, b)):
        return apply("div", *with_type(dtype, a, b))
    return cast(converted(a, F32) / converted(b, F32), dtype)


def _power(a: Operand, b: Operand) -> Node:
    if type(b) is int and b < 0 and common_type(a, b) not in FLOATS:
        raise ProgramError(
            f"the integers {shown(a)} have no negative powers", hint=f"write the power as {b}.0"
        )
    return _in_common_type("pow", I32)(a, b)


def _on_integers(op: str, least: DType = BOOL) -> Callable[[Operand, Operand], Node]:
    def build(a: Operand, b: Operand) -> Node:
        if common_type(a, b) in FLOATS:
            hint = "put comparisons in brackets: (a < b) & (c < d)"
            hint = f"for a power, write **; or {hint}" if op == "xor" else hint
            raise ProgramError(f"takes integers or bools, not {shown(a)} and {shown(b)}", hint=hint)
        return _in_common_type(op, least)(a, b)

    return build


add = _operator("arithmetic", "add", "", _in_common_type("add"))
sub = _operator("arithmetic", "sub", "", _subtract)
mul = _operator("arithmetic", "mul", "", _in_common_type("mul"))
div = _operator("arithmetic", "div", "Integers give `f32`.", _divide)
_operator("arithmetic", "floor_divide", "An integer over zero gives 0.", _in_common_type("floordiv", I32))
_operator("arithmetic", "mod", "The result has the sign of `b`.", _in_common_type("mod", I32))
_operator("arithmetic", "pow", "", _power)
_operator("arithmetic", "bitwise_and", "", _on_integers("and"))
_operator("arithmetic", "bitwise_or", "", _on_integers("or"))
_operator("arithmetic", "bitwise_xor", "", _on_integers("xor"))
_operator("arithmetic", "left_shift", "", _on_integers("shift_left", I32))
_operator("arithmetic", "right_shift", "The sign is kept.", _on_integers("shift_right", I32))


@instruction("arithmetic")
def negative(x: Term) -> Operand:
    """`-x`."""
    if isinstance(x, Node) and x.dtype == BOOL:
        raise ProgramError("cannot negate bools", hint="use ~, or convert with i32(...)")
    return -x


@instruction("arithmetic")
def invert(x: Term) -> Operand:
    """`~x`: flips a bool, or each bit of an integer."""
    if isinstance(x, float) or (isinstance(x, Node) and x.dtype in FLOATS):
        raise expected("integers or bools", x)
    return not x if isinstance(x, bool) else ~x


def _extreme(name: str, pick: Callable[[Value, Value], Value], word: str) -> Binary:
    @instruction("arithmetic", name, f"The {word} of each pair of elements; NaN if either is.")
    def function(a: Term, b: Term) -> Value:
        if all_plain(a, b):
            return pick(a, b) if a == a and b == b else math.nan
        return apply(name, *promoted(a, b))

    return function


minimum = _extreme("minimum", min, "smaller")
maximum = _extreme("maximum", max, "larger")


def _comparison(name: str, op: str, swapped: bool = False) -> Binary:
    def build(a: Operand, b: Operand) -> Node:
        dtype = common_type(a, b)
        operands = [b, a] if swapped else [a, b]
        for at, x in enumerate(operands):
            if not isinstance(x, Node) and not fits(x, dtype):
                # It lies beyond every finite value of the type, and so does this one, in f32.
                operands[at] = math.copysign(1e38 if dtype <= F16 else math.inf, 1 if x > 0 else -1)
                dtype = F32
        return apply(op, *with_type(dtype, *operands))

    return _operator("comparison", name, "", build)


_comparison("equal", "equal")
_comparison("not_equal", "not_equal")
_comparison("less", "less")
_comparison("less_equal", "less_equal")
_comparison("greater", "less", swapped=True)
_comparison("greater_equal", "less_equal", swapped=True)


def _logical(op: str, doc: str) -> None:
    @instruction("comparison", f"logical_{op}", doc)
    def function(a: Term, b: Term) -> Value:
        p, q = (truth(x) if isinstance(x, Node) else bool(x) for x in (a, b))
        return plain.operate(f"bitwise_{op}", p, q) if all_plain(p, q) else apply(op, p, q)


_logical("and", "Whether both are nonzero.")
_logical("or", "Whether either is nonzero.")
_logical("xor", "Whether exactly one is nonzero.")


@instruction("comparison")
def logical_not(x: Term) -> Operand:
    """Whether `x` is zero."""
    return ~truth(x) if isinstance(x, Node) else not x


@instruction("comparison")
def where(c: Term, a: Term, b: Term = 0) -> Operand:
    """`a` where `c` is nonzero, and `b` elsewhere."""
    if all_plain(c, a, b):
        return a if c else b
    return node.where(truth(c) if isinstance(c, Node) else as_tensor(bool(c)), *promoted(a, b))


@instruction("comparison")
def isnan(x: Term) -> Operand:
    """Whether each element is NaN."""
    return apply("isnan", x) if isinstance(x, Node) else x != x


@instruction("comparison")
def isinf(x: Term) -> Operand:
    """Whether each element is infinite."""
    return apply("isinf", x) if isinstance(x, Node) else x in (math.inf, -math.inf)


@instruction("comparison")
def isfinite(x: Term) -> Value:
    """Whether each element is neither NaN nor infinite."""
    return logical_not(add(isnan(x), isinf(x)))
