"""Arrays as text that reads back to the same bits."""

import re
from typing import BinaryIO

from tpx.dtypes import Array, DType, describe
from tpx.formats import printable
from tpx.formats.digits import spelt

CHUNK_ELEMENTS = 1 << 14  # a reader that stops early has not waited for the rest
HEADING = re.compile(r"^# .+ (?:f32|f16|i32|u8|bool)\[([0-9]+(?:,[0-9]+)*)?\]$", re.MULTILINE)


def dtype_of(array: Array) -> DType:
    return next(dtype for dtype in DType if array.dtype == dtype.numpy)


def heading(name: str, array: Array) -> str:
    return f"# {printable(name)} {describe(dtype_of(array), array.shape)}"


def write_text(stream: BinaryIO, array: Array, delimiter: str = " ") -> None:
    """A line for each row of the last axis."""
    width = array.shape[-1] if array.ndim else 1
    flat = array.reshape(-1)
    for start in range(0, flat.size, CHUNK_ELEMENTS):
        words = spelt(flat[start : start + CHUNK_ELEMENTS])
        words[:, -1] = ord(delimiter)
        words[(-start - 1) % width :: width, -1] = ord("\n")
        stream.write(words.tobytes().translate(None, b"\0"))
