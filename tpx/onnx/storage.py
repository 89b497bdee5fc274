"""Translations, and how the cache holds them: the text, and where in the model's files each weight lies."""

import hashlib
import json
import os
import stat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tpx import cache
from tpx.dtypes import Array
from tpx.errors import DataError
from tpx.formats.files import reading

LARGEST_HASHED = 16 << 20  # hashing more would take longer than the rest of a warm start


class Translation(NamedTuple):
    text: str
    weights: dict[str, Array]
    inputs: dict[str, str]  # the program's identifier -> the model's name
    outputs: dict[str, str]
    needs: list[str]  # inputs whose values decide shapes. If there are any, the text only declares the inputs


class Files:
    """A model and the files beside it, each read once, so that a later change to them has no effect."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stamps: dict[str, str] = {}
        self._contents: dict[str, bytes] = {}

    def read(self, name: str) -> bytes:
        if name not in self._contents:
            path = self.path.parent / name
            if name != self.path.name and path.exists() and not path.is_file():
                raise DataError(f"cannot read {path}: it is not a file")
            with reading(os.fspath(path)) as stream:
                status = os.fstat(stream.fileno())
                data = self._contents[name] = stream.read()
            if len(data) > LARGEST_HASHED and stat.S_ISREG(status.st_mode):
                self.stamps[name] = repr((len(data), status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
            else:
                self.stamps[name] = hashlib.sha256(data).hexdigest()
        return self._contents[name]

    def place_of(self, array: Array) -> tuple[str, int] | None:
        """The file and the offset, if the array is a view of one."""
        for name, data in self._contents.items():
            offset = array.ctypes.data - np.frombuffer(data, np.uint8).ctypes.data
            if array.flags.c_contiguous and 0 <= offset <= len(data) - array.nbytes:
                return name, offset
        return None


def _key(files: Files, variant: object) -> object:
    files.read(files.path.name)
    return cache.code_stamp(), files.path.name, files.stamps[files.path.name], variant


def remember(files: Files, variant: object, translation: Translation) -> None:
    places, loose = {}, bytearray()
    for name, array in translation.weights.items():
        if (place := files.place_of(array)) is None:
            place = "", len(loose)
            loose += array.tobytes()
        places[name] = (*place, array.dtype.str, array.shape)
    if len(loose) < cache.MAX_BYTES // 2:  # or it would evict everything else, and then itself
        header = json.dumps([files.stamps, translation._replace(weights={}), places])
        cache.store("onnx", _key(files, variant), f"{header}\n".encode() + loose)


def recall(files: Files, variant: object) -> Translation | None:
    saved = cache.load("onnx", _key(files, variant))
    if saved is None:
        return None
    header, _, loose = saved.partition(b"\n")
    stamps, fields, places = json.loads(header)
    contents = {name: files.read(name) for name in stamps} | {"": loose}
    if any(files.stamps[name] != stamp for name, stamp in stamps.items()):
        return None
    weights = {
        name: np.ndarray(shape, dtype, contents[file], offset)
        for name, (file, offset, dtype, shape) in places.items()
    }
    return Translation(*fields)._replace(weights=weights)
