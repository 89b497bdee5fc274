"""The suite in JAX: `jit`, with loops as `scan`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks import rows
from benchmarks.harness import Built

PRECISIONS = {"jax": "highest", "jax-x3": "TF32_TF32_F32_X3", "jax-tf32": "tensorfloat32"}


def forward(layers: Any, x: Array, activation: Callable[[Array], Array]) -> Array:
    for w, b in layers[:-1]:
        x = activation(x @ w + b)
    w, b = layers[-1]
    return jnp.asarray(x @ w + b)


def sine(x: Array) -> Array:
    return jnp.sin(30 * x)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def conv(x: Array, w: Array, stride: int = 1, padding: int = 0, groups: int = 1) -> Array:
    rank = x.ndim - 2
    # Only products know the three-pass algorithm.
    precision = "highest" if jax.config.jax_default_matmul_precision == PRECISIONS["jax-x3"] else None
    return lax.conv_general_dilated(
        x, w, [stride] * rank, [(padding, padding)] * rank, feature_group_count=groups, precision=precision
    )


def max_pool(x: Array, window: int, padding: int = 0) -> Array:
    pads = [(0, 0), (0, 0), (padding, padding), (padding, padding)]
    return jnp.asarray(lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, window, window), (1, 1, 2, 2), pads))


def lenet(net: Any, batch: Array, x: Array, labels: Array) -> Array:
    h = x[batch]
    for w, b in net["filters"]:
        h = max_pool(jax.nn.relu(conv(h, w) + b[:, None, None]), 2)
    return cross_entropy(forward(net["dense"], h.reshape(len(h), -1), jax.nn.relu), labels[batch])


def nbody(x: Array) -> Array:
    d = x[None] - x[:, None]
    return (d * ((d * d).sum(-1, keepdims=True) + 0.01) ** -1.5).sum(1)


def resnet18(x: Array, net: Any) -> Array:
    def layer(x: Array, p: Any, stride: int = 1) -> Array:
        return jnp.asarray(conv(x, p[0], stride, p[0].shape[-1] // 2) + p[1][:, None, None])

    x = max_pool(jax.nn.relu(layer(x, net["stem"], 2)), 3, 1)
    for first, second, *shortcut in net["blocks"]:
        y = layer(jax.nn.relu(layer(x, first, 2 if shortcut else 1)), second)
        x = jax.nn.relu(y + (layer(x, shortcut[0], 2) if shortcut else x))
    return jnp.asarray(x.mean((2, 3)) @ net["fc"]["weight"].T + net["fc"]["bias"])


def heat(start: Array, steps: int) -> Array:
    def step(u: Array, _: None) -> tuple[Array, None]:
        p = jnp.pad(u, 1)
        return u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u), None

    return lax.scan(step, start, length=steps)[0]


def train(loss: Callable[..., Array], size: int, steps: int, start: Any, **data: Array) -> Any:
    def step(state: Any, count: Array) -> tuple[Any, None]:
        net, m, v = state
        batch = jax.random.randint(jax.random.fold_in(jax.random.key(0), count), (size,), 0, len(data["x"]))
        g = jax.grad(loss)(net, batch, **data)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate, share = rows.LEARNING_RATE / (1 - 0.9**count), 1 - 0.999**count
        net = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v / share) + 1e-8), net, m, v)
        return (net, m, v), None

    zeros = jax.tree.map(jnp.zeros_like, start)
    return lax.scan(step, (start, zeros, zeros), jnp.arange(1, steps + 1))[0][0]


WORK: dict[str, Callable[..., Any]] = {
    "classifier": lambda net, i, x, labels: cross_entropy(forward(net, x[i], jax.nn.relu), labels[i]),
    "siren": lambda net, i, x, y: jnp.square(forward(net, x[i], sine) - y[i]).mean(),
    "lenet": lenet,
    "mlp_forward": lambda x, net: jax.nn.softmax(forward(net, x, jax.nn.relu)),
    "field_forward": lambda x, net: forward(net, x, sine),
    "nbody": nbody,
    "resnet18": resnet18,
    "conv": conv,
    "matmul": lambda a, b: a @ b,
    "matmul_t": lambda a, b: a @ b.mT,
    "chain": lambda a, b: jnp.tanh(a * b + 1) * jnp.exp(-(a**2)) + b,
    "softmax": lambda x: jax.nn.softmax(x),
    "sum": lambda x: x.sum(),
    "heat": heat,
}


def call_of(row: rows.Row, peer: str) -> Callable[[], Any]:
    data, steps = jax.device_put(rows.peer_inputs(row)), rows.steps_of(row)
    work = functools.partial(
        WORK[row.work], **row.options, **({"steps": steps} if row.work == "heat" else {})
    )
    if row.trains:
        work = functools.partial(train, work, row.batch, steps)
    with jax.default_matmul_precision(PRECISIONS[peer]):
        return functools.partial(jax.jit(lambda data: work(**data)).lower(data).compile(), data)


def build(row: rows.Row, peer: str) -> Built:
    call = call_of(row, peer)

    def queue(times: int) -> None:
        for _ in range(times - 1):
            call()
        jax.block_until_ready(call())

    queue(1)
    return Built(
        queue, rows.steps_of(row), {"device": jax.devices()[0].device_kind, "version": jax.__version__}
    )
