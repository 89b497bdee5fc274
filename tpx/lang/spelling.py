"""Suggestions for misspelt names."""

from collections.abc import Iterable
from itertools import islice

# What other libraries call things.
SYNONYMS = {
    "absolute": "abs", "amax": "max", "amin": "min", "arccos": "acos", "arcsin": "asin", "arctan": "atan",
    "arctan2": "atan2", "array": "tensor", "cat": "concat", "clamp": "clip", "concatenate": "concat",
    "detach": "stop_grad", "dim": "axis", "divide": "div", "f64": "f32", "float": "f32", "float16": "f16",
    "float32": "f32", "float64": "f32", "i64": "i32", "int": "i32", "int32": "i32", "int64": "i32",
    "kernel_size": "window", "multiply": "mul", "permute": "transpose", "power": "pow", "print": "output",
    "subtract": "sub", "uint8": "u8", "unsqueeze": "expand_dims", "view": "reshape",
}  # fmt: skip
_LONGEST_NAME = 100
_MOST_NAMES = 5_000


def nearest(name: str, known: Iterable[str]) -> str | None:
    """A hint that offers the known name most like `name`, if one is close."""
    from difflib import get_close_matches

    names = [other for other in islice(known, _MOST_NAMES) if len(other) <= _LONGEST_NAME]
    close = [other for other in names if other == SYNONYMS.get(name) or other.lower() == name.lower()]
    close = close or get_close_matches(name[:_LONGEST_NAME], names, n=1)
    return f"did you mean {close[0]}?" if close else None
