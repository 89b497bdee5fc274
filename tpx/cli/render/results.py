"""The table of `tpx bench`, a row at a time as it is measured."""

import json
import sys
from collections.abc import Iterable, Sequence

from tpx.api import Program
from tpx.bench import Result
from tpx.cli.render.report import show_device
from tpx.cli.render.terminal import byte_size, figure, say
from tpx.cli.summary import device_document


def show_results(
    program: Program, names: Sequence[str], results: Iterable[Result], as_json: bool, quiet: bool
) -> None:
    if not quiet:
        show_device(program)
    if as_json:
        rows = [result._asdict() for result in results]
        print(json.dumps({"device": device_document(program.device), "results": rows}))
        return

    def line(name: str, *cells: str) -> str:
        return f"{name:<{max(map(len, ['name', *names]))}}" + "".join(f"{cell:>13}" for cell in cells)

    say(sys.stdout, (line("name", "median µs", "min µs", "dispatches", "arena"), "dim"))
    for name, median, fastest, dispatches, arena in results:
        say(sys.stdout, line(name, figure(median), figure(fastest), f"{dispatches:,}", byte_size(arena)))
        sys.stdout.flush()
