import numpy as np
import pytest

from tests.instructions.networks import NETWORKS, RATE, STEPS
from tests.instructions.samples import declared
from tests.instructions.store_torch_results import stored

PROGRAM = """
def loss_of(p, x, y):
    {loss}

p = [{names}]
state = adam_init(p)
for step in repeat({steps}):
    loss = loss_of(p, x, y)
    p, state = adam(p, grad(loss, p), state, lr={rate})
    record(loss)
output(p)
"""


@pytest.mark.parametrize("name", NETWORKS)
def test_adam_steps_match_pytorch(run, name):
    network = NETWORKS[name]
    inputs = network.data()
    text = PROGRAM.format(loss=network.loss, names=", ".join(list(inputs)[:-2]), steps=STEPS, rate=RATE)
    for actual, expected in zip(run(declared(inputs) + text, **inputs).values(), stored(name), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
