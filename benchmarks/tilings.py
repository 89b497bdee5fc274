"""Times many tilings of many products, as data for the constants of tpx/kernels/product_cost.py.

python3 -m benchmarks.tilings timings.json --each 36
"""

import argparse
import contextlib
import functools
import json
import multiprocessing
import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from benchmarks import random_rows
from tpx.bench import suite
from tpx.compiler.layouts import channels_last
from tpx.compiler.lower import lower
from tpx.compiler.lower_products import Choices
from tpx.compiler.simplify import simplify
from tpx.devices import open_device
from tpx.kernels import product_cost
from tpx.kernels.candidates import candidates
from tpx.lang.module import parse, read
from tpx.lang.trace import trace
from tpx.tuning.search import microseconds
from tpx.tuning.self_test import KINDS, admitting
from tpx.tuning.trial import Trial, start

CHECKED_EVERY = 101  # elements of the result
TIMED_MILLISECONDS = 0.7


def product(expression, a, b, dtype="f32", weights=False):
    second = f"weights = {{'w': ones({b})}}" if weights else f"{dtype}{list(b)} = 1"
    return f"a: {dtype}{list(a)} = 1\nb: {second}\n" + "b = b['w']\n" * weights + f"output({expression})"


def convolution(batch, channels, side, filters, size=3, stride=1, weights=True):
    expression = f"conv2d(a, b, stride={stride}, padding={size // 2})"
    return product(
        expression, (batch, channels, side, side), (filters, channels, size, size), weights=weights
    )


PRODUCTS = {
    "square4096": product("matmul_t(a, b)", (4096, 4096), (4096, 4096)),
    "half4096": product("matmul_t(a, b)", (4096, 4096), (4096, 4096), "f16"),
    "square1024": product("matmul_t(a, b)", (1024, 1024), (1024, 1024)),
    "square256": product("matmul_t(a, b)", (256, 256), (256, 256)),
    "layer": product("a @ b", (2048, 784), (784, 512), weights=True),
    "hidden": product("a @ b", (2048, 512), (512, 512), weights=True),
    "skinny": product("a @ b", (128, 784), (784, 512)),
    "gradient": product("a.T @ b", (128, 784), (128, 512)),
    "middling": product("a @ b", (512, 256), (256, 256)),
    "few_columns": product("a @ b", (128, 512), (512, 10)),
    "tall": product("a @ b", (200000, 64), (64, 64), weights=True),
    "long": product("a.T @ b", (20000, 96), (20000, 200)),
    "tokens": product("a @ b", (197, 768), (768, 3072), weights=True),
    "heads": product("matmul_t(a, b)", (48, 197, 64), (48, 197, 64)),
    "conv_large": convolution(32, 128, 56, 128, weights=False),
    "conv_3d": product("conv3d(a, b)", (4, 16, 48, 48, 48), (32, 16, 3, 3, 3)),
    "conv_tiny": convolution(4, 6, 14, 16, 5, weights=False),
    "half_tokens": product("a @ b", (1024, 768), (768, 1536), "f16"),
    "half_conv": product("conv2d(a, b, padding=1)", (16, 64, 56, 56), (128, 64, 3, 3), "f16"),
    "many_tokens": product("a @ b", (4096, 384), (384, 1536), weights=True),
    "conv_batch": convolution(32, 256, 14, 256),
    "conv_gradient": product("grad(sum(conv2d(a, b) ** 2), b)", (32, 32, 32, 32), (64, 32, 3, 3)),
    "conv_swapped": product("conv2d(swapaxes(a, 2, 3), b, padding=1)", (12, 48, 90, 100), (80, 48, 3, 3)),
    "conv_swapped_small": product("conv2d(swapaxes(a, 2, 3), b)", (4, 32, 40, 30), (40, 32, 5, 5)),
    "conv_pixels": product("conv2d(transpose(a, 0, 3, 1, 2), b)", (8, 70, 60, 40), (96, 40, 3, 3)),
    "conv_swapped_strided": product(
        "conv2d(swapaxes(a, 2, 3), b, stride=2)", (9, 72, 80, 96), (56, 72, 3, 3)
    ),
    "conv_stem": convolution(16, 3, 200, 64, 7, 2),
    "widening": product("a @ b", (90000, 64), (64, 256), weights=True),
    "narrowing": product("a @ b", (90000, 256), (256, 128), weights=True),
    "wider": product("a @ b", (24000, 128), (128, 512), weights=True),
    "deep_tokens": product("a @ b", (6000, 3072), (3072, 768), weights=True),
    "conv_dilated": product("conv2d(a, b, dilation=4)", (6, 96, 64, 64), (64, 96, 3, 3)),
}
NETWORKS = ("resnet18", "mlp_train", "lenet_train")  # of the suite; each of their products is timed


