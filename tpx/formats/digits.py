"""Numbers in the fewest digits that read back to the same bits, as rows of ASCII with NULs for padding."""

from __future__ import annotations

import functools

import numpy as np

from tpx.dtypes import Array

WIDTH = 32  # of a row: a sign, twelve digits, a point and twelve digits, in groups of four bytes
FEW = 256  # numbers that are spelt sooner one by one
GROUP = 10_000
DECIMALS = 12  # nine digits of a number that is at least 1e-4

_POWERS = np.array([10**n for n in range(DECIMALS + 1)])
# The one float32 whose shortest digits, read as a float64 and then rounded, give its neighbour.
_DOUBLE_ROUNDED = np.uint32(0x15AE43FD).view(np.float32)


def spelt(values: Array) -> Array:
    """A row for each element of a vector. Its last byte is NUL."""
    is_float = values.dtype.kind == "f"
    values = values.astype(np.float32 if is_float else np.int64)
    if values.size < FEW:
        return _one_by_one(values)
    size = np.abs(values)
    if not is_float:
        return _laid_out(values < 0, size)
    ordinary = ((size > 1e-4) & (size < 1e6)) | (size == 0)  # as NumPy writes without an exponent
    rows = _laid_out(np.signbit(values), *_shortest(np.where(ordinary, size, 0)))
    rows[~ordinary] = _one_by_one(values[~ordinary])
    return rows


def _one_by_one(values: Array) -> Array:
    words, size = values.astype(f"S{WIDTH}"), np.abs(values)
    if values.dtype.kind == "f":
        for index in np.flatnonzero(((size >= 1e6) & (size < 1e16)) | (size == _DOUBLE_ROUNDED)):
            words[index] = repr(float(values[index]))  # in full: 1073741824.0, not 1.0737418e+09
    return words.view(np.uint8).reshape(-1, WIDTH)


def _shortest(size: Array) -> tuple[Array, Array]:
    """The whole part and the twelve decimals. Nine digits always read back, and six pad any fewer."""
    exact = size.astype(np.float64)  # and so are its products with these powers
    scale = _POWERS[5 - np.floor(np.log10(np.where(size, exact, 1))).astype(int)].astype(np.float64)
    for _ in range(3):
        scale *= 1 + 9 * ((np.rint(exact * scale) / scale).astype(np.float32) != size).view(np.uint8)
    units = np.rint(exact * scale).astype(np.int64) * (10**DECIMALS / scale).astype(np.int64)
    return _split(units, 10**DECIMALS)


def _split(numbers: Array, unit: int) -> tuple[Array, Array]:
    quotient = numbers // unit  # far quicker than divmod
    return quotient, numbers - quotient * unit


@functools.cache
def _groups() -> tuple[Array, Array]:
    """Every four digits as a word; then again without their leading, or their trailing, zeros."""
    digits = np.indices((10,) * 4, np.uint8).reshape(4, -1).T
    after_first, before_last = digits.cumsum(1) > 0, digits[:, ::-1].cumsum(1)[:, ::-1] > 0
    text = digits + ord("0")
    leading, trailing = (
        np.ascontiguousarray(np.concatenate([text, text * kept])).view(np.uint32)[:, 0]
        for kept in (after_first, before_last)
    )
    return leading, trailing


def _laid_out(negative: Array, whole: Array, decimals: Array | None = None) -> Array:
    rows = np.zeros((len(whole), WIDTH), np.uint8)
    words, (leading, trailing) = rows.view(np.uint32), _groups()
    for column in (2, 1, 0):
        whole, group = _split(whole, GROUP)
        words[:, column] = leading.take(group + GROUP * (whole == 0))
    rows[:, 0] = negative * np.uint8(ord("-"))  # no i32 has twelve digits
    rows[:, 11] |= ord("0")
    if decimals is not None:
        for column, unit in ((4, GROUP**2), (5, GROUP), (6, 1)):
            group, decimals = _split(decimals, unit)
            words[:, column] = trailing.take(group + GROUP * (decimals == 0))
        rows[:, 12] = ord(".")
        rows[:, 16] |= ord("0")
    return rows
