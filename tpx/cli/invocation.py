"""One `tpx run`: its options, and the steps that a single run and a stream share."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from tpx.api import Program, Run
from tpx.cli import compare, outputs
from tpx.cli.render import report
from tpx.cli.render.tensors import show_outputs
from tpx.cli.summary import Summary
from tpx.dtypes import Array
from tpx.formats import files


class Options(NamedTuple):
    given: dict[str, str]
    bundles: list[str]
    outputs: list[str]
    profile: bool
    trace: str | None
    check: bool
    expect: list[str]
    tolerance: compare.Tolerance
    stream: str | None
    raw: bool
    carry: dict[str, str]
    json: bool
    quiet: bool


class Invocation:
    def __init__(
        self, program: Program, options: Options, requests: list[outputs.Request], values: dict[str, Any]
    ) -> None:
        self.program, self.options, self.requests, self.values = program, options, requests, values
        self.resources = contextlib.ExitStack()
        self.summary = Summary()
        self.oracle: Run | None = None

    @property
    def runs(self) -> list[Run]:
        return [self.run, self.oracle] if self.oracle else [self.run]

    def compile(self, values: Mapping[str, Any]) -> None:
        self.run = self.resources.enter_context(self.program.compile(values, carry=self.options.carry))
        self.destinations = outputs.route(self.requests, list(self.run.outputs))
        self.printed = outputs.printed(self.destinations, list(self.run.outputs))
        self.summary.follow(self.run)
        self.summary.written = outputs.written(self.destinations)
        if self.options.check:
            from tpx.reference.device import NumpyDevice

            exact = Program(self.program.module, NumpyDevice("float64"), seed=self.program.seed)
            self.oracle = self.resources.enter_context(exact.compile(values, carry=self.options.carry))

    def compare(self, results: Mapping[str, Array], expected: Mapping[str, Any]) -> None:
        tolerance, verdicts = self.options.tolerance._replace(sampled=self.run.executor.samples), []
        if self.oracle:
            self.oracle.process()
            for name, got in results.items():
                verdicts.append(compare.against_oracle(name, got, self.oracle.get_output(name), tolerance))
        verdicts += [
            compare.against_expected(n, results[n], value, tolerance) for n, value in expected.items()
        ]
        self.summary.judge(verdicts)

    def profile(self) -> None:
        if self.options.profile or self.options.trace:
            from tpx.cli.render import profile

            entries = profile.measure(self.run.executor)
            if self.options.trace:
                with files.writing(self.options.trace) as stream:
                    stream.write(profile.perfetto_trace(entries, self.program.device.name))
            if self.options.profile:
                self.summary.profile = entries

    def document(self) -> dict[str, Any] | None:
        return self.summary.document(self.program.device) if self.options.json else None

    def print(self, results: Mapping[str, Array], document: dict[str, Any] | None) -> None:
        with files.explaining("write standard output"):
            show_outputs({name: results[name] for name in self.printed}, document)

    def report(self, records: Mapping[str, tuple[Array, int]]) -> None:
        if not self.options.quiet:
            report.show_records(records)
            report.show_report(self.summary, self.program)
        if self.summary.profile is not None:
            from tpx.cli.render.profile import show_profile

            show_profile(self.summary.profile)
