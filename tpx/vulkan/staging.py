"""Large tensors on their way to and from the device.

They go in parts, so that the device's copies overlap the host's. One core moves a fraction of what the bus
can, so the host copies on several threads.
"""

import contextlib
import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tpx.dtypes import Array
from tpx.plan import Range
from tpx.vulkan.buffer import Buffer
from tpx.vulkan.context import Context
from tpx.vulkan.player import IN_FLIGHT, Player
from tpx.vulkan.recording import Recorder, copy, full_barrier

PART_BYTES = 1 << 22
PARALLEL_BYTES = 1 << 24  # for which it pays to start threads
THREADS = min(os.cpu_count() or 1, 4)
SLOTS = THREADS + IN_FLIGHT  # each holds a part that the host or the device is copying

type Wait = Callable[[], None]


class _Part(NamedTuple):
    host: Array
    staged: Array
    slot: int  # where `staged` lies in the staging buffer
    offset: int  # in the arena


@contextlib.contextmanager
def _copying(size: int) -> Iterator[Callable[[Array, Array], Wait]]:
    """For that many bytes in all, gives a function that starts copying to a target from a source."""
    if size < PARALLEL_BYTES:
        yield _copy_now
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(THREADS) as pool:  # which ends before the memory can be freed
        yield lambda target, source: pool.submit(np.copyto, target, source).result


def _copy_now(target: Array, source: Array) -> Wait:
    target[...] = source
    return lambda: None


def copy_on_host(target: Array, source: Array) -> None:
    if source.nbytes < PARALLEL_BYTES:
        target[...] = source
        return
    axis = next((i for i, extent in enumerate(target.shape) if extent >= 4 * THREADS), 0)
    with _copying(source.nbytes) as start:
        for wait in list(map(start, *(np.array_split(x, THREADS, axis) for x in (target, source)))):
            wait()


class Staging:
    """Moves vectors of bytes."""

    def __init__(self, context: Context, arena: Buffer, recorder: Recorder, player: Player) -> None:
        self._context, self._arena, self._recorder, self._player = context, arena, recorder, player
        self._buffer: Buffer | None = None
        self._commands: list[Any] = []

    def upload(self, place: Range, data: Array) -> None:
        with self._parts(data, place) as parts, _copying(data.size) as start:
            copies = deque(start(part.staged, part.host) for part in parts[:THREADS])
            for part, later in itertools.zip_longest(parts, parts[THREADS:]):
                copies.popleft()()
                self._send(part)
                if later:
                    copies.append(start(later.staged, later.host))
            self._player.finish()

    def download(self, place: Range, data: Array) -> None:
        copies: deque[Wait] = deque()

        def arrived(part: _Part, _: bytes) -> None:
            copies.append(start(part.host, part.staged))

        with self._parts(data, place) as parts, _copying(data.size) as start:
            for number, part in enumerate(parts):
                if number >= SLOTS:
                    copies.popleft()()
                self._send(part, functools.partial(arrived, part))
            self._player.finish()
            for wait in copies:
                wait()

    def close(self) -> None:
        if self._buffer:
            self._buffer.close()
        self._buffer = None

    @contextlib.contextmanager
    def _parts(self, data: Array, place: Range) -> Iterator[list[_Part]]:
        """The parts of a tensor, which take the buffer's slots in turn."""
        size = min(data.size, SLOTS * PART_BYTES)
        if self._buffer and self._buffer.size < size:
            self.close()
        self._buffer = self._buffer or Buffer(self._context, size, for_shaders=False)
        parts = []
        for start in range(0, data.size, PART_BYTES):
            host, slot = data[start : start + PART_BYTES], start % (SLOTS * PART_BYTES)
            parts.append(
                _Part(host, self._buffer.window(slot, np.uint8, host.shape), slot, place.offset + start)
            )
        try:
            yield parts
        finally:
            self._player.abandon()
            self._recorder.free(self._commands)
            self._commands.clear()

    def _send(self, part: _Part, on_arrival: Callable[[bytes], None] | None = None) -> None:
        """To the device, unless something awaits its arrival on the host."""
        assert self._buffer
        with self._recorder.recording() as command:
            if on_arrival:
                copy(command, self._arena, self._buffer, [(part.offset, part.slot, part.host.size)])
            else:
                copy(command, self._buffer, self._arena, [(part.slot, part.offset, part.host.size)])
            full_barrier(command)
        self._commands.append(command)
        self._player.add(command)
        self._player.submit(on_peek=on_arrival)
