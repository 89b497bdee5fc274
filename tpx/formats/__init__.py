"""Files to arrays and back. Each library is imported only when its format is met."""

from typing import NamedTuple

from tpx.dtypes import Array


class Table(NamedTuple):
    """Rows of numbers from text, where one row or column also fits a vector."""

    array: Array


def printable(text: str) -> str:
    """With line breaks and terminal escapes spelled out."""
    return "".join(c if c.isprintable() or c == "\t" else repr(c)[1:-1] for c in text)
