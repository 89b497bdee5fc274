"""`--device cpu` beside the same computation written by hand in float32 NumPy: CPU time, and peak memory.

OPENBLAS_NUM_THREADS=1 python3 -m benchmarks.numpy_device [PROGRAM ...]

tpx's side is one `process` of a compiled program. Results are compared, so both sides do the same work.
"""

import argparse
import functools
import tracemalloc
from itertools import pairwise
from time import process_time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tpx
from tpx import resources

TURNS = 9
TOLERANCE = 1e-3  # of the mean magnitude, for the mean difference
generator = np.random.default_rng(0)


def normal(*shape):
    return generator.standard_normal(shape, np.float32)


def layers(*sizes, gain=1.0):
    return [(normal(i, o) * (gain / i**0.5), normal(o) / 10) for i, o in pairwise(sizes)]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def forward(net, x, activation):
    for w, b in net[:-1]:
        x = activation(x @ w + b)
    return x @ net[-1][0] + net[-1][1]


def conv2d(x, w, batch):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.ascontiguousarray(np.tensordot(windows, w, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2))


def nbody(x, n):
    d = x[None] - x[:, None]
    return (d * ((d * d).sum(-1, keepdims=True) + 0.01) ** -1.5).sum(1)


def heat(start, steps):
    u = start
    for _ in range(steps):
        p = np.pad(u, 1)
        u = u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)
    return u


def mlp_train(x, labels, start, steps):
    """It draws other batches than tpx does, so the examples are all alike."""
    net = [p.copy() for layer in start for p in layer]
    means, squares = ([np.zeros_like(p) for p in net] for _ in range(2))
    for step in range(1, steps + 1):
        batch = generator.integers(len(x), size=128)
        hidden = [x[batch]]
        for i in (0, 2):
            hidden.append(np.maximum(hidden[-1] @ net[i] + net[i + 1], 0))
        g = softmax(hidden[-1] @ net[4] + net[5])
        g[np.arange(128), labels[batch]] -= 1
        g, gradients = g / 128, []
        for i in (2, 1, 0):
            gradients[:0] = hidden[i].T @ g, g.sum(0)
            g = (g @ net[2 * i].T) * (hidden[i] > 0) if i else g
        for i, g in enumerate(gradients):
            means[i], squares[i] = 0.9 * means[i] + 0.1 * g, 0.999 * squares[i] + 0.001 * g * g
            net[i] -= 1e-4 / (1 - 0.9**step) * means[i] / (np.sqrt(squares[i] / (1 - 0.999**step)) + 1e-8)
    return net[0]


def kmeans(points, k):
    def distances(centres):
        return ((points[:, None] - centres) ** 2).sum(-1)

    centres = np.tile(points[0], (k, 1))
    for j in range(k - 1):
        centres[j + 1] = points[distances(centres).min(1).argmax()]
    for _ in range(100):
        cluster = distances(centres).argmin(1)
        moved = np.stack([points[cluster == j].mean(0) for j in range(k)])
        if (moved == centres).all():
            break
        centres = moved
    return centres


def mandelbrot(width, height):
    re = -0.6 + 1.2 * width / height * np.linspace(-1, 1, width, dtype=np.float32)
    im = 1.2 * np.linspace(1, -1, height, dtype=np.float32)[:, None]
    x = y = count = np.zeros((height, width), np.float32)
    for _ in range(100):
        near = x * x + y * y < 256
        x, y = np.where(near, x * x - y * y + re, x), np.where(near, 2 * x * y + im, y)
        count = count + near
    smooth = count + 1 - np.log2(np.log2(np.maximum(x * x + y * y, 256)))
    colour = 0.5 + 0.5 * np.cos(0.2 * smooth[..., None] + np.float32([3.0, 3.6, 4.0]))
    return (255 * np.where(count[..., None] < 100, colour, 0)).astype(np.uint8)


def conjugate_gradient(a, b, n):
    x, residual, direction, size = np.zeros_like(b), b, b, b @ b
    while np.sqrt(size) > 1e-6 * np.linalg.norm(b):
        image = a @ direction
        length = size / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        size, before = residual @ residual, size
        direction = residual + size / before * direction
    return x


