"""Output files that take the place of old ones only when they are complete."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

_unfinished: set[str] = set()


def is_special(path: str) -> bool:
    """A device, a pipe or a descriptor, which is written in place."""
    if os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def require_writable(path: str) -> None:
    """Raise now the OSError that writing would meet after a long run."""
    if is_special(path):
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if os.path.isdir(target):
        code = errno.EISDIR
    elif not os.path.isdir(folder):
        code = errno.ENOENT
    elif not all(os.access(place, os.W_OK) for place in (folder, target) if os.path.exists(place)):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), path)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    if is_special(path):
        with open(path, "ab") as stream:
            yield stream
        return
    target = os.path.realpath(path)  # a link keeps pointing at the file
    draft = os.path.join(os.path.dirname(target), f".tpx-{os.urandom(6).hex()}.part")
    _unfinished.add(draft)
    try:
        with open(draft, "xb") as stream:
            with contextlib.suppress(OSError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield stream
        os.replace(draft, target)
    finally:
        _discard(draft)


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for draft in list(_unfinished):
        _discard(draft)


def _discard(draft: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(draft)
    _unfinished.discard(draft)
