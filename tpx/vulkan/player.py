"""Submits tapes in batches of about 50 ms, two in flight, and watches the loops between them."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tpx.plan import Loop, Range
from tpx.vulkan.buffer import Buffer
from tpx.vulkan.calls import create, ffi, vk
from tpx.vulkan.context import Context
from tpx.vulkan.recording import Recorder, copy, full_barrier
from tpx.vulkan.tape import Piece, Replay, Tape

SUBMIT_SECONDS = 0.05
SUBMIT_COMMANDS = 256
IN_FLIGHT = 2
PEEK_BYTES = 1024

# Given a top-level loop and the iterations done: the 4-byte words to look at, and who wants them.
type Watcher = Callable[[Loop, int], tuple[Sequence[int], Callable[[bytes], None]]]


class _Batch(NamedTuple):
    slot: int
    estimate: float
    started: float
    peek: Any
    on_peek: Callable[[bytes], None] | None


class Player:
    def __init__(self, context: Context, recorder: Recorder, arena: Buffer) -> None:
        self._context, self._recorder, self._arena = context, recorder, arena
        self._fences: list[Any] = []
        self._peeked: Buffer | None = None
        self._flying: deque[_Batch] = deque()
        self._queued: list[Any] = []
        self._estimate = 0.0
        self._pace = 1.0  # real seconds for each estimated one
        self._finished = 0.0
        self.waited = 0.0  # seconds spent waiting for the device, in all

    def add(self, command: Any, seconds: float = 0.0) -> None:
        self._queued.append(command)
        self._estimate += seconds

    def play(self, tape: Tape, watcher: Watcher | None = None) -> None:
        for entry in tape:
            if self._full():
                self.submit()
            if isinstance(entry, Piece):
                self.add(*entry)
            else:
                self._replay(entry, watcher)

    def _full(self) -> bool:
        return self._estimate * self._pace >= SUBMIT_SECONDS or len(self._queued) >= SUBMIT_COMMANDS

    def _replay(self, replay: Replay, watcher: Watcher | None) -> None:
        loop, ended = replay.loop, False
        flags = [flag for flag in (loop.stop and Range(loop.stop.offset, 1), loop.fault) if flag]
        look_at = 1 if loop.stop else replay.times + 1  # a loop that may stop soon is looked at early
        next_report = time.perf_counter()

        def look(done: int) -> None:
            words, report = watcher(loop, done) if watcher else ((), None)

            def seen(data: bytes) -> None:
                nonlocal ended
                ended = ended or any(data[: 4 * len(flags)])
                if report and not ended:
                    report(data[4 * len(flags) :])

            places = [Range(flag.offset, min(flag.size, 4)) for flag in flags] + [Range(w, 4) for w in words]
            self.submit(places[: PEEK_BYTES // 4], seen)

        for turn in range(1, replay.times + 1):
            self.play(replay.chunk)
            now = time.perf_counter()
            # A chunk that fills submits by itself would otherwise never be looked at.
            overdue = now > next_report + 4 * SUBMIT_SECONDS
            if turn < replay.times and (self._full() or turn >= look_at or overdue):
                look(loop.iterations - (replay.times - turn) * replay.stride)
                look_at, next_report = look_at + (turn + 1) // 2 if loop.stop else look_at, now
            if ended:
                return

    def submit(self, peek_at: Sequence[Range] = (), on_peek: Callable[[bytes], None] | None = None) -> None:
        """Send what is queued. When it is done, `on_peek` gets `peek_at`, each padded to four bytes."""
        if len(self._flying) == IN_FLIGHT:
            self._land()
        slot = (self._flying[-1].slot + 1) % IN_FLIGHT if self._flying else 0
        if slot == len(self._fences):
            self._fences.append(create("Fence", self._context.device))
        peek = self._record_peek(slot, peek_at) if peek_at else None
        queued, estimate, self._queued, self._estimate = self._queued, self._estimate, [], 0.0
        try:
            self._context.submit(queued + ([peek] if peek else []), self._fences[slot])
            self._flying.append(_Batch(slot, estimate, time.perf_counter(), peek, on_peek))
        except KeyboardInterrupt:
            self._context.wait_for_all()  # the batch may have left, and its memory may be freed next
            raise

    def _record_peek(self, slot: int, places: Sequence[Range]) -> Any:
        self._peeked = self._peeked or Buffer(self._context, IN_FLIGHT * PEEK_BYTES, for_shaders=False)
        self._peek_bytes(slot)[:] = bytes(PEEK_BYTES)
        regions = [(place.offset, slot * PEEK_BYTES + 4 * i, place.size) for i, place in enumerate(places)]
        with self._recorder.recording() as command:
            full_barrier(command)
            copy(command, self._arena, self._peeked, regions)
            full_barrier(command)
        return command

    def _peek_bytes(self, slot: int) -> memoryview:
        assert self._peeked and self._peeked.mapped
        return self._peeked.mapped[slot * PEEK_BYTES : (slot + 1) * PEEK_BYTES]

    def _land(self, report: bool = True) -> None:
        batch, before = self._flying[0], time.perf_counter()
        self._context.wait(self._fences[batch.slot])
        self._flying.popleft()
        began, self._finished = max(batch.started, self._finished), time.perf_counter()
        self.waited += self._finished - before
        if batch.estimate * self._pace > SUBMIT_SECONDS / 2:
            self._pace = max((self._finished - began) / batch.estimate, self._pace / 4)
        self._recorder.free([batch.peek] if batch.peek else [])
        if batch.on_peek and report:
            batch.on_peek(bytes(self._peek_bytes(batch.slot)) if batch.peek else b"")

    def finish(self) -> None:
        """Send what is queued and wait for everything."""
        if self._queued:
            self.submit()
        while self._flying:
            self._land()

    def abandon(self) -> None:
        """Drop what is queued, and wait for what was sent."""
        self._queued, self._estimate = [], 0.0
        while self._flying:
            self._land(report=False)

    def close(self) -> None:
        for fence in self._fences:
            vk.vkDestroyFence(self._context.device, fence, ffi.NULL)
        if self._peeked:
            self._peeked.close()
