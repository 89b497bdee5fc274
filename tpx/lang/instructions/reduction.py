"""Instructions that combine or order the elements along axes."""

import math
from collections.abc import Callable, Sequence
from functools import reduce as fold

from tpx.dtypes import BOOL, F32, FLOATS, I32, Shape
from tpx.errors import ProgramError
from tpx.ir import reduction
from tpx.ir.movement import reshape, slice_axis
from tpx.ir.node import Node, apply, cast, constant, where
from tpx.ir.sources import alias, stop_gradient
from tpx.lang import plain
from tpx.lang.arguments import Ints, axes_of, axis_of
from tpx.lang.context import current
from tpx.lang.instructions.arithmetic import add, maximum, minimum, mul
from tpx.lang.instructions.functions import in_f32
from tpx.lang.instructions.movement import flatten, moveaxis
from tpx.lang.instructions.picking import take_along_axis
from tpx.lang.operands import SEQUENCES, accumulator, as_operand, as_tensor, truth
from tpx.lang.registry import instruction
from tpx.lang.values import Value, expected, is_number, shown

GROUP = "reduction"


def _reduced_shape(x: Node, axes: Shape, keepdims: bool) -> Shape:
    return tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdims or axis not in axes)


def _count(x: Node, axes: Shape) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def reduced(kind: str, x: Node, axes: Shape, keepdims: bool = True, empty: float | None = None) -> Node:
    """The primitive, for any extents. `empty` is the result for no elements, where there is one."""
    shape, dtype = _reduced_shape(x, axes, keepdims), I32 if kind.startswith("arg") else x.dtype
    if _count(x, axes) == 0 and empty is None:
        raise ProgramError(f"{shown(x)} has no elements along the axes {list(axes)}")
    if x.size == 0 or (not axes and kind.startswith("arg")):
        return constant(empty or 0, dtype, shape)
    return reshape(reduction.reduce(kind, x, axes) if axes else x, shape)


def total(x: Node, axes: Shape, keepdims: bool = True) -> Node:
    return reduced("sum", x, axes, keepdims, empty=0)


def average(x: Node, axes: Shape, keepdims: bool = True) -> Node:
    return total(x, axes, keepdims) / _count(x, axes)


def _accumulated(x: Node, compute: Callable[[Node], Node]) -> Node:
    result = compute(cast(x, accumulator(x.dtype)))
    return cast(result, x.dtype) if x.dtype in FLOATS else result


def _is_flat_list(x: Value, axis: Value) -> bool:
    """Whether Python's own function of that name is meant."""
    return (
        isinstance(x, SEQUENCES)
        and axis is None
        and not any(isinstance(y, SEQUENCES) for y in plain.list_(x))
    )


def _folded(combine: Callable[[Value, Value], Value], items: Value, start: int) -> Value:
    operands = [as_operand(item) for item in items]
    current().spend(len(operands))
    current().count_instructions(sum(isinstance(x, Node) for x in operands))
    return fold(combine, [cast(x, max(x.dtype, I32)) if isinstance(x, Node) else x for x in operands], start)


@instruction(GROUP)
def sum_(x: Value, *, axis: Ints | None = None, keepdims: bool = False) -> Value:
    """The sum over the named axes, or all; `i32` for `bool` and `u8`. A list's items add up as in Python."""
    if _is_flat_list(x, axis):
        return _folded(add, x, 0)
    return _accumulated(as_tensor(x), lambda x: total(x, axes_of(x, axis), keepdims))


@instruction(GROUP)
def prod(x: Value, *, axis: Ints | None = None, keepdims: bool = False) -> Value:
    """The product. That of a shape is a plain number."""
    if _is_flat_list(x, axis):
        return _folded(mul, x, 1)
    return _accumulated(as_tensor(x), lambda x: reduced("prod", x, axes_of(x, axis), keepdims, empty=1))


