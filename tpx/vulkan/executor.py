"""One plan, with its arena and its recorded commands."""

import contextlib
import functools
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tpx.dtypes import Array
from tpx.errors import DeviceError, UsageError
from tpx.executor import Progress, Timing, milliseconds_since
from tpx.plan import Dispatch, Level, Loop, Plan, Range, Step, count_dispatches, walk
from tpx.vulkan import tape as tapes
from tpx.vulkan.buffer import Buffer
from tpx.vulkan.clock import Clock
from tpx.vulkan.context import Context
from tpx.vulkan.pipelines import Pipeline
from tpx.vulkan.player import Player, Watcher
from tpx.vulkan.recording import Recorder, full_barrier
from tpx.vulkan.transfers import Transfers

MARKS = 4  # before the inputs arrive, before and after the steps, after the outputs have left
KEPT_RECORDINGS = 8
PROFILE_SECONDS = 0.002  # of repetitions, for each dispatch


class VulkanExecutor:
    def __init__(self, context: Context, plan: Plan, pipelines: Sequence[Pipeline]) -> None:
        self.plan, self._context = plan, context
        self.signature = plan.signature
        self.arena_bytes = plan.arena_bytes
        self.dispatches = count_dispatches(plan.process)
        self.samples = any(kernel.images for kernel in plan.kernels)
        self._weights_changed = True
        self._openings: dict[frozenset[Range], Any] = {}
        self._tapes: dict[int, tapes.Tape] = {}

        with contextlib.ExitStack() as owned:

            def own(resource: Any) -> Any:
                return owned.enter_context(contextlib.closing(resource))

            self.arena: Buffer = own(Buffer(context, plan.arena_bytes, for_shaders=True))
            self._recorder: Recorder = own(Recorder(context, self.arena, plan.kernels, pipelines))
            self._recorder.images.place_all(plan)
            self._clock: Clock = own(Clock(context, MARKS))
            self._player: Player = own(Player(context, self._recorder, self.arena))
            self._transfers: Transfers = own(
                Transfers(context, plan, self.arena, self._recorder, self._player)
            )
            owned.callback(_settle, self._player)
            for place, data in plan.constants:
                self._transfers.write(place, np.frombuffer(data, np.uint8))
            self._prepare = tapes.record(self._recorder, plan.prepare)
            self._tape(1)
            self._closing = self._record_closing()
            self._release = weakref.finalize(self, owned.pop_all().close)
            self._release.atexit = False

    def write(self, name: str, array: Array) -> Timing:
        self._require_usable()
        self._weights_changed |= name in self.plan.weights
        began = time.perf_counter()
        self._transfers.write(self.plan.inputs[name], array)
        return Timing(copy_to_device_ms=milliseconds_since(began))

    def read(self, name: str) -> tuple[Array, Timing]:
        self._require_usable()
        dtype, shape = self.signature.outputs[name]
        began = time.perf_counter()
        array = self._transfers.read(self.plan.outputs[name], dtype.numpy, shape)
        return array, Timing(copy_from_device_ms=milliseconds_since(began))

    def initialise(self) -> Timing:
        if not self.plan.setup and not (self._prepare and self._weights_changed):
            return Timing()
        self._require_usable()
        timing = self._run_once((*self.plan.setup, *self.plan.prepare))
        self._weights_changed = False
        return timing

    def process(self, times: int = 1, progress: Callable[[Progress], None] | None = None) -> Timing:
        self._require_usable()
        tape = (self._prepare if self._weights_changed else []) + self._tape(times)
        timing = self._run(tape, functools.partial(self._watch, progress) if progress else None)
        self._weights_changed = False
        return timing

    def profile(self) -> list[tuple[Dispatch, float]]:
        """Microseconds for each dispatch of `process`, alone, with its barrier. Voids the outputs."""
        self.process()
        times = []
        for level, _ in walk(self.plan.process):
            for dispatch in level.dispatches:
                repeats = max(1, min(64, int(PROFILE_SECONDS / dispatch.seconds)))
                steps = [Level((dispatch,))] * repeats
                best = min(self._run_once(steps).execute_ms for _ in range(2))
                times.append((dispatch, best * 1e3 / repeats))
        return times

    def close(self) -> None:
        self._release()

    def _require_usable(self) -> None:
        if not self._release.alive:
            raise UsageError("this run is closed")
        self._context.require_own_process()

    def _run_once(self, steps: Sequence[Step]) -> Timing:
        tape = tapes.record(self._recorder, steps)
        timing = self._run(tape, None)
        self._recorder.free(list(tapes.commands(tape)))
        return timing

    def _run(self, tape: tapes.Tape, watcher: Watcher | None) -> Timing:
        player, waited, began = self._player, self._player.waited, time.perf_counter()
        try:
            player.add(self._opening(frozenset(self._transfers.waiting)))
            player.play(tape, watcher)
            player.add(self._closing)
            player.finish()
            self._transfers.waiting.clear()
        finally:
            player.abandon()
        if not (intervals := self._clock.intervals_ms(milliseconds_since(began))):
            return Timing(execute_ms=(player.waited - waited) * 1e3)
        arriving, executing, leaving = intervals
        if self.arena.mapped is not None:
            return Timing(execute_ms=executing)
        return Timing(execute_ms=executing, copy_to_device_ms=arriving, copy_from_device_ms=leaving)

    def _tape(self, times: int) -> tapes.Tape:
        if times not in self._tapes:
            if len(self._tapes) == KEPT_RECORDINGS:
                self._recorder.free(list(tapes.commands(self._tapes.popitem()[1])))
            steps = self.plan.process if times == 1 else (Loop(times, (self.plan.process,)),)
            self._tapes[times] = tapes.record(self._recorder, steps)
        return self._tapes[times]

    def _opening(self, waiting: frozenset[Range]) -> Any:
        if waiting not in self._openings:
            if len(self._openings) == KEPT_RECORDINGS:
                self._recorder.free([self._openings.popitem()[1]])
            with self._recorder.recording() as command:
                self._clock.reset(command)
                self._clock.mark(command, 0)
                self._transfers.record_delivery(command, waiting)
                full_barrier(command)
                self._clock.mark(command, 1)
            self._openings[waiting] = command
        return self._openings[waiting]

    def _record_closing(self) -> Any:
        with self._recorder.recording() as command:
            self._clock.mark(command, 2)
            full_barrier(command)
            self._transfers.record_collection(command)
            full_barrier(command)
            self._clock.mark(command, 3)
        return command

    def _watch(
        self, progress: Callable[[Progress], None], loop: Loop, done: int
    ) -> tuple[list[int], Callable[[bytes], None]]:
        types = {name: np.dtype(self.signature.outputs[name].dtype.numpy) for name, _ in loop.recorded}
        offsets = [
            rows.offset + self.signature.records[name].latest_row(done) * types[name].itemsize
            for name, rows in loop.recorded
        ]

        def report(words: bytes) -> None:
            starts = [4 * i + offset % 4 for i, offset in enumerate(offsets)][: len(words) // 4]
            values = (
                np.frombuffer(words, t, 1, at)[0] for t, at in zip(types.values(), starts, strict=False)
            )
            latest = dict(zip(types, map(float, values), strict=False))
            progress(Progress(done * loop.copies, loop.iterations * loop.copies, latest))

        return [offset // 4 * 4 for offset in offsets], report


def _settle(player: Player) -> None:
    with contextlib.suppress(DeviceError):  # a lost device runs nothing more
        player.abandon()
