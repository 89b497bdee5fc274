"""What a `tpx run` has to say about itself, gathered for the report and for `--json`."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tpx.executor import Device, Timing
from tpx.run import STAGES, Run

if TYPE_CHECKING:
    from tpx.cli.compare import Verdict
    from tpx.cli.render.profile import Entry


def device_document(device: Device) -> dict[str, str]:
    return {"name": device.name, "backend": device.backend}


def _add_times(totals: dict[str, Timing], run: Run) -> None:
    for stage, total in totals.items():
        total.add(run.execution_time(stage, total=True))


class Summary:
    def __init__(self) -> None:
        self.run: Run | None = None
        self.compile_ms = 0.0
        self.items: int | None = None
        self.written: dict[str, str] = {}
        self.verdicts: list[Verdict] = []
        self.profile: list[Entry] | None = None
        self._earlier = {stage: Timing() for stage in STAGES}

    def follow(self, run: Run) -> None:
        """A stream whose items change shape goes through several runs."""
        if self.run:
            _add_times(self._earlier, self.run)
        self.run = run
        self.compile_ms += run.compile_ms

    def add(self, twin: Run) -> None:
        """Count a finished run that worked beside the one that is followed."""
        _add_times(self._earlier, twin)
        self.compile_ms += twin.compile_ms

    def judge(self, verdicts: Sequence["Verdict"]) -> None:
        """Keep the worst verdict on each output."""
        ranked = sorted([*self.verdicts, *verdicts], key=lambda v: (bool(v.difference), v.largest_error))
        worst = {(verdict.output, verdict.against): verdict for verdict in ranked}
        self.verdicts = [worst[verdict.output, verdict.against] for verdict in verdicts]

    def totals(self) -> dict[str, Timing]:
        totals = {stage: dataclasses.replace(timing) for stage, timing in self._earlier.items()}
        if self.run:
            _add_times(totals, self.run)
        return totals

    def document(self, device: Device) -> dict[str, Any]:
        """Of the latest `process`, with `outputs` left to fill."""
        assert self.run
        stages = {stage: dataclasses.asdict(self.run.execution_time(stage)) for stage in STAGES}
        document = {
            "device": device_document(device),
            "dispatches": self.run.executor.dispatches,
            "arena_bytes": self.run.executor.arena_bytes,
            "outputs": {},
            "timings": {"compile_ms": self.run.compile_ms, **stages},
        }
        extras = {
            "defaulted": list(self.run.defaulted),
            "written": self.written,
            "differences": [f"{v.output} {v.difference}" for v in self.verdicts if v.difference],
            "profile": [entry.document() for entry in self.profile or ()],
        }
        return document | {key: value for key, value in extras.items() if value}