def fit_line(x, y):
    line = np.zeros(2, np.float32)
    for _ in range(1000):
        slope = (line[0] * x + line[1] - y) * (2 / len(x))
        line = line - 0.05 * np.array([(slope * x).sum(), slope.sum()])
    return line


def recurrence(w, x):
    h, states = np.zeros(32, np.float32), np.zeros_like(x)
    for i in range(len(x)):
        h = states[i] = np.tanh(w @ h + x[i])
    return states


def random_walk(x):
    """It draws other numbers than tpx does, so they are kept small."""
    for _ in range(2000):
        x = 0.99 * x + 0.01 + 1e-6 * generator.standard_normal(len(x), np.float32)
    return x


def moving_average(x):
    mean, means = np.float32(0), np.zeros_like(x)
    for i in range(len(x)):
        mean = means[i] = 0.9 * mean + 0.1 * x[i]
    return means


def nearest_first(distances):
    here, visited = 0, np.zeros(len(distances), np.float32)
    for i in range(len(distances)):
        visited[here] = 1000 + i
        here = np.argmin(distances[here] + visited)
    return visited


def jacobi(u):
    u = u.copy()
    for _ in range(200):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def max_pool(x):
    return functools.reduce(np.maximum, [x[..., i::2, j::2] for i in (0, 1) for j in (0, 1)])


def top_ten(x):
    places = np.argpartition(x, -10)[:, -10:]
    places = np.take_along_axis(places, np.argsort(-np.take_along_axis(x, places, 1)), 1)
    return np.take_along_axis(x, places, 1)


def upsample(x, w):
    taps, y = np.tensordot(x, w, (1, 0)).transpose(4, 5, 0, 3, 1, 2), np.zeros((4, 32, 66, 66), np.float32)
    for i, j in np.ndindex(4, 4):
        y[..., i : i + 64 : 2, j : j + 64 : 2] += taps[i, j]
    return y


def _banded(n):
    return (2.1 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)).astype(np.float32)


