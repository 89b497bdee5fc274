"""The arguments and options that several commands share."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from tpx.errors import Error
from tpx.executor import PRECISIONS


def _complete_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """The program's own names. With none to offer, the shell completes files."""
    from tpx.api import read_program

    words = [*(ctx.params.get("arguments") or ()), *ctx.args]
    with contextlib.suppress(Error):
        if words and "=" not in incomplete:
            names = read_program(Path(words[0])).declarations
            return [f"{name}=" for name in names if name.startswith(incomplete)]
    return []


Arguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[PROGRAM] [NAME=VALUE]...",
        autocompletion=_complete_names,
        help="A .tp or .onnx file, then its inputs and parameters. A VALUE is a number, a list such as "
        "[[1,2],[3,4]], a file (.npy .csv .tsv .txt .bin .png .jpg, or bundle.npz:key), or - for standard "
        "input.",
    ),
]
Text = Annotated[
    str | None, typer.Option("-e", "--eval", metavar="TEXT", help="The program's text, in place of a file.")
]
Bundles = Annotated[
    list[str] | None,
    typer.Option(
        "-i",
        "--input",
        metavar="[NAME=]FILE",
        help="Bind the tensors of an .npz or .safetensors file by name, or all under the weights NAME.",
    ),
]
DeviceChoice = Annotated[
    str,
    typer.Option(
        "--device",
        metavar="D",
        autocompletion=lambda: ["auto", "vulkan", "cpu"],
        help="auto, vulkan, cpu (NumPy), an index, or part of a name. Also TPX_DEVICE.",
    ),
]
NoFuse = Annotated[bool, typer.Option("--no-fuse", help="One dispatch for each instruction.")]
Precision = Annotated[
    str,
    typer.Option(
        "--precision", metavar="P", autocompletion=lambda: list(PRECISIONS), help=f"{', '.join(PRECISIONS)}."
    ),
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", help="Fixes all random draws.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Quiet = Annotated[bool, typer.Option("-q", "--quiet", help="No report on standard error.")]
