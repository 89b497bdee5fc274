"""`.npy` arrays and raw elements, in files and back to back in streams."""

from __future__ import annotations

import contextlib
import itertools
import math
import mmap
import os
from collections.abc import Iterator
from io import BufferedReader
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from tpx.dtypes import Array, DType, Shape
from tpx.errors import DataError

MAPPED_BYTES = 1 << 20  # below this, reading is quicker than mapping
READ_BYTES = 1 << 20  # at a time, since a zip file makes copies of what is asked for


def mapped(stream: BinaryIO) -> Array | None:
    """All the bytes of a large file, without reading them."""
    with contextlib.suppress(OSError, ValueError):  # a pipe, or a file system that cannot
        # Windows could not replace a mapped input by an output.
        if os.name == "posix" and os.fstat(stream.fileno()).st_size >= MAPPED_BYTES:
            return np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    return None


def remaining(stream: BinaryIO) -> Array:
    file = mapped(stream)
    return np.frombuffer(stream.read(), np.uint8) if file is None else file[stream.tell() :]


def starts_as_npy(stream: BufferedReader) -> bool:
    """One byte decides, since no text starts with it and a pipe may have delivered no more."""
    return stream.peek(1)[:1] == npy.MAGIC_PREFIX[:1]


def read_npy(stream: BufferedReader, origin: str) -> Array:
    """The only array in the stream."""
    array = next_npy(stream, origin, mapped(stream))
    if starts_as_npy(stream):
        raise DataError(f"{origin} holds several arrays", hint="--stream NAME runs once for each")
    return array


def npy_items(stream: BufferedReader, origin: str) -> Iterator[Array]:
    for number in itertools.count(1):
        if not stream.peek(1):
            return
        yield next_npy(stream, f"{origin}, item {number},")


def next_npy(stream: BinaryIO, origin: str, file: Array | None = None) -> Array:
    """Given the bytes of the stream's `file`, the array is a view of them."""
    try:
        old = npy.read_magic(stream) == (1, 0)
        shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        if dtype.hasobject:
            raise DataError(f"{origin} holds pickled objects, which are refused", hint="save plain numbers")
        size = math.prod(shape) * dtype.itemsize
        if file is None:
            data = _whole(_read_bytes(stream, size), size, origin)
        else:
            data = _whole(file[stream.tell() :][:size], size, origin)
            stream.seek(size, os.SEEK_CUR)
        return np.ndarray(shape, dtype, data, order="F" if fortran else "C")
    except (ValueError, TypeError, SyntaxError, TokenError, OverflowError) as error:
        cause = "is empty or cut off" if str(error).startswith("EOF") else f"is not a .npy array: {error}"
        raise DataError(f"{origin} {cause}") from None
    except MemoryError:
        raise DataError(f"{origin} claims to hold more than fits in memory") from None


def write_npy(stream: BinaryIO, array: Array) -> None:
    # Not np.save, which asks a pipe for its position and hides the reason of a failed write.
    array = np.asarray(array, order="C")
    npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(array))
    write_raw(stream, array)


def read_raw(stream: BinaryIO, origin: str, dtype: DType) -> Array:
    """All the elements, as a vector."""
    data = remaining(stream)
    if data.size % dtype.itemsize:
        raise DataError(f"{origin} has {data.size} bytes, which is no whole number of {dtype} elements")
    return _elements(data, dtype)


def raw_items(stream: BinaryIO, origin: str, dtype: DType, shape: Shape) -> Iterator[Array]:
    size = math.prod(shape) * dtype.itemsize
    if not size:
        raise DataError(f"{origin} cannot be split into items of no elements")
    for number in itertools.count(1):
        data = _read_bytes(stream, size)
        if not data.size:
            return
        yield _elements(_whole(data, size, f"{origin}, item {number},"), dtype).reshape(shape)


def write_raw(stream: BinaryIO, array: Array) -> None:
    stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _elements(data: Array, dtype: DType) -> Array:
    # Bytes for a bool stay bytes, so that one which is neither 0 nor 1 is noticed.
    return data if dtype.itemsize == 1 else data.view(dtype.numpy)


def _read_bytes(stream: BinaryIO, size: int) -> Array:
    """Fewer than `size` only at the end of the stream."""
    data, filled = np.empty(size, np.uint8), 0
    while count := stream.readinto(data[filled:][:READ_BYTES].data):  # type: ignore[attr-defined]
        filled += count
    return data[:filled]


def _whole(data: Array, size: int, origin: str) -> Array:
    if data.size < size:
        raise DataError(f"{origin} is cut off: it has {data.size} of its {size} bytes")
    return data
