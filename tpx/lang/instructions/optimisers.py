"""Optimisers, as in PyTorch. Parameters are a tensor, or any nesting of lists, tuples and dicts of them."""

from collections.abc import Callable

from tpx.dtypes import F32, FLOATS, I32
from tpx.errors import ProgramError
from tpx.ir.node import Node, Operand, apply, cast, constant
from tpx.lang import plain
from tpx.lang.arguments import Term
from tpx.lang.instructions.functions import real_function
from tpx.lang.instructions.library import GROUP
from tpx.lang.operands import as_tensor
from tpx.lang.registry import instruction
from tpx.lang.trees import map_leaves, map_named
from tpx.lang.values import Value, expected, shown


def _parameter(leaf: Value) -> Node:
    if not isinstance(leaf, Node) or leaf.dtype not in FLOATS:
        raise expected("float tensors as parameters", leaf)
    return leaf


def _zeros_for(p: Value) -> Value:
    return map_leaves(lambda leaf: constant(0, F32, _parameter(leaf).shape), p)


def _setting(value: Operand) -> Value:
    return cast(value, F32) if isinstance(value, Node) else plain.float_(value)


def _stepped(rule: Callable[..., tuple[Node, ...]], p: Value, g: Value, *states: Value) -> list[Value]:
    """Apply `rule(p, g, *states)`, in f32, to each leaf. Gives the new parameters, then each new state."""
    results: list[tuple[Node, ...]] = []

    def step(name: str, leaf: Value, *others: Value) -> int:
        x, tensors = _parameter(leaf), list(map(as_tensor, others))
        if odd := next((other for other in tensors if other.shape != x.shape), None):
            raise ProgramError(f"{name} is {shown(x)}, but its gradient or state is {shown(odd)}")
        new, *new_states = rule(*(cast(y, F32) for y in (x, *tensors)))
        results.append((cast(new, x.dtype), *new_states))
        return len(results) - 1

    places = map_named(step, "p", p, g, *states)
    return [map_leaves(lambda place, at=at: results[place][at], places) for at in range(1 + len(states))]


def _decayed(g: Node, p: Node, weight_decay: Operand) -> Node:
    return g if weight_decay == 0 else g + p * _setting(weight_decay)


def _blend(old: Node, new: Node, keep: Value) -> Node:
    return old * keep + new * (1 - keep)  # type: ignore[no-any-return]


@instruction(GROUP)
def sgd(p: Value, g: Value, lr: Term = 1e-3, weight_decay: Term = 0) -> Value:
    """`p - lr * g` for each parameter."""
    return _stepped(lambda p, g: (p - _decayed(g, p, weight_decay) * _setting(lr),), p, g)[0]


@instruction(GROUP)
def momentum_init(p: Value) -> Value:
    """The first state of `momentum`."""
    return _zeros_for(p)


@instruction(GROUP)
def momentum(
    p: Value,
    g: Value,
    state: Value,
    lr: Term = 1e-3,
    beta: Term = 0.9,
    nesterov: bool = False,
    weight_decay: Term = 0,
) -> tuple[Value, ...]:
    """One step of gradient descent with momentum. Gives `(p, state)`."""

    def rule(p: Node, g: Node, velocity: Node) -> tuple[Node, Node]:
        g = _decayed(g, p, weight_decay)
        velocity = velocity * _setting(beta) + g
        return p - (g + velocity * _setting(beta) if nesterov else velocity) * _setting(lr), velocity

    return tuple(_stepped(rule, p, g, state))


@instruction(GROUP)
def rmsprop_init(p: Value) -> Value:
    """The first state of `rmsprop`."""
    return _zeros_for(p)


@instruction(GROUP)
def rmsprop(
    p: Value, g: Value, state: Value, lr: Term = 1e-2, alpha: Term = 0.99, eps: Term = 1e-8
) -> tuple[Value, ...]:
    """One step of RMSProp. Gives `(p, state)`."""

    def rule(p: Node, g: Node, square: Node) -> tuple[Node, Node]:
        square = _blend(square, g * g, _setting(alpha))
        return p - g / (apply("sqrt", square) + _setting(eps)) * _setting(lr), square

    return tuple(_stepped(rule, p, g, state))


@instruction(GROUP)
def adam_init(p: Value) -> dict[str, Value]:
    """The first state of `adam`: a dict of the count `step` and the moments `m` and `v`."""
    return {"step": constant(0, I32), "m": _zeros_for(p), "v": _zeros_for(p)}


@instruction(GROUP)
def adam(
    p: Value,
    g: Value,
    state: Value,
    lr: Term = 1e-3,
    b1: Term = 0.9,
    b2: Term = 0.999,
    eps: Term = 1e-8,
    weight_decay: Term = 0,
) -> tuple[Value, dict[str, Value]]:
    """One step of Adam. Gives `(p, state)`. Weight decay is decoupled, as in AdamW."""
    if not isinstance(state, dict) or not {"step", "m", "v"} <= state.keys():
        raise expected("a state from adam_init(p)", state)
    step = as_tensor(state["step"]) + 1
    rate, keep_m, keep_v = map(_setting, (lr, b1, b2))
    # 1 - b**step, without the cancellation that rounding b to f32 would bring
    share_m, share_v = (-apply("expm1", cast(step, F32) * real_function("log", b)) for b in (keep_m, keep_v))
    step_size, unbias = rate / share_m, apply("rsqrt", share_v)

    def rule(p: Node, g: Node, m: Node, v: Node) -> tuple[Node, Node, Node]:
        m, v = _blend(m, g, keep_m), _blend(v, g * g, keep_v)
        p = p if weight_decay == 0 else p * (1 - rate * _setting(weight_decay))
        return p - m * step_size / (apply("sqrt", v) * unbias + _setting(eps)), m, v

    p, m, v = _stepped(rule, p, g, state["m"], state["v"])
    return p, {"step": step, "m": m, "v": v}
