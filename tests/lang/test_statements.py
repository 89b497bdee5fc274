"""What exists only while compiling means what it does in Python."""

import textwrap

import numpy as np
import pytest

import tpx

SAME_AS_PYTHON = [
    "result = [7 // 2, -7 % 3, 2 ** -1, 7 / 2, 1 << 4, ~5, 6 & 3 | 8 ^ 1, 2 ** 100 // 2 ** 98, -True]",
    "result = [1 < 2 <= 2, 3 < 2 < 1 / 0, 0 or 5, 3 and 0, not [], 2 in (1, 2), 'a' not in 'bc', [1] == [1]]",
    "a, (b, *c), d = 1, (2, 3, 4), 5\na, b = b, a\nresult = [a, b, *c, d]",
    "result = [x * y for x in range(5) if x if x != 2 for y in range(x, 0, -2)]",
    "x = 9\nresult = [x for x in range(2)] + [x]",
    "d = {k: len(k) for k in ['a', 'bc']}\nd['e'] = 7\nresult = [*d.values(), "
    "*[v for _, v in d.items()], len(d.keys())]",
    "d = dict([('a', 1)], b=2)\nresult = [{**d, 'a': 5}['a'], d.get('z', 3), 'b' in d]",
    "xs = [1]\nys = xs\nys.append(2)\nys += [3]\nys.extend((4, 5))\n"
    "xs[0] += xs.pop()\nxs[1:2] = [8, 9]\nresult = ys",
    "result = [i * a + b for i, (a, b) in enumerate(zip(reversed(range(4)), range(10 ** 12)), 1)]",
    "result = list(tuple(sorted([3, 1, 2], reverse=True))[::-1]) + [0] * 2",
    "result = [int(2.9), int('12'), float('1.5'), len(str(10 ** 20)), "
    "min(3, 2.5), max([1, 7]), abs(-2), round(2.5)]",
    "result = [sum(i for i in range(5)), any([0, 1]), all([]), pow(2, 5), round(1.256, 2)]",
    "n = 3\nresult = [f'{n:03d}|{n / 4:.1f}|{\"x\"!r}|{(1, 2)}' == \"003|0.8|'x'|(1, 2)\"]",
    "def f(a, b=2, *rest, c=3, **more):\n    return a + b * c + len(rest) + len(more)\n"
    "result = [f(1), f(1, 4, 0, 0), f(b=1, a=0, c=9, z=0), f(*[1, 1], **{'c': 0})]",
    "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nresult = [fib(10)]",
    "def adder(n):\n    return lambda x, k=n: x + n * k\n"
    "late = lambda: y\ny = 4\nresult = [adder(3)(1), late()]",
    "result = []\nfor i in range(9):\n    if i == 1:\n        continue\n    elif i > 3:\n        break\n"
    "    result.append(i)\nelse:\n    result.append(-1)",
    "def find():\n    for i in range(5):\n        if i == 3:\n"
    "            return i\nresult = [find(), None is None]",
    "sum = 3\ndef twice(f):\n    return lambda x: f(f(x))\n@twice\n"
    "def max(x):\n    return x * sum\nresult = [max(2)]",
]


def on_cpu(text, **inputs):
    return tpx.loads(textwrap.dedent(text), device="cpu")(inputs)


@pytest.mark.parametrize("text", SAME_AS_PYTHON)
def test_as_in_python(text):
    names = {}
    exec(text, names)
    assert [x.item() for x in on_cpu(f"{text}\noutput(result)").values()] == pytest.approx(names["result"])


def test_functions_of_plain_numbers_stay_plain():
    text = """
        assert sqrt(16) == 4 and exp(0) == 1 and sin(pi) < 1e-15 and relu(-2) == 0 and clip(7, 0, 5) == 5
        assert isnan(sqrt(-1)) and isinf(log(0)) and isnan(max([1, nan])) and where(0, 1, 2) == 2
        assert prod(zeros((2, 3)).shape) == 6 and maximum(1, 2.5) == 2.5 and log10(1000) == 3
        zeros(ceil(7 / 2))
    """
    assert on_cpu(text)["out0"].shape == (4,)


def test_tensors_have_properties_methods_and_rows():
    text = """
        x = arange(6).reshape(2, 3)
        assert (x.shape, x.ndim, x.size, x.dtype, len(x), x.T.shape) == ((2, 3), 2, 6, i32, 2, (3, 2))
        def doubled(x):
            return 2 * x
        top, bottom = x
        output(y=top.doubled().f32() + bottom.sum(axis=0), z=zeros(1, dtype=x.dtype))
    """
    outputs = on_cpu(text)
    assert outputs["y"].tolist() == [12, 14, 16] and outputs["z"].dtype == np.int32


def test_tensors_are_values():
    text = """
        def changed(x):
            x[0] = 5
            return x
        a = zeros(2)
        b = a
        held = [a]
        a += 1
        held[0][1] = 3
        output(changed(b), a, b, held)
    """
    assert [x.tolist() for x in on_cpu(text).values()] == [[5, 0], [1, 1], [0, 0], [0, 3]]


def test_output_names():
    text = "y = ones(1)\nnet = {'bias': y, 'layers': [(y, y)]}\noutput(y + 1, y, net, 2, total=y)\noutput(-y)"
    assert list(on_cpu(text)) == [
        "out0",
        "y",
        "net.bias",
        "net.layers.0.0",
        "net.layers.0.1",
        "out1",
        "total",
        "out2",
    ]


def test_imports(tmp_path):
    (tmp_path / "base.tp").write_text("scale: f32 = 2\ndef scaled(x):\n    return x * scale\n")
    (tmp_path / "model.tp").write_text(
        "from base import *\nx: f32[n]\ny = scaled(x)\nsize = n\n"
        "def net(x):\n    return scaled(x) + 1\noutput(y)\n"
    )
    main = tmp_path / "main.tp"
    main.write_bytes(b"\xef\xbb\xbffrom model import net as f\r\nscale = 100\r\noutput(z=f(ones(2)))\r\n")
    assert {name: x.tolist() for name, x in tpx.load(main, device="cpu")().items()} == {"z": [3, 3]}
    main.write_text("from model import size\noutput(size)")
    with pytest.raises(tpx.Error, match="x is an input of the imported"):
        tpx.load(main, device="cpu")()
    (tmp_path / "base.tp").write_text("from main import size")
    with pytest.raises(tpx.Error, match="circular import"):
        tpx.load(main, device="cpu")()


def test_an_imported_program_is_checked_only_where_it_is_used(tmp_path):
    (tmp_path / "other.tp").write_text("i: i32 = 5\ngood = ones(6)[i]\nbad = ones(2)[i]\noutput(bad)")
    main = tmp_path / "main.tp"
    main.write_text("from other import good\ngood")
    assert tpx.load(main, device="cpu")() == {"good": 1}
    main.write_text("from other import bad\nbad")
    with pytest.raises(tpx.Error, match=r"other\.tp:3:7"):
        tpx.load(main, device="cpu")()


def test_functions_over_nested_tensors():
    text = """
net = {"a": [full(2, 3.0), (zeros(1),)], "b": full((), 1.0)}
mean_net = tree_map(zeros_like, net)
for i in repeat(2):
    mean_net = tree_map(lambda old, new: (old + new) / 2, mean_net, net)
output(mean_net, count=sum(x.size for x in tree_leaves(net)))
"""
    outputs = {name: x.tolist() for name, x in tpx.loads(text, "cpu")().items()}
    assert outputs == {"mean_net.a.0": [2.25, 2.25], "mean_net.a.1.0": [0], "mean_net.b": 0.75, "count": 4}
