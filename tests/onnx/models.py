"""Small models, written in ONNX's text format."""

import numpy as np
import onnx
import onnx.inliner
import onnx.parser
from onnx.reference import ReferenceEvaluator


def model_of(graph, opset=18, functions="", **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>{graph}{functions}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), n) for n, x in weights.items())
    return model


def saved(model, path, **options):
    onnx.save(model, path, **options)
    return path


def renamed(model, names):
    """With names that the text format cannot spell."""
    for info in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        info.name = names.get(info.name, info.name)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def dense(seed=0):
    graph = "g (float[batch, 40] x) => (float[batch, 30] y) { h = Gemm(x, w, b) y = Relu(h) }"
    return model_of(graph, w=normal(40, 30, seed=seed), b=normal(30, seed=seed))


def assert_matches_reference(outputs, model, inputs):
    expected = ReferenceEvaluator(onnx.inliner.inline_local_functions(model)).run(None, inputs)
    assert len(outputs) == len(expected)
    for got, wanted in zip(outputs.values(), expected, strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
