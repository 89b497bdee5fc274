"""`tpx ops`."""

import itertools
import sys
import textwrap
from typing import Annotated

import typer

from tpx.cli.render.terminal import say, show_table, width
from tpx.errors import ProgramError


def _complete(incomplete: str) -> list[str]:
    from tpx.lang.catalog import instructions

    return [entry.name for entry in instructions() if entry.name.startswith(incomplete)]


def ops(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", autocompletion=_complete, help="An instruction or a group."),
    ] = None,
) -> None:
    """List the instructions, or describe one.

    \b
    Examples:
      tpx ops conv2d
      tpx ops reduction
    """
    from tpx.lang.catalog import instructions
    from tpx.lang.spelling import nearest

    known = instructions()
    if name is None:
        groups = itertools.groupby(known, lambda entry: entry.group)
        rows = [[group, " ".join(entry.name for entry in members)] for group, members in groups]
        show_table(sys.stdout, ("group", "instructions"), rows, "<<")
        return
    chosen = [entry for entry in known if entry.name == name] or [e for e in known if e.group == name]
    if not chosen:
        hint = nearest(name, [word for entry in known for word in (entry.name, entry.group)])
        raise ProgramError(f"there is no instruction '{name}'", hint=hint or "`tpx ops` lists them")
    for entry in chosen:
        say(sys.stdout, (entry.signature, "bold"))
        for line in textwrap.wrap(entry.doc, max(width(sys.stdout) - 4, 20)):
            say(sys.stdout, f"    {line}")
