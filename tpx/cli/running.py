"""The steps of `tpx run`: bind, compile, process once or for each item, compare, deliver, report."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from tpx.api import Program, Run
from tpx.cli import compare, inputs, outputs
from tpx.cli.render import report
from tpx.cli.render.progress import progress_bar
from tpx.cli.render.tensors import show_outputs
from tpx.cli.summary import Summary
from tpx.dtypes import Array, Shape
from tpx.errors import DataError, UsageError
from tpx.executor import RUN
from tpx.formats import atomic, files
from tpx.values import as_tensor, require_declaration

TWIN_BYTES = 1 << 28  # the largest arena that a stream keeps twice

Result = TypeVar("Result")
Computed = tuple[dict[str, Array], dict[str, Any] | None]  # an item's outputs, and its JSON document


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


def execute(program: Program, options: Options) -> None:
    requests = outputs.parse_requests(options.outputs, options.raw, options.stream is not None)
    _require_consistent(options, requests)
    given = {name: word for name, word in options.given.items() if name != options.stream}
    job = _Job(program, options, requests, inputs.bind(program, given, options.bundles, options.raw))
    if (options.profile or options.trace) and program.device.backend != "vulkan":
        raise UsageError("NumPy has no dispatches to profile", hint="choose a device from `tpx devices`")
    with job.resources:
        if options.stream is None:
            job.once()
        else:
            job.stream(options.stream)


def _require_consistent(options: Options, requests: list[outputs.Request]) -> None:
    if options.carry and options.stream is None:
        raise UsageError("--carry acts between the runs of a --stream", hint="add --stream NAME")
    if options.stream in options.carry.values():
        raise UsageError(f"'{options.stream}' cannot be both streamed and carried into")
    if options.expect and options.stream is not None:
        raise UsageError("--expect compares one run, not a --stream")
    if options.json and any(request.path == files.STANDARD_STREAM for request in requests):
        raise UsageError("--json and -o - both want standard output")
    if not all(bound is None or bound >= 0 for bound in options.tolerance[:2]):
        raise UsageError("--rtol and --atol must be numbers of at least 0")
    readers = [word for word in options.expect if word.endswith("=-")]
    given = {options.stream: files.STANDARD_STREAM} | options.given if options.stream else options.given
    if len(readers) + list(given.values()).count(files.STANDARD_STREAM) > 1:
        raise UsageError("only one value can come from standard input")
    if options.trace:
        with files.explaining(f"write {options.trace}"):
            atomic.require_writable(options.trace)


class _Job:
    def __init__(
        self, program: Program, options: Options, requests: list[outputs.Request], values: dict[str, Any]
    ) -> None:
        self.program, self.options, self.requests, self.values = program, options, requests, values
        self.resources = contextlib.ExitStack()
        self.summary = Summary()
        self.oracle: Run | None = None

    def once(self) -> None:
        self._compile(self.values)
        expected = compare.read_expected(self.options.expect, self.run.outputs)
        with progress_bar(self.options.quiet) as progress:
            self.run.process(progress=progress)
        results = self.run.get_outputs()
        self._compare(results, expected)
        self._profile()
        with self._judged():
            with outputs.opened(self.destinations) as write:
                write(results)
            self._print(results, self._document())
            records = self.run.executor.signature.records
            self._report({name: (results[name], record.every) for name, record in records.items()})

    def stream(self, name: str) -> None:
        from tpx.cli.overlap import overlap, taking_turns, widen_pipes

        widen_pipes()
        self.summary.items = 0
        items = self._start_stream(name)
        if items is None:
            self._report({})
            return
        wanted = self.run.outputs if self.oracle else [*outputs.written(self.destinations), *self.printed]

        def results_of(run: Run) -> dict[str, Array]:
            run.process()
            return {output: run.get_output(output) for output in wanted}

        def compute(item: Any) -> Computed:
            self._set_item(name, item)
            results = results_of(self.run)
            self._compare(results, {})
            compare.require_agreement(self.summary.verdicts)
            return results, self._document()

        def compute_on(run: Run, item: Any) -> Computed:
            run.set_input(name, item)
            return results_of(run), None

        def deliver(computed: Computed) -> None:
            write(computed[0])
            self._print(*computed)

        with outputs.opened(self.destinations, streaming=True) as write:
            if twin := self._twin(name):
                with taking_turns([self.run, twin], compute_on) as start:
                    overlap(items, self._counting(start), lambda pending: deliver(pending.result()))
                self.summary.add(twin)
            else:
                overlap(items, self._counting(compute), deliver)
        self._profile()
        self._report({})

    def _counting(self, compute: Callable[[Any], Result]) -> Callable[[Any], Result]:
        def counted(item: Any) -> Result:
            result = compute(item)
            self.summary.items = (self.summary.items or 0) + 1
            return result

        return counted

    def _twin(self, name: str) -> Run | None:
        """A second run, so that copies overlap the device's work; None where items must go in order."""
        executor, options = self.run.executor, self.options
        ordered = options.carry or options.check or options.json or RUN in executor.signature.inputs
        if ordered or self.item_shape is not None or not 0 < executor.arena_bytes <= TWIN_BYTES:
            return None
        return self.resources.enter_context(self.program.compile(self.values | {name: 0}))

    def _start_stream(self, name: str) -> Iterator[Any] | None:
        """Compile for the shape of the items; None if there is no item to give one."""
        if require_declaration(name, self.program.declarations).kind != "tensor":
            raise UsageError(f"--stream takes an input tensor, which '{name}' is not")
        path = os.path.expanduser(self.options.given.get(name, files.STANDARD_STREAM))
        self.item_shape: Shape | None = None
        if self.options.raw or files.suffix_of(path) == files.RAW:
            try:
                self._compile(self.values | {name: 0})
            except DataError as error:
                if error.span != self.program.declarations[name].span:
                    raise
                hint = "write its extents as numbers, or declare them as parameters"
                raise DataError(f"raw items do not tell the shape of '{name}'", error.span, hint) from None
            return files.read_raw_items(path, *self.run.inputs[name])
        items = files.read_items(path)
        first = next(items, None)
        if first is None:
            return None
        self._compile(self.values | {name: first})
        self.item_shape = as_tensor(name, first).array.shape
        return itertools.chain([first], items)

    def _set_item(self, name: str, item: Any) -> None:
        try:
            shape = as_tensor(name, item).array.shape
            if self.item_shape not in (None, shape) and not self.options.carry:
                self.item_shape = shape
                self.resources.close()
                self._compile(self.values | {name: item})
            for run in filter(None, (self.run, self.oracle)):
                run.set_input(name, item)
        except DataError as error:
            raise DataError(f"item {(self.summary.items or 0) + 1}: {error.message}", error.span) from None

    def _compile(self, values: Mapping[str, Any]) -> None:
        self.run = self.resources.enter_context(self.program.compile(values, carry=self.options.carry))
        self.destinations = outputs.route(self.requests, list(self.run.outputs))
        self.printed = outputs.printed(self.destinations, list(self.run.outputs))
        self.summary.follow(self.run)
        self.summary.written = outputs.written(self.destinations)
        if self.options.check:
            from tpx.reference.device import NumpyDevice

            exact = Program(self.program.module, NumpyDevice("float64"), seed=self.program.seed)
            self.oracle = self.resources.enter_context(exact.compile(values, carry=self.options.carry))

    def _compare(self, results: Mapping[str, Array], expected: Mapping[str, Any]) -> None:
        tolerance, verdicts = self.options.tolerance._replace(sampled=self.run.executor.samples), []
        if self.oracle:
            self.oracle.process()
            for name, got in results.items():
                verdicts.append(compare.against_oracle(name, got, self.oracle.get_output(name), tolerance))
        verdicts += [
            compare.against_expected(n, results[n], value, tolerance) for n, value in expected.items()
        ]
        self.summary.judge(verdicts)

    @contextlib.contextmanager
    def _judged(self) -> Iterator[None]:
        """A difference earns its status even if the reader of the outputs has left."""
        with contextlib.suppress(BrokenPipeError):
            yield
        compare.require_agreement(self.summary.verdicts)

    def _profile(self) -> None:
        if self.options.profile or self.options.trace:
            from tpx.cli.render import profile

            entries = profile.measure(self.run.executor)
            if self.options.trace:
                with files.writing(self.options.trace) as stream:
                    stream.write(profile.perfetto_trace(entries, self.program.device.name))
            if self.options.profile:
                self.summary.profile = entries

    def _document(self) -> dict[str, Any] | None:
        return self.summary.document(self.program.device) if self.options.json else None

    def _print(self, results: Mapping[str, Array], document: dict[str, Any] | None) -> None:
        with files.explaining("write standard output"):
            show_outputs({name: results[name] for name in self.printed}, document)

    def _report(self, records: Mapping[str, tuple[Array, int]]) -> None:
        if not self.options.quiet:
            report.show_records(records)
            report.show_report(self.summary, self.program)
        if self.summary.profile is not None:
            from tpx.cli.render.profile import show_profile

            show_profile(self.summary.profile)
