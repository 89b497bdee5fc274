"""What the node tests lack: symbolic extents, shape arithmetic, earlier opsets, branches and functions."""

import numpy as np
import pytest

import tpx
from tests.onnx.models import assert_matches_reference, dense, model_of, normal, saved

LARGEST, SMALLEST = 2**63 - 1, -(2**63)
IMAGES = "g (float[n, 4, h, w] x) => (float[] y)"
SHAPES = [(2, 4, 10, 7), (1, 4, 5, 12)]

GRAPHS = {
    "heads": model_of(
        IMAGES + """{
            s = Shape(x) rows = Gather(s, two) area = Slice(s, from, to) size = ReduceProd(area)
            half = Div(size, two) many = Unsqueeze(rows, first) flat = Concat<axis = 0>(first, rest, half)
            z = Reshape(x, flat) wide = Cast<to = 1>(many) y = Mul(z, wide) }""",
        two=2, first=[0], rest=[-1], to=[LARGEST], **{"from": [2]},
    ),
    "expand with -1": model_of(
        IMAGES + """{
            n = Shape<end = 1>(x) wanted = Concat<axis = 0>(n, keep) length = Shape(wanted)
            ones = ConstantOfShape<value = int64[1] {1}>(length) open = Equal(wanted, minus)
            shape = Where(open, ones, wanted) y = Expand(token, shape) }""",
        keep=[-1, -1], minus=-1, token=normal(1, 3, 50),
    ),
    "sentinels": model_of(
        IMAGES + "{ y = Slice(x, starts, ends, axes, steps) }",
        starts=[1, LARGEST, -3], ends=[LARGEST, SMALLEST + 1, 2**32], axes=[1, -2, 3], steps=[2, -1, 1],
    ),
    "sentinels as bounds": model_of(
        IMAGES + "{ whole = Cast<to = 7>(x) y = Clip(whole, low, high) }", low=SMALLEST, high=LARGEST
    ),
    "positions": model_of(
        IMAGES + """{
            s = Shape(x) w = Gather(s, last) places = Range(zero, w, one) rows = Gather(table, places)
            y = MatMul(x, rows) }""",
        last=-1, zero=0, one=1, table=normal(20, 6),
    ),
    "sizes in float32": model_of(
        IMAGES + """{
            s = Shape(x) real = Cast<to = 1>(s) scaled = Mul(real, scale) low = Floor(scaled)
            sizes = Cast<to = 7>(low) y = Resize<mode = "linear">(x, , , sizes) }""",
        scale=np.float32([1, 1, 0.7, 1.5]),
    ),
    "nearest, doubled and not": model_of(
        IMAGES + """{
            a = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , twice)
            y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(a, , odd) }""",
        twice=np.float32([1, 1, 2, 2]), odd=np.float32([1, 2, 1.25, 0.75]),
    ),
    "negative quotient": model_of(
        IMAGES + "{ s = Shape(x) less = Sub(three, s) y = Div(less, three) }", three=3
    ),
    "padding from extents": model_of(
        IMAGES + """{
            s = Shape(x) odd = Mod(s, four) widths = Concat<axis = 0>(none, odd) y = Pad(x, widths) }""",
        four=4, none=[0, 0, 0, 0],
    ),
    "same padding": model_of(
        IMAGES + """{
            a = Conv<auto_pad = "SAME_UPPER", strides = [2, 2], group = 2>(x, w)
            b = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(a)
            y = ConvTranspose<strides = [2, 2], pads = [0, 1, 1, 0]>(b, up, bias) }""",
        w=normal(6, 2, 3, 4), up=normal(6, 3, 3, 3), bias=normal(3),
    ),
    "uneven split": model_of(IMAGES + "{ a, y = Split<axis = 3, num_outputs = 2>(x) }"),
    "opset 11": model_of(
        IMAGES + """{
            a, b = Split<axis = 1, split = [1, 3]>(x) c = Squeeze<axes = [1]>(a)
            d = Unsqueeze<axes = [0, -1]>(c) y = ReduceSum<axes = [2], keepdims = 0>(d) }""",
        opset=11,
    ),
    "branch on an extent": model_of(
        IMAGES + """{
            n = Shape<end = 1>(x) alone = Equal(n, one)
            y = If(alone) <
                then_branch = t () => (float[] a) { a = Squeeze(x, first) },
                else_branch = e () => (float[] b) { b = Neg(x) }> }""",
        one=[1], first=[0],
    ),
    "shape from a branch": model_of(
        IMAGES + """{
            n = Shape<end = 1>(x) alone = Equal(n, one)
            shape = If(alone) <
                then_branch = t () => (int64[2] a) { a = Constant<value_ints = [4, -1]>() },
                else_branch = e () => (int64[2] b) { m = Neg(one) b = Concat<axis = 0>(m, n) }>
            y = Reshape(x, shape) }""",
        one=[1],
    ),
    "own function": model_of(
        IMAGES + "{ a = own.leak<slope = 0.5>(x) y = own.leak<slope = 3.0>(a) }",
        functions='<domain: "own", opset_import: ["": 18]> leak <slope> (u) => (v) '
        "{ v = LeakyRelu<alpha: float = @slope>(u) }",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", GRAPHS)
def test_one_translation_serves_every_shape(name, tmp_path):
    program = tpx.load(saved(GRAPHS[name], tmp_path / "m.onnx"), "cpu")
    for shape in SHAPES:
        inputs = {"x": 5 * normal(*shape)}
        assert_matches_reference(program(inputs), GRAPHS[name], inputs)


def test_softmax_before_opset_13_spans_the_later_axes(tmp_path):
    path, x = (
        saved(model_of(IMAGES + "{ y = Softmax<axis = 2>(x) }", 11), tmp_path / "m.onnx"),
        normal(*SHAPES[0]),
    )
    expected = np.exp(x) / np.exp(x).sum((2, 3), keepdims=True)
    np.testing.assert_allclose(tpx.load(path, "cpu")(x=x)["y"], expected, rtol=1e-5)


def test_shape_arithmetic_costs_no_dispatch(vulkan, tmp_path):
    with tpx.load(saved(GRAPHS["heads"], tmp_path / "m.onnx"), vulkan).compile(x=normal(*SHAPES[0])) as run:
        assert run.executor.dispatches == 1


def test_weights_stay_on_the_device_between_calls(vulkan, tmp_path):
    program = tpx.load(saved(dense(), tmp_path / "m.onnx"), vulkan)
    for seed in (1, 2):
        inputs = {"x": normal(3, 40, seed=seed)}
        assert_matches_reference(program(inputs), dense(), inputs)


def test_an_input_may_decide_a_shape(tmp_path):
    graph = "g (float[n] x, int64[1] stop) => (float[] y) { y = Slice(x, start, stop) }"
    program = tpx.load(saved(model_of(graph, start=[1]), tmp_path / "m.onnx"), "cpu")
    assert program(x=[1, 2, 3, 4], stop=[3])["y"].tolist() == [2, 3]
    assert program(x=[1, 2, 3, 4], stop=[LARGEST])["y"].tolist() == [2, 3, 4]
    with pytest.raises(tpx.DataError, match="input stop is missing"):
        program(x=[1, 2, 3, 4])


def test_nodes_may_come_in_any_order(tmp_path):
    model, inputs = dense(), {"x": normal(3, 40)}
    model.graph.node.reverse()
    assert_matches_reference(tpx.load(saved(model, tmp_path / "m.onnx"), "cpu")(inputs), dense(), inputs)


@pytest.mark.parametrize(
    ("body", "weights", "message"),
    [
        (
            "a = NonZero(x) b = own.Mystery(a) y = Det(b)",
            {},
            "unsupported operators: Det, NonZero, own.Mystery",
        ),
        ("a = Cast<to = 7>(x) y = Add(a, big)", {"big": 2**40}, "1099511627776 does not fit i32"),
        (
            "a = Cast<to = 7>(x) s = ReduceMax<keepdims = 0>(a, axes) y = Reshape(x, s)",
            {"axes": [1, 2, 3]},
            "data of 'x'",
        ),
        ("y = Add(x, nowhere)", {}, "nothing computes 'nowhere'"),
        ("a = Add(x, y) y = Relu(a)", {}, "is computed from itself"),
        ("y = Relu<slope = 2>(x)", {}, "Relu 'y': .*slope"),
        ('y = Einsum<equation = "ijkl\\"); output(z=1)#">(x)', {}, "Einsum 'y'"),
        ('y = Pad<mode = "mirror">(x, p)', {"p": [0] * 8}, "mode='mirror' is not supported"),
        ("s = Shape(x) y = Gather(s, at)", {"at": 9}, "Gather 'y' is not valid"),
    ],
)
def test_a_fault_is_named(body, weights, message, tmp_path):
    with pytest.raises(tpx.ProgramError, match=message):
        tpx.load(saved(model_of(f"{IMAGES} {{ {body} }}", **weights), tmp_path / "m.onnx"), "cpu")


def test_an_attribute_that_changes_the_meaning_is_not_dropped(tmp_path):
    model = model_of(IMAGES + "{ y = Add<broadcast = 1, axis = 1>(x, b) }", opset=6, b=normal(4))
    with pytest.raises(tpx.ProgramError, match="attribute 'axis' is not supported"):
        tpx.load(saved(model, tmp_path / "m.onnx"), "cpu")
