"""A float64 evaluation that also says how far a correct device may stray from each element.

A tensor is held as complex numbers: the value, and as imaginary part the radius that the promised
accuracy of each operation allows, carried forward. The radius is 0 where float32 is exact, and infinite
where nothing can be said: after a comparison too close to call, near a pole, or near overflow.
So a difference beyond the radius is a fault, however ill-conditioned the program is.
Under a 16-bit precision, any f32 tensor may also have been rounded to that format.
"""

import itertools
import math
import re
from typing import NamedTuple

import numpy as np

from tpx.dtypes import BOOL, F16, F32, FLOATS
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.reference.evaluator import Evaluator

UNIT = 2.0**-24
HUGE, TINY = 1e30, 1e-30
GRAIN = 64  # sums of multiples of its inverse are exact while they are small
ROUNDED_ONCE = {"add", "sub", "mul", "cast"}
EXACT = {"neg", "abs", "sign", "minimum", "maximum", "relu", "floor", "ceil", "round", "bitcast"}
RELATIVE = dict.fromkeys(ROUNDED_ONCE, UNIT) | dict.fromkeys(("pow", "gelu", "softplus"), 1e-5)
ABSOLUTE = dict.fromkeys(("sin", "cos", "gelu"), 3e-7)
INDEX_OPERAND = {"gather": 1, "update": 2, "segment_sum": 1, "last_writer": 0}
SAMPLER_STEP = 2.0**-8


class Format(NamedTuple):
    """A 16-bit float."""

    bits: int  # of the significand
    least: float  # below it, a value may count as zero
    most: float
    computes: bool = False  # elementwise work is done in it, and so are the terms of a product
    shared_scale: float = 0  # what an operand of a product may lose, as a share of its largest element

    @property
    def unit(self):
        return 2.0**-self.bits


HALF = Format(11, 2.0**-14, 65504)
FORMATS = {
    "f32": None,
    "f16": HALF,
    "f16-math": HALF._replace(computes=True),
    "bf16": Format(8, TINY, HUGE, shared_scale=2.0**-28),
}


class Undecided(Exception):
    """Rounding decides how often a loop runs."""


def ball(value, radius=0.0):
    result = np.empty(np.shape(value), np.complex128)
    result.real, result.imag = value, np.where(np.isnan(radius), np.inf, radius)
    return result


def plain(node, values):
    """The primitive on plain values, with floats in float64."""
    typed = [
        x if arg.dtype in FLOATS else x.astype(arg.dtype.numpy)
        for arg, x in zip(node.args, values, strict=True)
    ]
    result = np.asarray(PRIMITIVES[node.op].numpy(node, *typed))
    return (result if node.dtype in FLOATS else result.astype(node.dtype.numpy)).astype(np.float64)


