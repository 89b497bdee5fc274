"""The report on standard error: the device, the timings, and what the user should know of the run."""

import dataclasses
import sys
from collections.abc import Mapping

from tpx.api import Program
from tpx.cli.render.terminal import byte_size, counted, say, show_table
from tpx.cli.summary import Summary
from tpx.devices import INSTALL_HINT
from tpx.dtypes import Array

TIMING_HEADER = ("ms", "execute", "copy to device", "copy from device", "API overhead")


def note(label: str, text: str) -> None:
    say(sys.stderr, (f"{label:<12}", "dim"), text)


def show_device(program: Program) -> None:
    device = program.device
    note("device", f"{device.name} ({device.backend})")
    if device.backend == "numpy" and program.device_choice == "auto":
        note("no Vulkan", INSTALL_HINT)


def show_report(summary: Summary, program: Program) -> None:
    if sys.stderr.isatty():
        say(sys.stderr)
    show_device(program)
    if summary.run:
        executor = summary.run.executor
        if program.device.backend == "vulkan":
            note(
                "plan",
                f"{counted(executor.dispatches, 'dispatch')}, arena of {byte_size(executor.arena_bytes)}",
            )
        if defaulted := [
            name if name in program.declarations else f"{name.partition('.')[0]}.*"
            for name in summary.run.defaulted
        ]:
            note("defaults", ", ".join(dict.fromkeys(defaulted)))
    if summary.items is not None:
        note("stream", counted(summary.items, "item"))
    if paths := [path for path in summary.written.values() if path != "-"]:
        note("wrote", ", ".join(dict.fromkeys(paths)))
    for verdict in summary.verdicts:
        if not verdict.difference:
            note(
                "check", f"{verdict.output} agrees with {verdict.against} within {verdict.largest_error:.3g}"
            )
    note("compile", f"{summary.compile_ms:.3f} ms")
    rows = [
        [stage, *(f"{ms:.3f}" for ms in dataclasses.astuple(timing))]
        for stage, timing in summary.totals().items()
    ]
    show_table(sys.stderr, TIMING_HEADER, rows, "<>>>>")


def show_records(records: Mapping[str, tuple[Array, int]]) -> None:
    """On a terminal, a plot of each recorded scalar. A record comes with its `every`."""
    if sys.stderr.isatty():
        from tpx.cli.render.plots import show_plot

        for name, (rows, every) in records.items():
            if rows.ndim == 1:
                show_plot(name, rows, every)
