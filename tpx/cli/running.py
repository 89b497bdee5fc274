"""`tpx run`: check the options, bind the values, and run once or for each item of a stream."""

import contextlib

from tpx.api import Program
from tpx.cli import compare, inputs, outputs
from tpx.cli.invocation import Invocation, Options
from tpx.cli.render.progress import progress_bar
from tpx.devices import require_vulkan
from tpx.errors import UsageError
from tpx.formats import files


def execute(program: Program, options: Options) -> None:
    requests = outputs.parse_requests(options.outputs, options.raw, options.stream is not None)
    _require_consistent(options, requests)
    given = {name: word for name, word in options.given.items() if name != options.stream}
    job = Invocation(program, options, requests, inputs.bind(program, given, options.bundles, options.raw))
    if options.profile or options.trace:
        require_vulkan(program.device, "dispatches to profile")
    with job.resources:
        if options.stream is None:
            _run_once(job)
        else:
            from tpx.cli.streaming import Stream

            Stream(job, options.stream).run()


def _require_consistent(options: Options, requests: list[outputs.Request]) -> None:
    if options.carry and options.stream is None:
        raise UsageError("--carry acts between the runs of a --stream", hint="add --stream NAME")
    if options.stream in options.carry.values():
        raise UsageError(f"'{options.stream}' cannot be both streamed and carried into")
    if options.expect and options.stream is not None:
        raise UsageError("--expect compares one run, not a --stream")
    if options.json and any(request.path in outputs.STANDARD_OUTPUT for request in requests):
        raise UsageError("--json and -o - both want standard output")
    if not all(bound is None or bound >= 0 for bound in (options.tolerance.rtol, options.tolerance.atol)):
        raise UsageError("--rtol and --atol must be numbers of at least 0")
    readers = [word for word in options.expect if word.endswith("=-")]
    given = {options.stream: files.STANDARD_STREAM} | options.given if options.stream else options.given
    if len(readers) + list(given.values()).count(files.STANDARD_STREAM) > 1:
        raise UsageError("only one value can come from standard input")
    if options.trace:
        files.require_writable(options.trace)


def _run_once(job: Invocation) -> None:
    job.compile(job.values)
    expected = compare.read_expected(job.options.expect, job.run.outputs)
    with progress_bar(job.options.quiet) as progress:
        job.run.process(progress=progress)
    results = job.run.get_outputs()
    job.compare(results, expected)
    job.profile()
    with contextlib.suppress(BrokenPipeError):  # a difference earns its status even if the reader has left
        with outputs.opened(job.destinations) as write:
            write(results)
        job.print(results, job.document())
        records = job.run.executor.signature.records
        job.report({name: (results[name], record.every) for name, record in records.items()})
    compare.require_agreement(job.summary.verdicts)
