"""Short cuts for elementwise primitives."""

import functools
import operator
from typing import Any

import numpy as np

from tpx.dtypes import F16, F32, I32, U8, Array
from tpx.ir import special
from tpx.ir.elementwise import UFUNCS
from tpx.ir.folding import value_of
from tpx.ir.node import Node, broadcast, broadcast_shapes, constant
from tpx.ir.sources import iota
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.reference.evaluator import Meaning

BLOCK = 1 << 15  # elements at a time, so that a function of many passes stays in the cache
MASK_SAMPLE = 1 << 10
ERF_IS_ONE = 4.0  # from here on, in float32
GELU_IS_ZERO = -6.0  # from here down, within 6e-9

# Unlike NumPy's functions, its operators are quick on scalars and reuse a dead operand.
OPERATORS: dict[str, Meaning] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
}
# On scalars these take a tenth of the time of NumPy's functions.
ON_SCALARS: dict[str, Meaning] = {
    "abs": abs,
    "and": operator.and_,
    "equal": operator.eq,
    "floordiv": operator.floordiv,
    "less": operator.lt,
    "less_equal": operator.le,
    "mod": operator.mod,
    "not": operator.invert,
    "not_equal": operator.ne,
    "or": operator.or_,
    "where": lambda condition, a, b: a if condition else b,
}
ON_INTEGERS: dict[str, Meaning] = {"minimum": min, "maximum": max}  # scalars, likewise; NaN would be lost
POWERS: dict[float | None, Meaning] = {
    0.5: lambda x, _: np.sqrt(x),
    2: lambda x, _: x * x,
    3: lambda x, _: x * x * x,
    4: lambda x, _: np.square(x * x),
}


def scalar(node: Node) -> Meaning | None:
    """A constant as a NumPy scalar, whose arithmetic takes a tenth of the time of an array's."""
    value = np.dtype(node.dtype.numpy).type(node.attrs["value"])
    return None if node.ndim else lambda: value


def before_broadcasting(node: Node) -> Node | None:
    """NumPy broadcasts by itself, so the operands stay small, and so does the result while it can."""
    if node.op not in ELEMENTWISE:
        return None
    operands = tuple(map(narrow, node.args))
    shape = broadcast_shapes(*(x.shape for x in operands))
    return broadcast(Node(node.op, operands, shape, node.dtype), node.shape)


def as_clip(node: Node) -> Node | None:
    """One pass for two fixed bounds."""
    if node.op != "minimum" or node.args[0].op != "maximum" or node.size <= BLOCK or node.dtype == F16:
        return None
    (x, low), high = node.args[0].args, node.args[1]
    if low.ndim or high.ndim:
        return None
    return Node("clip", (x, low, high), node.shape, node.dtype)


def narrow(x: Node) -> Node:
    if x.op == "constant":
        return constant(x.attrs["value"], x.dtype)
    if x.op == "iota":
        axis = x.attrs["axis"]
        return iota((x.shape[axis],) + (1,) * (x.ndim - 1 - axis), 0)
    return narrow(x.args[0]) if x.op == "broadcast" else x


def elementwise(node: Node) -> Meaning | None:
    if any(x.dtype == F16 for x in (node, *node.args)):
        return None
    if node.op in OPERATORS:
        return OPERATORS[node.op]
    if not node.ndim and (meaning := _on_scalars(node)):
        return meaning
    if node.op == "pow" and value_of(node.args[1]) in POWERS:
        return POWERS[value_of(node.args[1])]
    if node.op == "cast" and node.args[0].dtype in (I32, F32) and node.dtype in (U8, I32):
        return in_blocks(node, functools.partial(_to_integers, node))
    if node.op == "where" and node.dtype == F32 and node.args[1].ndim and value_of(node.args[2]) == 0:
        return lambda mask, x, _: (x.view(np.int32) * mask).view(np.float32)  # `np.where` branches
    if node.op == "where" and node.args[0].size > BLOCK:
        return _choice(node)
    if node.op in FUNCTIONS:
        return in_blocks(node, FUNCTIONS[node.op])
    plain, dtype = PRIMITIVES[node.op].numpy, np.dtype(node.dtype.numpy)
    if node.op in UFUNCS and all(x.dtype == F32 for x in node.args):
        return UFUNCS[node.op]
    return lambda *operands: np.asarray(plain(node, *operands), dtype)


