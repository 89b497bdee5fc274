"""Run NumPy-like tensor programs on any GPU, through Vulkan."""

from typing import TYPE_CHECKING, Any

from tpx.errors import DataError, DeviceError, Error, ProgramError, UsageError

if TYPE_CHECKING:
    from tpx.api import Program, Run, load, loads

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "DeviceError",
    "Error",
    "Program",
    "ProgramError",
    "Run",
    "UsageError",
    "load",
    "loads",
]


def __getattr__(name: str) -> Any:
    # The API imports NumPy, and the command line starts opening its device before that.
    if name in __all__:
        from tpx import api

        return getattr(api, name)
    raise AttributeError(f"module 'tpx' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
