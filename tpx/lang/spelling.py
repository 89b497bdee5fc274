"""Suggestions for names that are misspelt, or that come from other libraries."""

from collections.abc import Iterable
from itertools import islice

# What other libraries call things.
SYNONYMS = {
    "absolute": "abs", "amax": "max", "amin": "min", "arccos": "acos", "arcsin": "asin", "arctan": "atan",
    "arctan2": "atan2", "array": "tensor", "cat": "concat", "clamp": "clip", "concatenate": "concat",
    "detach": "stop_grad", "dim": "axis", "divide": "div", "f64": "f32", "float": "f32", "float16": "f16",
    "float32": "f32", "float64": "f32", "i64": "i32", "int": "i32", "int32": "i32", "int64": "i32",
    "kernel_size": "window", "multiply": "mul", "permute": "transpose", "power": "pow", "print": "output",
    "numel": "size", "ravel": "flatten", "subtract": "sub", "uint8": "u8", "unsqueeze": "expand_dims",
    "view": "reshape",
}  # fmt: skip
# How to write functions of NumPy and PyTorch that are no instructions. The nearest name would mislead.
RECIPES = {
    "bincount": "scatter_add(zeros(n, dtype=i32), index, 1)",
    "cosh": "(exp(x) + exp(-x)) / 2",
    "cross": "roll(x * roll(y, -1, axis=-1) - y * roll(x, -1, axis=-1), -1, axis=-1)",
    "diag": "eye(len(x)) * x",
    "diagonal": 'einsum("ii->i", a)',
    "diff": "x[..., 1:] - x[..., :-1]",
    "elu": "where(x > 0, x, expm1(minimum(x, 0)))",
    "exp2": "2.0 ** x",
    "hypot": "sqrt(x * x + y * y)",
    "logaddexp": "logsumexp(stack([x, y]), axis=0)",
    "median": "mean(sort(x)[(len(x) - 1) // 2 : len(x) // 2 + 1])",
    "searchsorted": "sum(x < y[..., None], axis=-1)",
    "sinh": "(expm1(x) - expm1(-x)) / 2",
    "trace": 'einsum("ii->", a)',
    "trunc": "sign(x) * floor(abs(x))",
}
_LONGEST_NAME = 100
_MOST_NAMES = 5_000


def nearest(name: str, known: Iterable[str]) -> str | None:
    """A hint that offers the known name most like `name`, if one is close."""
    from difflib import get_close_matches

    names = [other for other in islice(known, _MOST_NAMES) if len(other) <= _LONGEST_NAME]
    close = [other for other in names if other == SYNONYMS.get(name) or other.lower() == name.lower()]
    close = close or get_close_matches(name[:_LONGEST_NAME], names, n=1)
    return f"did you mean {close[0]}?" if close else None