def _on_scalars(node: Node) -> Meaning | None:
    if node.op == "cast" and node.dtype == F32:
        return np.float32
    return ON_SCALARS.get(node.op) or (ON_INTEGERS.get(node.op) if node.dtype == I32 else None)


def in_blocks(node: Node, function: Meaning) -> Meaning:
    """Cuts along the first axis that is long enough. Operands either have all of it or broadcast."""
    if node.size <= BLOCK:
        return lambda *operands: np.asarray(function(*operands), node.dtype.numpy)
    extent = next((n for n in node.shape if n * BLOCK >= node.size), max(node.shape))
    axis, step = node.shape.index(extent) - node.ndim, max(BLOCK * extent // node.size, 1)
    cut = [x.ndim >= -axis and x.shape[axis] > 1 for x in node.args]

    def compute(*operands: Array) -> Array:
        result = np.empty(node.shape, node.dtype.numpy)
        for start in range(0, extent, step):
            block: Any = (..., slice(start, start + step), *[slice(None)] * (-axis - 1))
            parts = (x[block] if is_cut else x for x, is_cut in zip(operands, cut, strict=True))
            result[block] = function(*parts)
        return result

    return compute


def _choice(node: Node) -> Meaning:
    """`np.where` branches, which is quick only while the mask seldom changes."""
    integer = f"u{np.dtype(node.dtype.numpy).itemsize}"

    def by_bits(mask: Array, a: Array, b: Array) -> Array:
        bits = b.view(integer)
        return np.asarray((a.view(integer) ^ bits) * mask ^ bits).view(b.dtype)

    without_branches = in_blocks(node, by_bits)

    def choose(mask: Array, a: Array, b: Array) -> Array:
        sample = mask.flat[mask.size // 2 : mask.size // 2 + MASK_SAMPLE]
        is_restless = np.count_nonzero(sample[1:] != sample[:-1]) > MASK_SAMPLE // 8
        return np.asarray(without_branches(mask, a, b) if is_restless else np.where(mask, a, b))

    return choose


def _to_integers(node: Node, x: Array) -> Array:
    """NumPy's own conversion is right for what lies in the type's range, as NaN does not."""
    low, high = (0, 255) if node.dtype == U8 else (-(2**31), 2**31 - 128)
    least, greatest = x.min(initial=0), x.max(initial=0)
    if low <= least and greatest <= high:
        return x
    if node.dtype == U8 and least <= greatest:
        return x.clip(low, high)
    return np.asarray(PRIMITIVES["cast"].numpy(node, x))


@functools.cache
def _erf_coefficients() -> Array:
    """Of P, highest first, where erf(x) = tanh(x * P(x²)) to a fifth of a unit in the last place."""
    x = np.linspace(1e-3, ERF_IS_ONE, 2000)
    y = special.erf(x)
    return np.polyfit(x * x, np.arctanh(y) / x, 9, w=(1 - y * y) * x / y)


def _atanh_of_erf(x: Array, scale: float = 1) -> Array:
    """At `x * scale`, in the type of `x`."""
    x = x * scale
    square = np.minimum(x * x, ERF_IS_ONE**2)
    first, *others = _erf_coefficients().tolist()
    total: Array = square * first
    for coefficient in others[:-1]:
        total += coefficient
        total *= square
    total += others[-1]
    total *= x
    return total


FUNCTIONS: dict[str, Meaning] = {
    "erf": lambda x: np.tanh(_atanh_of_erf(x.astype(np.float64))),
    "gelu": lambda x: x * (x > GELU_IS_ZERO) / (1 + np.exp(-2 * _atanh_of_erf(x, 0.5**0.5))),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
}
