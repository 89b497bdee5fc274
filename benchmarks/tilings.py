"""Times many tilings of many products, as data for the constants of tpx/kernels/product_cost.py.

python3 -m benchmarks.tilings timings.json --each 60
"""

import argparse
import contextlib
import functools
import json
import multiprocessing
import random
import time
from pathlib import Path

from tpx.compiler.lower_products import Choices
from tpx.compiler.stage import build_stage
from tpx.devices import open_device
from tpx.kernels import product_cost
from tpx.kernels.candidates import candidates
from tpx.lang.module import parse
from tpx.lang.trace import trace
from tpx.tuning.search import microseconds
from tpx.tuning.self_test import KINDS, admitting
from tpx.tuning.trial import Trial, start

CHECKED_EVERY = 101  # elements of the result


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
    "conv_stem": convolution(1, 3, 224, 64, 7, 2),
    "conv_56": convolution(1, 64, 56, 64),
    "conv_28": convolution(1, 128, 28, 128),
    "conv_14": convolution(1, 256, 14, 256),
    "conv_7": convolution(1, 512, 7, 512),
    "conv_tiny": convolution(4, 6, 14, 16, 5, weights=False),
}


@functools.cache
def trial_of(name, target):
    choices = Choices(target, "f32", {}, {})
    build_stage(trace(parse(PRODUCTS[name]), {}, {}).outputs, choices, True)
    return Trial(next(iter(choices.met.values())), choices)


def plan_of(name, target, tiling):
    return trial_of(name, target).plan(tiling)


def expected_of(name, target):
    trial = trial_of(name, target)
    return [x.reshape(-1)[::CHECKED_EVERY].copy() for x in trial.expected(trial.random_inputs())]


def sample(problem, target, count):
    """For each kind of kernel, the model's favourites and as many others that it does not rule out."""
    cost = {tiling: product_cost.seconds(problem, tiling, target) for tiling in candidates(problem, target)}
    best, chosen = min(cost.values()), []
    for kind in ("thread", "subgroup", *KINDS):
        ranked = sorted((tiling for tiling in cost if tiling.kind == kind), key=cost.get)
        if ranked:
            share = count // (6 if cost[ranked[0]] < 2 * best else 18)
            others = [tiling for tiling in ranked[share:] if cost[tiling] < 2 * cost[ranked[0]]]
            chosen += ranked[:share] + random.Random(0).sample(others, min(share, len(others)))
    return chosen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--each", type=int, default=60, help="tilings for each product")
    parser.add_argument("--only", nargs="*", default=list(PRODUCTS), choices=PRODUCTS)
    arguments, rows, began = parser.parse_args(), [], time.perf_counter()
    with multiprocessing.Pool() as pool:  # before the device is opened, which does not survive a fork
        device = open_device("vulkan")
        target = admitting(device.target, KINDS)
        expected = {name: pool.apply_async(expected_of, (name, target)) for name in arguments.only}
        tilings = {name: sample(trial_of(name, target).problem, target, arguments.each) for name in expected}
        plans = {n: pool.starmap_async(plan_of, [(n, target, t) for t in tilings[n]]) for n in expected}
        for name in sorted(expected, key=lambda name: trial_of(name, target).graph.inputs["a"].size):
            trial, (exact, allowed) = trial_of(name, target), expected[name].get()
            inputs, found = trial.random_inputs(), []
            built = device.pipelines.build(
                list({k for plan in plans[name].get() for k in plan.kernels}), None
            )
            for tiling, plan in zip(tilings[name], plans[name].get(), strict=True):
                with contextlib.closing(start(device, plan, inputs)) as executor:
                    error = (abs(executor.read("y")[0].reshape(-1)[::CHECKED_EVERY] - exact) / allowed).max()
                    parts = [(dispatch.label, took) for dispatch, took in executor.profile()]
                    found.append((microseconds(executor), tiling, float(error), parts))
            del built
            rows += [[name, trial.problem, *row] for row in found]
            arguments.output.write_text(json.dumps({"target": target, "rows": rows}))
            took, tiling, _, _ = min(found)
            wrong = sum(not row[2] <= 1 for row in found)
            print(
                f"{time.perf_counter() - began:4.0f} s {name}: {took:.1f} µs {tuple(tiling)}, {wrong} wrong"
            )


if __name__ == "__main__":
    main()
