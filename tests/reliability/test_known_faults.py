"""Kinds of wrong number that GPU runtimes are known for."""

import numpy as np
import pytest

import tpx
from tests.compiler.planning import LARGE_GPU, plan_of
from tests.guarded import Guarded
from tests.oracle import assert_matches_float64, random_inputs
from tpx.executor import Job

NAN, INF = np.nan, np.inf
# The expression, its input x, and the result. An input keeps the compiler from folding the case away.
CASES = [
    ("gelu(x)", [-13.24, -1e20, 1e20], [0, 0, 1e20]),
    ("tanh(x)", [100, -INF, 1e-4], [1, -1, 1e-4]),
    ("x[0] ** x[1], x[0] ** 3, x[2] ** x[2]", [-2, 3, 0], [-8, -8, 1]),
    ("x ** -0.5, x ** -1.5", [-0.0, -INF, -4, 4], [[INF, 0, NAN, 0.5], [INF, 0, NAN, 0.125]]),
    ("sin(x)", [1e6], [-0.3499935]),
    ("max(x), min(x), maximum(x[0], x[1]), relu(x[1]), argmax(x)", [1, NAN], [NAN, NAN, NAN, NAN, 1]),
    ("x != x, x == x, x < x, x >= x, bool(x)", NAN, [1, 0, 0, 0, 1]),
    ("x - x, x * 0, 0 / x, x + -x", INF, [NAN, NAN, 0, NAN]),
    ("pad(x, 1)[:2] * x[0], where(x[0] > 0, 0.0, 1.0) * x[0] + zeros(2)", [INF], [[NAN, INF], [NAN, NAN]]),
    ("f32(arange(1)) * x, f32(i32(x) * 0) * x, pad(x[:0], (1, 0)) / (x - x)", [INF], [NAN, NAN, NAN]),
    ("sum(pad(x[:1], (0, 1)) * x)", [1, INF], NAN),
    ("(x + 1e8) - 1e8", 1, 0),
    ("softmax(x)", [[-200, -200], [-INF, 0]], [[0.5, 0.5], [0, 1]]),
    ("sum(x[:0]), prod(x[:0]), x[:0] @ x[:0]", [7], [0, 1, 0]),
    ("sum(x)", [1, 2, 4], 7),
    ("sum(x) + x, maximum(max(x), x)", [1, 2, 4, 8], [[16, 17, 19, 23], [8, 8, 8, 8]]),
    ("x * 2 + x[:, :1]", [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]], [[0, 2, 4, 6, 8], [15, 17, 19, 21, 23]]),
    ("conv2d(x, x[None, :, :1, 1:])", [[[1, 2, 3], [4, 5, 6]]], [[[8, 13], [23, 28]]]),
    ("mean(broadcast_to(f16(x), (256, 256)))", 2, 2),
    ("var(x + 10000)", [1, 2, 3], 2 / 3),
    ("i32(x[0]) % i32(x[1]), i32(x[0]) // i32(x[1]), i32(x[0]) // i32(x[2])", [-7, 3, 0], [2, -3, 0]),
]


@pytest.mark.parametrize(("expression", "x", "wanted"), CASES, ids=[case[0] for case in CASES])
def test_result(run, expression, x, wanted):
    results = run(f"x: f32[...]\noutput({expression})", x=np.float32(x))
    np.testing.assert_allclose(np.ravel(list(results.values())), np.ravel(wanted), rtol=3e-7, atol=1e-30)


def test_the_mean_of_stored_halves_whose_sum_overflows(run):
    assert run("x: f16[256, 256]\noutput(y=mean(x))", x=2)["y"] == 2


@pytest.mark.parametrize("device", ["vulkan", "least", "addressed"])
def test_sixty_inputs_in_one_expression(device, vulkan, least):
    if device == "addressed" and not vulkan.target.device_address:
        pytest.skip("the device has no addresses")
    chosen = Guarded(
        least if device == "least" else vulkan, **{"max_binding_bytes": 64} if device == "addressed" else {}
    )
    inputs = random_inputs(**{f"x{i}": (6, 6) for i in range(60)})
    declarations, total = "".join(f"{name}: f32[6, 6]\n" for name in inputs), " + ".join(inputs)
    outputs = f"{total}, sum(stack([{', '.join(inputs)}]), axis=(0, 1)), ({total}) @ ({total}).T + x7"
    assert_matches_float64(f"{declarations}output({outputs})", chosen, inputs)


def test_a_cut_for_one_reader_leaves_the_others_within_their_bindings(least):
    inputs = random_inputs(**dict.fromkeys("abcd", (9,)))
    text = "".join(f"{name}: f32[9]\n" for name in inputs) + "s = a + b\noutput((s + a) * b + c, s + c * d)"
    assert_matches_float64(text, Guarded(least), inputs)


@pytest.mark.parametrize("seed", range(4))
def test_a_product_with_constant_zeros_keeps_nan(seed, wide):
    text = "x: f32[32, 8]\noutput(y=zeros((8, 32)) @ x, z=(zeros((8, 32)) @ x) @ ones((8, 8)))"
    device = Guarded(wide, seed, software=wide.adapter.target.software)
    assert np.isnan(list(tpx.loads(text, device=device)(x=INF).values())).all()


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_convolution_that_sees_only_padding_compiles_for_matrix_units(seed, vulkan):
    text = "x: f32[17, 8, 2, 1]\nw: f32[34, 4, 2, 1]\noutput(y=conv2d(x, w, None, (2, 3), 1, groups=2))"
    gpu = Guarded(vulkan, seed, **LARGE_GPU._asdict())
    assert gpu.plan(Job("", lambda: tpx.loads(text, "cpu").graph({"x": 1, "w": 1}), precision="f16")).process


def test_very_many_tiny_products_find_a_tiling():
    assert plan_of("a: f32[50000, 6, 129] = 1\nb: f32[50000, 129, 4] = 1\noutput(a @ b)").process


def test_a_long_scatter_stays_within_the_bindings(least):
    text = "x: f32[5000, 2]\noutput(scatter_add(zeros((900, 2)), arange(5000) % 900, x))"
    assert_matches_float64(text, Guarded(least), random_inputs(x=(5000, 2)))


def test_the_same_bits_on_every_run(vulkan):
    text = "x: f32[...]\noutput(sum(x), x.T @ x, scatter_add(zeros((40, 9)), i32(abs(x[:, 0]) * 7), x))"
    inputs = random_inputs(x=(30000, 9))
    first, *others = (tpx.loads(text, device=vulkan)(inputs) for _ in range(3))
    assert all(other[name].tobytes() == first[name].tobytes() for other in others for name in first)


def test_a_fault_in_any_of_several_carried_runs_is_reported(vulkan, least):
    for device in ("cpu", vulkan, least):
        program = tpx.loads("at: i32\noutput(y=arange(3)[at], next=at - 1)", device=device)
        with program.compile(at=4, carry={"next": "at"}) as run:
            with pytest.raises(tpx.ProgramError, match="out of range"):
                run.process(3)
            run.process()
            assert run.get_output("y") == 1


def test_a_reduction_combined_again_with_its_own_terms(run):
    outputs = run("x: f32[4]\noutput(a=maximum(max(x), x), b=sum(x) + x, c=prod(x) * x)", x=[1, 4, 2, 3])
    assert [y.tolist() for y in outputs.values()] == [[4, 4, 4, 4], [11, 14, 12, 13], [24, 96, 48, 72]]
