"""Moves arrays between the host and the arena.

Where memory is shared the arena is mapped and nothing is staged. Elsewhere a submit costs more than
copying a small tensor, so small tensors wait in a mailbox and travel with the next `process`;
large ones go at once, in parts, so that the host's copy of one part overlaps the device's of another.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tpx.dtypes import Array, Shape
from tpx.plan import Plan, Range
from tpx.vulkan.context import Buffer, Context
from tpx.vulkan.player import IN_FLIGHT, Player
from tpx.vulkan.recording import Recorder, copy, full_barrier

SMALL_BYTES = 1 << 16
MAILBOX_BYTES = 1 << 23  # for larger tensors in each direction, such as a video frame
PART_BYTES = 1 << 23
PARALLEL_BYTES = 1 << 24  # for which it pays to start threads
THREADS = min(os.cpu_count() or 1, 4)


def _window(buffer: Buffer, offset: int, dtype: Any, shape: Shape) -> Array:
    assert buffer.mapped is not None
    return np.ndarray(shape, dtype, buffer.mapped, offset)


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


@contextlib.contextmanager
def _copying_threads(size: int) -> Iterator[Callable[[Array, Array], None]]:
    """Gives a `np.copyto` for that many bytes in all. One core moves a fraction of what the bus can."""
    if size < PARALLEL_BYTES:
        yield np.copyto
        return
    from concurrent.futures import ThreadPoolExecutor

    def copy_shares(target: Array, source: Array) -> None:
        axis = next((i for i, extent in enumerate(target.shape) if extent >= 4 * THREADS), 0)
        list(pool.map(np.copyto, *(np.array_split(x, THREADS, axis) for x in (target, source))))

    with ThreadPoolExecutor(THREADS) as pool:  # which ends before the memory can be freed
        yield copy_shares


def _copy(target: Array, source: Array) -> None:
    if source.nbytes < PARALLEL_BYTES:  # entering a context takes longer than a small copy
        target[...] = source
    else:
        with _copying_threads(source.nbytes) as copy_on_host:
            copy_on_host(target, source)


class Transfers:
    def __init__(
        self, context: Context, plan: Plan, arena: Buffer, recorder: Recorder, player: Player
    ) -> None:
        self._context, self._arena, self._recorder, self._player = context, arena, recorder, player
        self._staging: Buffer | None = None
        self.waiting: set[Range] = set()  # in the mailbox, until a run that delivers them has ended
        self._inbound: dict[Range, int] = {}
        self._outbound: dict[Range, int] = {}
        size = 0
        if arena.mapped is None:
            inbound = [*plan.inputs.values(), *(place for place, _ in plan.constants)]
            seldom = {plan.inputs[name] for name in (*plan.weights, *plan.signature.defaulted)}
            for slots, places in ((self._inbound, inbound), (self._outbound, list(plan.outputs.values()))):
                end = size + MAILBOX_BYTES
                for place in dict.fromkeys(places):
                    if place.size <= SMALL_BYTES or (place not in seldom and size + place.size <= end):
                        slots[place], size = size, size + place.size
        self._mailbox = Buffer(context, size, for_shaders=False)

    def write(self, place: Range, array: Array) -> None:
        if self._arena.mapped is not None:
            _copy(_window(self._arena, place.offset, array.dtype, array.shape), array)
        elif (slot := self._inbound.get(place)) is not None:
            _copy(_window(self._mailbox, slot, array.dtype, array.shape), array)
            self.waiting.add(place)
        else:
            self._stage(place, _bytes_of(np.ascontiguousarray(array)), upload=True)

    def read(self, place: Range, dtype: str, shape: Shape) -> Array:
        array = np.empty(shape, dtype)
        if self._arena.mapped is not None:
            _copy(array, _window(self._arena, place.offset, dtype, shape))
        elif (slot := self._outbound.get(place)) is not None:
            _copy(array, _window(self._mailbox, slot, dtype, shape))
        else:
            self._stage(place, _bytes_of(array), upload=False)
        return array

    def record_delivery(self, command: Any, waiting: frozenset[Range]) -> None:
        copy(command, self._mailbox, self._arena, [(self._inbound[p], p.offset, p.size) for p in waiting])

    def record_collection(self, command: Any) -> None:
        copy(
            command, self._arena, self._mailbox, [(p.offset, at, p.size) for p, at in self._outbound.items()]
        )

    def _stage(self, place: Range, data: Array, upload: bool) -> None:
        # One more slot than submits in flight: the host works on the one that the device is done with.
        slots = IN_FLIGHT + 1
        staging = self._staging = self._staging or Buffer(
            self._context, slots * PART_BYTES, for_shaders=False
        )
        commands: list[Any] = []

        def send(start: int, at: int) -> None:
            part = data[start : start + PART_BYTES]
            staged = _window(staging, at, np.uint8, part.shape)
            with self._recorder.recording() as command:
                if upload:
                    copy_on_host(staged, part)
                    copy(command, staging, self._arena, [(at, place.offset + start, part.size)])
                else:
                    copy(command, self._arena, staging, [(place.offset + start, at, part.size)])
                full_barrier(command)
            commands.append(command)
            self._player.add(command)
            self._player.submit(on_peek=None if upload else lambda _: copy_on_host(part, staged))

        try:
            with _copying_threads(data.size) as copy_on_host:
                for number, start in enumerate(range(0, data.size, PART_BYTES)):
                    send(start, number % slots * PART_BYTES)
                self._player.finish()
        finally:
            self._player.abandon()
            self._recorder.free(commands)

    def close(self) -> None:
        self._mailbox.close()
        if self._staging:
            self._staging.close()
