"""GLSL to SPIR-V, by the glslang library that the slangpy wheel carries."""

import contextlib
import ctypes
import functools
import importlib.util
import threading
from pathlib import Path
from typing import Any

from tpx import cache
from tpx.errors import DeviceError

_COMPUTE_STAGE = 6
_Sink = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
_compiling = threading.Lock()


class _Request(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("begin", ctypes.c_void_p),
        ("end", ctypes.c_void_p),
        ("on_diagnostic", _Sink),
        ("diagnostic_user", ctypes.c_void_p),
        ("on_output", _Sink),
        ("output_user", ctypes.c_void_p),
        ("stage", ctypes.c_uint),
        ("action", ctypes.c_uint),
        ("optimisation", ctypes.c_uint),
        ("debug", ctypes.c_uint),
        ("target_name", ctypes.c_char_p),
        ("spirv_version", ctypes.c_int * 3),
        ("entry", ctypes.c_char_p),
    )


@functools.cache
def _glslang() -> Any:
    package = importlib.util.find_spec("slangpy")  # found, not imported: that would take half a second
    found = sorted(Path(package.origin).parent.glob("*slang-glslang*")) if package and package.origin else []
    if not found:
        raise DeviceError("the shader compiler is missing", hint="pip install slangpy")
    return ctypes.CDLL(str(found[0])).glslang_compile_1_2


@functools.cache
def start_glslang() -> None:
    """Its first compile takes 130 ms more than any other, so have that one made in the background."""

    def compile_nothing() -> None:
        with contextlib.suppress(DeviceError):  # the first real kernel reports it
            _compile("#version 450\nvoid main() {}")

    threading.Thread(target=compile_nothing).start()


def compile_glsl(glsl: str) -> bytes:
    if not (spirv := cache.load("spirv", glsl)):
        spirv = _compile(glsl)
        cache.store("spirv", glsl, spirv)
    return spirv


def _compile(glsl: str) -> bytes:
    source = ctypes.create_string_buffer(glsl.encode())
    output, diagnostics = bytearray(), bytearray()
    request = _Request(
        size=ctypes.sizeof(_Request),
        path=b"kernel",
        begin=ctypes.addressof(source),
        end=ctypes.addressof(source) + len(source) - 1,
        on_diagnostic=_Sink(lambda data, size, _: diagnostics.extend(ctypes.string_at(data, size))),
        on_output=_Sink(lambda data, size, _: output.extend(ctypes.string_at(data, size))),
        stage=_COMPUTE_STAGE,
        spirv_version=(1, 3, 0),  # Vulkan 1.1's
        entry=b"main",
    )
    with _compiling:
        failed = _glslang()(ctypes.byref(request))
    if failed or not output:
        raise DeviceError(
            f"a kernel did not compile, which is a fault in tpx: {diagnostics.decode().strip()}"
        )
    return bytes(output)
