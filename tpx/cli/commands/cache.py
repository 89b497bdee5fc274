"""`tpx cache`."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from tpx.cli.render.terminal import byte_size, counted, say


class Action(StrEnum):
    clear = "clear"


def cache(
    action: Annotated[Action | None, typer.Argument(metavar="[clear]", help="Remove tpx's files.")] = None,
) -> None:
    """Show or clear the cache of compiled programs.

    TPX_CACHE_DIR moves it.
    """
    import tpx.cache

    files, size = tpx.cache.usage()
    if action:
        tpx.cache.clear()
    say(sys.stdout, str(tpx.cache.directory()))
    say(sys.stdout, f"{'removed ' if action else ''}{counted(files, 'file')}, {byte_size(size)}")