def _extreme(kind: str, pairwise: Callable[[Value, Value], Value], word: str) -> None:
    @instruction(GROUP, kind, f"The {word} element; NaN if there is one. Of plain numbers, as in Python.")
    def function(x: Value, *others: Value, axis: Ints | None = None, keepdims: bool = False) -> Value:
        if others and (axis is not None or not all(map(is_number, (x, *others)))):
            second = shown(others[0]) if is_number(others[0]) else "y"
            raise ProgramError(
                "reduces one tensor, and takes its axis by keyword",
                hint=f"for each element, write {kind}imum(x, {second}); along an axis, "
                f"{kind}(x, axis={second if type(others[0]) is int else 0})",
            )
        items = (x, *others) if others or is_number(x) else x
        if _is_flat_list(items, axis) and items and all(map(is_number, items)):
            current().spend(len(items))
            return fold(pairwise, items)
        return reduced(kind, y := as_tensor(x), axes_of(y, axis), keepdims)

    @instruction(
        GROUP, f"arg{kind}", f"The index of the first {word} element, in row-major order over the axes."
    )
    def position(x: Node, *, axis: Ints | None = None, keepdims: bool = False) -> Node:
        return reduced(f"arg{kind}", x, axes_of(x, axis), keepdims)


_extreme("min", minimum, "smallest")
_extreme("max", maximum, "largest")


def _quantifier(name: str, kind: str, on_plain: Callable[[Value], bool], doc: str) -> None:
    @instruction(GROUP, name, doc)
    def function(x: Value, *, axis: Ints | None = None, keepdims: bool = False) -> Value:
        if _is_flat_list(x, axis) and not any(isinstance(item, Node) for item in x):
            return on_plain(x)
        return reduced(kind, y := truth(as_tensor(x)), axes_of(y, axis), keepdims, empty=on_plain(()))


_quantifier("any", "max", any, "Whether some element is nonzero.")
_quantifier("all", "min", all, "Whether every element is nonzero.")


@instruction(GROUP)
def mean(x: Node, *, axis: Ints | None = None, keepdims: bool = False) -> Node:
    """The mean; `f32` for integers."""
    return in_f32(x, lambda x: average(x, axes_of(x, axis), keepdims))


def moments(x: Node, axes: Shape, ddof: float = 0) -> tuple[Node, Node, Node]:
    """The mean, `x` less that, and the variance, all with the axes of the f32 tensor `x`."""
    centre = average(x, axes)
    centred, count = x - centre, max(_count(x, axes) - ddof, 0)
    variance = total(centred * centred, axes) / count
    # The path through the mean adds up to zero, so the gradient leaves it out.
    return centre, centred, alias(variance, [x], lambda g, y, x: (g / (count / 2) * centred,))


def _root(x: Node) -> Node:
    """The square root, with the gradient 0 at 0, as PyTorch's norms have."""

    def rule(g: Node, y: Node, x: Node) -> tuple[Node]:
        zero = apply("equal", y, 0)
        return (where(zero, 0, g * 0.5 / where(zero, 1, y)),)

    return alias(apply("sqrt", x), [x], rule)


def _variance(x: Node, axis: Sequence[int] | None, keepdims: bool, ddof: float) -> Node:
    axes = axes_of(x, axis)
    return reshape(moments(x, axes, plain.float_(ddof))[2], _reduced_shape(x, axes, keepdims))


@instruction(GROUP)
def var(x: Node, *, axis: Ints | None = None, keepdims: bool = False, ddof: float = 0) -> Node:
    """The variance, dividing by the count less `ddof`."""
    return in_f32(x, lambda x: _variance(x, axis, keepdims, ddof))


@instruction(GROUP)
def std(x: Node, *, axis: Ints | None = None, keepdims: bool = False, ddof: float = 0) -> Node:
    """The standard deviation: the root of `var`."""
    return in_f32(x, lambda x: _root(_variance(x, axis, keepdims, ddof)))


