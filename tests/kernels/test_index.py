"""Index expressions against Python's integers."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tpx.kernels.index import flatten, reshaped, unflatten, variable

EXTENTS = {"a": 7, "b": 4}
steps = st.lists(
    st.tuples(st.sampled_from(["+a", "+b", "+", "*", "//", "%"]), st.integers(-12, 12).filter(bool)),
    max_size=7,
)


def evaluate(program, a, b):
    value = a
    for operator, n in program:
        if operator in ("//", "%"):
            value = value // abs(n) if operator == "//" else value % abs(n)
        else:
            value = value * n if operator == "*" else value + {"+a": a * n, "+b": b * n, "+": n}[operator]
    return value


@settings(derandomize=True, max_examples=300, deadline=None)
@given(steps)
def test_simplifying_keeps_values_and_bounds_them(program):
    expr = evaluate(program, *itertools.starmap(variable, EXTENTS.items()))
    for a, b in itertools.product(*map(range, EXTENTS.values())):
        assert expr.low <= expr.at({"a<7": a, "b<4": b}) == evaluate(program, a, b) <= expr.high


def test_a_reshape_that_a_load_undoes_leaves_no_division():
    flat = variable("thread", 105) * 4 + 3
    assert flatten(reshaped(unflatten(flat, (7, 5, 12)), (7, 5, 12), (35, 1, 4, 3)), (35, 1, 4, 3)) == flat
