import textwrap

import numpy as np
import pytest

import tpx
from tpx.ir.graph import postorder
from tpx.lang.module import parse
from tpx.lang.trace import trace

# Each gives the same with `range` in the place of `repeat`.
LOOPS = {
    "swap": """
        a, b = 0, 1
        for i in repeat(10):
            a, b = b, a + b
        output(a, b, i)
    """,
    "first assigned in the body": """
        for i in repeat(3):
            last = {"square": i * i, "fixed": ones(2), "plain": 4}
        output(last, zeros(last["plain"]))
    """,
    "nested, in a function": """
        def power(x, n):
            y = ones_like(x)
            for _ in repeat(n):
                y = y * x
            return y
        total = 0.0
        for i in repeat(3):
            for _ in repeat(2):
                total += sum(power(arange(3.0) + i, 3))
        output(total)
    """,
    "no iterations": """
        x, n = arange(3), 5
        for i in repeat(0):
            x = x + x[i + 7]
            n += 1
        output(x, n)
    """,
    "items of lists and dicts": """
        state = {"xs": [ones(2), zeros(2)], "count": 0, "size": 2}
        alias = state["xs"]
        def bump(xs):
            xs[1][0] += xs[0][1]
        for i in repeat(4):
            state["count"] += 2
            alias[0] = alias[0] * 2 + ones(state["size"])
            bump(alias)
        output(state)
    """,
    "an item changed by an inner loop": """
        xs = [0.0, 1.0]
        for i in repeat(3):
            for j in repeat(2):
                xs[0] += xs[1] + j
            xs[1] = xs[0]
        output(xs)
    """,
    "a closure sees the carried value": """
        x = ones(2)
        def grown():
            return x * 3
        for i in repeat(3):
            x = grown()
        output(grown())
    """,
    "loop names used before": """
        for w in [ones(5)]:
            x = 0.0
        for i in repeat(2):
            for w in [ones(2), ones(3)]:
                x += sum(w)
        output(x, w)
    """,
    "rows and windows": """
        table = zeros((5, 3))
        for i in repeat(4):
            table[i + 1] = table[i] + arange(6.0)[i:i + 3]
        output(table)
    """,
    "gradients for a carry and for a tensor from outside": """
        w, x = ones(3), arange(3.0)
        for i in repeat(3):
            fresh = stop_grad(w)
            by_w, by_x = grad(sum(sin(fresh * x)), (fresh, x))
            w = w - 0.1 * by_w + 0.01 * by_x
        output(w)
    """,
    "a function's temporary has the name of a global": """
        x, total = ones(7), 1.0
        def f(y):
            for i in repeat(3):
                x = y * sum([x for x in (1, 2)])
                total = total + sum(x)
            return total
        output(f(ones(2)), x, total)
    """,
    "functions named anew in two loops": """
        x = ones(2)
        for i in repeat(2):
            f = lambda y: y + i
            x = f(x)
        for i in repeat(2):
            f = lambda y: y * 2
            x = f(x)
            continue
        output(x)
    """,
    "no whole batch": """
        data, total = ones(3), 0.0
        for i in repeat(len(data) // 4):
            total += sum(data[4 * i:4 * i + 4]) + data[:0][i]
            data[4 * i:4 * i + 4] = 0
        output(total, data)
    """,
    "a list becomes a tuple": """
        pair = [ones(1), zeros(1)]
        for i in repeat(3):
            pair = (pair[1], pair[0] + 1)
        output(pair)
    """,
}


@pytest.mark.parametrize("name", LOOPS)
def test_repeat_is_as_range(run, name):
    text = textwrap.dedent(LOOPS[name])
    looped, unrolled = run(text), tpx.loads(text.replace("repeat", "range"), device="cpu")()
    assert list(looped) == list(unrolled)
    for key, expected in unrolled.items():
        np.testing.assert_allclose(looped[key], expected, rtol=1e-6, strict=True)


def test_stop_if_finishes_the_iteration_and_cuts_the_record(run):
    text = """
x = 1
for i in repeat(1000):
    record(before=x, pair=[x * ones(2)], every=2)
    stop_if(x >= 16)
    x *= 2
    record(x)
output(last=x, i=i)
"""
    assert {name: x.tolist() for name, x in run(text).items()} == {
        "before": [1, 4, 16],
        "pair.0": [[1, 1], [4, 4], [16, 16]],
        "x": [2, 4, 8, 16, 32],
        "last": 32,
        "i": 4,
    }


def test_an_inner_loop_stops_afresh_each_time(run):
    text = """
steps = 0
for i in repeat(4):
    for j in repeat(50):
        steps += 1
        stop_if(j == i)
    record(steps)
"""
    assert run(text)["steps"].tolist() == [1, 3, 6, 10]


def test_iterations_after_a_stop_raise_no_index_error(run):
    text = "x, total = arange(3), 0\nfor i in repeat(99):\n    total += x[i]\n    stop_if(i == 2)\ntotal"
    assert run(text)["total"] == 3


@pytest.mark.parametrize(("count", "rows"), [(0, []), (1, [0]), (6, [0, 3]), (7, [0, 3, 6])])
def test_record_every(run, count, rows):
    assert run(f"for i in repeat({count}):\n    record(i, every=3)")["i"].tolist() == rows


def test_equal_tensors_have_their_own_gradients(run):
    text = """
a, b = zeros(2), zeros(2)
c = copy(a)
d = f32(c)
grad(sum(a + 2 * b + 4 * c + 8 * d), [a, b, c, d, ones(1)])
"""
    assert [x[0] for x in run(text).values()] == [13, 2, 12, 8, 0]


def test_unrolled_gradients_do_not_search_their_whole_past():
    text = "x = ones(())\nfor i in range(3000):\n    x = x - 1e-4 * grad(x * x, x)\nx"
    assert tpx.loads(text, device="cpu")()["x"] == pytest.approx((1 - 2e-4) ** 3000, rel=1e-4)


def test_the_graph_does_not_grow_with_the_count():
    text = "n: int\nx = ones(3)\nfor i in repeat(n):\n    x = x + rand(3)\nx"
    short, long = (postorder(trace(parse(text), {"n": n}, {}).outputs.values()) for n in (10, 2**31 - 1))
    assert len(short) == len(long)
