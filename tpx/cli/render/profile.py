"""`--profile` and `--trace`: the device time of each dispatch."""

import json
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from tpx.cli.render.plan import summarised
from tpx.cli.render.terminal import counted, figure, say, show_table
from tpx.executor import Executor
from tpx.plan import Dispatch, walk
from tpx.vulkan.executor import VulkanExecutor


class Entry(NamedTuple):
    dispatch: Dispatch
    level: int
    runs: int  # in one `process`
    microseconds: float  # of one run

    def rate(self, amount: int) -> float:
        """Billions a second."""
        return amount / self.microseconds / 1e3 if self.microseconds else 0.0

    def document(self) -> dict[str, Any]:
        return {
            "name": self.dispatch.label,
            "level": self.level,
            "runs": self.runs,
            "us": self.microseconds,
            "gb_per_s": self.rate(self.dispatch.bytes_moved),
            "gflop_per_s": self.rate(self.dispatch.flops),
            "instructions": list(self.dispatch.instructions),
            "source": list(
                dict.fromkeys(f"{s.file}:{s.line}: {s.text.strip()}" for s in self.dispatch.spans)
            ),
        }


def measure(executor: Executor) -> list[Entry]:
    assert isinstance(executor, VulkanExecutor)
    levels = enumerate(walk(executor.plan.process), 1)
    places = [(number, runs) for number, (level, runs) in levels for _ in level.dispatches]
    timed = zip(places, executor.profile(), strict=True)
    return [Entry(dispatch, *place, microseconds) for place, (dispatch, microseconds) in timed]


def show_profile(entries: Sequence[Entry]) -> None:
    total = sum(entry.microseconds * entry.runs for entry in entries)
    rows = [
        [
            str(entry.level),
            figure(entry.microseconds),
            f"{entry.runs:,}",
            f"{entry.microseconds * entry.runs / (total or 1):.0%}",
            figure(entry.rate(entry.dispatch.bytes_moved)),
            figure(entry.rate(entry.dispatch.flops)),
            summarised(entry.dispatch),
        ]
        for entry in entries
    ]
    say(sys.stderr)
    show_table(sys.stderr, ("level", "µs", "runs", "share", "GB/s", "GFLOP/s", "dispatch"), rows, ">>>>>><")
    say(
        sys.stderr,
        (f"{counted(len(entries), 'dispatch')}, each timed alone; {figure(total)} µs in all", "dim"),
    )


def perfetto_trace(entries: Sequence[Entry], device: str) -> bytes:
    """Chrome's trace format, with the dispatches end to end and each loop's body once."""
    thread = {"pid": 1, "tid": 1}
    events: list[dict[str, Any]] = []
    clock = 0.0
    for entry in entries:
        details = entry.document()
        span = {"ph": "X", "ts": clock, "dur": entry.microseconds}
        events.append({"name": details.pop("name"), "cat": "dispatch", **span, **thread, "args": details})
        clock += entry.microseconds
    events.append({"name": "process_name", "ph": "M", **thread, "args": {"name": device}})
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode()
