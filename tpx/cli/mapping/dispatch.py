"""Running the items of a map: here, or on the workers of a Dask cluster."""

import concurrent.futures
import importlib.util
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tpx.api import Program
from tpx.cli import inputs, outputs
from tpx.cli.mapping.items import Item
from tpx.errors import DataError, Error, UsageError
from tpx.formats import files

# An item, and what went wrong with it, if anything.
type Outcome = tuple[Item, str | None]

THREADS = 3  # one reads and one writes while the device runs the third's item


class Work(NamedTuple):
    """What every item shares. It is sent to each worker once, and compiled there once for each shape."""

    program: Program
    suffix: str
    keep: str | None

    def do(self, item: Item) -> str | None:
        try:
            self._run(item)
        except Error as error:
            place = f" ({error.span.file}:{error.span.line})" if error.span else ""
            return f"{error.message}{place}" + (f"; {error.hint}" if error.hint else "")
        except Exception as error:  # whatever a file does to its reader, the others go on
            return f"{type(error).__name__}: {error}"
        return None

    def _run(self, item: Item) -> None:
        words = {name: path for name, path in item.sources.items() if path}
        if alone := item.sources.keys() - words.keys():
            raise DataError(f"no file for '{min(alone)}' has the same name")
        results = self.program(inputs.bind(self.program, words, None))
        if self.suffix not in files.BUNDLES and self.keep is None and len(results) > 1:
            raise UsageError(
                f"a {self.suffix} file takes one output, not {len(results)}", hint="choose with --keep NAME"
            )
        destinations = outputs.route([outputs.Request(self.keep, item.result, self.suffix)], list(results))
        with files.explaining(f"write {item.result}"):
            os.makedirs(os.path.dirname(item.result), exist_ok=True)
        with outputs.opened(destinations) as write:
            write(results)


def here(work: Work, items: Sequence[Item]) -> Iterator[Outcome]:
    _ = work.program.device  # its absence is no file's fault
    pool = concurrent.futures.ThreadPoolExecutor(THREADS)
    try:
        futures = {pool.submit(work.do, item): item for item in items}
        for future in concurrent.futures.as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def on_cluster(work: Work, items: Sequence[Item], address: str, quiet: bool) -> Iterator[Outcome]:
    if importlib.util.find_spec("distributed") is None:
        raise Error("--scheduler needs Dask", hint="pip install 'tpx[dask]'")
    from tpx.cli.mapping import cluster

    yield from cluster.run(work, items, address, quiet)
