"""What callers give for a program's names, sorted into parameters and tensors and converted without loss."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tpx.dtypes import BOOL, F16, F32, I32, U8, Array, DType, Shape, describe
from tpx.errors import DataError
from tpx.executor import TensorType
from tpx.formats import Table
from tpx.lang.module import Declaration, Given
from tpx.lang.spelling import nearest

Parameter = int | float | bool | str

_NUMPY_TYPES = {dtype: np.dtype(dtype.numpy) for dtype in DType}
_DECLARED_TYPES = {dtype.name: dtype for dtype in DType}
_NATURAL_TYPES = {"?": BOOL, "B": U8, "e": F16}


class Tensor(NamedTuple):
    array: Array
    given: Given


def name_hint(name: str, known: Iterable[str], what: str) -> str:
    """The nearest of the `known` names, or else the first few of them."""
    names = list(known)
    if hint := nearest(name, names):
        return hint
    if not names:
        return f"there are no {what}"
    return f"the {what} are {', '.join(names[:12])}{', …' if len(names) > 12 else ''}"


def no_such_output(name: str, outputs: Iterable[str]) -> DataError:
    return DataError(f"the program has no output '{name}'", hint=name_hint(str(name), outputs, "outputs"))


def declaration_of(name: str, declarations: Mapping[str, Declaration]) -> Declaration | None:
    """The declaration that takes `name`: its own, or the `weights` that it is a part of."""
    if name in declarations:
        return declarations[name]
    owner = declarations.get(name.partition(".")[0])
    return owner if owner and owner.kind == "weights" else None


def require_declaration(name: str, declarations: Mapping[str, Declaration]) -> Declaration:
    declaration = declaration_of(str(name), declarations)
    if declaration is None:
        hint = name_hint(str(name), declarations, "inputs and parameters")
        raise DataError(f"the program has no input or parameter '{name}'", hint=hint)
    return declaration


def sort_values(
    values: Mapping[str, Any], declarations: Mapping[str, Declaration]
) -> tuple[dict[str, Parameter], dict[str, Tensor]]:
    parameters: dict[str, Parameter] = {}
    tensors: dict[str, Tensor] = {}
    for name, value in values.items():
        declaration = require_declaration(name, declarations)
        if declaration.kind == "parameter":
            parameters[name] = as_parameter(declaration, value)
        elif declaration.kind == "tensor":
            tensors[name] = as_tensor(name, value, _DECLARED_TYPES[declaration.type])
        else:
            for part, leaf in weights_in(name, value):
                if part in tensors:
                    raise DataError(f"'{part}' is given twice")
                tensors[part] = as_tensor(part, leaf)
    return parameters, tensors


def weights_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The tensors in nested dicts and lists, under the dotted names that `output` would give them."""
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif isinstance(value, Table) or not isinstance(value, list | tuple):
        parts = None
    else:
        parts = None if "." in name and _only_numbers(value) else list(enumerate(value))
    if parts is None and "." not in name:
        raise DataError(
            f"'{name}' takes weights, not a single tensor",
            hint=f"give a dict or list of arrays, or on the command line -i {name}=FILE",
        )
    if parts is None:
        yield name, value
    elif not parts and "." not in name:
        raise DataError(f"the weights given for '{name}' are empty")
    else:
        for key, part in parts:
            yield from weights_in(f"{name}.{key}", part)


def _only_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_only_numbers, value))
    return isinstance(value, numbers.Real)


def as_parameter(declaration: Declaration, value: Any) -> Parameter:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    wanted = declaration.type
    if wanted == "str" and isinstance(value, str):
        return str(value)
    if isinstance(value, int | float):
        if wanted == "bool" and value in (0, 1):
            return bool(value)
        if wanted == "int" and (isinstance(value, int) or value.is_integer()):
            return int(value)
        if wanted == "float" and (isinstance(value, float) or value.bit_length() < 1024):
            return float(value)
    needed = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "text"}[wanted]
    got = reprlib.repr(value)
    raise DataError(f"parameter '{declaration.name}' takes {needed}, not {got}", declaration.span)


def as_tensor(name: str, value: Any, dtype: DType | None = None) -> Tensor:
    """With no `dtype`, as for weights, the data's own type decides."""
    loose = isinstance(value, Table)
    array = _numeric(name, value.array if loose else value)
    if dtype is None:
        dtype = _NATURAL_TYPES.get(array.dtype.char, F32 if array.dtype.kind == "f" else I32)
    return Tensor(array, Given(array.shape, dtype, loose))


def _numeric(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
        if array.dtype.name == "bfloat16":
            return array.astype(np.float32)
        if array.dtype.kind == "O" and all(isinstance(item, numbers.Real) for item in array.flat):
            return array.astype(np.float64)  # integers beyond 64 bits
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        cause = "its rows differ in length" if "inhomogeneous" in str(error) else str(error)
        raise DataError(f"input '{name}' is not an array of numbers: {cause}") from None
    got = array.dtype if isinstance(value, np.ndarray) else type(value).__name__
    raise DataError(f"input '{name}' takes real numbers, not {got}")


def shaped(tensor: Tensor, shape: Shape) -> Array | None:
    """The data in that shape, if it has it, is one number, or is a table with the same extents."""
    array = tensor.array
    if array.shape == shape:
        return array
    if array.ndim == 0:
        return np.broadcast_to(array, shape)
    if tensor.given.loose and array.squeeze().shape == tuple(n for n in shape if n != 1):
        return array.reshape(shape)
    return None


def fitted(name: str, tensor: Tensor, wanted: TensorType) -> Array:
    """The data with exactly the type and shape of the input."""
    array = converted(name, tensor.array, wanted.dtype)
    if array.shape == wanted.shape:
        return array
    result = shaped(Tensor(array, tensor.given), wanted.shape)
    if result is None:
        raise DataError(
            f"input '{name}' is {describe(*wanted)}, but its data has shape {list(array.shape)}",
            hint="a compiled program keeps its shapes; compile it again for others",
        )
    return result


def converted(name: str, array: Array, dtype: DType) -> Array:
    """The data as `dtype`, provided that no more than float rounding is lost."""
    target = _NUMPY_TYPES[dtype]
    if array.dtype == target:
        return array
    with np.errstate(all="ignore"):
        result = array.astype(target)
        if target.kind != "f":
            lost = result != array
        elif (lost := np.isinf(result)).any():
            lost &= np.isfinite(array)
    if not lost.any():
        return result
    index = np.unravel_index(np.argmax(lost), array.shape)
    where = f" at {[int(i) for i in index]}" if index else ""
    raise DataError(
        f"input '{name}' is {dtype}, which cannot hold {array[index]}{where}",
        hint=None if dtype == F32 else "declare it as f32, and convert it in the program if that is meant",
    )
