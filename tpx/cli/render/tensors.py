"""Outputs on standard output: abridged on a terminal, in full in a pipe, or as JSON."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from tpx.cli.render.terminal import GAP, counted, say, show_table, width
from tpx.dtypes import Array, describe
from tpx.formats.text import dtype_of, heading, write_text

MOST_ROWS = 12
FEW_ROWS = 4  # for each of many outputs
MANY_OUTPUTS = 3
ELLIPSIS = "…"


def show_outputs(outputs: Mapping[str, Array], document: dict[str, Any] | None = None) -> None:
    """With a `document`, as a part of it."""
    if document is not None:
        import json

        print(json.dumps(document | {"outputs": {name: _as_json(x) for name, x in outputs.items()}}))
    elif sys.stdout.isatty():
        for name, array in outputs.items():
            _show_abridged(name, array, MOST_ROWS if len(outputs) <= MANY_OUTPUTS else FEW_ROWS)
    else:
        for name, array in outputs.items():
            if len(outputs) > 1 or array.ndim > 2:
                sys.stdout.buffer.write(f"{heading(name, array)}\n".encode())
            write_text(sys.stdout.buffer, array)
    sys.stdout.flush()


def _as_json(array: Array) -> dict[str, Any]:
    data = array
    if not np.isfinite(array).all():
        data = array.astype(object)
        for word, test in (("NaN", np.isnan), ("Infinity", np.isposinf), ("-Infinity", np.isneginf)):
            data[test(array)] = word
    return {"dtype": str(dtype_of(array)), "shape": list(array.shape), "data": data.tolist()}


def _show_abridged(name: str, array: Array, most_rows: int) -> None:
    title = ((name, "bold"), (f" {describe(dtype_of(array), array.shape)}", "dim"))
    if array.ndim == 0:
        say(sys.stdout, *title, f" = {_word(array.flat[0])}")
        return
    if not array.size:
        say(sys.stdout, *title, (" empty", "dim"))
        return
    matrix = array.reshape(-1, array.shape[-1])
    rows = _ends(len(matrix), most_rows)
    labels = [ELLIPSIS if r is None else _label(r, array.shape[:-1]) for r in rows]
    room = width(sys.stdout) - max(map(len, labels))
    for most_columns in range(min(matrix.shape[1], room // (GAP + 1)), -1, -1):
        columns = _ends(matrix.shape[1], max(most_columns, 2))
        cells = [[ELLIPSIS if r is None or c is None else _word(matrix[r, c]) for c in columns] for r in rows]
        if sum(max(map(len, column)) + GAP for column in zip(*cells, strict=True)) <= room:
            break
    say(sys.stdout, *title, (f"  {_statistics(array)}" if None in rows + columns else "", "dim"))
    lines = [[label, *row] for label, row in zip(labels, cells, strict=True)]
    show_table(sys.stdout, (), lines, ">" * len(lines[0]))


def _ends(count: int, most: int) -> list[int | None]:
    """All indices, or the first and last few around a None."""
    if count <= most:
        return list(range(count))
    return [*range(most - most // 2), None, *range(count - most // 2, count)]


def _label(row: int, leading: tuple[int, ...]) -> str:
    return f"[{','.join(map(str, np.unravel_index(row, leading)))}]" if leading else ""


def _word(value: np.generic) -> str:
    if isinstance(value, np.floating):
        whole = float(value).is_integer() and abs(float(value)) < 1e10
        return f"{float(value):.0f}" if whole else f"{float(value):.6g}"
    return str(value).lower()


def _statistics(array: Array) -> str:
    """What the cells left out could hide."""
    if array.dtype == bool:
        return f"{np.count_nonzero(array):,} true"
    nans = np.count_nonzero(np.isnan(array))
    known = array[~np.isnan(array)] if nans else array
    parts = [counted(int(nans), "NaN")] if nans else []
    if known.size:
        with np.errstate(all="ignore"):
            mean = known.mean(dtype=np.float64)
        parts.insert(0, f"min {_word(known.min())}, mean {_word(mean)}, max {_word(known.max())}")
    return ", ".join(parts)
