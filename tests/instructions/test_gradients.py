"""Gradients of the tables' expressions against finite differences, to the second order."""

import numpy as np
import pytest

from tests.instructions import numpy_cases, torch_cases
from tests.instructions.samples import SAMPLES, assert_same, declared, inputs_of
from tpx.dtypes import DType
from tpx.lang.module import Given, parse
from tpx.lang.trace import trace
from tpx.reference.evaluator import Evaluator

STEP = 1e-6
WITHOUT_SLOPE = {"odd", "ties", "none"}  # samples that hold NaN, sit on kinks, or are empty
# Rounding to f16 is a staircase, and running statistics are cut from the gradient on purpose.
SKIPPED = ("f16(a)", "momentum=0.2")

PROGRAM = """
def mixed(tensors):
    waves = [sin(flatten(t) + arange(t.size)) for t in tensors if t.dtype == f32]
    return sum([sum(where(isnan(t), 0, t)) for t in waves] + [f32(0)])

first = mixed([{text}])
slopes = grad(first, [{names}])
second = mixed(slopes)
"""


def varied(text):
    return [
        name for name, x in inputs_of(text).items() if x.dtype == np.float32 and name not in WITHOUT_SLOPE
    ]


def program(text):
    return declared(inputs_of(text)) + PROGRAM.format(text=text, names=", ".join(varied(text)))


def in_float64(text, inputs):
    """A function of the inputs that gives the program's outputs."""
    graph = trace(parse(text), {}, {name: Given(x.shape, DType.f32) for name, x in inputs.items()})
    evaluator = Evaluator(graph.outputs, "float64")
    return lambda **changed: evaluator({"#run": np.int32(0), "#seed": np.int32(0)} | inputs | changed)


TEXTS = [text for text in (*numpy_cases.CASES, *torch_cases.CASES, "dropout(a, 0.3)") if varied(text)]
TEXTS = [text for text in TEXTS if not any(part in text for part in SKIPPED)]


@pytest.mark.parametrize("text", TEXTS)
def test_finite_differences(text):
    ending = f"output(first, second, first_by=slopes, second_by=grad(second, [{', '.join(varied(text))}]))"
    evaluate = in_float64(program(text) + ending, inputs_of(text))
    outputs, random = evaluate(), np.random.default_rng(0)
    for number, name in enumerate(varied(text)):
        direction = random.standard_normal(SAMPLES[name].shape)
        above, below = (
            evaluate(**{name: SAMPLES[name] + np.float64(step) * direction}) for step in (STEP, -STEP)
        )
        for order in ("first", "second"):
            parts = outputs[f"{order}_by.{number}"] * direction
            difference = (above[order] - below[order]) / (2 * STEP)
            assert abs(parts.sum() - difference) <= 1e-6 * (1 + abs(parts).sum()), (order, name)


@pytest.mark.parametrize(
    "text",  # a sampler's 8-bit weights have tests of their own
    [t for t in TEXTS if (t in torch_cases.CASES or t in numpy_cases.ALGEBRA) and "texture(" not in t],
)
def test_gradients_in_f32(run, text):
    """These are the gradients that run as products and scattered sums of their own."""
    source, inputs = program(text) + "output(slopes)", inputs_of(text)
    exact = in_float64(source, inputs)()
    for name, slope in run(source, **inputs).items():
        np.testing.assert_allclose(slope, exact[name], atol=2e-5 * max(abs(exact[name]).max(), 1), rtol=0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum(relu(x))", [0, 0, 1, 1]),
        ("sum(abs(x))", [-1, 0, 1, 1]),
        ("sum(leaky_relu(x, 0.5))", [0.5, 0.5, 1, 1]),
        ("sum(clip(x, 0, 2))", [0, 1, 1, 1]),
        ("sum(maximum(x, 0))", [0, 0.5, 1, 1]),
        ("max(x)", [0, 0, 0.5, 0.5]),
        ("sum(max_pool1d(x[2:], 2))", [0, 0, 1, 0]),
        ("norm(x * 0) + std(x[2:])", [0, 0, 0, 0]),
        ("prod(x)", [0, -4, 0, 0]),
        ("sum(x * stop_grad(x))", [-1, 0, 2, 2]),
        ("f32(sum(f16(x) * 3))", [3, 3, 3, 3]),
        ("cross_entropy(x * 1000, 0)", [-1000, 0, 500, 500]),
    ],
)
def test_kinks_follow_pytorch(run, text, expected):
    assert_same(run(f"x: f32[4]\ngrad({text}, x)", x=np.float32([-1, 0, 2, 2])), np.float32(expected))
