"""`tpx map`."""

import sys
from typing import Annotated

import typer

from tpx.cli.options import Arguments, Bundles, DeviceChoice, NoFuse, Precision, Quiet, Seed, Text
from tpx.errors import DataError


def map_(
    folder: Annotated[str, typer.Option("-o", "--output", metavar="DIR", help="Where the results go.")],
    arguments: Arguments = None,
    text: Text = None,
    bundles: Bundles = None,
    kind: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="SUFFIX",
            help="npz or safetensors for all outputs; npy, csv, tsv, txt, bin, png or jpg for one.",
        ),
    ] = "npz",
    keep: Annotated[
        str | None, typer.Option("--keep", metavar="NAME", help="Write only this output.")
    ] = None,
    again: Annotated[bool, typer.Option("--force", help="Also redo the files that are done.")] = False,
    scheduler: Annotated[
        str | None,
        typer.Option("--scheduler", metavar="ADDRESS", help="Send the files to this Dask cluster."),
    ] = None,
    device: DeviceChoice = "auto",
    no_fuse: NoFuse = False,
    precision: Precision = "f32",
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Run a program once for each of many files.

    A VALUE that is a pattern or a folder names the files. Run again, the command does only what is left.

    \b
    Examples:
      tpx map embed.onnx input_ids='shards/*.npy' -o vectors
      tpx map filter.tp photo='album/**/*.jpg' -o filtered --format png
      tpx map net.tp -i net.safetensors x=shards -o out --scheduler tcp://head:8786
    """
    from tpx.api import Program
    from tpx.cli import inputs
    from tpx.cli.mapping import dispatch, items
    from tpx.cli.mapping.ledger import Ledger
    from tpx.cli.render.progress import progress_bar
    from tpx.cli.render.terminal import counted, say
    from tpx.executor import Progress

    module, words = inputs.read_module(arguments, text)
    program, given = Program(module, device, not no_fuse, precision, seed), inputs.assignments(words)
    patterns, suffix = items.patterns_among(given, program.declarations), items.suffix_for(kind)
    shared = inputs.bind(
        program, {name: word for name, word in given.items() if name not in patterns}, bundles
    )
    work = dispatch.Work(program.partial(shared), suffix, keep)
    items.require_inputs(program.declarations, [*shared, *patterns])
    found = items.find(patterns, folder, suffix)

    failures = 0
    with Ledger(folder, (module.digest, precision, seed, keep), shared) as ledger:
        left = [item for item in found if not ledger.is_done(item) or again]
        outcomes = (
            dispatch.on_cluster(work, left, scheduler, quiet) if scheduler else dispatch.here(work, left)
        )
        with progress_bar(quiet) as progress:
            for count, (item, fault) in enumerate(outcomes if left else (), 1):
                if fault is None:
                    ledger.note(item)
                else:
                    failures += 1
                    say(sys.stderr, (f"{item.label}: ", "bold red"), fault)
                if progress:
                    progress(Progress(count, len(left), {}))
    if not quiet:
        earlier = f", {len(found) - len(left):,} done before" * (len(left) < len(found))
        say(sys.stderr, f"{counted(len(left) - failures, 'result')} written to {folder}{earlier}")
    if failures:
        raise DataError(
            f"{failures:,} of {counted(len(found), 'file')} failed", hint="run again to retry only those"
        )
