"""Loops that the NumPy device writes out, with work done ahead, give what the oracle's interpreter gives."""

import tracemalloc

import numpy as np
import pytest

import tpx
from tests.oracle import assert_matches_float64, random_inputs
from tpx.ir import special
from tpx.reference.quick import ahead, listing

START = "x: f32[90, 40]\nv, s, k, t = x[0], x[0, 0], 0, zeros_like(x)"
BODIES = {
    "rows": "v = t[i] = tanh(x[:40] @ v / 9 + x[i])",
    "rows from the end": "t[-1 - i] = x[89 - i][::-1] + v[3]; v = v / 2 + x.T[:, i] + x[i, (i * 7) % 40]",
    "columns": "t[:, i % 40] = x[:, argmin(v)] + x[:, i // 2]; v = x[:40, randint(9, (2, 3))][:, 1, 2]",
    "rows that were just written": "t[i + 1] = t[i] / 2 + x[i]; s = s + t[i + 1, 2]",
    "windows": "v = v / 2 + sum(x[i : i + 3], axis=0) + x[i][[3, 1, 3]][2] + x[stack([i, i // 2])][1]",
    "draws": "v = v / 2 + randn(40) + x[randint(90, 5)][3] * rand(()); k = k + permutation(7)[2]",
    "a schedule": "s = s / 2 + cos(i * 0.1) + f32(f16(i) / 4) + (x[:2, :3] * i)[1, 2]; k = k + u8(i * 9)",
    "scalars": "k = where((k % 2 == 0) & ~(i > 50) | (s < -9), k // 2 + i, abs(3 * k - 70) % 99); s = f32(k)",
    "stacks": "v[:3] = stack([v[1] - v[0], v[2] / 2, s]) / 2; v[7] = s; t[2, 1:3] = i",
    "exchanged carries": "v, t[0] = t[0] + 1, v; s, k = f32(k), i",
    "a stop": "v = v + rand(40); k = i; record(s=v[0], every=3); stop_if(i == 66)",
    "nested": "\n    for j in repeat(3): v = v / 2 + x[i + j] * randn(())\n    t[i] = v",
    "nested stops": "\n    for j in repeat(40): k = k + i * j; stop_if(j >= i)\n    s = s + j",
    "an inner loop that is fixed": "\n    w = x[1]\n    for j in repeat(35): w = w / 2 + x[j]\n    v = v + w",
}


def looped(body, count=80):
    return f"{START}\nfor i in repeat({count}): {body}\noutput(v, s_last=s, k=k, t=t)"


@pytest.mark.parametrize("at_once", [7, ahead.MOST_ITERATIONS])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_bodies(body, at_once, monkeypatch):
    monkeypatch.setattr(ahead, "MOST_ITERATIONS", at_once)
    assert_matches_float64(looped(body), "cpu", random_inputs(x=(90, 40)))


def test_a_loop_that_is_too_large_is_interpreted_around_those_that_are_not(monkeypatch):
    monkeypatch.setattr(listing, "MOST_BYTES", 20_000)
    text = looped(BODIES["nested"] + "\n    t = t / 2 + x")
    assert_matches_float64(text, "cpu", random_inputs(x=(90, 40)))


def test_loops_nest_deeper_than_pythons_do():
    loops = "".join(f"{' ' * depth}for i{depth} in repeat({1 + (depth % 9 == 0)}):\n" for depth in range(25))
    assert tpx.loads(f"k = 0\n{loops}{' ' * 25}k = k + 1\noutput(k)", device="cpu")()["k"] == 8


def test_an_index_faults_only_in_an_iteration_that_runs():
    x = np.ones((90, 40))
    assert tpx.loads(looped("s = s + x[i, 0]; stop_if(i == 89)", 200), device="cpu")(x=x)["s_last"] == 91
    with pytest.raises(tpx.ProgramError, match="out of range"):
        tpx.loads(looped("s = s + x[i, 0]; stop_if(i == 90)", 200), device="cpu")(x=x)


def test_many_values_ahead_take_little_memory(monkeypatch):
    monkeypatch.setattr(ahead, "MOST_KEPT", 20_000)
    body = "\n    for j in range(10): v = v / 2 + x[(i + j) % 90]"
    with tpx.loads(looped(body, 1024), device="cpu").compile(x=np.ones((90, 40))) as run:
        tracemalloc.start()
        run.process()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 10 * 1024 * 40 * 4 / 2  # of all the rows at once


def test_a_loops_small_draws_are_hashed_together(monkeypatch):
    calls, plain = [], special.philox_words
    monkeypatch.setattr(special, "philox_words", lambda *counter: calls.append(1) or plain(*counter))
    tpx.loads(looped("v = v + randn(40)", 500), device="cpu")(x=np.ones((90, 40)))
    assert len(calls) == 1
