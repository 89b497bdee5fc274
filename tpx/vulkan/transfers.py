"""Moves arrays between the host and the arena.

Where memory is shared the arena is mapped and nothing is staged. Elsewhere a submit costs more than
copying a small tensor, so small tensors wait in a mailbox and travel with the next `process`;
large ones go at once through a staging buffer.
"""

from typing import Any

import numpy as np

from tpx.dtypes import Array, Shape
from tpx.plan import Plan, Range
from tpx.vulkan.buffer import Buffer
from tpx.vulkan.context import Context
from tpx.vulkan.player import Player
from tpx.vulkan.recording import Recorder, copy
from tpx.vulkan.staging import Staging, copy_on_host

SMALL_BYTES = 1 << 16
MAILBOX_BYTES = 1 << 23  # for larger tensors in each direction, such as a video frame


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


class Transfers:
    def __init__(
        self, context: Context, plan: Plan, arena: Buffer, recorder: Recorder, player: Player
    ) -> None:
        self._arena, self._staging = arena, Staging(context, arena, recorder, player)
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
            copy_on_host(self._arena.window(place.offset, array.dtype, array.shape), array)
        elif (slot := self._inbound.get(place)) is not None:
            copy_on_host(self._mailbox.window(slot, array.dtype, array.shape), array)
            self.waiting.add(place)
        else:
            self._staging.upload(place, _bytes_of(np.ascontiguousarray(array)))

    def read(self, place: Range, dtype: str, shape: Shape) -> Array:
        array = np.empty(shape, dtype)
        if self._arena.mapped is not None:
            copy_on_host(array, self._arena.window(place.offset, dtype, shape))
        elif (slot := self._outbound.get(place)) is not None:
            copy_on_host(array, self._mailbox.window(slot, dtype, shape))
        else:
            self._staging.download(place, _bytes_of(array))
        return array

    def record_delivery(self, command: Any, waiting: frozenset[Range]) -> None:
        copy(command, self._mailbox, self._arena, [(self._inbound[p], p.offset, p.size) for p in waiting])

    def record_collection(self, command: Any) -> None:
        copy(
            command, self._arena, self._mailbox, [(p.offset, at, p.size) for p, at in self._outbound.items()]
        )

    def close(self) -> None:
        self._mailbox.close()
        self._staging.close()
