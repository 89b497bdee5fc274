"""Compares a device with the float64 evaluation."""

import numpy as np

import tpx
from tpx.reference.device import NumpyDevice


def random_inputs(**shapes):
    generator = np.random.default_rng(0)
    return {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def assert_matches_float64(text, device, inputs=None, tolerance=2e-5, **options):
    """Each float may be off by `tolerance` of its output's largest magnitude; all else must be equal."""
    expected = tpx.loads(text, device=NumpyDevice("float64"))(inputs or {})
    actual = tpx.loads(text, device=device, **options)(inputs or {})
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0).astype(float)
            allowed = max(tolerance, 1e-3) if wanted.dtype == np.float16 else tolerance
            np.testing.assert_allclose(actual[name], wanted, rtol=0, atol=allowed * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], wanted, err_msg=name)
