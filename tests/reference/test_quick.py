"""The NumPy device's short cuts give what the oracle gives, which takes none of them."""

import numpy as np
import pytest

import tpx
from tests.kernels.test_maths import UNARY, assert_accurate, evaluate, landmarks, spread
from tests.oracle import assert_matches_float64, random_inputs
from tpx.reference.quick import products

# Over x, and over `odd`, which has ties, NaN and infinities.
EXPRESSIONS = [
    "x * 2 + x[0] - x[:, :1] / 3, x ** 2, x ** 3, x ** 4, i32(x * 9) ** 3, exp(ones((2, 3))) + arange(3)",
    "u8(odd * 100), i32(odd * 1e9), i32(odd), u8(i32(odd) * 200), gelu(x.T), erf(x), sigmoid(odd)",
    "where(x > 0, odd, 0), where(x[:, :1] > 0, odd[0].T[:, :1].T, 0), where(x[0, 0, 0] > 0, odd, 0)",
    "[f(odd, axis=axis) for f in (min, max, argmin, argmax) for axis in (0, 1, 2, (0, 2))]",
    "[sum(y, axis=axis) for y in (x, x.T, x[:, ::-2], odd > 0) for axis in (0, 1, 2, (0, 1), None)]",
    "[sum(y, axis=(-1, -2)) for y in (odd.reshape(-1, 3, 5), x.reshape(-1, 5, 1), x.reshape(4, 3, -1).T)]",
    "[f(argmax(x), n) for f in (minimum, maximum) for n in (-7, 1 << 30)], argmax(x) * (1 << 30) + 7",
    "any(odd > 1, axis=0), max(f16(odd), axis=0), max_pool2d(odd, 3, 2, 1), max_pool2d_grad(odd, x, 3, 1, 1)",
    "[sort(y, descending=down) for y in (odd, i32(odd), odd > 0, f16(odd)) for down in (False, True)]",
    "[argsort(y, descending=down) for y in (x, -odd, i32(odd), odd > 0, f16(odd.T)) for down in (0, 1)]",
    "[clip(y, *ends) for y in (odd, i32(odd)) for ends in ((-1, 1), (2, 0), (0, x[0]))], abs(odd) ** 0.5",
    "clip(x, odd[0, 0, 97], 1), clip(u8(x * 99), 3, 70), topk(odd[..., :9], 2), permutation(999)",
    "[topk(y, k, largest=up) for y in (x, odd, i32(odd)) for k in (1, 7, 299) for up in (False, True)]",
    "pad(x, ((1, 0), (0, 0), (2, 3))), pad(pad(x, 1, 5), 1), pad(pad(x, 1), 2), pad(x, 1, x[0, 0, 0])",
    "[scatter_add(zeros(7), i32(y * 99) % 7 - k, z) for y in [flatten(x)] for k in (0, 3) for z in (1, y)]",
    "[where(x > k, i32(odd), y) for k in (1, 99) for y in (5, i32(x[0] * 9))], x[0, 0][i32(abs(x))]",
    "[where(x > 0, a, b) for a, b in ((odd, x), (x[0], odd), (-1.0, odd[:, :1]), (2, i32(odd)))]",
    "[x[0, 0][i32(f(x * 9))] for f in (abs, negative)], where(i32(x) < 0, i32(x) + 1, i32(x))",
    "[max(where((i < a) | (i > b), 3, 0)) for i in [i32(x)] for a in (-99, -1) for b in (1, 99)]",
    "one_hot(i32(abs(x[0]) * 5), 40), [f(i32(x[0, ..., None] * 30) == arange(33)) for f in (f16, u8)]",
    "[scatter_add(zeros(9000), i32(y * 1024), z) for y in [flatten(x)] for z in (1, y)]",
    "resize(x, (100, 900), 'nearest'), flatten(broadcast_to(odd[..., None], (2, *x.shape, 4)))",
    "u8(x * 128), u8(abs(x)), u8(i32(x * 128)), i32(x * 2**30), sigmoid(tile(x, (1, 2, 2)))",
    "where(x > 0, u8(odd), u8(255)), where(x > 0, odd > 1, x < -1), where(x[0, 0, 0] > 0, x[[2, 0, 0]], x)",
    "[scatter_add(y, [5, -1, 5, 0, 5], y[:5]) for y in (x.T, flatten(odd), i32(x.T * 8), f16(x.T))]",
    "avg_pool1d(x, 100, 1), avg_pool2d(odd, 7, 1), max_pool1d(odd, 255, 1), avg_pool1d(x, 256, 1)",
    "max_pool2d_grad(odd, x, 15, 1, 7)",
    "dilate(x, (1, 2)), x.T[[3, 0]], x.T[argmax(x[0, 0])]",
    "x @ x[0, 0], x[0, :, 0] @ x[0], x[0].T @ x[0, :, 0], x[0] @ x[1].T, x[0].T @ x[1], x[0, 0] @ x[0, 1]",
    "x[0, :9, :40] @ x[1, :40, :5], x[0, 0, :40] @ x[1, :40, :5], x[0, :9, :7] @ x[0, 0, :7]",
    "[einsum(how, x[0, :k, :4], x[1, :k, :5]) for k in (6, 40) for how in ('ki,kj->ji', 'ki,kj->ij')]",
    "x[0, :40, :9].T @ x[1, :40, :5], (x[0, :9, :40] @ x[1, :5, :40].T).T, sum(x.reshape(-1)[::3])",
    "conv2d(x, x[:, None, :3, :3], groups=3), conv1d(x, x[:, :, :2])",
    "conv_transpose2d(x[:, :9, :7], x[:, :4, :12].reshape(3, 4, 3, 4), None, (2, 3), 1, 1, dilation=(2, 1))",
    "conv_transpose1d(i32(x[:, :6]), i32(x[0, :6, :6].reshape(6, 2, 3) * 9), stride=4, padding=5, groups=2)",
    "grad(sum(conv1d(x, x[:, :, :4], stride=3, padding=2) ** 2), x)",
    "rand((70, 600)), randn((70, 600)), randint(7, 40001), rand(()), randn(3)",
]


