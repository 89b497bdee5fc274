"""Arrays as text that reads back to the same bits, and the numbers and lists that people type."""

import math
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from tpx.dtypes import Array, DType, describe
from tpx.formats import printable

CHUNK_ELEMENTS = 1 << 14  # a reader that stops early has not waited for the rest
TRUTHS = {"true": True, "false": False}
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan)"
HEADING = re.compile(r"^# .+ (?:f32|f16|i32|u8|bool)\[([0-9]+(?:,[0-9]+)*)?\]$", re.MULTILINE)

# The one float32 whose shortest digits, read as a float64 and then rounded, give its neighbour.
_DOUBLE_ROUNDED = np.uint32(0x15AE43FD).view(np.float32)


def dtype_of(array: Array) -> DType:
    return next(dtype for dtype in DType if array.dtype == dtype.numpy)


def heading(name: str, array: Array) -> str:
    return f"# {printable(name)} {describe(dtype_of(array), array.shape)}"


def write_text(stream: BinaryIO, array: Array, delimiter: str = " ") -> None:
    """A line for each row of the last axis."""
    for chunk in _chunks(array, delimiter):
        stream.write(chunk.encode())


def _chunks(array: Array, delimiter: str) -> Iterator[str]:
    width = array.shape[-1] if array.ndim else 1
    flat = array.reshape(-1)
    for start in range(0, flat.size, CHUNK_ELEMENTS):
        words = _digits(flat[start : start + CHUNK_ELEMENTS])
        pieces = [delimiter] * (2 * len(words))
        pieces[::2] = words
        for last in range((-start - 1) % width, len(words), width):
            pieces[2 * last + 1] = "\n"
        yield "".join(pieces)


def _digits(values: Array) -> list[str]:
    if values.dtype.kind != "f":
        return list(map(str, values.astype(np.int64).tolist()))
    values = values.astype(np.float32)
    words: list[str] = values.astype(str).tolist()
    size = np.abs(values)
    for index in np.flatnonzero(((size >= 1e6) & (size < 1e16)) | (size == _DOUBLE_ROUNDED)):
        words[index] = repr(float(values[index]))  # in full: 1073741824.0, not 1.0737418e+09
    return words


def parse_literal(text: str) -> Any:
    """A number, true or false, or nested lists of them. Anything else is a ValueError."""
    text = text.strip()
    if not text.startswith("["):
        return _scalar(text)
    import json

    plain = re.sub(r"[^\s\[\],]+", lambda word: json.dumps(_scalar(word[0])), text)
    try:
        return json.loads(re.sub(r",\s*\]", "]", plain))
    except (json.JSONDecodeError, RecursionError):
        raise ValueError("its brackets or commas are out of place") from None


def _scalar(word: str) -> bool | int | float:
    if word.lower() in TRUTHS:
        return TRUTHS[word.lower()]
    for read in (int, lambda digits: int(digits, 0), float):
        try:
            number: int | float = read(word)
        except ValueError:
            continue
        if isinstance(number, float) and math.isinf(number) and "inf" not in word.lower():
            raise ValueError(f"{word} is too large")
        return number
    raise ValueError(f"'{word}' is not a number")
