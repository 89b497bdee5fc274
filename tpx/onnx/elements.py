"""ONNX's element types, and the types of tpx that hold them."""

from typing import Any

import numpy as np
from onnx import TensorProto

from tpx.dtypes import BOOL, F16, F32, FLOATS, I32, U8, Array, DType
from tpx.errors import ProgramError

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
_HOLDERS: dict[int, tuple[DType, str]] = {
    TensorProto.BOOL: (BOOL, "bool"),
    TensorProto.UINT8: (U8, "uint8"),
    TensorProto.INT8: (I32, "int8"),
    TensorProto.UINT16: (I32, "uint16"),
    TensorProto.INT16: (I32, "int16"),
    TensorProto.INT32: (I32, "int32"),
    TensorProto.INT64: (I32, "int64"),
    TensorProto.FLOAT16: (F16, "float16"),
    TensorProto.FLOAT: (F32, "float32"),
    TensorProto.DOUBLE: (F32, "float64"),
}
_SENTINELS_FROM = 2**62  # exporters write int64's extremes, or one short of them, for "no bound"


class UnsupportedError(ProgramError):
    """The model is valid, and uses something that tpx cannot express."""


def dtype_of(element: int) -> DType:
    if element not in _HOLDERS:
        name = TensorProto.DataType.Name(element) if element in TensorProto.DataType.values() else element
        raise UnsupportedError(f"the type {str(name).lower()} is not supported")
    return _HOLDERS[element][0]


def numpy_of(element: int) -> np.dtype[Any]:
    dtype_of(element)
    return np.dtype(_HOLDERS[element][1])


def is_float(element: int) -> bool:
    return dtype_of(element) in FLOATS


def wrapped(text: str, element: int) -> str:
    """An `i32` expression brought into the range of a narrower type, as that type's own arithmetic would."""
    kind = numpy_of(element)
    if kind.kind not in "iu" or kind.itemsize > 2 or element == TensorProto.UINT8:
        return text
    return f"wrap_integer({text}, {np.iinfo(kind).min}, {np.iinfo(kind).max})"


def held(array: Array, element: int) -> Array:
    """A constant in the type that tpx holds it in."""
    if element == INT64 and array.size:
        narrow = np.clip(array, -(2**31), 2**31 - 1)
        if (lost := (narrow != array) & (array < _SENTINELS_FROM) & (array > -_SENTINELS_FROM)).any():
            raise UnsupportedError(f"the int64 constant {array[lost].flat[0]} does not fit i32")
        array = narrow
    with np.errstate(over="ignore"):
        return np.asarray(array, dtype_of(element).numpy)