@pytest.mark.parametrize("expressions", EXPRESSIONS)
def test_expressions(expressions):
    inputs = random_inputs(x=(3, 50, 300))
    odd = np.rint(inputs["x"])
    odd.flat[::97], odd.flat[::201], odd.flat[::303] = np.nan, np.inf, -np.inf
    text = f"x: f32[a, b, c]\nodd: f32[a, b, c]\noutput({expressions})"
    assert_matches_float64(text, "cpu", inputs | {"odd": odd})


@pytest.mark.parametrize("wrong", [-8, 7])
def test_one_of_many_indices_is_out_of_range(wrong):
    program = tpx.loads("i: i32[n]\noutput(y=arange(7)[i])", device="cpu")
    index = np.arange(50_000, dtype=np.int32) % 14 - 7
    np.testing.assert_array_equal(program(i=index)["y"], index % 7)
    index[40_001] = wrong
    with pytest.raises(tpx.ProgramError, match="out of range"):
        program(i=index)


def test_scalars_follow_the_rules_of_tensors():
    text = """x: f32[n]\nk: i32[n]
def each(a, b):
    return stack([a // b, a % b, abs(a), minimum(a, b), maximum(a, b), where(a < b, a, b), a <= b, a != b])
def pairs(v):
    return stack([each(v[i], v[j]) for i in range(n) for j in range(n)])
output(floats=pairs(x), integers=pairs(k))"""
    inputs = {"x": np.float32([0, -7, 2, np.nan, np.inf]), "k": np.int32([0, -7, 2, -1, -(2**31)])}
    assert_matches_float64(text, "cpu", inputs)


def test_assignments_to_slices():
    text = "x: f32[6, 7]\ny = z = x\ny[1:-1, ::-2] = x[:4, :4] * 2\nz[2] = 5\noutput(x, y, z)"
    assert_matches_float64(text, "cpu", random_inputs(x=(6, 7)))


def test_assignments_to_a_few_of_many_rows():
    text = """x: f32[400, 100]
y, z, flat = x, zeros_like(x), flatten(x)
y[[7, -1, 7, 0]] = z[[7, -1, 7, 0]] = x[:4] * 2
flat[[3, 9, 3]] = x[0, :3]
output(y, z, flat, grad(sum(y * x), x))"""
    assert_matches_float64(text, "cpu", random_inputs(x=(400, 100)))


@pytest.mark.parametrize("terms", [27, 28, 100, 255])
def test_a_sliding_sum_keeps_the_bound(terms):
    x = np.full((1, 1, 4000), 2.0**-24, np.float32)
    x[..., 0] = 1
    y = tpx.loads(f"x: f32[1, 1, n]\noutput(y=avg_pool1d(x, {terms}, 1))", device="cpu")(x=x)["y"]
    error = abs(float(y[0, 0, 0]) * terms - x[..., :terms].sum(dtype=np.float64))
    assert error <= (8 + 4 * terms**0.5) * 2.0**-24


@pytest.mark.parametrize("start", ["zeros((6, 7))", "broadcast_to(x[0], (6, 7))"])
def test_assignments_to_slices_of_a_tensor_that_is_not_stored(start):
    text = f"x: f32[6, 7]\ny = z = {start}\ny[1:3, 2:] = x[:2, :5]\nz[4] = x[1, 1]\noutput(y, z)"
    assert_matches_float64(text, "cpu", random_inputs(x=(6, 7)))


def test_an_array_that_a_view_still_needs_is_not_reused():
    text = "x: f32[400, 400]\ny = x * 2\noutput(y.T, y + 1, x + 1, x)"
    assert_matches_float64(text, "cpu", random_inputs(x=(400, 400)))


@pytest.mark.parametrize("name", ["erf", "gelu", "sigmoid", "silu", "softplus"])
def test_functions_keep_their_promise(name):
    x = np.concatenate([landmarks(40), spread(0)])
    assert_accurate(name, evaluate("cpu", f"{name}(x)", x=x), UNARY[name], x)


@pytest.mark.parametrize("terms", [29, 31, 63, 127, 255, 700, 1023, 2000, 5000, 40000])
@pytest.mark.parametrize("rows", [1, 3, 38])
def test_a_matrix_times_a_vector_keeps_the_bound(rows, terms):
    """All that joins the chain of a row's one large term is rounded away."""
    program = tpx.loads("a: f32[m, n]\noutput(y=a @ ones(n))", device="cpu")
    for place in (0, terms // 32 * 32 % terms, terms // 2):
        for small in (2.0**-24, 2.0**-25, 2.0**-26):
            a = np.full((rows, terms), small, np.float32)
            a[:, place] = 1
            error = np.abs(program(a=a)["y"] - a.sum(1, np.float64)).max()
            assert error <= (8 + 4 * terms**0.5) * 2.0**-24


def test_the_self_test_notices_a_single_chain(monkeypatch):
    monkeypatch.setattr(np, "matmul", lambda matrix, vector: np.cumsum(matrix * vector, 1)[:, -1])
    assert products.dot_product_lanes.__wrapped__() == pytest.approx(1, abs=0.01)
