"""Files of named tensors: `.npz` and `.safetensors`."""

from collections.abc import Callable, Mapping
from typing import BinaryIO

import numpy as np

from tpx.dtypes import Array
from tpx.errors import DataError
from tpx.formats.binary import next_npy, write_npy

# The tensors whose names were wanted, and every name in the file.
Contents = tuple[dict[str, Array], list[str]]


def read_npz(stream: BinaryIO, path: str, wanted: Callable[[str], bool]) -> Contents:
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(stream) as archive:
            members = {m.removesuffix(".npy"): m for m in archive.namelist() if m.endswith(".npy")}
            tensors = {}
            for name in filter(wanted, members):
                with archive.open(members[name]) as member:
                    tensors[name] = next_npy(member, f"{path}:{name}")  # type: ignore[arg-type]
            return tensors, list(members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DataError(f"{path} is damaged or not an .npz file: {error}") from None


def write_npz(stream: BinaryIO, tensors: Mapping[str, Array]) -> None:
    import zipfile

    # Not np.savez, which cannot take an output named "file".
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, array)  # type: ignore[arg-type]


def read_safetensors(stream: BinaryIO, path: str, wanted: Callable[[str], bool]) -> Contents:
    import safetensors

    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            names = list(file.keys())
            types = {name: file.get_slice(name).get_dtype() for name in filter(wanted, names)}
            # NumPy has no bfloat16, so such tensors are taken as bytes.
            views = {}
            if "BF16" in types.values():
                views = dict(safetensors.deserialize(stream.read()))  # type: ignore[no-untyped-call]
            tensors = {}
            for name, kind in types.items():
                if kind == "BF16":
                    tensors[name] = _widened(views[name]["data"]).reshape(views[name]["shape"])
                elif kind.startswith(("F4", "F6", "F8")):
                    raise DataError(f"{path}:{name} is {kind}", hint="save it as F32, F16 or BF16")
                else:
                    tensors[name] = file.get_tensor(name)
            return tensors, names
    except safetensors.SafetensorError as error:
        raise DataError(f"{path} is damaged or not a .safetensors file: {error}") from None


def write_safetensors(stream: BinaryIO, tensors: Mapping[str, Array]) -> None:
    import safetensors.numpy

    if "__metadata__" in tensors:
        raise DataError("a .safetensors file cannot hold a tensor named __metadata__")
    stream.write(safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in tensors.items()}))


def _widened(bfloat16: bytes) -> Array:
    return (np.frombuffer(bfloat16, "<u2").astype(np.uint32) << 16).view(np.float32)