def network(rng, convolves, trains):
    """A few layers of round sizes, whose operands lie as a compiled network leaves them."""
    widths = [rng.choice([1, 1, 3, 5]) * 2 ** rng.randint(4, 6 if convolves else 8) for _ in range(4)]
    if convolves:
        side = rng.choice([7, 10, 14, 20, 28, 32, 56, 80])
        x = (max(rng.choice([500, 2000, 8000, 30000]) // side**2, 1), widths[0], side, side)
        sizes = [rng.choice([1, 3, 3]) for _ in widths[1:]]
        shapes = [(o, i, n, n) for i, o, n in zip(widths, widths[1:], sizes, strict=False)]
        layer = f"conv2d(x, w[i], stride=[1, {rng.choice([1, 1, 2])}, 1][i], padding=w[i].shape[2] // 2)"
    else:
        x, shapes = (rng.choice([1, 3, 5]) * 2 ** rng.randint(4, 10), widths[0]), list(pairwise(widths))
        layer = "x @ w[i]"
    layers = 2 if trains else 3
    lines = [f"x: f32{list(x)} = 1", f"w: weights = [ones(shape) for shape in {shapes[:layers]}]"]
    lines += ["step: f32 = 1", "w = [v * step for v in w]"] * trains
    lines += [f"for i in range({layers}):", f"    x = relu({layer})"]
    return "\n".join([*lines, "output(grad(sum(x * x), w))" if trains else "output(x)"])


@functools.cache
def trials(target, random_count, seed, fixed):
    modules = {name: parse(PRODUCTS[name]) if name in PRODUCTS else read(suite()[name]) for name in fixed}
    rng = random.Random(seed)
    for n, row in enumerate(random_rows.draw(random_count, seed)):
        modules[row.name] = parse(row.text)
        if n % 3 == 0:
            name = f"network {seed}.{n}" + " f16" * (n % 5 == 0)
            modules[name] = parse(network(rng, convolves=n % 2 == 0, trains=n % 4 > 1))
    found = {}
    for name, module in modules.items():
        choices = Choices(target, "f16" if name.endswith(" f16") else "f32", {}, {})
        lower(simplify(channels_last(simplify(trace(module, {}, {}).outputs, True)), True), choices)
        found |= {f"{name} {n}": Trial(case, choices) for n, case in enumerate(choices.met.values())}
    return found


def plan_of(name, key, tiling):
    return trials(*key)[name].plan(tiling)


def expected_of(name, key):
    trial = trials(*key)[name]
    return [x.reshape(-1)[::CHECKED_EVERY].copy() for x in trial.expected(trial.random_inputs())]


def sample(problem, target, count):
    """For each sort of kernel, the model's favourites and as many others that it does not rule out."""
    tilings = candidates(problem, target)
    cost = {tiling: product_cost.seconds(problem, tiling, target) for tiling in tilings}
    best, sorts, chosen = min(cost.values()), defaultdict(list), []
    for tiling in sorted(cost, key=cost.get):
        sorts[tiling.kind, tiling.presplit].append(tiling)
    for ranked in sorts.values():
        if cost[ranked[0]] < 2.5 * best:
            share = count // (6 if cost[ranked[0]] < 1.5 * best else 18)
            others = [tiling for tiling in ranked[share:] if cost[tiling] < 1.5 * cost[ranked[0]]]
            chosen += ranked[:share] + random.Random(0).sample(others, min(share, len(others)))
    return chosen


def measure(device, trial, plans, expected):
    """For each plan: its microseconds, its error as a share of the bound, and its product's microseconds."""
    inputs, (exact, allowed) = trial.random_inputs(), expected
    for plan in plans:
        with contextlib.closing(start(device, plan, inputs)) as executor:
            wrong = abs(executor.read("y")[0].reshape(-1)[::CHECKED_EVERY] - exact) / (allowed + 1e-30)
            took = microseconds(executor, TIMED_MILLISECONDS)
            parts = executor.profile() if executor.dispatches > 1 else []
            yield took, float(wrong.max()), next((t for d, t in parts if d.label.startswith("product")), took)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--each", type=int, default=36, help="about how many tilings for each product")
    parser.add_argument(
        "--random", type=int, default=35, help="shapes drawn at random; a third as many networks"
    )
    parser.add_argument("--seed", type=int, default=100, help="of those; do not publish figures for it")
    parser.add_argument("--fixed", nargs="*", default=[*PRODUCTS, *NETWORKS], choices=[*PRODUCTS, *NETWORKS])
    arguments, rows, began = parser.parse_args(), [], time.perf_counter()
    with multiprocessing.Pool() as pool:  # before the device is opened, which does not survive a fork
        device = open_device("vulkan")
        target = admitting(device.target, KINDS)
        key = target, arguments.random, arguments.seed, tuple(arguments.fixed)

        def prepare(name):
            tilings = pool.apply(sample, (trials(*key)[name].problem, target, arguments.each))
            expected = pool.apply_async(expected_of, (name, key))
            plans = pool.starmap(plan_of, [(name, key, tiling) for tiling in tilings])
            built = device.pipelines.build(list({kernel for plan in plans for kernel in plan.kernels}), None)
            return name, tilings, plans, expected.get(), built

        names = list(trials(*key))
        for name, tilings, plans, expected, _ in ThreadPoolExecutor(3).map(prepare, names):
            trial = trials(*key)[name]
            found = list(zip(measure(device, trial, plans, expected), tilings, strict=True))
            rows += [[name, trial.problem, tiling, *figures] for figures, tiling in found]
            arguments.output.write_text(json.dumps({"target": target, "rows": rows}))
            (took, _, _), tiling = min(found)
            wrong = sum(not error <= 1 for (_, error, _), _ in found)
            print(
                f"{time.perf_counter() - began:4.0f} s {name}: {took:.1f} µs {tuple(tiling)}, {wrong} wrong"
            )


if __name__ == "__main__":
    main()
