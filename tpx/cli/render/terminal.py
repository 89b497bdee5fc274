"""Lines and tables that are styled on a terminal and plain anywhere else. Text is never read as markup."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

from tpx.errors import Error
from tpx.formats import printable

if TYPE_CHECKING:
    from rich.console import Console

GAP = 2


def is_styled(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def console(stream: TextIO) -> "Console":
    from rich.console import Console

    colours = "auto" if is_styled(stream) else None
    return Console(file=stream, color_system=colours, markup=False, highlight=False, emoji=False)  # type: ignore[arg-type]


def width(stream: TextIO) -> int:
    return (stream.isatty() and os.get_terminal_size(stream.fileno()).columns) or 100


def say(stream: TextIO, *parts: str | tuple[str, str]) -> None:
    """One line, of texts and of (text, style) pairs."""
    styled = [(printable(p), "") if isinstance(p, str) else (printable(p[0]), p[1]) for p in parts]
    if is_styled(stream):
        from rich.text import Text

        console(stream).print(Text.assemble(*styled), soft_wrap=True)
    else:
        print("".join(text for text, _ in styled), file=stream)


def show_table(stream: TextIO, header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> None:
    """`align` has a < or a > for each column. On a terminal the last column wraps."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if stream.isatty():
        from rich.table import Table

        table = Table(box=None, pad_edge=False, header_style="dim", show_header=bool(header))
        for index, side in enumerate(align):
            table.add_column(
                header[index] if header else "",
                justify="left" if side == "<" else "right",
                no_wrap=index < len(align) - 1 and max((len(r[index]) for r in cells), default=0) < 45,
                overflow="fold",
            )
        for row in cells:
            table.add_row(*row)
        console(stream).print(table)
        return
    lines = [header, *cells] if header else cells
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (f"{cell:{side}{size}}" for cell, side, size in zip(line, align, widths, strict=True))
        print((" " * GAP).join(padded).rstrip(), file=stream)


def show_error(error: Error) -> None:
    first, *rest = str(error).split("\n")
    say(sys.stderr, *([] if error.span else [("error: ", "bold red")]), (first, "bold"))
    for line in rest:
        say(sys.stderr, (line, "bold red" if line.strip() == "^" else "cyan" * line.startswith("hint: ")))


def byte_size(count: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << power:
            return f"{count / (1 << power):.1f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def figure(value: float) -> str:
    """Three digits or more, without an exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
