"""Passes that reshape a program must keep its meaning."""

import numpy as np
import pytest

import tpx
from tests.compiler.planning import LARGE_GPU, busiest_levels, plan_of
from tests.oracle import assert_matches_float64, random_inputs
from tpx.compiler import phases
from tpx.compiler.simplify import simplify
from tpx.ir.contraction import has_empty_windows
from tpx.ir.graph import postorder, rewrite
from tpx.plan import count_dispatches, from_bytes, to_bytes, walk
from tpx.reference.evaluator import Evaluator

TRANSPOSED = [
    "conv_transpose2d(x, w[..., :3, :3], stride=2, padding=1, output_padding=1)",
    "conv_transpose2d(x, w[..., :4, :4], stride=2, padding=1)",
    "conv_transpose2d(x, w[..., :1, :2], stride=(2, 3))",
    "conv_transpose2d(x, w, stride=(3, 5), padding=(4, 0), groups=2)",
    "conv_transpose2d(x, w[..., :3], padding=(5, 1), dilation=2)",
    "conv_transpose2d(swapaxes(x, 2, 3), w[..., :3, :3], stride=2)",
    "grad(sum(conv2d(x, w[..., :3, :2], stride=3, padding=1) ** 2), x)",
]


@pytest.mark.parametrize("expression", TRANSPOSED)
def test_transposed_convolutions_become_plain_ones(expression, vulkan, monkeypatch):
    monkeypatch.setattr(phases, "WORTH_LEVELS", 0)
    inputs = random_inputs(x=(2, 4, 7, 8), w=(4, 4, 5, 5))
    text = f"x: f32[...]\nw: f32[...]\noutput(y={expression})"
    before = simplify(tpx.loads(text, device="cpu").graph(inputs).outputs, True)
    after = phases.without_transposed(before, LARGE_GPU)
    products = [node for node in postorder(after.values()) if node.op == "contract"]
    assert not any(link.wide in x.attrs["labels"][2] for x in products for link in x.attrs["links"])
    after = rewrite(after, lambda node: node.args[0] if node.op == "store" else node)
    np.testing.assert_allclose(*(Evaluator(x, "float64")(inputs)["y"] for x in (before, after)), atol=1e-9)
    assert_matches_float64(text, vulkan, inputs)


def test_a_strided_gradient_multiplies_no_zeros():
    text = "x: f32[16, 64, 28, 28] = 1\nw: f32[64, 32, 3, 3] = 1\noutput(conv_transpose2d(x, w, stride=2))"
    flops = sum(dispatch.flops for level, _ in walk(plan_of(text).process) for dispatch in level.dispatches)
    assert flops < 1.15 * 2 * 16 * 64 * 28 * 28 * 32 * 9


def test_phases_read_an_image_with_swapped_axes_from_one_copy():
    text = "x: f32[16, 64, 56, 56] = 1\nw: f32[64, 64, 3, 3] = 1\noutput(conv_transpose2d({}, w, stride=2))"
    plain, swapped = (plan_of(text.format(x)).process for x in ("x", "swapaxes(x, 2, 3)"))
    assert count_dispatches(swapped) == count_dispatches(plain) + 1


@pytest.mark.parametrize(
    "expression",
    [
        *(f"conv1d(x, w, None, {s}, {p}, {d})" for s in (1, 3) for p in (0, 2, 3, 5) for d in (1, 2)),
        *(
            f"conv_transpose1d(x, w, None, {s}, {p}, dilation={d})"
            for s in (2, 4)
            for p in (0, 2)
            for d in (1, 2)
        ),
        "conv_transpose1d(x, w, stride=3, output_padding=2)",
    ],
)
def test_empty_windows_are_told_from_the_shapes(expression):
    program = tpx.loads(f"x: f32[2, 2, 7] = 1\nw: f32[2, 2, 3] = 1\noutput(y={expression})", device="cpu")
    nodes = postorder(simplify(program.graph({}).outputs, True).values())
    (product,) = (node for node in nodes if node.op == "contract")
    assert has_empty_windows(product) == (program()["y"] == 0).any()


@pytest.mark.parametrize(("padding", "kernel"), [(2, "direct kernel"), (3, "register kernel")])
def test_empty_windows_keep_off_the_kernel_that_would_recompute_them(padding, kernel):
    text = f"x: f32[32, 256, 28, 28] = 1\nw: f32[256, 256, 3, 3] = 1\noutput(conv2d(x, w, padding={padding}))"
    assert any(kernel in d.label for level, _ in walk(plan_of(text).process) for d in level.dispatches)


@pytest.mark.parametrize(("padding", "is_direct"), [(0, True), (1, False)])
def test_a_split_that_is_all_padding_keeps_off_the_direct_kernel(padding, is_direct):
    text = "x: f32[16, 16, 40, 40, 40] = 1\nw: f32[16, 16, 3, 3, 3] = 1\n"
    text += f"n = {38 + 2 * padding}\ndy: f32[16, 16, n, n, n] = 1\n"
    plan = plan_of(text + f"output(grad(sum(conv3d(x, w, padding={padding}) * dy), w))")
    assert any("direct" in d.label for level, _ in walk(plan.process) for d in level.dispatches) == is_direct


LOOPS = {
    "u = u * 0.9 + sin(u + i)": 8,
    "u = (roll(u, 1) + u[::-1] + pad(u, 1)[2:, 1:-1]) / 3 + i": 2,
    "u = u - mean(u) + 1": 1,
}


@pytest.mark.parametrize("body", LOOPS)
def test_light_iterations_share_a_level(body, vulkan):
    text = f"u: f32[9, 10] = 1\nv = u\nfor i in repeat({{}}):\n    v = u\n    {body}\noutput(u, v)"
    plan = plan_of(text.format(800).replace("output(u, v)", "output(u)"))
    assert from_bytes(to_bytes(plan)) == plan
    assert max(times for _, times in walk(plan.process)) == 800 // LOOPS[body]
    assert len(busiest_levels(plan)) == 1 and count_dispatches(plan.process) < 3 * 800 / LOOPS[body] + 5
    assert_matches_float64(text.format(67), vulkan, random_inputs(u=(9, 10)), tolerance=1e-3)
