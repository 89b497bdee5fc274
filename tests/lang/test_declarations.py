import pickle

import pytest

from tpx.dtypes import F16, F32
from tpx.errors import DataError
from tpx.lang.module import Given, parse, read
from tpx.lang.trace import trace


def traced(text, parameters=None, loose=False, **shapes):
    given = {name.replace("__", "."): Given(shape, F16, loose) for name, shape in shapes.items()}
    return trace(parse(f"{text}\noutput(done=0)"), parameters or {}, given)


def test_declarations_are_listed_without_tracing():
    module = parse(
        '"""Doc."""\nflag: bool = True  # why\nmask: bool[n]\nlr: f32 = 1e-3\nnet: weights\nnonsense()'
    )
    module = pickle.loads(pickle.dumps(module))
    assert module.docstring == "Doc."
    assert [entry[:5] for entry in module.declarations.values()] == [
        ("flag", "parameter", "bool", "flag: bool = True", True),
        ("mask", "tensor", "bool", "mask: bool[n]", False),
        ("lr", "tensor", "f32", "lr: f32 = 1e-3", True),
        ("net", "weights", "weights", "net: weights", False),
    ]


def test_the_digest_covers_imports(tmp_path):
    (tmp_path / "main.tp").write_text("from other import x")
    digests = []
    for value in (1, 2, 1):
        (tmp_path / "other.tp").write_text(f"x = {value}")
        digests.append(read(tmp_path / "main.tp").digest)
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        ("x: f32[n, 3]\ny: f32[2 * n]", {"x": (4, 3), "y": ()}, (8,)),
        ("y: f32[n + 1]\nx: f32[n]", {"x": (4,), "y": (5,)}, (5,)),
        ("y: f32[n] = 0\nx: f32[n]", {"x": (4,)}, (4,)),
        ("n: int = 9\nm = n + 1\nx: f32[n]\ny: f32[m] = 1", {"x": (0,)}, (1,)),
        ("n: int = 9\ny: f32[n] = randn(n)", {"y": ()}, (9,)),
        ("y: f32[..., 3]", {"y": (2, 5, 3)}, (2, 5, 3)),
        ("y: f32[n, ..., n]", {"y": (2, 2)}, (2, 2)),
        ("y: f32[...]", {"y": ()}, ()),
        ("y: f32[..., n] = ones((2, 6))", {}, (2, 6)),
        ("y: f32[2, 3] = [1, 2, 3]", {}, (2, 3)),
        ("y: f32[n] = undefined", {"y": (3,)}, (3,)),
    ],
)
def test_shapes(text, given, expected):
    y = traced(text, **given).inputs["y"]
    assert (y.shape, y.dtype) == (expected, F32)


@pytest.mark.parametrize(
    ("annotation", "table", "expected"),
    [
        ("f32[n]", (4, 1), (4,)),
        ("f32[n]", (1, 4), (4,)),
        ("f32[n]", (1, 1), (1,)),
        ("f32", (1, 1), ()),
        ("f32[n, m]", (4, 1), (4, 1)),
        ("f32[...]", (4, 1), (4,)),
        ("f32[..., 3]", (1, 3), (1, 3)),
        ("f32[..., 3]", (3, 1), (3,)),
    ],
)
def test_tables_fit_loosely(annotation, table, expected):
    assert traced(f"y: {annotation}", loose=True, y=table).inputs["y"].shape == expected


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("x: f32[n]", {}, "input x is missing"),
        ("n: int", {}, "parameter n is missing"),
        ("x: f32[n]", {"x": ()}, "n is not"),
        ("x: f32[n]", {"x": (4, 1)}, r"f32\[n\], but its data has shape \[4, 1\]"),
        ("x: f32[n]\ny: f32[n]", {"x": (4,), "y": (5,)}, "n is 4, from x"),
        ("x: f32[3]", {"x": (1,)}, "should be 3"),
        ("net: weights", {}, "input net is missing"),
        ("net: weights = [ones(1), ones(2)]", {"net__0": (1,)}, "in part: net.1"),
        ("net: weights\nnet['bias']", {"net__bais": (1,)}, "no net.bias"),
        ("net: weights\nnet[1] + 1", {"net__0": (1,), "net__2": (1,)}, "no net.1"),
        ("net: weights\nnet[0][1]", {"net__0__0": (1,)}, r"no net\.0\.1"),
    ],
)
def test_data_that_does_not_fit(text, given, message):
    with pytest.raises(DataError, match=message):
        traced(text, **given)


def test_a_parameter_set_from_outside_is_not_taken_from_the_data():
    with pytest.raises(DataError, match="n is 3"):
        traced("n: int = 4\nx: f32[n]", {"n": 3}, x=(4,))


def test_weights_nest_as_they_were_flattened():
    text = "net: weights\nassert len(net['layers']) == 11 and net.bias.dtype == f16\noutput(net)"
    graph = traced(text, net__bias=(2,), **{f"net__layers__{n}__w": (n,) for n in sorted(range(11), key=str)})
    assert [x.shape for x in graph.outputs.values()][1:12] == [(n,) for n in range(11)]
    assert all(graph.outputs[name] is x and x.attrs["weight"] for name, x in graph.inputs.items())


def test_defaults_are_inputs():
    graph = traced("x: f32[2] = 3\nnet: weights = {'b': x * 2, 'a': [ones(1)]}\noutput(x)")
    assert list(graph.defaults) == list(graph.inputs) == ["x", "net.b", "net.a.0"]
    assert graph.outputs["x"].op == "input"


def test_given_weights_keep_the_order_of_their_default():
    graph = traced("net: weights = {'b': ones(1), 'a': ones(1)}\noutput(net)", net__a=(1,), net__b=(1,))
    assert list(graph.outputs)[:2] == ["net.b", "net.a"] and not graph.defaults
