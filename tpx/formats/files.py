"""Chooses a format by a file's suffix, and turns the system's errors into tpx's."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from io import BufferedReader
from typing import BinaryIO, cast

from tpx.dtypes import Array, DType, Shape
from tpx.errors import DataError
from tpx.formats import Table, atomic, binary, text

STANDARD_STREAM = "-"
BUNDLES = (".npz", ".safetensors")
IMAGES = (".png", ".jpg", ".jpeg")
DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": " "}
RAW = ".bin"
SINGLES = (".npy", *DELIMITERS, RAW, *IMAGES)


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def origin_of(path: str) -> str:
    return "standard input" if path == STANDARD_STREAM else path


@contextlib.contextmanager
def explaining(action: str) -> Iterator[None]:
    """`action` completes "cannot …". A closed pipe is no fault, and passes."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot {action}: {error.strerror or error}") from None


@contextlib.contextmanager
def reading(path: str) -> Iterator[BufferedReader]:
    with explaining(f"read {origin_of(path)}"):
        if path == STANDARD_STREAM:
            yield cast(BufferedReader, sys.stdin.buffer)
        else:
            with open(path, "rb") as stream:
                yield stream


def require_writable(path: str) -> None:
    with explaining(f"write {path}"):
        atomic.require_writable(path)


@contextlib.contextmanager
def writing(path: str) -> Iterator[BinaryIO]:
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
    else:
        with explaining(f"write {path}"), atomic.replacing(path) as stream:
            yield stream


def read_tensor(path: str) -> Array | Table:
    """From a `.npy` file, a table or an image. What has no suffix is one of the first two."""
    suffix, origin = suffix_of(path), origin_of(path)
    with reading(path) as stream:
        if suffix in IMAGES:
            from tpx.formats.images import read_image

            return read_image(stream, origin)
        if _holds_npy(stream, path):
            return binary.read_npy(stream, origin)
        from tpx.formats.tables import read_table

        array, exact = read_table(stream, origin)
        return array if exact else Table(array)


def read_items(path: str) -> Iterator[Array | Table]:
    """Arrays that follow one another, or the rows of a table, each as soon as it has arrived."""
    with reading(path) as stream:
        if suffix_of(path) in IMAGES + BUNDLES:
            raise DataError(f"{path} cannot be streamed", hint="a stream is .npy arrays, text rows or .bin")
        if _holds_npy(stream, path):
            yield from binary.npy_items(stream, origin_of(path))
        else:
            from tpx.formats.tables import table_rows

            yield from map(Table, table_rows(stream, origin_of(path)))


def read_raw_items(path: str, dtype: DType, shape: Shape) -> Iterator[Array]:
    with reading(path) as stream:
        yield from binary.raw_items(stream, origin_of(path), dtype, shape)


def _holds_npy(stream: BufferedReader, path: str) -> bool:
    suffix = suffix_of(path)
    if suffix not in ("", ".npy", ".dat", *DELIMITERS):
        known = ", ".join(SINGLES + BUNDLES)
        raise DataError(f"{path} is not of a kind that tpx reads", hint=f"the kinds are {known}")
    return suffix == ".npy" or binary.starts_as_npy(stream)


def read_bundle(path: str, wanted: Callable[[str], bool]) -> tuple[dict[str, Array], list[str]]:
    from tpx.formats import bundles

    with reading(path) as stream:
        if suffix_of(path) not in BUNDLES:
            raise DataError(f"{path} is not an .npz or .safetensors file", hint=f"bind it with NAME={path}")
        read = bundles.read_npz if suffix_of(path) == ".npz" else bundles.read_safetensors
        return read(stream, path, wanted)


def write_tensors(stream: BinaryIO, suffix: str, tensors: Mapping[str, Array], as_item: bool = False) -> None:
    """`as_item` is for one result among many, whose vector is a row of a table and not a column."""
    if suffix in BUNDLES:
        from tpx.formats import bundles

        (bundles.write_npz if suffix == ".npz" else bundles.write_safetensors)(stream, tensors)
        return
    for name, array in tensors.items():
        if suffix in DELIMITERS and array.ndim > 2:
            stream.write(f"{text.heading(name, array)}\n".encode())
        column = suffix in DELIMITERS and array.ndim == 1 and not as_item
        _writer(suffix)(stream, array[:, None] if column else array)


def _writer(suffix: str) -> Callable[[BinaryIO, Array], None]:
    if suffix in IMAGES:
        from tpx.formats import images

        return images.write_png if suffix == ".png" else images.write_jpeg
    if suffix in DELIMITERS:
        return functools.partial(text.write_text, delimiter=DELIMITERS[suffix])
    return binary.write_raw if suffix == RAW else binary.write_npy
