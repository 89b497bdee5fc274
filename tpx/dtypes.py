"""Element types and shapes."""

from enum import IntEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy.typing

type Array = numpy.typing.NDArray[Any]
type Shape = tuple[int, ...]


class DType(IntEnum):
    """Ordered as mixed types promote, so `max` promotes."""

    bool = 1
    u8 = 2
    i32 = 3
    f16 = 4
    f32 = 5

    def __str__(self) -> str:
        return self.name

    @property
    def numpy(self) -> str:
        return ("bool", "uint8", "int32", "float16", "float32")[self - 1]

    @property
    def itemsize(self) -> int:
        return (1, 1, 4, 2, 4)[self - 1]


BOOL, U8, I32, F16, F32 = DType
FLOATS = (F16, F32)


def describe(dtype: DType | str, shape: Shape) -> str:
    """The spelling of a tensor's type in programs and messages: `f32[2,3]`."""
    return f"{dtype!s}[{','.join(map(str, shape))}]"
