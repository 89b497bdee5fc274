"""A map on Dask, which does all the scheduling and gives a lost worker's items to the others."""

import concurrent.futures
import contextlib
import logging
import sys
import uuid
from collections.abc import Iterator, Sequence

import distributed

from tpx.cli.mapping.dispatch import Outcome, Work
from tpx.cli.mapping.items import Item
from tpx.cli.render.terminal import say
from tpx.errors import DeviceError, UsageError


class Resident(distributed.WorkerPlugin):
    """Puts the work on every worker, also on those that join later."""

    def __init__(self, work: Work) -> None:
        self.work = work

    def teardown(self, worker: distributed.Worker) -> None:
        self.work.program.close()


def do_item(item: Item, plugin: str) -> str | None:
    resident = distributed.get_worker().plugins[plugin]
    assert isinstance(resident, Resident)
    return resident.work.do(item)


def _connected(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, set_as_default=False)
    except ValueError as error:
        raise UsageError(
            f"'{address}' is not a scheduler's address: {error}", hint="write tcp://HOST:PORT"
        ) from None
    except OSError:
        raise DeviceError(f"no Dask scheduler answers at {address}") from None


def run(work: Work, items: Sequence[Item], address: str, quiet: bool) -> Iterator[Outcome]:
    # These log tracebacks of what is reported here as an error.
    for name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    plugin = f"tpx-map-{uuid.uuid4().hex}"
    with _connected(address) as client:
        try:
            client.register_plugin(Resident(work), name=plugin)
        except Exception as error:
            hint = "install the same version of tpx on the scheduler and on every worker"
            raise DeviceError(f"the cluster cannot take the program: {error}", hint=hint) from None
        try:
            if not quiet and not client.nthreads():
                say(sys.stderr, f"waiting for a worker to join {address}")
            futures = dict(zip(client.map(do_item, items, plugin=plugin, pure=False), items, strict=True))
            for future in distributed.as_completed(futures, loop=client.loop):
                yield futures.pop(future), _fault(future, address)
        finally:
            if client.status == "running":
                with contextlib.suppress(OSError):
                    client.unregister_worker_plugin(plugin)


def _fault(future: "distributed.Future[str | None]", address: str) -> str | None:
    try:
        return future.result()
    except distributed.KilledWorker:
        return "every worker that took it has died"
    except (concurrent.futures.CancelledError, OSError):  # an item's own faults are its result
        hint = "run again to do the files that are left"
        raise DeviceError(f"the scheduler at {address} is gone", hint=hint) from None
    except Exception as error:
        return f"{type(error).__name__} on the worker: {error}"
    finally:
        future.release()  # or Dask would compute it again when its worker leaves
