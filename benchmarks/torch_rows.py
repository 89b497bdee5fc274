"""The suite in PyTorch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from benchmarks import rows
from benchmarks.harness import Built
from benchmarks.torch_running import DEVICE, compiled, placed, timed

HEAT_STEPS = 20  # in one call


def forward(layers: Any, x: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
    for w, b in layers[:-1]:
        x = activation(torch.addmm(b, x, w))
    w, b = layers[-1]
    return torch.addmm(b, x, w)


def sine(x: Tensor) -> Tensor:
    return torch.sin(30 * x)


def classifier(net: Any, batch: Tensor, x: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(forward(net, x[batch], F.relu), labels[batch])


def siren(net: Any, batch: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return F.mse_loss(forward(net, x[batch], sine), y[batch])


def lenet(net: Any, batch: Tensor, x: Tensor, labels: Tensor) -> Tensor:
    h = x[batch]
    for w, b in net["filters"]:
        h = F.max_pool2d(F.relu(F.conv2d(h, w, b)), 2)
    return F.cross_entropy(forward(net["dense"], h.flatten(1), F.relu), labels[batch])


def nbody(x: Tensor) -> Tensor:
    d = x[None] - x[:, None]
    return (d * ((d * d).sum(-1, keepdim=True) + 0.01) ** -1.5).sum(1)


def resnet18(x: Tensor, net: Any) -> Tensor:
    def layer(x: Tensor, p: Any, stride: int = 1) -> Tensor:
        return F.conv2d(x, p[0], p[1], stride, p[0].shape[-1] // 2)

    x = F.max_pool2d(F.relu(layer(x, net["stem"], 2)), 3, 2, 1)
    for first, second, *shortcut in net["blocks"]:
        y = layer(F.relu(layer(x, first, 2 if shortcut else 1)), second)
        x = F.relu(y + (layer(x, shortcut[0], 2) if shortcut else x))
    return F.linear(x.mean((2, 3)), net["fc"]["weight"], net["fc"]["bias"])


def heat(u: Tensor) -> Tensor:
    p = F.pad(u, (1, 1, 1, 1))
    return u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)


def classifier_gradient(x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
    w = w.detach().requires_grad_()
    return torch.autograd.grad(F.cross_entropy(x @ w, labels.long()), w)[0]


WORK: dict[str, Callable[..., Tensor]] = {
    "classifier": classifier,
    "siren": siren,
    "lenet": lenet,
    "mlp_forward": lambda x, net: forward(net, x, F.relu).softmax(-1),
    "field_forward": lambda x, net: forward(net, x, sine),
    "nbody": nbody,
    "resnet18": resnet18,
    "conv": lambda x, w, **options: (F.conv2d if x.ndim == 4 else F.conv3d)(x, w, **options),
    "matmul": lambda a, b: a @ b,
    "matmul_t": lambda a, b: a @ b.mT,
    "chain": lambda a, b: torch.tanh(a * b + 1) * torch.exp(-(a**2)) + b,
    "softmax": lambda x: x.softmax(-1),
    "sum": lambda x: x.sum(),
    "heat": heat,
    "scatter_add": lambda x, index, rows: x.index_add(0, index, rows),
    "classifier_gradient": classifier_gradient,
}


def call_of(row: rows.Row, peer: str) -> Callable[[], Any]:
    """One step; of `heat`, several."""
    data = tree_map(lambda array: placed(torch.from_numpy(array), peer), rows.peer_inputs(row))
    work = compiled(WORK[row.work], peer)
    if row.trains:
        return _training_step(work, data, row.batch)
    if row.work == "heat":
        return lambda: functools.reduce(lambda u, _: work(u), range(HEAT_STEPS), data["start"])
    return functools.partial(work, **data, **row.options)


def _training_step(loss: Callable[..., Tensor], data: dict[str, Any], size: int) -> Callable[[], Any]:
    net = tree_map(torch.nn.Parameter, data.pop("start"))
    data = {name: x if x.is_floating_point() else x.long() for name, x in data.items()}
    adam = torch.optim.Adam(tree_leaves(net), rows.LEARNING_RATE, fused=True, capturable=DEVICE == "cuda")

    def step() -> Any:
        adam.zero_grad(set_to_none=True)
        loss(net, torch.randint(len(data["x"]), (size,), device=DEVICE), **data).backward()
        adam.step()
        return net

    return step


def build(row: rows.Row, peer: str) -> Built:
    return timed(call_of(row, peer), peer, HEAT_STEPS if row.work == "heat" else 1)
