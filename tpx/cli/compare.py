"""`--check` and `--expect`: do the outputs agree with a reference?"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tpx.cli.inputs import Raw, assignments, read_value
from tpx.dtypes import Array
from tpx.errors import DataError, Error
from tpx.executor import TensorType
from tpx.formats import files
from tpx.values import as_tensor, name_hint, no_such_output, shaped

RELATIVE_TOLERANCES = {"f32": 1e-4, "f16": 2e-2, "f16-math": 4e-2, "bf16": 1e-1}
F16_OUTPUT_TOLERANCE = 4e-3
SAMPLER_TOLERANCE = 2.0**-6  # of the largest magnitude: two 8-bit weights, between values of either sign


class DifferenceError(Error):
    status = 4


class Tolerance(NamedTuple):
    """None stands for a default that suits the output and the precision."""

    rtol: float | None
    atol: float | None
    precision: str
    sampled: bool = False  # the device's sampler had a part in the outputs

    def bounds(self, dtype: np.dtype[Any], magnitude: float) -> tuple[float, float]:
        rtol = self.rtol
        if dtype.kind != "f":
            return rtol or 0.0, self.atol or 0.0
        if rtol is None:
            rtol = max(RELATIVE_TOLERANCES[self.precision], F16_OUTPUT_TOLERANCE * (dtype == np.float16))
        # An element that cancels to almost nothing keeps the error of its larger neighbours.
        atol = max(rtol / 10, SAMPLER_TOLERANCE * self.sampled) * magnitude
        return rtol, atol if self.atol is None else self.atol


class Verdict(NamedTuple):
    output: str
    against: str
    largest_error: float
    difference: str | None


def read_expected(words: Sequence[str], outputs: Mapping[str, TensorType]) -> dict[str, Any]:
    expected: dict[str, Any] = {}
    bundles = [word for word in words if "=" not in word and files.suffix_of(word) in files.BUNDLES]
    for path in bundles:
        tensors, names = files.read_bundle(path, outputs.__contains__)
        if not tensors:
            raise DataError(f"{path} holds none of the outputs", hint=name_hint("", names, "tensors in it"))
        expected |= tensors
    for name, word in assignments(word for word in words if word not in bundles).items():
        if name not in outputs:
            raise no_such_output(name, outputs)
        dtype, shape = outputs[name]
        value = read_value(name, word, dtype)
        if isinstance(value, Raw):
            value = value.array.reshape(shape if value.array.size == math.prod(shape) else -1)
        expected[name] = value
    return expected


def against_oracle(name: str, got: Array, exact: Array, tolerance: Tolerance) -> Verdict:
    with np.errstate(over="ignore"):
        rounded = exact.astype(got.dtype)
    wanted = np.where(np.isinf(rounded), rounded, exact)  # beyond the type's range, infinity is right
    return _compare(name, "float64", got, wanted, tolerance, largest_magnitude=np.inf)


def against_expected(name: str, got: Array, value: Any, tolerance: Tolerance) -> Verdict:
    tensor = as_tensor(name, value)
    wanted = shaped(tensor, got.shape)
    if wanted is None:
        wanted = tensor.array
    with np.errstate(over="ignore"):
        wanted = wanted.astype(got.dtype) if got.dtype.kind == "f" else wanted
    # One large value must not excuse a wrong small one that the user has spelled out.
    return _compare(name, "expected", got, wanted, tolerance, largest_magnitude=10.0)


def _compare(
    name: str, against: str, got: Array, wanted: Array, tolerance: Tolerance, largest_magnitude: float
) -> Verdict:
    if got.shape != wanted.shape:
        return Verdict(name, against, np.inf, f"has shape {list(got.shape)}, {against} {list(wanted.shape)}")
    actual, exact = got.astype(np.float64), wanted.astype(np.float64)
    magnitude = float(np.max(np.abs(exact), where=np.isfinite(exact), initial=0.0))
    rtol, atol = tolerance.bounds(got.dtype, min(magnitude, largest_magnitude))
    with np.errstate(all="ignore"):
        wrong = ~np.isclose(actual, exact, rtol, atol, equal_nan=True)
        errors = np.nan_to_num(np.abs(actual - exact), nan=0.0, posinf=np.inf)
    errors = np.where(wrong & (errors == 0), np.inf, errors)
    if not wrong.any():
        return Verdict(name, against, float(errors.max(initial=0.0)), None)
    worst = np.unravel_index(np.argmax(np.where(wrong, errors, 0)), got.shape)
    place = f"{name}{[int(i) for i in worst] if worst else ''}"
    difference = (
        f"differs in {int(wrong.sum())} of {got.size} elements (rtol {rtol:.3g}, atol {atol:.3g}); "
        f"most in {place} = {got[worst]!s}, {against} {wanted[worst]!s}"
    )
    return Verdict(name, against, float(errors.max()), difference)


def require_agreement(verdicts: Sequence[Verdict]) -> None:
    lines = [f"'{verdict.output}' {verdict.difference}" for verdict in verdicts if verdict.difference]
    if lines:
        raise DifferenceError("\n".join(lines))
