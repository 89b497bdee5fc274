"""Timestamp queries."""

import itertools
from typing import Any

from tpx.vulkan.calls import check, create, ffi, vk
from tpx.vulkan.context import Context


class Clock:
    """Numbered marks on the device's time line. On a queue without timestamps, marks do nothing."""

    def __init__(self, context: Context, marks: int) -> None:
        self._device = context.device
        self._period_ms = context.adapter.limits.timestampPeriod * 1e-6
        self._wrap = 1 << context.adapter.timestamp_bits
        self._works = context.adapter.timestamp_bits > 0
        self._pool = create("QueryPool", self._device, queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=marks)
        self._ticks = ffi.new("uint64_t[]", marks)

    def reset(self, command: Any) -> None:
        vk.vkCmdResetQueryPool(command, self._pool, 0, len(self._ticks))

    def mark(self, command: Any, number: int) -> None:
        """The time when everything recorded before it is done."""
        if self._works:
            vk.vkCmdWriteTimestamp(command, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self._pool, number)

    def intervals_ms(self, host_ms: float) -> list[float] | None:
        """The times between consecutive marks, all passed within `host_ms`; None if the device cannot tell.

        Its counter may have as few as 36 bits, and power management may reset it between two submits.
        """
        if not self._works or host_ms >= self._wrap * self._period_ms:
            return None
        count, flags = len(self._ticks), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        result = vk.vkGetQueryPoolResults(
            self._device, self._pool, 0, count, 8 * count, self._ticks, 8, flags
        )
        check(result, "read timestamps")
        intervals = [(b - a) % self._wrap * self._period_ms for a, b in itertools.pairwise(self._ticks)]
        return intervals if sum(intervals) < 2 * host_ms else None  # the two clocks differ a little

    def close(self) -> None:
        vk.vkDestroyQueryPool(self._device, self._pool, ffi.NULL)