# By the program's name: its values, and the function of them that gives its first output.
ROWS = {
    "bench/chain": (
        lambda: {"a": normal(1 << 24), "b": normal(1 << 24), "n": 1 << 24},
        lambda a, b, n: np.tanh(a * b + 1) * np.exp(-(a**2)) + b,
    ),
    "bench/softmax": (lambda: {"x": normal(4096, 4096), "rows": 4096}, lambda x, rows: softmax(x)),
    "bench/sum": (lambda: {"x": normal(1 << 25), "n": 1 << 25}, lambda x, n: x.sum()),
    "bench/matmul1024": (lambda: {"a": normal(1024, 1024), "b": normal(1024, 1024)}, lambda a, b: a @ b.T),
    "bench/conv2d": (lambda: {"x": normal(4, 128, 56, 56), "w": normal(128, 128, 3, 3), "batch": 4}, conv2d),
    "bench/mlp_forward": (
        lambda: {"x": normal(2048, 784), "net": layers(784, 512, 512, 512, 10)},
        lambda x, net: softmax(forward(net, x, lambda h: np.maximum(h, 0))),
    ),
    "bench/field_forward": (
        lambda: {"x": normal(1 << 17, 3), "net": layers(3, 64, 64, 64, 1, gain=0.03), "n": 1 << 17},
        lambda x, net, n: forward(net, x, lambda h: np.sin(30 * h)),
    ),
    "bench/mlp_train": (
        lambda: {
            "x": np.tile(normal(784), (10000, 1)),
            "labels": np.full(10000, 3),
            "start": layers(784, 512, 512, 10),
            "steps": 10,
        },
        mlp_train,
    ),
    "bench/nbody": (lambda: {"x": normal(1500, 3), "n": 1500}, nbody),
    "bench/heat": (lambda: {"start": normal(512, 512), "steps": 100}, heat),
    "kmeans": (lambda: {"points": np.tile(normal(8, 16) * 9, (5000, 1)) + normal(40000, 16), "k": 8}, kmeans),
    "mandelbrot": (lambda: {"width": 480, "height": 320}, mandelbrot),
    "conjugate_gradient": (lambda: {"a": _banded(2000), "b": normal(2000), "n": 2000}, conjugate_gradient),
    "fit_line": (lambda: {"x": normal(100), "y": normal(100)}, fit_line),
    "recurrence": (lambda: {"w": normal(32, 32) / 9, "x": normal(2000, 32)}, recurrence),
    "random_walk": (lambda: {"x": normal(16)}, random_walk),
    "moving_average": (lambda: {"x": normal(20000)}, moving_average),
    "nearest_first": (lambda: {"distances": abs(normal(500, 500))}, nearest_first),
    "jacobi": (lambda: {"u": normal(256, 256)}, jacobi),
    "variance": (lambda: {"x": normal(2048, 2048)}, lambda x: x.var(0)),
    "max_pool": (lambda: {"x": normal(8, 32, 112, 112)}, max_pool),
    "upsample": (lambda: {"x": normal(4, 64, 32, 32), "w": normal(64, 32, 4, 4)}, upsample),
    "topk": (lambda: {"x": normal(64, 20000)}, top_ten),
    "histogram": (lambda: {"x": abs(normal(1 << 21)) * 9}, lambda x: np.bincount(np.int32(x), minlength=100)),
    "uniform": (dict, lambda: generator.random(1 << 22, np.float32).mean()),
}
# The programs that have no file, without their declarations.
TEXTS = {
    "fit_line": """line = zeros(2)
for i in repeat(1000):
    line = sgd(line, grad(mse(line[0] * x + line[1], y), line), 0.05)
line""",
    "recurrence": """h, states = zeros(32), zeros_like(x)
for i in repeat(len(x)):
    h = states[i] = tanh(w @ h + x[i])
states""",
    "random_walk": """for i in repeat(2000):
    x = 0.99 * x + 0.01 + 1e-6 * randn(len(x))
x""",
    "moving_average": """m, means = 0.0, zeros_like(x)
for i in repeat(len(x)):
    m = means[i] = 0.9 * m + 0.1 * x[i]
means""",
    "nearest_first": """here, visited = 0, zeros(len(distances))
for i in repeat(len(distances)):
    visited[here] = 1000 + i
    here = argmin(distances[here] + visited)
visited""",
    "jacobi": """for i in repeat(200):
    u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
u""",
    "variance": "var(x, axis=0)",
    "max_pool": "max_pool2d(x, 2)",
    "upsample": "conv_transpose2d(x, w, stride=2)",
    "topk": "topk(x, 10)",
    "histogram": "scatter_add(zeros(100), i32(x), 1)",
    "uniform": "mean(rand(1 << 22))",
}


def program(name, values):
    if name not in TEXTS:
        return tpx.load(resources.folder("programs") / f"{name}.tp", device="cpu")
    return tpx.loads("".join(f"{key}: f32[...]\n" for key in values) + TEXTS[name], device="cpu")


def milliseconds(function):
    began = process_time()
    function()
    return (process_time() - began) * 1e3


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare(name):
    make_values, by_hand = ROWS[name]
    values = make_values()
    with program(name, values).compile(values) as run:
        sides = run.process, lambda: by_hand(**values)
        peaks = list(map(peak_megabytes, sides))
        got, expected = run.get_output(next(iter(run.outputs))), by_hand(**values).astype(float)
        if not np.abs(got - expected).mean() <= TOLERANCE * np.abs(expected).mean():
            raise SystemExit(f"{name}: the two sides disagree")
        turns = [list(map(milliseconds, sides)) for _ in range(TURNS)]
    return *map(min, zip(*turns, strict=True)), *peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=", ".join(ROWS))
    print(f"{'':<20}{'tpx ms':>9}{'by hand':>9}{'times':>7}{'tpx MB':>9}{'by hand':>9}")
    for name in parser.parse_args().programs or ROWS:
        ours, theirs, our_peak, their_peak = compare(name)
        print(
            f"{name:<20}{ours:9.1f}{theirs:9.1f}{ours / theirs:7.2f}{our_peak:9.0f}{their_peak:9.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
