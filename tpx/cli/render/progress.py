"""The progress bar of a long loop."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from tpx.cli.render.terminal import console, figure, is_styled
from tpx.executor import Progress
from tpx.formats import printable

if TYPE_CHECKING:
    from rich.table import Table

DELAY_SECONDS = 0.3  # a short run shows no bar, and does not load rich for one
REDRAW_SECONDS = 0.1
BAR_WIDTH = 20


@contextlib.contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[Progress], None] | None]:
    """The callback for `process`, or None where no bar belongs."""
    if quiet or not is_styled(sys.stderr):
        yield None
        return
    with contextlib.ExitStack() as stack:
        yield _Bar(stack).update


class _Bar:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self._due = time.monotonic() + DELAY_SECONDS
        self._first: tuple[float, Progress] | None = None  # of the current loop
        self._done = 0
        self._draw: Callable[..., None] | None = None

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._first is None or progress.total != self._first[1].total or progress.done < self._done:
            self._first = now, progress
        self._done = progress.done
        began, first = self._first
        if now < self._due or progress.done == first.done or now == began:
            return
        self._due = now + REDRAW_SECONDS
        if self._draw is None:
            from rich.live import Live

            live = Live(console=console(sys.stderr), transient=True, auto_refresh=False)
            self._draw = self._stack.enter_context(live).update
        self._draw(_line(progress, (progress.done - first.done) / (now - began)), refresh=True)


def _line(progress: Progress, rate: float) -> "Table":
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    done, total, latest = progress
    minutes, seconds = divmod(round((total - done) / rate), 60)
    text = Text(f"{done:,}/{total:,}  {figure(rate)}/s  {minutes}:{seconds:02} left")
    for name, value in latest.items():
        text.append(f"  {printable(name)} {value:.4g}", "cyan")
    line = Table.grid(padding=(0, 1))
    line.add_column(width=BAR_WIDTH)
    line.add_row(ProgressBar(total, done, BAR_WIDTH), text)
    return line
