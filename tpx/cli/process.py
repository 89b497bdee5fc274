"""The life of a `tpx` process: a quick start, a prompt end on Ctrl-C, and a quick exit."""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import threading
import time
from typing import NoReturn

INTERRUPTED = 128 + signal.SIGINT
GRACE_SECONDS = 1.0
SHOW_CURSOR = b"\x1b[?25h"
DEVICE_COMMANDS = ("run", "bench", "explain", "tune")

_status = 1


def prepare(arguments: list[str]) -> None:
    atexit.register(_end)  # registered first, so it runs after every other handler
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    sys.setswitchinterval(0.0001)  # a thread that returns from the driver or a pipe waits this long at most
    # Idle BLAS threads spin for 2 ** this many cycles, by default for as long as a small run takes.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    if arguments and arguments[0] in DEVICE_COMMANDS and not {"-h", "--help"} & set(arguments):
        _open_device_early(_device_choice(arguments))
    _mend_standard_streams()
    _watch_signals()


def leave(status: int) -> NoReturn:
    global _status
    _status = status
    sys.exit(status)


def _end() -> None:
    """Skip the interpreter's and the driver's teardown, which take longer than a small program."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(_status)


def _device_choice(arguments: list[str]) -> str:
    choice = "auto"
    for argument, following in zip(arguments, [*arguments[1:], "auto"], strict=True):
        option, equals, value = argument.partition("=")
        if option == "--device":
            choice = value if equals else following
    return (os.environ.get("TPX_DEVICE") or choice) if choice == "auto" else choice


def _open_device_early(choice: str) -> None:
    """Devices are shared, so the command finds this one open, or meets the same error and reports it."""

    def open_it() -> None:
        with contextlib.suppress(Exception):
            adapters()  # the driver starts while everything else is imported
            from tpx.devices import open_device

            open_device(choice)

    if choice.lower() != "cpu":
        with contextlib.suppress(OSError, ImportError):
            from tpx.vulkan.adapters import adapters

            threading.Thread(target=open_it, daemon=True).start()


def _mend_standard_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the caller
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _watch_signals() -> None:
    """Python acts on a signal only between calls, and one call into NumPy or a driver can take minutes."""
    if os.name != "posix":
        return
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: leave(128 + received))
    arrived, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    threading.Thread(target=_end_after_signal, args=(arrived,), daemon=True).start()


def _end_after_signal(arrived: int) -> None:
    number = os.read(arrived, 1)[0]
    time.sleep(GRACE_SECONDS)
    from tpx.cli.render.terminal import is_styled
    from tpx.formats.atomic import discard_unfinished

    discard_unfinished()
    with contextlib.suppress(OSError):
        if is_styled(sys.stderr):
            os.write(sys.stderr.fileno(), SHOW_CURSOR)  # a progress bar hides it
    os._exit(128 + number)
