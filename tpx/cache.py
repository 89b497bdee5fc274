"""The disk cache. Whatever state it is in, a lookup gives either what was stored or nothing."""

import contextlib
import functools
import hashlib
import os
import re
import threading
from pathlib import Path

from tpx import resources

MAX_BYTES = 256 << 20
_ENTRY = re.compile(r"[0-9a-f]{64}\.[a-z]+\.tpx(\.\d+-\d+)?")
_CHECKSUM_BYTES = 32
_ASKED_FOR = ".tuning.tpx"  # no run would make it again, so it is never evicted


def directory() -> Path:
    if chosen := os.environ.get("TPX_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("tpx")


@functools.cache
def code_stamp() -> str:
    """Changes whenever tpx's own code or shaders do."""
    files = []
    for root in (resources.PACKAGE, resources.folder("shaders")):
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            for name in names:
                status = os.stat(os.path.join(folder, name))
                files.append((folder, name, status.st_size, status.st_mtime_ns))
    return hashlib.sha256(repr(sorted(files)).encode()).hexdigest()


def _path(kind: str, key: object) -> Path:
    return directory() / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.{kind}.tpx"


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def load(kind: str, key: object) -> bytes | None:
    """`key` is anything with a stable `repr`."""
    path = _path(kind, key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] != _checksum(path, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # what was used last is evicted last
    return data


def store(kind: str, key: object, data: bytes) -> None:
    path = _path(kind, key)
    draft = path.with_name(f"{path.name}.{os.getpid()}-{threading.get_native_id()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(path, data) + data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        # Listing the folder costs more than writing to it, so do that about once for each MiB written.
        if int(path.name[:5], 16) < len(data):
            _evict()


def _entries() -> list[tuple[Path, os.stat_result]]:
    entries = []
    with contextlib.suppress(OSError):
        for path in directory().iterdir():
            if _ENTRY.fullmatch(path.name):
                with contextlib.suppress(OSError):  # another process may have evicted it
                    entries.append((path, path.stat()))
    return entries


def _evict() -> None:
    total = 0
    for path, status in sorted(_entries(), key=lambda entry: -entry[1].st_mtime):
        total += status.st_size
        if total > MAX_BYTES and not path.name.endswith(_ASKED_FOR):
            path.unlink(missing_ok=True)


def usage() -> tuple[int, int]:
    """How many files tpx has there, and their bytes."""
    entries = _entries()
    return len(entries), sum(status.st_size for _, status in entries)


def clear() -> None:
    """Remove tpx's files and no others."""
    for path, _ in _entries():
        path.unlink(missing_ok=True)
