"""Records a plan's steps once, as pieces small enough to submit, however long its loops are."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tpx.plan import Level, Loop, Step, count_dispatches, estimate_seconds
from tpx.vulkan.recording import Recorder, level_barrier

PIECE_SECONDS = 0.02  # estimated; operating systems reset a GPU that stays busy for two seconds
PIECE_DISPATCHES = 256
STOPPABLE_DISPATCHES = 64  # in a chunk of a loop with stop_if, all of which run after it has stopped


class Piece(NamedTuple):
    command: Any
    seconds: float


class Replay(NamedTuple):
    """The last `times * stride` iterations of a loop: one recorded chunk, again and again."""

    chunk: "Tape"
    times: int
    stride: int
    loop: Loop


type Tape = list[Piece | Replay]


def commands(tape: Tape) -> Iterator[Any]:
    for entry in tape:
        yield from [entry.command] if isinstance(entry, Piece) else commands(entry.chunk)


def record(recorder: Recorder, steps: Sequence[Step]) -> Tape:
    writer = _Writer(recorder)
    writer.write(steps)
    writer.cut()
    return writer.tape


def _last_iterations(loop: Loop, count: int) -> list[Step]:
    return [step for left in reversed(range(count)) for step in loop.bodies[left % len(loop.bodies)]]


class _Writer:
    def __init__(self, recorder: Recorder) -> None:
        self.tape: Tape = []
        self._recorder = recorder
        self._command: Any = None
        self._seconds = 0.0
        self._dispatches = 0

    def write(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Level):
                self._level(step)
            else:
                self._loop(step)

    def cut(self) -> None:
        if self._command is not None:
            self._recorder.end(self._command)
            self.tape.append(Piece(self._command, self._seconds))
        self._command, self._seconds, self._dispatches = None, 0.0, 0

    def _level(self, level: Level) -> None:
        for dispatch in level.dispatches:
            share = math.ceil(dispatch.groups / math.ceil(dispatch.seconds / PIECE_SECONDS))
            for first in range(0, dispatch.groups, share):
                groups = range(first, min(first + share, dispatch.groups))
                seconds = dispatch.seconds * len(groups) / dispatch.groups
                if self._seconds + seconds > PIECE_SECONDS or self._dispatches >= 4 * PIECE_DISPATCHES:
                    self.cut()
                if self._command is None:
                    self._command = self._recorder.begin()
                self._recorder.dispatch(self._command, dispatch, groups)
                self._seconds += seconds
                self._dispatches += 1
        level_barrier(self._command)

    def _loop(self, loop: Loop) -> None:
        body, period = loop.bodies[0], len(loop.bodies)
        if not (dispatches := count_dispatches(body)):
            return
        room = STOPPABLE_DISPATCHES if loop.stop else PIECE_DISPATCHES
        fitting = min(room // dispatches, int(PIECE_SECONDS / estimate_seconds(body)))
        if loop.iterations <= fitting:
            self.write(_last_iterations(loop, loop.iterations))
            return
        stride = max(fitting // period, 1) * period
        times, remainder = divmod(loop.iterations, stride)
        self.write(_last_iterations(loop, remainder))
        if times:
            self.cut()
            self.tape.append(
                Replay(record(self._recorder, _last_iterations(loop, stride)), times, stride, loop)
            )
