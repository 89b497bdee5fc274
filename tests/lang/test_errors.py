"""A fault in a program gives its place, its cause and, where there is one, the likely fix."""

import contextlib
import gc
import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tpx.errors import DeviceError, Error, ProgramError
from tpx.lang.catalog import instructions
from tpx.lang.module import parse, read
from tpx.lang.trace import trace
from tpx.reference.evaluator import Evaluator

PRELUDE = "x = ones((2, 3))\n"
CALLS = 60


def traced(text):
    return trace(parse(text), {}, {})


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("y = 1 + sofmax(x)", "2:9", ["sofmax is not defined", "did you mean softmax"]),
        ("é = 'é' and nope", "2:13", ["nope"]),
        ("np.sum(x)", "2:1", ["no prefix"]),
        ("concatenate([x, x])", "2:1", ["did you mean concat"]),
        ("tree_map(add, [x], [x, x])", "2:1", ["the structure", "differs"]),
        ("tree_map([x], sin)", "2:1", ["cannot be called"]),
        ("x ^ 2", "2:1", ["for a power, write **"]),
        ("x.shpe", "2:1", ["did you mean shape"]),
        ("sum(x, dim=0)", "2:1", ["did you mean axis"]),
        ("sum(x, 0)", "2:1", ["by keyword"]),
        ("sum(x, axis=2)", "2:1", ["axis 2", "f32[2,3]"]),
        ("max(x, 0)", "2:1", ["maximum(x, 0)", "axis=0"]),
        ("max(x[:0])", "2:1", ["no elements"]),
        ("x[x > 0]", "2:1", ["where"]),
        ("x[2]", "2:1", ["index 2", "f32[2,3]"]),
        ("x[i32(0):]", "2:1", ["x[i:i + k]"]),
        ("x[0] = ones(2)", "2:1", ["f32[2]", "[3]"]),
        ("x + ones(2)", "2:1", ["[2, 3]", "[2]"]),
        ("x @ x", "2:1", ["f32[2,3] by f32[2,3]", "matmul_t"]),
        ("u8(x) + 300", "2:1", ["300 does not fit u8"]),
        ("tensor([1, 300], dtype=u8)", "2:1", ["300 does not fit u8"]),
        ("zeros(2, 3)", "2:1", ["(2, 3)"]),
        ("zeros(4 / 2)", "2:1", ["//"]),
        ("zeros((1,) * 9)", "2:1", ["at most 8 axes"]),
        ("reshape(x, 4, -1)", "2:1", ["f32[2,3]", "[4, -1]"]),
        ("pad(x, 1, mode='reflct')", "2:1", ["did you mean reflect"]),
        ("tensor([[1], [2, 3]])", "2:1", ["differ in length"]),
        ("conv2d(ones((3, 8, 8)), ones((4, 2, 3, 3)))", "2:1", ["3 channels", "take 2"]),
        ("if sum(x) > 0:\n    pass", "2:4", ["where"]),
        ("assert x > 0", "2:8", ["where"]),
        ("assert x.ndim == 1, f'rank {x.ndim}'", "2:1", ["rank 2"]),
        ("while True:\n    pass", "2:1", ["repeat"]),
        ("y = (1,\n", "2:5", ["never closed"]),
        ("y: f64[3]", "2:4", ["did you mean f32"]),
        ("def f(a):\n    return a + b\nf(1)", "3:16", ["b is not defined"]),
        ("sum = 1\nsum(x)", "3:1", ["hides the instruction"]),
        ("output(x, x)", "2:1", ["already an output named x"]),
        ("y = 1", "2:1", ["no output"]),
        ("grad(x, x)", "2:1", ["scalar", "f32[2,3]"]),
        ("stop_if(True)", "2:1", ["repeat"]),
        ("for i in repeat(2):\n    x = x[0]", "2:1", ["x is f32[2,3] before", "f32[3] after"]),
        ("n = 0\nfor i in repeat(2):\n    n += 0.5", "3:1", ["n is i32[]", "f32[]"]),
        ("xs = []\nfor i in repeat(2):\n    xs.append(x)", "3:1", ["xs gains", "record"]),
        ("for i in repeat(2):\n    [x, x][i]", "3:5", ["stack"]),
        ("for i in repeat(2):\n    break", "3:5", ["stop_if"]),
        ("for i in repeat(2):\n    output(x)", "3:5", ["record"]),
        ("for i in repeat(2):\n  for j in repeat(2):\n    record(x)", "4:5", ["top-level"]),
        ("y = x\nfor i in repeat(2):\n    y = y * 2\ngrad(sum(y), x)", "5:1", ["range"]),
        ("y = x\nfor i in repeat(2):\n    y = y + grad(sum(y), x)", "4:13", ["range"]),
        ("for i in repeat(2):\n    f = (lambda k: lambda: k)(i)\nf() + 1", "4:1", ["has ended"]),
        # Nothing of Python itself is within reach.
        ("import os", "2:1", [".tp file"]),
        ("from os import system", "2:1", ["os.tp"]),
        ("from ..up import y", "2:1", ["beside it"]),
        ("open('file')", "2:1", ["not defined"]),
        ("x.__class__", "2:1", ["no attribute"]),
        ("sum.function", "2:1", ["no attribute"]),
        ("'{0.real}'.format(1)", "2:1", ["no attribute"]),
    ],
)
def test_error(text, place, words):
    with pytest.raises(ProgramError) as caught:
        traced(PRELUDE + text)
    assert str(caught.value).startswith(f"<program>:{place}: ")
    assert all(word in f"{caught.value.message} {caught.value.hint}" for word in words), caught.value


