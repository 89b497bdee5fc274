"""Builds every case in parallel worker processes, then times them one at a time while the rest sit idle."""

import importlib
import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from tpx.bench import time_batches

BATCH_SECONDS = 0.04
GRACE_SECONDS = 5.0  # for a worker to abandon its build before it is killed, and its finished ones with it
TIMING_SECONDS = 30.0  # for one case
WORKER_ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # the workers already fill the cores
    "OMP_NUM_THREADS": "2",
    "OPENBLAS_NUM_THREADS": "2",
}


class Case(NamedTuple):
    """`build(subject, peer)` in the module `builder` makes it ready. A worker serves one builder."""

    row: str
    peer: str
    builder: str
    subject: Any


class Built(NamedTuple):
    queue: Callable[[int], object]  # makes that many calls and waits for the last
    steps: int = 1  # in one call
    facts: dict[str, Any] | None = None


class Outcome(NamedTuple):
    row: str
    peer: str
    facts: dict[str, Any]  # with either "median_us", or "missing" and the reason


class Overrun(BaseException):
    """Not an Exception, which compilers would catch in order to try something else."""


def _overrun(*_: object) -> None:
    raise Overrun("not built by the deadline")


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, _overrun)
    ready: dict[tuple[str, str], Built] = {}

    def build(case: Case, deadline: float) -> dict[str, Any]:
        began = time.time()
        signal.setitimer(signal.ITIMER_REAL, max(deadline - began, 0.001))
        try:
            built = importlib.import_module(case.builder).build(case.subject, case.peer)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        ready[case.row, case.peer] = built
        return {**(built.facts or {}), "build_s": round(time.time() - began, 2)}

    def measure(case: Case) -> dict[str, Any]:
        built = ready[case.row, case.peer]
        times = [us / built.steps for us in time_batches(built.queue, BATCH_SECONDS)]
        return {"median_us": statistics.median(times), "min_us": min(times), "batches": len(times)}

    while True:
        try:
            case, deadline = connection.recv()
        except EOFError:
            return
        try:
            reply = build(case, deadline) if deadline else measure(case)
        except (Exception, Overrun) as error:
            reply = {"missing": f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"}
        connection.send(reply)


class _Worker:
    def __init__(self, builder: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.builder = builder
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        self._process.start()
        theirs.close()

    def ask(self, case: Case, build_deadline: float | None = None) -> None:
        try:
            self.connection.send((case, build_deadline))
        except OSError:
            self.stop()

    def answer(self, seconds: float) -> dict[str, Any]:
        try:
            if self.connection.poll(max(seconds, 0)):
                return dict(self.connection.recv())
            reason = "overran its deadline"
        except (EOFError, OSError):
            reason = "its worker has ended"
        self.stop()
        return {"missing": reason}

    def stop(self) -> None:
        self._process.kill()
        self._process.join(GRACE_SECONDS)


class Bench:
    """Deadlines are in seconds from the start of `run`."""

    def __init__(self, jobs: int, build_deadline: float, deadline: float) -> None:
        self._jobs, self._build_deadline, self._deadline = jobs, build_deadline, deadline
        self._workers: list[_Worker] = []
        self._built: dict[tuple[str, str], tuple[_Worker, dict[str, Any]]] = {}

    def run(self, cases: Sequence[Case], cost: Callable[[Case], float] = lambda _: 0) -> Iterator[Outcome]:
        """One outcome for each case, as it comes. Builds start from the highest `cost`."""
        began = time.time()
        for name, value in WORKER_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        try:
            yield from self._build(sorted(cases, key=cost, reverse=True), began + self._build_deadline)
            yield from self._time(cases, began + self._deadline)
        finally:
            for worker in self._workers:
                worker.stop()

    def _build(self, pending: list[Case], deadline: float) -> Iterator[Outcome]:
        idle: list[_Worker] = []
        busy: dict[Any, tuple[_Worker, Case]] = {}
        while busy or (pending and time.time() < deadline):
            while pending and len(busy) < self._jobs and time.time() < deadline:
                worker, case = self._pair(idle, pending)
                worker.ask(case, deadline)
                busy[worker.connection] = worker, case
            for connection in wait(list(busy), deadline + GRACE_SECONDS - time.time()) or list(busy):
                worker, case = busy.pop(connection)
                facts = worker.answer(0)
                if "missing" in facts:  # that may have broken its GPU context, so it builds no more
                    yield Outcome(case.row, case.peer, facts)
                else:
                    self._built[case.row, case.peer] = worker, facts
                    idle.append(worker)
        for case in pending:
            yield Outcome(case.row, case.peer, {"missing": "not started by the deadline"})

    def _pair(self, idle: list[_Worker], pending: list[Case]) -> tuple[_Worker, Case]:
        """Starting a worker costs seconds of imports, so one that is idle is given work first."""
        for place, case in enumerate(pending):
            for worker in idle:
                if worker.builder == case.builder:
                    idle.remove(worker)
                    return worker, pending.pop(place)
        self._workers.append(_Worker(pending[0].builder))
        return self._workers[-1], pending.pop(0)

    def _time(self, cases: Sequence[Case], deadline: float) -> Iterator[Outcome]:
        for place, case in enumerate(case for case in cases if (case.row, case.peer) in self._built):
            worker, facts = self._built[case.row, case.peer]
            timing: dict[str, Any] = {"missing": "not timed by the deadline"}
            for _ in range(1 if place else 2):  # the very first timing finds the card's clock low
                if time.time() < deadline:
                    worker.ask(case)
                    timing = worker.answer(min(TIMING_SECONDS, deadline + GRACE_SECONDS - time.time()))
                    if "missing" in timing:
                        break
            yield Outcome(case.row, case.peer, facts | timing)
