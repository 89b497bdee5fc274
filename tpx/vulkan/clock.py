"""Timestamp queries."""

from typing import Any

from tpx.vulkan.calls import check, create, ffi, vk
from tpx.vulkan.context import Context


class Clock:
    """Numbered marks on the device's time line. On a queue without timestamps, marks do nothing."""

    def __init__(self, context: Context, marks: int) -> None:
        self._device = context.device
        self._period_ms = context.adapter.limits.timestampPeriod * 1e-6
        self._wrap = 1 << context.adapter.timestamp_bits
        self.works = context.adapter.timestamp_bits > 0
        self._pool = create("QueryPool", self._device, queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=marks)
        self._ticks = ffi.new("uint64_t[]", marks)

    def reset(self, command: Any, first: int, count: int) -> None:
        vk.vkCmdResetQueryPool(command, self._pool, first, count)

    def mark(self, command: Any, number: int) -> None:
        """The time when everything recorded before it is done."""
        if self.works:
            vk.vkCmdWriteTimestamp(command, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self._pool, number)

    def intervals_ms(self, first: int, count: int) -> list[float]:
        """The times between consecutive marks, which have all been passed."""
        if self.works:
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            result = vk.vkGetQueryPoolResults(
                self._device, self._pool, first, count, 8 * count, self._ticks, 8, flags
            )
            check(result, "read timestamps")
        return [
            (self._ticks[i + 1] - self._ticks[i]) % self._wrap * self._period_ms for i in range(count - 1)
        ]

    def close(self) -> None:
        vk.vkDestroyQueryPool(self._device, self._pool, ffi.NULL)
