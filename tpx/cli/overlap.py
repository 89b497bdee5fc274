"""Reading and writing on threads of their own, a few items ahead of and behind the device."""

import contextlib
import itertools
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

DEPTH = 3  # items waiting on either side, which bounds the memory
POLL_SECONDS = 0.1
PIPE_BYTES = 1 << 20

_END = object()


def overlap[Item, Result](
    items: Iterable[Item], compute: Callable[[Item], Result], write: Callable[[Result], None]
) -> None:
    """`write(compute(item))` for each item. What was computed before a fault is still written."""
    arrived: queue.Queue[Any] = queue.Queue(DEPTH)
    computed: queue.Queue[Any] = queue.Queue(DEPTH)
    write_faults: list[Exception] = []

    def read_all() -> None:
        try:
            for item in items:
                arrived.put(item)
        except Exception as fault:
            arrived.put(fault)
        else:
            arrived.put(_END)

    def write_all() -> None:
        for result in iter(computed.get, _END):
            try:
                if not write_faults:
                    write(result)
            except Exception as fault:
                write_faults.append(fault)

    # Daemons, since either may be stuck in a pipe when the run ends.
    threading.Thread(target=read_all, daemon=True).start()
    writer = threading.Thread(target=write_all, daemon=True)
    writer.start()
    faults = []
    try:
        while not write_faults:
            with contextlib.suppress(queue.Empty):
                item = arrived.get(timeout=POLL_SECONDS)
                if item is _END:
                    break
                if isinstance(item, Exception):
                    raise item
                computed.put(compute(item))
    except Exception as fault:
        faults.append(fault)
    computed.put(_END)
    writer.join()
    for first in write_faults + faults:
        raise first


@contextlib.contextmanager
def taking_turns[Worker, Item, Result](
    workers: Sequence[Worker], compute: Callable[[Worker, Item], Result]
) -> Iterator[Callable[[Item], Future[Result]]]:
    """Gives a function that starts an item on the next worker in turn. Each has a thread of its own."""
    with contextlib.ExitStack() as stack:
        turns = itertools.cycle([(stack.enter_context(ThreadPoolExecutor(1)), worker) for worker in workers])

        def start(item: Item) -> Future[Result]:
            thread, worker = next(turns)
            return thread.submit(compute, worker, item)

        yield start


def widen_pipes() -> None:
    """Through Linux's default of 64 KiB, a video frame takes a hundred hand-overs."""
    if sys.platform == "linux":
        import fcntl

        for descriptor in (0, 1):
            with contextlib.suppress(OSError):
                if fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ) < PIPE_BYTES:
                    fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
