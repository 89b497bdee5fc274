"""`tpx import`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from tpx.cli.options import Quiet
from tpx.errors import UsageError


def import_(
    model: Annotated[str, typer.Argument(metavar="MODEL.onnx")],
    output: Annotated[
        str,
        typer.Option(
            "-o", "--output", metavar="NAME.tp", help="The weights go to NAME.safetensors beside it."
        ),
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME=VALUE]...", help="Inputs whose values decide a shape, if the model has any."
        ),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Turn an ONNX model into a program and its weights.

    \b
    Examples:
      tpx import model.onnx -o net.tp
      tpx run net.tp -i net.safetensors x=batch.npy
    """
    from tpx.api import Program
    from tpx.cli import inputs
    from tpx.cli.render.terminal import byte_size, counted, say
    from tpx.formats import files
    from tpx.onnx.model import read_model
    from tpx.values import sort_values

    if files.suffix_of(output) != ".tp":
        raise UsageError(f"cannot write a program to '{output}'", hint="its name must end in .tp")
    text_path = os.path.expanduser(output)
    weights_path = f"{os.path.splitext(text_path)[0]}.safetensors"
    for path in (text_path, weights_path):
        files.require_writable(path)

    module = read_model(Path(model))
    given = inputs.bind(Program(module, "cpu"), inputs.assignments(words or ()), None)
    translation, fixed = module.translated_for(sort_values(given, module.declarations)[1])
    if spare := given.keys() - fixed.keys():
        raise UsageError(f"'{min(spare)}' decides no shape", hint="give it when you run the program")
    with files.writing(text_path) as text, files.writing(weights_path) as weights:
        text.write(translation.text.encode())
        text.flush()  # so that a full disk replaces neither file
        files.write_tensors(weights, ".safetensors", translation.weights)

    if not quiet:
        size = sum(array.nbytes for array in translation.weights.values())
        lines = counted(translation.text.count("\n"), "line")
        say(sys.stderr, f"wrote {text_path} ({lines}) and {weights_path} ({byte_size(size)})")
        for kind, names in (("input", translation.inputs), ("output", translation.outputs)):
            for identifier, name in names.items():
                if identifier != name:
                    say(sys.stderr, f"{kind} {name!r} is now {identifier}")
