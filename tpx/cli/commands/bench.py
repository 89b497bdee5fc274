"""`tpx bench`."""

from pathlib import Path
from typing import Annotated

import typer

from tpx.cli.options import Arguments, Bundles, DeviceChoice, Json, NoFuse, Precision, Quiet, Seed, Text
from tpx.errors import UsageError


def bench(
    arguments: Arguments = None,
    text: Text = None,
    bundles: Bundles = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            "--only",
            metavar="NAME",
            help="Just this row of the suite, or the cases of --ops with these words.",
        ),
    ] = None,
    ops: Annotated[
        bool, typer.Option("--ops", help="Time every instruction, as a share of the device's roof.")
    ] = False,
    device: DeviceChoice = "auto",
    no_fuse: NoFuse = False,
    precision: Precision = "f32",
    seed: Seed = 0,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Time a program, or with none the built-in suite.

    The time is that of one process with the inputs already on the device: the median of five batches.

    \b
    Examples:
      tpx bench
      tpx bench --only matmul1024 --only softmax --precision f16
      tpx bench --ops --only sort --only 'conv2d grad'
      tpx bench net.tp x=batch.npy -i model.safetensors --json
    """
    from tpx.api import Program
    from tpx.bench import measure, measure_row, suite
    from tpx.cli import inputs
    from tpx.cli.render.results import show_results
    from tpx.lang.module import read
    from tpx.values import name_hint

    if ops:
        if arguments or text is not None or bundles:
            raise UsageError("--ops times the instructions, and does not go with a program")
        _bench_ops(only or [], device, not no_fuse, precision, json, quiet)
        return
    if arguments or text is not None:
        if only:
            raise UsageError("--only picks rows of the suite, and does not go with a program")
        module, words = inputs.read_module(arguments, text)
        program = Program(module, device, not no_fuse, precision, seed)
        name = "program" if text is not None else Path(module.source.file).stem
        with program.compile(inputs.bind(program, inputs.assignments(words), bundles)) as run:
            show_results(program, [name], [measure(run, name)], json, quiet)
        return
    if bundles:
        raise UsageError("-i needs a program")
    paths = suite()
    for name in only or ():
        if name not in paths:
            raise UsageError(f"the suite has no row '{name}'", hint=name_hint(name, paths, "rows"))
    rows = {name: Program(read(paths[name]), device, not no_fuse, precision, seed) for name in only or paths}
    results = (measure_row(program, name) for name, program in rows.items())
    show_results(next(iter(rows.values())), list(rows), results, json, quiet)


def _bench_ops(only: list[str], choice: str, fuse: bool, precision: str, json: bool, quiet: bool) -> None:
    from tpx.api import loads
    from tpx.cli.render.ops_bench import show_shares
    from tpx.devices import require_vulkan
    from tpx.ops_bench.cases import cases
    from tpx.ops_bench.timing import DIVISOR_ON_A_CPU, Stopwatch, compiled

    program = loads("", choice, precision=precision)  # checks the options as for any other
    device = require_vulkan(program.device, "kernels to time")
    chosen = cases(only, DIVISOR_ON_A_CPU if device.target.software else 1)
    with Stopwatch(device, chosen) as stopwatch:
        results = map(stopwatch.time, compiled(device, chosen, precision, fuse))
        show_shares(device, stopwatch, results, json, quiet)
