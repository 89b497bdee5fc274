"""Small networks, each as a tpx function and as a PyTorch one, with the data to train them on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

STEPS = 20
RATE = 0.01


class Network(NamedTuple):
    shapes: list  # of the parameters
    x: tuple
    classes: int  # 0 for a regression
    loss: str  # the body of a tpx function of p, x and y
    torch_loss: Callable

    def data(self):
        random = np.random.RandomState(1)
        inputs = {f"p{n}": random.standard_normal(shape) * 0.3 for n, shape in enumerate(self.shapes)}
        inputs["x"] = random.uniform(-1, 1, self.x)
        inputs["y"] = random.uniform(-1, 1, (self.x[0], 1))
        inputs = {name: x.astype(np.float32) for name, x in inputs.items()}
        return inputs | (
            {"y": random.randint(self.classes, size=self.x[0]).astype(np.int32)} if self.classes else {}
        )


def _lenet(F, p, x, y):
    for w, b in (p[:2], p[2:4]):
        x = F.max_pool2d(F.conv2d(x, w, b).relu(), 2)
    return F.cross_entropy((x.flatten(1) @ p[4]).relu() @ p[5], y)


NETWORKS = {
    "mlp": Network(
        [(13, 17), (17,), (17, 9), (9,), (9, 5)],
        (19, 13),
        5,
        "return cross_entropy(relu(relu(x @ p[0] + p[1]) @ p[2] + p[3]) @ p[4], y)",
        lambda F, p, x, y: F.cross_entropy(((x @ p[0] + p[1]).relu() @ p[2] + p[3]).relu() @ p[4], y),
    ),
    "siren": Network(
        [(3, 15), (15,), (15, 15), (15,), (15, 1)],
        (37, 3),
        0,
        "return mse(sin(sin(30 * (x @ p[0] + p[1])) @ p[2] + p[3]) @ p[4], y)",
        lambda F, p, x, y: F.mse_loss(((30 * (x @ p[0] + p[1])).sin() @ p[2] + p[3]).sin() @ p[4], y),
    ),
    "lenet": Network(
        [(3, 2, 5, 5), (3,), (5, 3, 3, 3), (5,), (20, 11), (11, 4)],
        (5, 2, 17, 16),
        4,
        """for w, b in (p[:2], p[2:4]):
        x = max_pool2d(relu(conv2d(x, w, b)), 2)
    return cross_entropy(relu(flatten(x, 1) @ p[4]) @ p[5], y)""",
        _lenet,
    ),
    "cnn3d": Network(
        [(3, 2, 3, 3, 3), (3,), (4, 3, 2, 2, 2)],
        (3, 2, 7, 6, 9),
        4,
        """x = max_pool3d(relu(conv3d(x, p[0], p[1], padding=1)), 2)
    return cross_entropy(mean(conv3d(x, p[2]), axis=(2, 3, 4)), y)""",
        lambda F, p, x, y: F.cross_entropy(
            F.conv3d(F.max_pool3d(F.conv3d(x, p[0], p[1], padding=1).relu(), 2), p[2]).mean((2, 3, 4)), y
        ),
    ),
}
