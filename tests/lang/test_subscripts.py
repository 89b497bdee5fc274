"""Each key is given to NumPy and to tpx, as the same text."""

import numpy as np
import pytest

import tpx
from tests.instructions.samples import SAMPLES, assert_same, declared, inputs_of
from tpx.executor import FAULT
from tpx.lang.module import parse
from tpx.lang.trace import trace

KEYS = [
    "1",
    "-1, 2, 3, 4",
    "...",
    "None, ..., None",
    "::-1, 1:3, ::2, 7:0:-3",
    "..., 5:2",
    ":, -99:99, 3",
    "()",
    "k",
    "k, :, back",
    ":, k:k + 2",
    "..., 2 * k:2 * (k + 2):3, 1",
    "..., back:back + 2",
    "k - 1:k, 1:, k % 2 * 3:k % 2 * 3 + 3",
    ":, rows",
    "..., grid",
    ":, rows, grid",
    ":, rows, :, grid",
    "1, :, rows",
    "k, :, rows",
    ":, 1, rows, None",
    ":, rows, None, rows",
    ":, rows, ..., rows, 1:3",
    "[1, 0], 1:, [[2], [3]]",
    "[]",
    ":, k:k + 2, rows",
]
MASKED = ["p", "p[0, :2]", ":, p[:, 0]", "..., p[1]", "1, p", ":, p[:, 1], 1:3"]


def numpy_key(text):
    return eval(f"np.s_[{text}]", {"np": np, **SAMPLES})


@pytest.mark.parametrize("key", KEYS)
def test_read_assign_and_their_gradients(run, key):
    x, at = SAMPLES["img"], numpy_key(key)
    new = np.arange(x[at].size, dtype=np.float32).reshape(x[at].shape)
    written, slope = x.copy(), np.zeros_like(x)
    written[at] = new
    np.add.at(slope, at, new)
    inputs = inputs_of(f"img, {key}") | {"new": new}
    text = f"""{declared(inputs)}
y = img
y[{key}] = new
output(img[{key}], y, grad(sum(img[{key}] * new), img), grad(sum(y * y), img))
"""
    assert_same(run(text, **inputs), (x[at], written, slope, np.where(written == x, 2 * x, 0)))


@pytest.mark.parametrize("key", MASKED)
def test_assign_by_mask(run, key):
    name = "a" if key == "p" else "c"
    expected, inputs = SAMPLES[name].copy(), inputs_of(f"{name}, {key}")
    expected[numpy_key(key)] = 7
    assert_same(run(f"{declared(inputs)}{name}[{key}] = 7\n{name}", **inputs), expected)


def test_assigned_values_broadcast_and_take_the_type(run):
    text = """
x = zeros((2, 3), dtype=i32)
before = x
x[0] = 1.9
x[:, 1:] += [[10, 20]]
x[1][0] = ones((1, 1))
rows = zeros((3, 2))
rows[arange(3) > 0] = [1, 2]
output(x, before, rows)
"""
    expected = (
        np.array([[1, 11, 21], [1, 10, 20]]),
        np.zeros((2, 3), int),
        np.array([[0.0, 0], [1, 2], [1, 2]]),
    )
    assert_same(run(text), expected)


@pytest.mark.parametrize(
    ("line", "index"),
    [
        ("y = x[i]", 4),
        ("y = x[stack([i, 0])]", -5),
        ("y = x[i:i + 2]", 3),
        ("y = x[i:i + 2]", -2),
        ("y = x[i:i + 5]", 0),
        ("y = x[:0][i]", 0),
        ("x[i] = 1", 4),
        ("x[i[None]] = 1", 9),
        ("x = scatter_add(x, i, 1)", 4),
        ("y = take_along_axis(x, i[None], axis=0)", 4),
        ("y = one_hot(i, 4)", -1),
        ("y = cross_entropy(x, i)", 4),
        ("for n in repeat(6): x = x + x[n + i]", 0),
        ("for n in repeat(5): x = x + x[u8(n * 60) // 60]", 0),
    ],
)
def test_an_index_out_of_range_names_its_line(run, line, index):
    with pytest.raises(tpx.Error, match=r":4:\d+: .*out of range"):
        run(f"i: i32\nx = ones(4)\nz = x[i % 4]\n{line}\noutput(x, z)", i=index)


def test_the_first_fault_is_reported(run):
    with pytest.raises(tpx.Error, match=":3:"):
        run("i: i32\nx = ones(4)\na = x[i]\nb = x[i + 1]\noutput(a, b)", i=7)


@pytest.mark.parametrize(
    ("index", "checked"),
    [
        ("randint(100, 8)", False),
        ("argsort(x)[:5]", False),
        ("argmax(x)", False),
        ("i * 10:(i + 1) * 10", False),
        ("clip(free, 0, 99)", False),
        ("free % 100", False),
        ("arange(100)[::-1] // 2 + 50", False),
        ("tensor([3, -100])", False),
        ("randint(101, 8)", True),
        ("i * 10 + 1:i * 10 + 11", True),
        ("minimum(free, 99)", True),
        ("(i + 2**30) * 4 // 2**24", True),
    ],
)
def test_only_unproven_indices_are_checked(index, checked):
    text = f"x: f32[100] = 0\nfree: i32 = 0\nfor i in repeat(10):\n    y = x[{index}]\noutput(y)"
    assert (FAULT in trace(parse(text), {}, {}).outputs) == checked
