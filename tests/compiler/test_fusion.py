"""Which kernels a pattern becomes."""

import pytest

from tests.compiler.planning import LARGE_GPU, busiest_levels, plan_of
from tpx import bench
from tpx.compiler.verify import problems
from tpx.plan import count_dispatches, walk

INPUTS = "x: f32[300, 200] = 1\ny: f32[300, 200] = 2\nw: f32[200, 92] = 3\nb: f32[92] = 4\n"

PATTERNS = {
    "output(tanh(x * y + 1) * exp(-x * x) + y)": [["map"]],
    "t = exp(x * y)\noutput(t + 1, t * 2)": [["map"]],
    "output(pad(flip(x.T[::2], axis=0), 1) + 1)": [["map"]],
    "output(softmax(x * y))": [["reduce"]],
    "output(layer_norm(x + y, y[0], y[1]))": [["reduce"]],
    "output(sum(x, axis=1), max(x, axis=1), argmin(x, axis=1))": [["reduce"]],
    "output(gelu(x @ w + b))": [["product"]],
    "z = x @ w + b\noutput(z, sin(z))": [["product"]],
    "output(x[:, :3] @ w[:3] + b)": [["map"]],
    "output(grad(einsum('ab,ab->', f16(x), f16(y)) * f16(b[0]), x))": [["map"]],
    "output(x @ w[:, 0])": [["reduce"]],
    "output(x @ w, x.T @ y)": [["product", "product"]],
    "v = reshape(x, 1, 12, 50, 100)\noutput(relu(conv2d(v, reshape(y[:6, :108], 6, 12, 3, 3)) + 1))": [
        ["product"]
    ],
    "output(cumsum(x * 2, axis=1) + y)": [["scan"]],
}


@pytest.mark.parametrize("text", PATTERNS)
def test_patterns(text):
    assert busiest_levels(plan_of(INPUTS + text)) == PATTERNS[text]


def test_without_fusion_each_instruction_is_a_dispatch():
    assert count_dispatches(plan_of(INPUTS + "output(softmax(x.T * 2 + 1))", fuse=False).process) == 4


@pytest.mark.parametrize(
    ("name", "levels", "dispatches"),
    [
        ("mlp_train", 5, 14),
        ("siren64_train", 2, 12),
        ("siren256_train", 2, 16),
        ("heat", 1, 1),
        ("nbody", 1, 1),
    ],
)
def test_steps_of_the_suite(name, levels, dispatches):
    kinds = busiest_levels(plan_of(name))
    assert (len(kinds), sum(map(len, kinds))) == (levels, dispatches)


def test_a_narrow_network_is_one_chain_and_a_wide_one_is_not():
    text = "x: f32[256, {0}] = 1\nw: f32[{0}, {0}] = 2\noutput(softmax(tanh(relu(x @ w) @ w) @ w))"
    assert busiest_levels(plan_of(text.format(48))) == [["chain"]]
    assert ["chain"] not in busiest_levels(plan_of(text.format(1024)))


@pytest.mark.parametrize(
    "result",
    [
        "sum(exp(-sum((p[:, None] - p) ** 2, axis=-1)), axis=1)",
        "argmin(sum((p[:, None] - p[:999]) ** 2, axis=-1), axis=1)",
        "sum((p[:, None] - p) / (norm(p[:, None] - p, axis=-1, keepdims=True) + 1) ** 3, axis=1)",
    ],
)
def test_pairs_are_never_stored(result):
    assert plan_of(f"p: f32[20000, 3] = 1\noutput({result})").arena_bytes < 1 << 20


def test_attention_takes_memory_in_proportion_to_its_length():
    text = "q: f32[2, {}, 64] = 1\noutput(attention(q, q * 2, q * 3, causal=True))"
    in_blocks = LARGE_GPU._replace(splits_in_registers=False)
    short, long = (plan_of(text.format(n), in_blocks).arena_bytes for n in (8192, 32768))
    assert long < 4 * short
    assert plan_of(text.format(32768)).arena_bytes < 8 * (2 * 32768 * 64 * 4)


def test_so_does_its_gradient():
    text = "q: f32[8, {}, 64] = 1\noutput(grad(sum(attention(q, q * 2, q * 3) ** 2), q))"
    short, long = (plan_of(text.format(n)).arena_bytes for n in (4608, 9216))
    assert long < 2 * short < 2 << 30


def test_what_is_cheap_beside_a_stored_operand_is_not_stored_too():
    text = "y: f32[6000, 2] = 1\np: f32[6000, 6000] = 1\nq = 1 / (1 + sum((y[:, None] - y) ** 2, axis=-1))\n"
    assert plan_of(text + "output(grad(sum(p * log(q / sum(q))), y))").arena_bytes < 2.1 * 4 * 6000**2


