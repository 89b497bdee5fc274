"""`tpx tune`."""

from typing import Annotated

import typer

from tpx.cli.options import Arguments, Bundles, DeviceChoice, Json, Precision, Quiet, Text
from tpx.executor import TUNING_EFFORT


def tune(
    arguments: Arguments = None,
    text: Text = None,
    bundles: Bundles = None,
    effort: Annotated[
        int, typer.Option("--effort", metavar="N", min=1, help="Tilings to try for each product.")
    ] = TUNING_EFFORT,
    device: DeviceChoice = "auto",
    precision: Precision = "f32",
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Search for the fastest kernels on this device, and remember them.

    Each matrix product and convolution is tried with several tilings, whose results are checked. Later
    runs of any program use the winners. An input whose shape is known from its declaration needs no data.

    \b
    Examples:
      tpx tune net.tp x=batch.npy -i model.safetensors
      tpx tune -e 'a: f32[999,999]; output(a @ a)' --effort 100
    """
    from tpx.api import Program
    from tpx.cli import inputs
    from tpx.cli.render.findings import FindingsTable

    module, words = inputs.read_module(arguments, text)
    program = Program(module, device, precision=precision)
    values, _ = inputs.with_blanks(program, inputs.bind(program, inputs.assignments(words), bundles))
    table = FindingsTable(program, json, quiet)
    table.end(program.tune(values, effort=effort, report=table.add))
