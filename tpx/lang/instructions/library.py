"""Layers and losses of neural networks."""

import math

from tpx.dtypes import F32, FLOATS, Shape
from tpx.errors import ProgramError
from tpx.ir.movement import reshape
from tpx.ir.node import Node, Operand, apply, broadcast, cast, constant, where
from tpx.ir.sources import alias, stop_gradient
from tpx.lang.arguments import Ints, Term, axes_of, need_rank
from tpx.lang.instructions.attention import attended
from tpx.lang.instructions.creation import class_mask
from tpx.lang.instructions.random import rand
from tpx.lang.instructions.reduction import (
    average,
    log_probabilities,
    mean,
    moments,
    softmax_backward,
    total,
)
from tpx.lang.operands import converted, real_type, with_type
from tpx.lang.registry import instruction
from tpx.lang.values import expected, shown

GROUP = "library"


@instruction(GROUP)
def softmax_grad(y: Node, dy: Node, *, axis: Ints | None = (-1,)) -> Node:
    """The gradient of `softmax`, from its result `y` and that result's gradient `dy`."""
    wide, slope = with_type(F32, y, broadcast(dy, y.shape))
    return cast(softmax_backward(wide, slope, axes_of(y, axis)), real_type(y, dy))


def _standardised(x: Node, axes: Shape, eps: Operand) -> tuple[Node, Node, Node]:
    """`x` at mean 0 and variance 1; and the mean and variance that it had."""
    centre, centred, variance = moments(x, axes)
    scale = apply("rsqrt", variance + converted(eps, F32))

    def rule(g: Node, y: Node, x: Node) -> tuple[Node]:
        return (scale * (g - average(g, axes) - y * average(g * y, axes)),)

    return alias(centred * scale, [x], rule), centre, variance


def _affine(y: Node, weight: Node | None, bias: Node | None) -> Node:
    y = y if weight is None else y * cast(broadcast(weight, y.shape), F32)
    return y if bias is None else y + cast(broadcast(bias, y.shape), F32)


def _given(*tensors: Node | None) -> list[Node]:
    return [x for x in tensors if x is not None]


@instruction(GROUP)
def layer_norm(x: Node, weight: Node | None = None, bias: Node | None = None, eps: Term = 1e-5) -> Node:
    """Bring the last axis to mean 0 and variance 1, then scale and shift."""
    y, _, _ = _standardised(cast(x, F32), axes_of(x, (-1,)), eps)
    return cast(_affine(y, weight, bias), real_type(*_given(x, weight, bias)))


def _by_channel(x: Node, values: Node) -> Node:
    need_rank(x, 2, "[batch, channels, ...]")
    if values.shape not in ((), x.shape[1:2]):
        raise expected(f"a value for each of the {x.shape[1]} channels on axis 1 of {shown(x)}", values)
    return reshape(cast(values, F32), values.shape + (1,) * (x.ndim - 2))


@instruction(GROUP)
def batch_norm(
    x: Node, mean: Node, var: Node, weight: Node | None = None, bias: Node | None = None, eps: Term = 1e-5
) -> Node:
    """Normalise each channel, on axis 1, by the given mean and variance; then scale and shift."""
    scale = apply("rsqrt", _by_channel(x, var) + converted(eps, F32))
    scale = scale if weight is None else scale * _by_channel(x, weight)
    y = (cast(x, F32) - _by_channel(x, mean)) * scale
    y = _affine(y, None, bias and _by_channel(x, bias))
    return cast(y, real_type(*_given(x, mean, var, weight, bias)))


@instruction(GROUP)
def batch_norm_train(
    x: Node,
    mean: Node,
    var: Node,
    weight: Node | None = None,
    bias: Node | None = None,
    eps: Term = 1e-5,
    momentum: Term = 0.1,
) -> tuple[Node, Node, Node]:
    """`batch_norm` by the batch's own statistics. Gives the result and the new running `mean` and `var`."""
    need_rank(x, 2, "[batch, channels, ...]")
    rate = converted(momentum, F32)
    count = math.prod((x.shape[0], *x.shape[2:]))
    if count < 2:
        raise expected("more than one value in each channel", x)
    y, centre, variance = _standardised(cast(x, F32), (0, *range(2, x.ndim)), eps)
    y = _affine(y, weight and _by_channel(x, weight), bias and _by_channel(x, bias))

    def running(given: Node, new: Node) -> Node:
        old = _by_channel(x, given)
        return stop_gradient(cast(reshape(old + (new - old) * rate, x.shape[1:2]), real_type(given)))

    unbiased = variance * (count / (count - 1))
    return cast(y, real_type(*_given(x, weight, bias))), running(mean, centre), running(var, unbiased)


@instruction(GROUP)
def dropout(x: Node, p: Term = 0.5, training: bool = True) -> Node:
    """Zero each element with probability `p`, and divide the others by `1 - p`."""
    if not isinstance(p, Node) and not 0 <= p <= 1:
        raise expected("a probability from 0 to 1", p)
    if not training or p == 0:
        return cast(x, real_type(x))
    chance = converted(p, F32)
    scale = where(chance < 1, 1 / (1 - chance), 0)
    return cast(where(rand(x.shape) >= chance, cast(x, F32) * scale, 0), real_type(x))


@instruction(GROUP)
def attention(
    q: Node, k: Node, v: Node, mask: Node | None = None, causal: bool = False, scale: Term | None = None
) -> Node:
    """`softmax(q @ k.T / sqrt(d)) @ v` over the last two axes. A true entry of `mask` attends, and a query
    with none gives zeros."""
    for x in (q, k, v):
        need_rank(x, 2, "[..., positions, features]")
    factor = converted(max(q.shape[-1], 1) ** -0.5 if scale is None else scale, F32)
    result_type = real_type(q, k, v)
    q, k, v = (cast(x, F32) for x in (q, k, v))
    return cast(attended(q, k, v, mask, causal, factor), result_type)


@instruction(GROUP)
def cross_entropy(logits: Node, labels: Node) -> Node:
    """The mean loss, with classes on the last axis. `labels` holds class numbers, or probabilities."""
    need_rank(logits, 1, "logits with classes on their last axis")
    x, classes = cast(logits, F32), (logits.ndim - 1,)
    soft = labels.dtype in FLOATS
    if labels.shape != (logits.shape if soft else logits.shape[:-1]):
        raise ProgramError(
            f"the labels {shown(labels)} do not fit the logits {shown(logits)}",
            hint=f"give integers of shape {list(logits.shape[:-1])}, or probabilities in the logits' shape",
        )
    log_p = log_probabilities(x, classes)
    if soft:
        return cast(-mean(total(log_p * cast(labels, F32), classes)), real_type(logits, labels))
    chosen = class_mask(labels, logits.shape[-1], "a label")
    count = constant(labels.size, F32)

    def rule(g: Node, y: Node, x: Node) -> tuple[Node]:
        return ((apply("exp", log_p) - cast(chosen, F32)) * (g / count),)

    return cast(alias(-mean(total(where(chosen, log_p, 0), classes)), [x], rule), real_type(logits))


@instruction(GROUP)
def mse(a: Term, b: Term) -> Node:
    """The mean of the squared differences."""
    difference = converted(a, F32) - converted(b, F32)
    count, everything = difference.size, tuple(range(difference.ndim))
    loss = average(difference * difference, everything, keepdims=False)
    return cast(alias(loss, [difference], lambda g, y, d: (d * (g / (count / 2)),)), real_type(a, b))