@pytest.mark.parametrize("layer", ["conv2d(h, d, groups=32)", "max_pool2d(h, 3, stride=2)"])
def test_a_gradient_keeps_planes_for_the_layers_that_work_on_them(layer):
    text = "x: f32[8, 32, 30, 30] = 1\nw: f32[32, 32, 3, 3] = 1\nd: f32[32, 1, 3, 3] = 1\n"
    plan = plan_of(text + f"h = relu(conv2d(x, w))\noutput(grad(sum({layer} ** 2), w))")
    shapes = {block.label.rpartition(" ")[2] for block in plan.blocks}
    assert "f32[8,32,28,28]" in shapes
    assert "f32[8,28,28,32]" not in shapes


@pytest.mark.parametrize(("function", "sizes"), [("softmax", "3000×256×4096"), ("relu", "256×3000×4096")])
def test_probabilities_are_the_operand_with_a_scale_for_each_row(function, sizes):
    plan = plan_of(f"a: f32[4096, 256] = 1\nb: f32[4096, 3000] = 1\noutput(a.T @ {function}(b))")
    assert any(sizes in d.label for level, _ in walk(plan.process) for d in level.dispatches)


def test_diamonds_and_stencils_do_not_explode():
    text = "x: f32[4000] = 1\nfor i in range(60):\n    x = sin(roll(x, 1)) + x * cos(x[::-1])\noutput(x)"
    plan = plan_of(text)
    assert count_dispatches(plan.process) <= 60
    assert max(len(kernel.glsl) for kernel in plan.kernels) < 60_000


def test_channels_stay_innermost_between_convolutions():
    plan = plan_of(
        "x: f32[1, 32, 9, 9] = 1\nw: f32[32, 32, 3, 3] = 1\noutput(conv2d(relu(conv2d(x, w) + 1), w))"
    )
    assert busiest_levels(plan) == [["map", "product"], ["product"]]  # the second's filters follow suit
    assert any(block.label.endswith("f32[1,7,7,32]") for block in plan.blocks)


def test_channels_stay_innermost_through_pooling():
    text = "x: f32[8, 32, 34, 34] = 1\nw: f32[32, 32, 3, 3] = 1\n"
    plan = plan_of(text + "output(conv2d(max_pool2d(relu(conv2d(x, w)), 3, stride=2, padding=1), w))")
    assert {"[8,32,32,32]", "[8,16,16,32]"} <= {block.label.split("f32")[-1] for block in plan.blocks}


def test_sums_that_walk_through_a_matrix_differently_stay_apart():
    text = "a: f32[2048, 2048] = 1\nv: f32[2048] = 1\n"
    assert busiest_levels(plan_of(text + "output(a @ v, a @ (v + 1))")) == [["reduce"]]
    assert busiest_levels(plan_of(text + "output(a @ v, v @ a)"))[0] == ["reduce", "reduce"]


def test_a_norm_packs_its_result_for_the_matrix_units():
    text = "x: f32[32, 200, 768] = 1\nw: weights = [ones((768, 768))]\noutput(layer_norm(x) @ w[0])"
    unknown_lanes = LARGE_GPU._replace(splits_in_registers=False, loads_directly=False)
    assert busiest_levels(plan_of(text, unknown_lanes)) == [["reduce"], ["product"]]


def test_operands_are_split_ahead_in_one_level_or_with_the_weights():
    text = "x: f32[1500, 1000] = 1\nw: {}\noutput(x @ {})"
    both = plan_of(text.format("f32[1000, 900] = 1", "w"))
    assert busiest_levels(both) == [["presplit", "presplit"], ["product"]]
    prepared = plan_of(text.format("weights = [ones((1000, 900))]", "w[0]"))
    assert busiest_levels(prepared) == [["presplit"], ["product"]]


def test_what_depends_on_weights_alone_is_not_in_process():
    plan = plan_of(
        "x: f32[64, 64] = 1\nnet: weights = [ones((64, 64))]\noutput(x + softmax(net[0] @ net[0]))"
    )
    assert busiest_levels(plan) == [["map"]]
    assert plan.prepare


def test_invariants_leave_the_loop_and_a_row_is_written_in_place():
    plan = plan_of(
        INPUTS
        + "rows = zeros((1000, 92))\nfor i in repeat(1000):\n    rows[i] = (x @ w)[0] * i\noutput(rows)"
    )
    body = [dispatch for level, times in walk(plan.process) if times > 1 for dispatch in level.dispatches]
    assert max(dispatch.bytes_moved for dispatch in body) < 10_000


@pytest.mark.parametrize("name", bench.suite())
def test_the_suite_is_sound_and_its_arena_tight(name):
    plan = plan_of(name)
    assert problems(plan, LARGE_GPU) == []
    moments = range(max(block.last for block in plan.blocks) + 1)
    peak = max(sum(b.range.size for b in plan.blocks if b.first <= moment <= b.last) for moment in moments)
    assert plan.arena_bytes <= 1.1 * peak
