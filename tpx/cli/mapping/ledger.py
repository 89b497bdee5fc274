"""Which results are done. One counts only while its program, settings and inputs stay the same."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from tpx.cli.mapping.items import Item
from tpx.formats import Table, files

NAME = ".tpx-map"


class Ledger:
    """A line for each result written, so that an interruption loses at most the last one."""

    def __init__(self, folder: str, settings: object, shared: Mapping[str, Any]) -> None:
        folder = os.path.expanduser(folder)
        self._folder, self._path = os.path.abspath(folder), os.path.join(folder, NAME)
        self._job = hashlib.sha256(ascii(settings).encode())
        for name, value in sorted(shared.items()):
            array = np.asarray(value.array if isinstance(value, Table) else value, order="C")
            self._job.update(ascii((name, array.dtype.str, array.shape)).encode())
            self._job.update(ascii(value).encode() if array.dtype == object else array.data)
        self._inputs: dict[str, str] = {}
        with files.explaining(f"write to {folder}"):
            os.makedirs(folder, exist_ok=True)
            self._stream = open(self._path, "a+b", buffering=0)  # noqa: SIM115
            self._stream.seek(0)
            self._done = set(self._stream.read().split())

    def is_done(self, item: Item) -> bool:
        """Also notes the inputs' state, so that one which changes during its run is not taken as done."""
        self._inputs[item.result] = ascii([(name, _state(path)) for name, path in item.sources.items()])
        return self._entry(item) in self._done

    def note(self, item: Item) -> None:
        with files.explaining(f"write {self._path}"):
            self._stream.write(b"\n" + self._entry(item))  # a line that was cut short spoils no other

    def _entry(self, item: Item) -> bytes:
        entry = self._job.copy()
        place = os.path.relpath(item.result, self._folder)
        entry.update(ascii((place, self._inputs[item.result], _state(item.result))).encode())
        return entry.hexdigest()[:32].encode()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stream.close()


def _state(path: str | None) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        if path:
            status = os.stat(path)
            return status.st_size, status.st_mtime_ns
    return None
