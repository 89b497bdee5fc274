"""The evaluator frees and overwrites arrays, and no result shows it."""

import tracemalloc

import numpy as np
import pytest

import tpx
from tpx.reference import evaluator

# Loop bodies over the table t, which hand on what they saw in `seen`.
BODIES = {
    "a row from the one before": "t[i + 1] = t[i] + 1",
    "a stop": "t[i + 1] = t[i] * 2; stop_if(i == 2)",
    "the old row, read late": "old = t; t[i] = 9; seen = seen + old[i] + t[i]",
    "a view of the old table": "seen = t[2]; t[i] = 9",
    "a view of the new table": "t[i] = 9; total = total + t[i] * seen; seen = t[2]",
    "two names for it": "t[i] = 9; total = total + t[i] * other[i]; other = t",
    "a part of itself": "t[i] = flip(t[0])",
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_loop_that_assigns_rows_is_as_if_it_copied(body, monkeypatch):
    start = "t: f32[5, 2]\nother, seen, total = t, zeros(2), zeros(2)"
    text = f"{start}\nfor i in repeat(4):\n    {body}\noutput(t, seen, total)"

    def second_results():
        with tpx.loads(text, device="cpu").compile(t=np.arange(10).reshape(5, 2)) as run:
            run.process(times=2)  # so that an overwritten input would show
            return run.get_outputs()

    results = second_results()
    monkeypatch.setattr(evaluator, "updates_in_place", lambda bodies: set())
    np.testing.assert_equal(results, second_results())


@pytest.mark.parametrize(
    ("text", "arrays"),
    [
        ("for i in range(20):\n    x = sin(x) + 1", 2),
        ("for i in repeat(5):\n    x[i + 1] = x[i] + 1\n    stop_if(x[i, 0] < 0)", 1),
    ],
)
def test_memory_holds_only_what_is_live(text, arrays):
    x = np.ones((500, 500), np.float32)
    with tpx.loads(f"x: f32[n, n]\n{text}\noutput(x)", device="cpu").compile(x=x) as run:
        tracemalloc.start()
        run.process()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < (arrays + 0.5) * x.nbytes
