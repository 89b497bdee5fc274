"""Compiling takes work in proportion to the program. It is counted in calls, which no load disturbs."""

import cProfile
import pstats

import numpy as np
import pytest

import tpx
from tests.oracle import assert_matches_float64
from tpx.compiler import emit
from tpx.compiler.compile import compile_graph
from tpx.compiler.lower_products import Choices
from tpx.target import Target

GPU = Target(cores=132, max_threads=1024, max_bindings=32, subgroup=32, shared_bytes=49152)
PROGRAMS = {  # of about n instructions
    "chain": "for i in range(n // 2):\n    x = sin(x) + i",
    "layers": "for i in range(n // 3):\n    x = relu(x @ x + 1)",
    "reductions": "for i in range(n // 2):\n    x = x - mean(x, axis=i % 2, keepdims=True)",
    "siblings": "x = [sum(x * i) for i in range(n // 2)]",
    "stencil": "for i in range(n // 5):\n    x = pad(x[2:] + x[:-2], ((1, 1), (0, 0))) * 0.5",
    "gradient": "y = x\nfor i in range(n // 6):\n    y = tanh(y * x)\nx = grad(sum(y), x)",
    "loops": "for i in range(n // 4):\n    for j in repeat(3):\n        x = x * 0.5 + 1",
    "carries": "x = [x] * n\nfor j in repeat(3):\n    x = [a * b for a, b in zip(x, x[1:] + x[:1])]",
}


def calls(text, n):
    def compile_once():
        graph = tpx.loads(f"x: f32[32, 32]\nn = {n}\n{text}\noutput(x)", device="cpu").graph({"x": 1})
        compile_graph(graph, Choices(GPU, "f32", {}, {}))

    with cProfile.Profile() as profile:
        compile_once()
    return pstats.Stats(profile).total_calls


# Shorter programs fit in one kernel, which is cheaper for each instruction.
@pytest.mark.parametrize("sizes", [(300, 1200), pytest.param((500, 5000), marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("name", PROGRAMS)
def test_work_grows_linearly(name, sizes, monkeypatch):
    monkeypatch.setattr(emit, "compile_glsl", lambda glsl: b"")
    calls(PROGRAMS[name], 30)  # imports and tables
    small, large = (calls(PROGRAMS[name], n) / n for n in sizes)
    assert large < 1.5 * small


@pytest.mark.parametrize(
    "step",
    [
        "reshape(reshape(x, (15, 14)).T, (6, 35))",
        "take(x, x % 210) + i",
        "concat([x, x], axis=1)[:, 1::2] + i",
    ],
)
def test_steps_that_use_an_index_twice_do_not_double_the_code(step, vulkan):
    text = f"x: i32[6, 35]\nfor i in range(30):\n    x = {step}\noutput(x)"
    assert_matches_float64(text, vulkan, {"x": np.arange(210).reshape(6, 35)})


@pytest.mark.parametrize(("step", "few"), [("softmax(x)", 8), ("sin(x) ** 1.5", 30)])
def test_no_kernel_grows_so_long_that_a_driver_stalls(step, few):
    def longest(count):
        text = f"x: f32[16, 4096]\nfor i in range({count}):\n    x = {step}\noutput(x)"
        plan = compile_graph(tpx.loads(text, device="cpu").graph({"x": 1}), Choices(GPU, "f32", {}, {}))
        return max(len(kernel.glsl) for kernel in plan.kernels)

    assert longest(100) < 1.2 * longest(few)