def distance(a, b):
    return np.where(
        (a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    )


def finite(x):
    return np.where(np.isfinite(x), np.abs(x), 0)


def elementwise(node, *operands):
    value = plain(node, [x.real for x in operands])
    radius = np.zeros(value.shape)
    # The lower end of an exact zero is -0, since the sign of a zero is open.
    ends = [(-(x.imag - x.real), x.real + x.imag + 0.0) for x in operands]
    for corner in itertools.product(*ends) if node.args[0].dtype in FLOATS else ():
        radius = np.maximum(radius, distance(plain(node, corner), value))
    spread = sum(x.imag for x in operands)
    unsure = np.isinf(spread)
    if node.op in ("equal", "not_equal") or (node.op == "cast" and node.dtype == BOOL):
        other = 0 if node.op == "cast" else operands[1].real
        unsure = unsure | ((spread > 0) & (np.abs(operands[0].real - other) <= spread))
    if node.dtype not in FLOATS:
        return ball(value, np.where(unsure | (radius > 0), np.inf, 0))
    if node.op not in EXACT | ROUNDED_ONCE:  # only over a narrow interval do the ends bound a curve
        unsure = unsure | (spread > 0.01)
        radius = radius * 1.1 + spread**2
        for x in operands if node.op in ("div", "pow", "atan2", "floordiv", "mod") else ():
            unsure = unsure | (
                (x.imag > 0) & (x.imag > np.abs(x.real) / 2) & (node.op != "div" or x is operands[1])
            )
    return ball(value, np.where(unsure, np.inf, radius + rounding(node, operands, value, radius)))


def rounding(node, operands, value, radius):
    if node.op in EXACT:
        return 0
    error = RELATIVE.get(node.op, 8 * UNIT) * (finite(value) + radius) + ABSOLUTE.get(node.op, TINY)
    exact = (radius == 0) & (value == value.astype(np.float32))
    if node.op in ("floordiv", "mod"):
        return np.where(
            np.abs(operands[0].real / operands[1].real) >= 2**23, np.inf, np.where(exact, 0, error)
        )
    if node.op == "div":
        exact = exact & (np.abs(np.frexp(operands[1].real)[0]) == 0.5)
    elif node.op not in ROUNDED_ONCE:
        exact = False
    return np.where(exact | ~np.isfinite(value), 0, error)


def summed(add_up, terms, *factors):
    """`add_up` is linear in each factor, and adds `terms` products for each element of its result."""
    value, sizes = add_up(*(x.real for x in factors)), [finite(x.real) for x in factors]
    size = add_up(*sizes)
    radius = add_up(*(s + finite(x.imag) for s, x in zip(sizes, factors, strict=True))) * (1 + 1e-14) - size
    exact = all(not x.imag.any() and not (s * GRAIN % 1).any() for s, x in zip(sizes, factors, strict=True))
    grain = math.prod(GRAIN if (s % 1).any() else 1 for s in sizes)
    error = radius + (8 + 4 * math.sqrt(terms)) * UNIT * (size + radius) + TINY
    error = np.where(exact & (size * grain < 2**21), 0, error)
    # An infinity times a factor whose sign is in doubt could be anything.
    doubt = (size > HUGE) | (~np.isfinite(value) & any((x.imag > np.abs(x.real) / 2).any() for x in factors))
    return ball(value, np.where(doubt | reached(add_up, factors), np.inf, error))


def reached(add_up, factors):
    """The elements of a sum that an undecided element has a part in."""
    if not any(np.isinf(x.imag).any() for x in factors):
        return False
    return np.isnan(add_up(*(np.where(np.isinf(x.imag), np.nan, 0) for x in factors)))


def accumulation(node, *operands):
    factors, index = (operands[:1], [operands[1].real]) if node.op == "segment_sum" else (operands, [])
    if node.dtype not in FLOATS:
        value = plain(node, [x.real for x in operands])
        return ball(value, np.inf if any(x.imag.any() for x in operands) else 0)
    if node.op == "contract":
        a, _, result = node.attrs["labels"]
        terms = math.prod(n for label, n in zip(a, operands[0].shape, strict=True) if label not in result)
    elif node.op == "reduce":
        terms = operands[0].size // max(node.size, 1)
    else:
        terms = operands[0].shape[node.attrs.get("axis", 0)]
    result = summed(lambda *values: plain(node, [*values, *index]), terms, *factors)
    if re.search("conv_transpose|grad of conv", node.origin.name):
        # The zeros between a stride's steps are no terms, so a device need not multiply an infinity by them.
        result.imag[np.isnan(result.real)] = np.inf
    return result


def reduction(node, x):
    kind, axes = node.attrs["kind"], node.attrs["axes"]
    if kind == "sum":
        return accumulation(node, x)
    value, radius = plain(node, [x.real]), x.imag.max(axes, initial=0)
    if kind.startswith("arg"):
        signed = x.real if kind == "argmax" else -x.real
        rivals = (signed + x.imag >= (signed - x.imag).max(axes, keepdims=True)).sum(axes)
        radius = np.where(np.isinf(radius) | ((radius > 0) & (rivals > 1)), np.inf, 0)
    elif kind == "prod" and node.dtype in FLOATS:
        size = finite(x.real) + x.imag
        upper, terms = size.prod(axes), x.size // max(node.size, 1)
        radius = upper * (1 + 2 * terms * UNIT) - finite(x.real).prod(axes)
        octaves = np.abs(np.log2(np.where(size > 0, size, 1))).sum(axes)  # bounds every partial product
        radius = np.where((octaves > 100) | ~np.isfinite(value), np.inf, radius)
    return ball(value, radius)


def sorting(node, x):
    order = plain(node, [x.real])
    ordered = np.take_along_axis(x, order.astype(int), -1)
    widest = x.imag.max(-1, keepdims=True, initial=0)
    close = (np.diff(ordered.real) <= 2 * widest).any(-1, keepdims=True) & (widest > 0)
    return ball(order, np.where(close | np.isinf(widest), np.inf, 0))


def sorted_values(node, x):
    """No element of the result moves further than the furthest of its row."""
    return ball(plain(node, [x.real]), x.imag.max(-1, keepdims=True, initial=0))


def selection(node, condition, a, b):
    chosen = np.where(condition.real != 0, a, b)
    return ball(chosen.real, np.where(condition.imag > 0, np.inf, chosen.imag))


def gathering(node, x, index):
    axis = node.attrs["axis"]
    chosen = PRIMITIVES["gather"].numpy(node, x, index.real.astype(np.int32))
    doubt = index.imag.reshape(index.shape + (1,) * (x.ndim - axis - 1))
    return ball(np.real(chosen), np.imag(chosen) + doubt)


def sampling(node, exact, planes, *point):
    """Each of two weights may be a step off, which costs at most that share of the layer's range."""
    layers = planes.reshape(len(planes), *[1] * (node.ndim - 1), math.prod(planes.shape[1:]))
    top, bottom = (layers.real + layers.imag).max(-1), (layers.real - layers.imag).min(-1)
    error = 2 * SAMPLER_STEP * (top - bottom) + 8 * UNIT * np.maximum(top, -bottom)
    return ball(exact.real, exact.imag + error)


def maybe_rounded(x, form):
    """What is exact and fits the format stays exact."""
    size, radius = finite(x.real), x.imag
    fits = (radius == 0) & (np.frexp(size)[0] / form.unit % 1 == 0) & ((size == 0) | (size >= form.least))
    error = (size + radius) * form.unit + np.where(size - radius < form.least, form.least, 0)
    return ball(x.real, np.where(size + radius > form.most, np.inf, radius + np.where(fits, 0, error)))


def computed_in(form, node, operands, result):
    """Functions are as many units off as in float32, and a product's terms may each be rounded."""
    error = 0
    if node.op in ELEMENTWISE and node.op not in EXACT | ROUNDED_ONCE | {"where"}:
        error = 8 * form.unit * (finite(result.real) + result.imag + (node.op in ABSOLUTE)) + form.least
    elif node.op == "contract":
        sizes = [finite(x.real) + finite(x.imag) for x in operands]
        largest = math.prod(size.max(initial=0) for size in sizes)
        if largest > 1 / form.unit or any((size % 1).any() for size in sizes):
            error = form.unit * plain(node, sizes) + form.least * plain(
                node, [np.sign(size) for size in sizes]
            )
            error = np.inf if largest > form.most else error
    return ball(result.real, result.imag + error)


def under_shared_scale(x, form):
    lost = form.shared_scale * (finite(x.real) + finite(x.imag)).max(initial=0)
    return ball(x.real, x.imag + np.where((finite(x.real) < lost / form.unit) & (x != 0), lost, 0))


def movement(node, *operands):
    if node.op == "update":
        operands = (*operands[:2], operands[2].real)
    return np.asarray(PRIMITIVES[node.op].numpy(node, *operands), np.complex128)


RULES = dict.fromkeys(ELEMENTWISE, elementwise) | dict.fromkeys(
    ("contract", "cumsum", "segment_sum"), accumulation
)
RULES |= {"reduce": reduction, "argsort": sorting, "where": selection, "gather": gathering}
RULES["texture"] = sampling
RULES["sort"] = sorted_values
RULES["last_writer"] = lambda node, index: ball(plain(node, [index.real]))


class Bounds(Evaluator):
    def __init__(self, outputs, precision="f32"):
        super().__init__(outputs)
        self._form = FORMATS[precision]

    def _held(self, node, value):
        value = np.asarray(value, np.complex128)
        return maybe_rounded(value, self._form) if self._form and node.dtype == F32 else value

    def _apply(self, node, operands):
        form = self._form if node.dtype in FLOATS else None
        if form and node.op == "contract":
            operands = [under_shared_scale(x, form) for x in operands]
        result = self._in_float32(node, operands)
        if form and form.computes:
            result = computed_in(form, node, operands, result)
        only_moves = node.args and RULES.get(node.op, gathering) in (gathering, selection)
        return result if only_moves else self._held(node, result)

    def _in_float32(self, node, operands):
        if node.op in INDEX_OPERAND and node.op != "gather" and operands[INDEX_OPERAND[node.op]].imag.any():
            return ball(np.zeros(node.shape), np.inf)
        result = RULES.get(node.op, movement)(node, *operands)
        if node.dtype not in FLOATS or RULES.get(node.op, gathering) in (gathering, selection):
            return result
        value, radius = result.real, result.imag
        size = finite(value)
        radius = np.where((size + radius > HUGE) | ((size > 0) & (size < TINY)), np.inf, radius)
        if node.dtype == F16:
            value, *ends = (np.float16(x).astype(np.float64) for x in (value, value - radius, value + radius))
            radius = np.where(np.isinf(radius), np.inf, np.maximum(*(distance(end, value) for end in ends)))
        return ball(value, radius)

    def _loop(self, loop):
        super()._loop(loop)
        region = loop.attrs["region"]
        flags = [self._carried[region].get(slot, 0) for slot in (region.stop_slot, region.fault_slot)]
        if np.imag(flags).any():
            raise Undecided
