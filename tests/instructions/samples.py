"""The tensors that the tables' expressions name. Extents are odd, so that no kernel sees a round size."""

import inspect
import re

import numpy as np

_random = np.random.RandomState(0)  # the legacy generator never changes, and stored results depend on it


def _normal(*shape):
    return _random.standard_normal(shape).astype(np.float32)


def _integers(low, high, *shape):
    return _random.randint(low, high, shape).astype(np.int32)


SAMPLES = {
    "a": _normal(3, 5),
    "b": _normal(3, 5),
    "c": _normal(2, 3, 5),
    "m": _normal(5, 7),
    "sq": _normal(5, 5),
    "batch": _normal(2, 1, 5, 3),
    "u": _normal(3),
    "v": _normal(5),
    "w": _normal(5),
    "s": _normal(),
    "pos": np.abs(_normal(3, 5)) + np.float32(0.5),
    "unit": np.tanh(_normal(3, 5)) * np.float32(0.9),
    "spread": np.abs(_normal(3)) + np.float32(0.5),
    "i": _integers(-9, 10, 3, 5),
    "j": _integers(1, 5, 3, 5),
    "labels": np.array([4, 0, 2], np.int32),
    "rows": np.array([2, 0, -1, 2], np.int32),
    "grid": np.array([[1, -5, 4, 0], [3, 3, -2, 1]], np.int32),
    "k": np.array(1, np.int32),
    "back": np.array(-3, np.int32),
    "bytes": _integers(0, 256, 3, 5).astype(np.uint8),
    "p": _normal(3, 5) > 0,
    "q": _normal(3, 5) > 0,
    "h": _normal(3, 5).astype(np.float16),
    "odd": np.array([1.5, np.nan, -np.inf, 0.0, np.inf, -2.5, 3e9], np.float32),
    "ties": np.array([[1, 3, 3, 0, 3], [2, 2, 2, 2, 2]], np.float32),
    "none": np.zeros((0, 5), np.float32),
    "line": _normal(2, 4, 11),
    "img": _normal(2, 4, 7, 9),
    "vol": _normal(1, 2, 5, 6, 7),
    "k1": _normal(3, 4, 3),
    "k2": _normal(3, 4, 3, 2),
    "k2g": _normal(6, 2, 3, 3),
    "k2d": _normal(4, 1, 3, 3),
    "k3": _normal(3, 2, 2, 3, 3),
    "t1": _normal(4, 3, 3),
    "t2": _normal(4, 3, 3, 2),
    "t3": _normal(2, 3, 2, 2, 3),
    "keys": _normal(2, 7, 5),
    "allowed": (_normal(3, 7) > 0) & np.array([[True], [False], [True]]),
    "uv": _random.uniform(-0.1, 1.1, (3, 5, 2)).astype(np.float32),
    "frame": _integers(0, 256, 9, 10).astype(np.uint8),
}
_TYPES = {"float32": "f32", "float16": "f16", "int32": "i32", "uint8": "u8", "bool": "bool"}


def inputs_of(text):
    """The samples that a piece of a program names."""
    words = re.findall(r"(?<![\w.])\w+\b(?!=[^=])", re.sub(r"'[^']*'", "", text))
    return {name: SAMPLES[name] for name in words if name in SAMPLES}


def declared(inputs):
    return "".join(f"{name}: {_TYPES[x.dtype.name]}[...]\n" for name, x in inputs.items())


def arguments_of(function):
    """The samples that a function's parameters name, with f32 as float64."""
    named = {name: SAMPLES[name] for name in inspect.signature(function).parameters if name in SAMPLES}
    return {name: x.astype(np.float64) if x.dtype == np.float32 else x.copy() for name, x in named.items()}


def assert_same(outputs, expected):
    """Compare a program's outputs with one array or a tuple of them, in type, shape and value."""
    narrowed = {"float64": "float32", "int64": "int32"}
    expected = expected if isinstance(expected, tuple) else (expected,)
    for (name, actual), wanted in zip(outputs.items(), map(np.asarray, expected), strict=True):
        assert (actual.dtype, actual.shape) == (
            narrowed.get(wanted.dtype.name, wanted.dtype),
            wanted.shape,
        ), name
        if actual.dtype == np.float32:
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=3e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=name)
