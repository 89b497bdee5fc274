"""A model's file, and the files beside it that hold its weights."""

import math
import os
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tpx.errors import DataError
from tpx.onnx.elements import numpy_of
from tpx.onnx.storage import Files
from tpx.onnx.values import FEW, Value, known_value


class Reader:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._searched = 0
        data = files.read(files.path.name)
        try:
            self.model = onnx.ModelProto.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            self.model = onnx.ModelProto()
        if not self.model.graph.output:
            pointer = data.startswith(b"version https://git-lfs")
            hint = "it is a Git LFS pointer: fetch the model with `git lfs pull`" if pointer else None
            raise DataError(f"{files.path} is damaged or not an ONNX model", hint=hint)

    def constant(self, tensor: onnx.TensorProto, name: str, initialiser: bool = False) -> Value:
        """Weights are views of their file's bytes, so that the cache need only note where they lie."""
        dtype, shape = numpy_of(tensor.data_type).newbyteorder("<"), tuple(tensor.dims)
        if tensor.data_location == tensor.EXTERNAL:
            data = self._external(tensor, math.prod(shape) * dtype.itemsize)
        elif raw := tensor.raw_data:
            data = self._in_own_file(raw) if initialiser and len(raw) > FEW else memoryview(raw)
        else:
            data = None
        try:
            if min(shape, default=0) < 0:
                raise ValueError
            array = onnx.numpy_helper.to_array(tensor) if data is None else np.frombuffer(data, dtype)
            return known_value(name, tensor.data_type, array.reshape(shape))
        except ValueError:
            raise DataError(f"the data of {name!r} does not fill its shape {list(shape)}") from None

    def _in_own_file(self, raw: bytes) -> memoryview:
        """Initialisers come in the file's order, so each search starts where the last one ended."""
        whole = self._files.read(self._files.path.name)
        start = whole.find(raw, self._searched)
        if start < 0:
            return memoryview(raw)
        self._searched = start + len(raw)
        return memoryview(whole)[start : self._searched]

    def _external(self, tensor: onnx.TensorProto, size: int) -> memoryview:
        entries = {entry.key: str(entry.value) for entry in tensor.external_data}
        location, offset = entries.get("location", ""), entries.get("offset", "0")
        parts = PureWindowsPath(location)  # which knows both separators, and drives
        if not location or "\0" in location or parts.anchor or ".." in parts.parts:
            raise DataError(f"the data of {tensor.name!r} lies outside the model's folder: {location!r}")
        whole = self._files.read(os.fspath(Path(*parts.parts)))
        if not (offset.isascii() and offset.isdigit()) or int(offset[:30]) + size > len(whole):
            raise DataError(f"{location!r} ends before the data of {tensor.name!r} does")
        if entries.get("length", str(size)) != str(size):
            raise DataError(f"the data of {tensor.name!r} does not fill its shape {list(tensor.dims)}")
        return memoryview(whole)[int(offset) : int(offset) + size]
