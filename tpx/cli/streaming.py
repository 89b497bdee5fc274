"""`--stream`: one run for each item of an input."""

import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

from tpx.api import Run
from tpx.cli import compare, outputs
from tpx.cli.invocation import Invocation
from tpx.cli.overlap import overlap, taking_turns, widen_pipes
from tpx.dtypes import Array, Shape
from tpx.errors import DataError, UsageError
from tpx.executor import RUN
from tpx.formats import files
from tpx.values import as_tensor, require_declaration

TWIN_BYTES = 1 << 28  # the largest arena that a stream keeps twice

type Computed = tuple[dict[str, Array], dict[str, Any] | None]  # an item's outputs, and its JSON document


class Stream:
    def __init__(self, job: Invocation, name: str) -> None:
        self._job, self._name = job, name
        self._shape: Shape | None = None  # of the latest item; None for raw ones, which are all alike
        self._count = 0

    def run(self) -> None:
        widen_pipes()
        if (items := self._start()) is not None:
            self._process(items)
            self._job.profile()
        self._job.summary.items = self._count
        self._job.report({})

    def _start(self) -> Iterator[Any] | None:
        """Compile for the shape of the items; None if there is no item to give one."""
        job, name = self._job, self._name
        declaration = require_declaration(name, job.program.declarations)
        if declaration.kind != "tensor":
            raise UsageError(f"--stream takes an input tensor, which '{name}' is not")
        path = os.path.expanduser(job.options.given.get(name, files.STANDARD_STREAM))
        if job.options.raw or files.suffix_of(path) == files.RAW:
            try:
                job.compile(job.values | {name: 0})
            except DataError as error:
                if error.span != declaration.span:
                    raise
                hint = "write its extents as numbers, or declare them as parameters"
                raise DataError(f"raw items do not tell the shape of '{name}'", error.span, hint) from None
            return files.read_raw_items(path, *job.run.inputs[name])
        items = files.read_items(path)
        first = next(items, None)
        if first is None:
            return None
        job.compile(job.values | {name: first})
        self._shape = as_tensor(name, first).array.shape
        return itertools.chain([first], items)

    def _process(self, items: Iterator[Any]) -> None:
        job = self._job

        def deliver(computed: Computed) -> None:
            write(computed[0])
            job.print(*computed)

        with outputs.opened(job.destinations, streaming=True) as write:
            if twin := self._twin():
                with taking_turns([job.run, twin], self._compute_on) as start:
                    overlap(items, self._counting(start), lambda pending: deliver(pending.result()))
                job.summary.add(twin)
            else:
                overlap(items, self._counting(self._compute), deliver)

    def _counting[Result](self, compute: Callable[[Any], Result]) -> Callable[[Any], Result]:
        def counted(item: Any) -> Result:
            self._count += 1
            return compute(item)

        return counted

    def _twin(self) -> Run | None:
        """A second run, so that copies overlap the device's work; None where items must go in order."""
        job, executor, options = self._job, self._job.run.executor, self._job.options
        ordered = options.carry or options.check or options.json or RUN in executor.signature.inputs
        if ordered or self._shape is not None or not 0 < executor.arena_bytes <= TWIN_BYTES:
            return None
        return job.resources.enter_context(job.program.compile(job.values | {self._name: 0}))

    def _compute(self, item: Any) -> Computed:
        job = self._job
        self._set_item(item)
        results = self._results_of(job.run)
        job.compare(results, {})
        compare.require_agreement(job.summary.verdicts)
        return results, job.document()

    def _compute_on(self, run: Run, item: Any) -> Computed:
        run.set_input(self._name, item)
        return self._results_of(run), None

    def _results_of(self, run: Run) -> dict[str, Array]:
        job = self._job
        run.process()
        wanted = run.outputs if job.oracle else [*job.summary.written, *job.printed]
        return {output: run.get_output(output) for output in wanted}

    def _set_item(self, item: Any) -> None:
        job, name = self._job, self._name
        try:
            shape = as_tensor(name, item).array.shape
            if self._shape not in (None, shape) and not job.options.carry:
                self._shape = shape
                job.resources.close()
                job.compile(job.values | {name: item})
                for run in job.runs:
                    run.draw_after(self._count - 1)
            for run in job.runs:
                run.set_input(name, item)
        except DataError as error:
            raise DataError(f"item {self._count}: {error.message}", error.span) from None
