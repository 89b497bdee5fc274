"""Files of named tensors: `.npz` and `.safetensors`."""

import json
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

from tpx.dtypes import Array
from tpx.errors import DataError
from tpx.formats.binary import mapped, next_npy, remaining, write_npy, write_raw

# The tensors whose names were wanted, and every name in the file.
type Contents = tuple[dict[str, Array], list[str]]

_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip file's member: the lengths of the two fields that follow
_SAFETENSORS_TYPES = {"BOOL": np.dtype(bool)} | {
    kind: np.dtype(f"<{kind[0].lower()}{int(kind[1:]) // 8}")
    for kind in ("U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F16", "F32", "F64")
}


def read_npz(stream: BinaryIO, path: str, wanted: Callable[[str], bool]) -> Contents:
    file = mapped(stream)

    def read(entry: zipfile.ZipInfo, origin: str) -> Array:
        with archive.open(entry) as member:  # which checks its header
            if file is None or entry.compress_type != zipfile.ZIP_STORED:
                return next_npy(member, origin)  # type: ignore[arg-type]
        stream.seek(entry.header_offset)
        start = stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        through_member = file[: start + entry.file_size]
        if zlib.crc32(through_member[start:].data) != entry.CRC:
            raise zipfile.BadZipFile(f"Bad CRC-32 for file {entry.filename!r}")
        return next_npy(stream, origin, through_member)

    try:
        with zipfile.ZipFile(stream) as archive:
            entries = {e.filename[:-4]: e for e in archive.infolist() if e.filename.endswith(".npy")}
            return {n: read(entries[n], f"{path}:{n}") for n in filter(wanted, entries)}, list(entries)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DataError(f"{path} is damaged or not an .npz file: {error}") from None


def write_npz(stream: BinaryIO, tensors: Mapping[str, Array]) -> None:
    # Not np.savez, which cannot take an output named "file".
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, array)  # type: ignore[arg-type]


def read_safetensors(stream: BinaryIO, path: str, wanted: Callable[[str], bool]) -> Contents:
    """The library checks the file. Its tensors would be copies, and it gives NumPy no bfloat16."""
    import safetensors

    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            names = list(file.keys())
    except safetensors.SafetensorError as error:
        raise DataError(f"{path} is damaged or not a .safetensors file: {error}") from None
    header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    data = remaining(stream)
    return {name: _tensor(data, header[name], f"{path}:{name}") for name in filter(wanted, names)}, names


def _tensor(data: Array, entry: Mapping[str, Any], origin: str) -> Array:
    kind, elements = entry["dtype"], data[slice(*entry["data_offsets"])]
    if kind == "BF16":
        elements = np.left_shift(elements.view("<u2"), 16, dtype=np.uint32).view(np.float32)
    elif kind in _SAFETENSORS_TYPES:
        elements = elements.view(_SAFETENSORS_TYPES[kind])
    else:
        raise DataError(f"{origin} is {kind}", hint="save it as F32, F16 or BF16")
    try:
        return elements.reshape(entry["shape"])
    except ValueError as error:  # too many axes, or huge ones beside an empty one
        raise DataError(f"{origin} has no usable shape: {error}") from None


def write_safetensors(stream: BinaryIO, tensors: Mapping[str, Array]) -> None:
    """Not by the library, which makes two copies of everything unless it opens the file itself."""
    if "__metadata__" in tensors:
        raise DataError("a .safetensors file cannot hold a tensor named __metadata__")
    kinds = {dtype: kind for kind, dtype in _SAFETENSORS_TYPES.items()}
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)  # so that each is aligned
    header, end = {}, 0
    for name, x in ordered:
        header[name] = {"dtype": kinds[x.dtype], "shape": x.shape, "data_offsets": (end, end + x.nbytes)}
        end += x.nbytes
    text = json.dumps(header, ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    stream.write(len(text).to_bytes(8, "little") + text)
    for _, x in ordered:
        write_raw(stream, x)
