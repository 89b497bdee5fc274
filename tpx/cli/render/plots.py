"""A small line plot in Braille dots, two wide and four high to a character."""

import sys

import numpy as np

from tpx.cli.render.terminal import say, width
from tpx.dtypes import Array

ROWS = 6
MOST_COLUMNS = 64
LOG_SPREAD = 50.0  # positive values that spread further get a logarithmic axis

_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def show_plot(name: str, values: Array, every: int) -> None:
    values = values.astype(np.float64)
    finite = values[np.isfinite(values)]
    if finite.size < 2:
        return
    low, high = finite.min(), finite.max()
    logarithmic = low > 0 and high > low * LOG_SPREAD
    labels = [f"{high:.4g}", *[""] * (ROWS - 2), f"{low:.4g}"]
    margin = max(map(len, labels))
    columns = max(min(MOST_COLUMNS, width(sys.stderr) - margin - 3), 8)
    with np.errstate(all="ignore"):
        lines = braille_lines(np.log(values) if logarithmic else values, columns)
    say(sys.stderr)
    say(sys.stderr, (name, "bold"), (f"  last {values[-1]:.4g}{', log scale' * bool(logarithmic)}", "dim"))
    for label, line in zip(labels, lines, strict=True):
        say(sys.stderr, (f"{label:>{margin}} {'┤' if label else '│'}", "dim"), (line, "cyan"))
    say(sys.stderr, (f"{'':{margin}}  0{(len(values) - 1) * every:>{columns - 1},}", "dim"))


def braille_lines(values: Array, columns: int) -> list[str]:
    """Each column of dots spans all the values that fall in it, so no spike is lost."""
    height, count = 4 * ROWS, 2 * columns
    values = np.where(np.isfinite(values), values, np.nan)
    low, high = np.nanmin(values), np.nanmax(values)
    depths = (high - values) / (high - low) * (height - 1) if high > low else values * 0 + height // 2
    edges = np.linspace(0, len(values) - 1, count + 1)
    at_edges = np.interp(edges, np.arange(len(values)), depths)
    dots = np.zeros((height, count), bool)
    for x in range(count):
        inside = np.append(depths[int(np.ceil(edges[x])) : int(edges[x + 1]) + 1], at_edges[x : x + 2])
        if (inside := inside[np.isfinite(inside)]).size:
            dots[round(inside.min()) : round(inside.max()) + 1, x] = True
    codes = np.einsum("rycx,yx->rc", dots.reshape(ROWS, 4, columns, 2), _DOT_BITS)
    return ["".join(chr(0x2800 + code) if code else " " for code in row) for row in codes]