BEYOND_LIMITS = {
    "instructions": "for i in range(10 ** 9): x = x + 1",
    "gradients": "f = lambda y: f(grad(sum(y * y), x)); f(sin(x))",
    "steps": "for i in range(10 ** 30): pass",
    "steps of a comprehension": "[0 for i in range(10 ** 9) if False]",
    "calls": "(lambda f: f(f))(lambda f: f(f))",
    "calls in trees": "f = lambda y: tree_map(f, " + "[" * 150 + "y" + "]" * 150 + "); f(x)",
    "brackets": "(" * 201 + "1" + ")" * 201,
    "operators": "+".join("x" * 1002),
    "far more operators": "+".join("x" * 100_000),
    "signs": "-" * 50_000 + "x",
    "attributes": "x" + ".T" * 50_000,
    "items": "[0] * 1_000_001",
    "items written out": "[" + "0," * 1_000_001 + "]",
    "large instructions": "for i in range(10 ** 9): x = layer_norm(x)",
    "items of a range": "list(range(10 ** 18))",
    "a wide field": "f'{1:{10 ** 12}}'",
    "many long lists": "[[0] * 10 ** 6 for _ in range(10 ** 6)]",
    "bits": "9 ** 9 ** 9",
    "a shift": "1 << 4096",
    "digits": "9" * 5000,
    "a list that unfolds": "f = lambda a, n: f([a, a], n - 1) if n else a; f(0, 99) == f(0, 99)",
    "a list that holds itself": "a = []; a.append(a); output(a)",
    "iterations": "repeat(2 ** 31)",
}


@pytest.mark.parametrize("name", BEYOND_LIMITS)
def test_passing_a_limit_is_a_quick_error(name):
    gc.collect()  # or the last test's graph would be freed on this one's time
    start = time.process_time()
    with pytest.raises(ProgramError, match="limit") as caught:
        traced(PRELUDE + BEYOND_LIMITS[name] + "\ny = 1")
    assert caught.value.span.line == 2
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    "text",
    [
        "+".join("x" * 1001),
        "abs(" * 200 + "x" + ")" * 200,
        "def f(n):\n    return [x + f(n - 1) for _ in range(1)][0] if n else x\nf(199)",
        "len([0] * 10 ** 6) + len(list(range(10 ** 6))) + (1 << 4095) // 2 ** 4095",
        f"tensor({list(range(-3000, 0))})",
    ],
    ids=["operators", "brackets", "calls", "items and bits", "signs in a table"],
)
def test_programs_at_the_limits_pass(text):
    assert traced(PRELUDE + text).outputs


@pytest.mark.parametrize(
    "text", ["zeros(2 ** 31)", "ones((2 ** 16, 1)) + ones(2 ** 15)", "rand((10 ** 30, 0))"]
)
def test_a_huge_tensor_is_the_devices_fault(text):
    with pytest.raises(DeviceError, match="too large"):
        traced(text)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.binary(max_size=40) | st.text("x1 ()[]:,.=*-'\n\\\f\x00é", max_size=20).map(str.encode))
def test_any_bytes_give_a_graph_or_an_error(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "bytes.tp"
    path.write_bytes(data)
    try:
        trace(read(path), {}, {})
    except Error as error:
        assert error.span


ARGUMENTS = [
    "x", "x[0]", "x[:0]", "x[0, 0]", "i32(x)", "i32(x[0])", "i32(1)", "x > 0", "f16(x)", "u8(x)",
    "ones((1, 2, 3, 3))", "ones((2, 2, 1, 1))", "0", "1", "2", "-1", "0.5", "nan", "inf", "True", "None",
    "'nchw'", "'ij'", "()", "(1, 2)", "[x, x]", "[[1], [2]]", "{'a': x}", "f32", "sum", "range(3)",
    "2 ** 40", "-2 ** 2000", "axis=0", "axis=(0, 1)", "axis=None",
]  # fmt: skip


@pytest.mark.parametrize("name", [entry.name for entry in instructions()])
def test_any_arguments_give_a_result_or_an_error(name):
    choose = random.Random(name)
    for _ in range(CALLS):
        arguments = sorted(
            choose.choices(ARGUMENTS, k=choose.randint(1, 3)), key=lambda text: text.startswith("axis")
        )
        text = f"{PRELUDE}{name}({', '.join(arguments)})"
        with contextlib.suppress(Error):
            graph = traced(text)
            Evaluator(graph.outputs)(dict.fromkeys(graph.inputs, 0))