@instruction(GROUP)
def norm(x: Node, *, axis: Ints | None = None, keepdims: bool = False, ord: float = 2) -> Node:
    """The Euclidean norm of the elements along the axes, or their `ord`-norm, up to `inf`."""
    axes, power = axes_of(x, axis), plain.float_(ord)
    if not power > 0:
        raise expected("a positive ord", ord)

    def compute(x: Node) -> Node:
        if power == 2:
            return _root(total(x * x, axes, keepdims))
        if power == math.inf:
            return reduced("max", apply("abs", x), axes, keepdims, empty=0)
        return apply("pow", total(apply("pow", apply("abs", x), power), axes, keepdims), 1 / power)

    return in_f32(x, compute)


@instruction(GROUP)
def cumsum(x: Node, *, axis: int | None = None) -> Node:
    """Running sums along an axis, or through the flattened tensor."""
    line, along = (flatten(x), 0) if axis is None else (x, axis_of(x, axis))
    return _accumulated(line, lambda x: reduction.cumsum(x, along) if x.size else x)


def _peak(x: Node, axes: Shape) -> Node:
    return stop_gradient(reduced("max", x, axes, empty=-math.inf))


def softmax_backward(y: Node, g: Node, axes: Shape) -> Node:
    return y * (g - total(g * y, axes))


def probabilities(x: Node, axes: Shape) -> Node:
    weights = apply("exp", x - _peak(x, axes))
    return alias(weights / total(weights, axes), [x], lambda g, y, x: (softmax_backward(y, g, axes),))


def log_probabilities(x: Node, axes: Shape) -> Node:
    shifted = x - _peak(x, axes)
    result = shifted - apply("log", total(apply("exp", shifted), axes))
    return alias(result, [x], lambda g, y, x: (g - apply("exp", y) * total(g, axes),))


@instruction(GROUP)
def softmax(x: Node, *, axis: Ints | None = (-1,)) -> Node:
    """`exp(x)` over its sum, with the maximum subtracted first."""
    return in_f32(x, lambda x: probabilities(x, axes_of(x, axis)))


@instruction(GROUP)
def log_softmax(x: Node, *, axis: Ints | None = (-1,)) -> Node:
    """The logarithm of `softmax`, without underflow."""
    return in_f32(x, lambda x: log_probabilities(x, axes_of(x, axis)))


@instruction(GROUP)
def logsumexp(x: Node, *, axis: Ints | None = None, keepdims: bool = False) -> Node:
    """`log(sum(exp(x)))`, without overflow."""
    axes = axes_of(x, axis)

    def compute(x: Node) -> Node:
        peak = _peak(x, axes)
        shift = where(apply("isinf", peak), 0, peak)
        result = apply("log", total(apply("exp", x - shift), axes)) + shift
        result = alias(result, [x], lambda g, y, x: (g * probabilities(x, axes),))
        return reshape(result, _reduced_shape(x, axes, keepdims))

    return in_f32(x, compute)


@instruction(GROUP)
def argsort(x: Node, *, axis: int | None = -1, descending: bool = False) -> Node:
    """The indices that sort `x`. Equal elements keep their order, and NaN counts as largest."""
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(x, axis))
    lines = moveaxis(cast(x, I32 if x.dtype == BOOL else F32 if x.dtype in FLOATS else x.dtype), axis, -1)
    if x.size == 0:
        return constant(0, I32, x.shape)
    return moveaxis(reduction.argsort(lines, descending), -1, axis)


@instruction(GROUP)
def sort(x: Node, *, axis: int | None = -1, descending: bool = False) -> Node:
    """The elements in order along an axis, with NaN as the largest."""
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(x, axis))
    return moveaxis(reduction.sort(moveaxis(x, axis, -1), descending), -1, axis)


@instruction(GROUP)
def topk(x: Node, k: int, *, axis: int = -1, largest: bool = True) -> tuple[Node, Node]:
    """The `k` largest values, largest first, and their indices. Ties go to the lower index."""
    axis = axis_of(x, axis)
    if not 0 <= k <= x.shape[axis]:
        raise ProgramError(f"cannot take {shown(k)} elements along axis {axis} of {shown(x)}")
    order = argsort(moveaxis(x, axis, -1), descending=largest)
    indices = moveaxis(slice_axis(order, x.ndim - 1, 0, k), -1, axis)
    return take_along_axis(x, indices, axis=axis), indices
