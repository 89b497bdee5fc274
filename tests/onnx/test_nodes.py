"""ONNX's own node tests. Each passes at its own tolerance or is refused for a reason listed here."""

import re
import warnings

import numpy as np
import onnx
import pytest

import tpx
from tpx.onnx.elements import UnsupportedError, dtype_of
from tpx.onnx.schemas import has_rule

REFUSALS = re.compile(
    r"unsupported operators?: (?P<operators>.*)"
    r"|(?P<operator>\w+) '[^']*': this operator is not supported"
    r"|the type (?!float |float16 |int(8|16|32|64) |uint(8|16) |bool )\w+ is not supported"
    r"|is not a tensor|training mode|mode='cubic'|reduction='mean'|shifts of 64 bits|4 spatial axes"
    r"|dilations together with ceil_mode|Reshape 'reshaped' needs a constant"
)
# The expected values carry the roundings of one order of float16 work; ONNX Runtime misses the first too.
TWO_UNITS_OFF = ("test_attention_4d_causal_fp16", "test_attention_4d_causal_fp16_expanded")


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def as_array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def check(case, path, device):
    onnx.save(case.model, path)
    program, graph = tpx.load(path, device), case.model.graph
    for inputs, outputs in case.data_sets:
        got = program({info.name: as_array(x) for info, x in zip(graph.input, inputs, strict=True)})
        assert list(got) == [info.name for info in graph.output]
        for y, expected in zip(got.values(), map(as_array, outputs), strict=True):
            element = onnx.helper.np_dtype_to_tensor_dtype(expected.dtype)
            assert (y.shape, y.dtype) == (expected.shape, dtype_of(element).numpy)
            if case.name in TWO_UNITS_OFF:
                np.testing.assert_array_max_ulp(y, expected, 2)
            else:
                np.testing.assert_allclose(y, expected, rtol=case.rtol, atol=case.atol)
    program.close()


def is_rightly_refused(message):
    if not (reason := REFUSALS.search(message)):
        return False
    return not any(map(has_rule, (reason["operators"] or reason["operator"] or "").split(", ")))


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan", marks=pytest.mark.slow)])
def test_node_tests(cases, device, request, tmp_path):
    device = request.getfixturevalue("vulkan") if device == "vulkan" else device
    passed, faults = 0, []
    for case in cases:
        try:
            check(case, tmp_path / "case.onnx", device)
            passed += 1
        except Exception as error:
            if not (isinstance(error, UnsupportedError) and is_rightly_refused(error.message)):
                faults.append(f"{case.name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
    print(f"{passed} of {len(cases)} pass")
    assert not faults, "\n".join(faults)
    assert passed >= 700
