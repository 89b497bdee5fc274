"""Write torch_results.npz, so that the tests need no PyTorch.

From the project's root, with torch installed: python -m tests.instructions.store_torch_results
"""

import inspect
from pathlib import Path

import numpy as np

from tests.instructions.networks import NETWORKS, RATE, STEPS
from tests.instructions.samples import arguments_of
from tests.instructions.torch_cases import CASES

STORE = Path(__file__).with_name("torch_results.npz")


def stored(key):
    """The results kept under an expression or a network's name, in order."""
    with np.load(STORE) as store:
        return [store[name] for name in store if name.rpartition(" #")[0] == key]


def _evaluate(torch, function):
    tensors = {
        name: torch.tensor(x, requires_grad=x.dtype.kind == "f") for name, x in arguments_of(function).items()
    }
    modules = {"torch": torch, "F": torch.nn.functional}
    result = function(
        **tensors, **{name: modules[name] for name in modules.keys() & inspect.signature(function).parameters}
    )
    return result if isinstance(result, tuple) else (result,)


def _train(torch, network):
    *parameters, x, y = (
        torch.tensor(x, dtype=torch.float64 if x.dtype.kind == "f" else torch.int64)
        for x in network.data().values()
    )
    optimiser, losses = torch.optim.Adam([p.requires_grad_() for p in parameters], RATE), []
    for _ in range(STEPS):
        optimiser.zero_grad()
        losses.append(network.torch_loss(torch.nn.functional, parameters, x, y))
        losses[-1].backward()
        optimiser.step()
    return torch.stack(losses), *parameters


def main():
    import torch

    results = {text: _evaluate(torch, function) for text, function in CASES.items()}
    results |= {name: _train(torch, network) for name, network in NETWORKS.items()}
    arrays = {
        f"{key} #{n}": x.detach().float().numpy() for key, xs in results.items() for n, x in enumerate(xs)
    }
    np.savez_compressed(STORE, **arrays)


if __name__ == "__main__":
    main()
