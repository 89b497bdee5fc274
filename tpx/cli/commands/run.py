"""`tpx run`."""

from typing import Annotated

import typer

from tpx.cli.options import Arguments, Bundles, DeviceChoice, Json, NoFuse, Precision, Quiet, Seed, Text


def run(
    context: typer.Context,
    arguments: Arguments = None,
    text: Text = None,
    bundles: Bundles = None,
    outputs: Annotated[
        list[str] | None,
        typer.Option(
            "-o",
            "--output",
            metavar="[NAME=]FILE",
            help="Write all outputs (.npz .safetensors) or one (.npy .csv .tsv .txt .bin .png .jpg; "
            "- is .npy on standard output). What is written is not printed.",
        ),
    ] = None,
    device: DeviceChoice = "auto",
    no_fuse: NoFuse = False,
    precision: Precision = "f32",
    seed: Seed = 0,
    profile: Annotated[
        bool, typer.Option("--profile", help="Show the time, GB/s and GFLOP/s of each dispatch.")
    ] = False,
    trace: Annotated[
        str | None, typer.Option("--trace", metavar="FILE", help="Write the same as a Perfetto trace.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Compare the outputs with a float64 NumPy evaluation.")
    ] = False,
    expect: Annotated[
        list[str] | None,
        typer.Option("--expect", metavar="NAME=VALUE", help="Compare that output with the given data."),
    ] = None,
    rtol: Annotated[
        float | None, typer.Option("--rtol", metavar="X", help="Relative tolerance of a comparison.")
    ] = None,
    atol: Annotated[
        float | None, typer.Option("--atol", metavar="X", help="Absolute tolerance of a comparison.")
    ] = None,
    stream: Annotated[
        str | None,
        typer.Option(
            "--stream",
            metavar="NAME",
            help="Run once for each item of that input: .npy arrays back to back, or text rows.",
        ),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Standard input and -o - carry bare elements of the declared shape.")
    ] = False,
    carry: Annotated[
        list[str] | None,
        typer.Option(
            "--carry", metavar="OUTPUT=INPUT", help="Between a stream's runs, that output becomes that input."
        ),
    ] = None,
    json: Json = False,
    quiet: Quiet = False,
    explain_usage: Annotated[
        bool, typer.Option("-h", "--help", help="Show this, or after a program what that program takes.")
    ] = False,
) -> None:
    """Run a program and print its outputs.

    \b
    Examples:
      tpx run -e 'x: f32[n]; output(softmax(x))' x=[1,2,3]
      tpx run train.tp images=x.npy labels=y.csv -o model.safetensors
      tpx run predict.tp -i model.safetensors image=digit.png
      tpx run a.tp -o y=- | tpx run b.tp x=-
      tpx run smooth.tp --stream x --carry state=previous < readings.txt
    """
    if explain_usage and not arguments and text is None:
        print(context.get_help())
        return

    from tpx.api import Program
    from tpx.cli import inputs, running
    from tpx.cli.compare import Tolerance
    from tpx.cli.invocation import Options

    module, words = inputs.read_module(arguments, text)
    if explain_usage:
        from tpx.cli.render.usage import show_program_help

        show_program_help(module, arguments[0] if arguments and text is None else "-e TEXT")
        return
    options = Options(
        given=inputs.assignments(words),
        bundles=bundles or [],
        outputs=outputs or [],
        profile=profile,
        trace=trace,
        check=check,
        expect=expect or [],
        tolerance=Tolerance(rtol, atol, precision),
        stream=stream,
        raw=raw,
        carry=inputs.assignments(carry or (), "OUTPUT=INPUT"),
        json=json,
        quiet=quiet,
    )
    running.execute(Program(module, device, not no_fuse, precision, seed), options)
