"""What the translation knows of each of a model's tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tpx.dtypes import Array
from tpx.onnx.elements import numpy_of

if TYPE_CHECKING:
    from tpx.onnx.call import Call

# A number, or the program's expression for one that it knows while compiling: `batch`, `x.shape[2]`.
type Term = bool | int | float | str
type Extents = tuple[int | str, ...]

FEW = 64  # elements, up to which a constant may be part of shape arithmetic


@dataclass(eq=False)
class Value:
    """Computed by the program under the name `text`, or else `known`: an array of numbers or of terms."""

    name: str
    element: int
    extents: Extents | None  # None where not even the rank is known
    text: str = ""
    known: Array | None = None
    sources: frozenset[str] = frozenset()  # the inputs on whose data it depends
    producer: Call | None = None

    @property
    def numbers(self) -> Array | None:
        return None if self.known is None or self.known.dtype == object else self.known


def known_value(name: str, element: int, terms: Any) -> Value:
    array = terms if isinstance(terms, np.ndarray | np.generic) else np.array(terms, object)
    if array.dtype != object or not any(isinstance(term, str) for term in array.flat):
        with np.errstate(all="ignore"):
            array = np.asarray(array, numpy_of(element))
    return Value(name, element, array.shape, known=np.asarray(array))


def written(item: Any) -> str:
    """Terms, and lists and tuples of them, as program text. A string is an expression already."""
    if isinstance(item, list | tuple):
        inside = ", ".join(map(written, item))
        return f"[{inside}]" if isinstance(item, list) else f"({inside}{',' * (len(item) == 1)})"
    return str(item)


class NotKnownError(Exception):
    """A shape or an axis depends on the data of these inputs, or, with none, on symbolic extents."""

    def __init__(self, sources: frozenset[str]) -> None:
        super().__init__()
        self.sources = sources
