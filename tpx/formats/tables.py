"""Tables of numbers as people and spreadsheets save them.

The first line of nothing but numbers fixes the delimiter and the width. What stands above it is a title or
a header, unless it could be a damaged row. Whatever could be read in two ways is refused.
"""

from __future__ import annotations

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tpx.dtypes import Array
from tpx.errors import DataError, Span
from tpx.formats.literals import TRUTHS
from tpx.formats.text import HEADING

MOST_HEADER_LINES = 1000
BLOCK_CHARACTERS = 1 << 16
BLANKS = " "  # as a delimiter: any run of spaces and tabs

_MISSING_IN_ONE_COLUMN = '""'
_TITLE = re.compile(r"(?!None|Null|About)[A-Z][a-z]{2}")  # "Table 1" is no row of two values
_POINT_NUMBER = re.compile(
    r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan)", re.IGNORECASE
)
_COMMA_NUMBER = re.compile(r"[+-]?[0-9]+,[0-9]+(?:e[+-]?[0-9]+)?", re.IGNORECASE)
_STRAY_COMMA = re.compile(r",(?:(?<![0-9],)|(?![0-9]))")
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_GROUPED = re.compile(r"[+-]?[0-9]{1,3}(?:[,.'’\s\ufffd][0-9]{2,3})+(?:[,.][0-9]+)?")
# A spreadsheet's #N/A or #DIV/0! is a value, not a comment: dropping its row would go unnoticed.
_SHEET_ERROR = r"#(?:N/A|NV\b|NAME\?|[A-Z/0]{3,8}!)"
_COMMENT = re.compile(rf"(?!{_SHEET_ERROR})#.*")
_MEANT_AS_VALUE = re.compile(  # $5, 1.2.3, 12 kg, about 7, N/A
    r"(?i:(?:about|approx|ca|circa)\b)?\W*\d[\W\d]*(?: \w{1,3})?|[+-]?\d*\.\d+\w{1,3}"
    rf"|(?i:n/?a|null|none|[-?])|{_SHEET_ERROR}"
)


class Line(NamedTuple):
    number: int
    text: str

    def cells(self, delimiter: str) -> list[str]:
        """Without a comment, quotes, padding and empty cells at the end."""
        text = _COMMENT.sub("", self.text).replace("−", "-")
        if delimiter == BLANKS:
            text = text.replace("\t", " ")
        if '"' in text or delimiter == BLANKS:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        else:
            cells = text.split(delimiter)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def delimiters(self) -> list[str]:
        """Those it could have, likeliest first."""
        text = _COMMENT.sub("", self.text).strip()
        present = [delimiter for delimiter in ";\t,|" if delimiter in text]
        return present if re.search(r"\t *\t", text) else [*present, BLANKS]


def read_table(stream: io.BufferedReader, origin: str) -> tuple[Array, bool]:
    """The rows, and whether their shape is exact, as it is under a heading that tpx wrote."""
    text = _decoded(stream).read()
    headings = list(HEADING.finditer(text)) if "#" in text else []
    if len(headings) > 1:
        raise DataError(f"{origin} holds several tensors", hint="pass one on with -o NAME=-")
    reader = _Reader(origin)
    numbered = _filled(_lines(text))
    if headings:
        shape = tuple(map(int, headings[0][1].split(","))) if headings[0][1] else ()
        if 0 in shape and not any(_filled(_lines(text))):
            return np.zeros(shape), True
    first = reader.find_first_row(numbered)
    if first is None:
        raise DataError(f"{origin} holds no numbers")
    table = reader.read_quickly(text.split("\n", first.number - 1)[-1])
    if table is None:
        table = np.array([reader.row(first), *map(reader.row, numbered)])
        reader.require_clear_commas()
    if headings and math.prod(shape) == table.size:
        return table.reshape(shape), True
    return table, False


def table_rows(stream: io.BufferedReader, origin: str) -> Iterator[Array]:
    """Each row as soon as its line has arrived."""
    reader = _Reader(origin)
    lines = _filled(line.rstrip("\n") for line in _decoded(stream))
    line = reader.find_first_row(lines)
    while line:
        row = reader.row(line)
        reader.require_clear_commas()
        yield np.array([row])
        line = next(lines, None)


class _Text(io.TextIOWrapper):
    def close(self) -> None:
        """The bytes beneath, perhaps standard input, stay their owner's to close."""


def _decoded(stream: io.BufferedReader) -> io.TextIOWrapper:
    return _Text(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace")


def _lines(text: str) -> Iterator[str]:
    """Split a block at a time: a list of a million lines costs half as much as parsing them."""

    def blocks() -> Iterator[list[str]]:
        start = 0
        while (end := text.find("\n", start + BLOCK_CHARACTERS)) >= 0:
            yield text[start:end].split("\n")
            start = end + 1
        yield text[start:].split("\n")

    return itertools.chain.from_iterable(blocks())


def _filled(lines: Iterable[str]) -> Iterator[Line]:
    """Without comments and empty rows, which a spreadsheet writes as delimiters alone."""
    for number, text in enumerate(lines, 1):
        content = _COMMENT.sub("", text).strip()
        is_blank = not content.strip(' \t,;|"`\x1a\xa0') and content != _MISSING_IN_ONE_COLUMN
        if not is_blank and not content.startswith('"# '):
            yield Line(number, text)


def _is_number(cell: str) -> bool:
    return bool(_POINT_NUMBER.fullmatch(cell) or _COMMA_NUMBER.fullmatch(cell)) or cell.lower() in TRUTHS


def _is_value(cell: str) -> bool:
    return _is_number(cell) or (len(cell) < 64 and bool(_MEANT_AS_VALUE.fullmatch(cell)))


class _Reader:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.delimiter = BLANKS
        self.margin = 0  # empty columns on the left
        self.width = 0
        self.first = Line(0, "")
        self.marks: dict[str, tuple[Line, str]] = {}  # where a decimal point and a decimal comma were met
        self.commas_are_decimal = False

    def find_first_row(self, lines: Iterator[Line]) -> Line | None:
        above: list[Line] = []
        for line in lines:
            for delimiter in line.delimiters():
                cells = self._split(line, delimiter)
                margin = next((i for i, cell in enumerate(cells) if cell), 0)
                if cells and all(map(_is_number, cells[margin:])):
                    self.first, self.delimiter = line, delimiter
                    self.margin, self.width = margin, len(cells) - margin
                    self.commas_are_decimal = delimiter == ";"
                    self._check_header(above)
                    return line
            above.append(line)
            if len(above) > MOST_HEADER_LINES:
                break
        for line in above[1:] + above[:1]:
            cells = self._split(line, line.delimiters()[0])
            if any(map(_is_value, cells)):
                raise self._not_a_number(line, cells)
        if above:
            raise self._error(above[-1], "", "the table has no row of numbers")
        return None

    def _check_header(self, above: list[Line]) -> None:
        """Refuses a line above the first row that could itself be a row, with a fault in it."""
        for line in reversed(above):
            cells = self._split(line, self.delimiter)[self.margin :]
            if self.delimiter == BLANKS and _TITLE.match(line.text):
                continue
            if self.width == 1 and not self.margin:
                cells = [" ".join(cells)]
                damaged = _is_value(cells[0]) or line.text == _MISSING_IN_ONE_COLUMN
            elif len(cells) != self.width:
                cells = self._split(line, line.delimiters()[0])
                damaged = 2 * sum(map(_is_number, cells)) > len(cells)
            elif any(map(_is_value, cells)):
                damaged = True
            elif not cells[0] and self.first.cells(self.delimiter)[self.margin] in ("0", "1"):
                hint = "save the table without row numbers (index=False), or name that column"
                raise self._error(line, "", "the first column has no name and seems to number the rows", hint)
            else:
                return  # the header; above it are titles
            if damaged:
                raise self._not_a_number(line, cells, "if this line is a title or a header, put # before it")

    def read_quickly(self, body: str) -> Array | None:
        """All rows at NumPy's speed, or None where each line needs a look."""
        if "#" in body and re.search(_SHEET_ERROR, body):
            return None
        if '"' in body and any(line.count('"') % 2 for line in _lines(body)):
            return None
        plain = body
        if self.delimiter != "," and "," in body:
            self.row(self.first)
            if "." in body or not self.commas_are_decimal or _STRAY_COMMA.search(body):
                return None
            plain = plain.replace(",", ".")
        if self.first.text.endswith(self.delimiter):
            plain = plain.replace(f"{self.delimiter}\n", "\n").removesuffix(self.delimiter)
        try:
            table = np.loadtxt(
                _lines(plain),
                delimiter=None if self.delimiter == BLANKS else self.delimiter,
                quotechar='"',
                ndmin=2,
            )
        except ValueError:
            return None
        return None if np.isinf(table).any() and re.search(r"[eE]\+?[0-9]{3}", body) else table

    def row(self, line: Line) -> list[float]:
        cells = self._split(line, self.delimiter)
        if not any(cells[: self.margin]):
            cells = cells[self.margin :]
        if line.text.count(self.delimiter) + 1 == self.margin + self.width:
            cells += [""] * (self.width - len(cells))
        if not all(map(_is_number, cells)):
            raise self._not_a_number(line, cells)
        if len(cells) != self.width:
            count = f"{len(cells)} value{'s' * (len(cells) != 1)}"
            hint = None
            if {len(cells), self.width} == {1, 2} and "," in line.text + self.first.text:
                hint = "if the commas are decimal commas, write points"
            raise self._error(line, "", f"has {count}, but line {self.first.number} has {self.width}", hint)
        return [self._number(line, cell) for cell in cells]

    def _number(self, line: Line, cell: str) -> float:
        mark = "," if "," in cell else "." if "." in cell else None
        if mark and mark not in self.marks:
            self.marks[mark] = line, cell
            if len(self.marks) == 2:
                other_line, other = next(iter(self.marks.values()))
                cause = f"'{cell}' and '{other}' on line {other_line.number} use different decimal marks"
                raise self._error(line, cell, cause, "save the table without thousands separators")
        if mark == "," and not self.commas_are_decimal:
            self.commas_are_decimal = not _COULD_BE_THOUSANDS.fullmatch(cell)
        number = float(TRUTHS.get(cell.lower(), cell.replace(",", ".")))
        if math.isinf(number) and cell[-1].isdigit():
            raise self._error(line, cell, f"{cell[:40]} is too large")
        return number

    def require_clear_commas(self) -> None:
        if "," in self.marks and not self.commas_are_decimal:
            line, cell = self.marks[","]
            cause = f"the comma in '{cell}' could mark decimals or thousands"
            raise self._error(line, cell, cause, "write decimal points, and no thousands separators")

    def _split(self, line: Line, delimiter: str) -> list[str]:
        try:
            return line.cells(delimiter)
        except csv.Error as error:
            raise self._error(line, "", f"is not a row of a table: {error}") from None

    def _not_a_number(self, line: Line, cells: list[str], hint: str | None = None) -> DataError:
        column, cell = next(((i, c) for i, c in enumerate(cells, 1) if not _is_number(c)), (1, line.text))
        if not cell:
            return self._error(line, "", f"column {column} is empty", hint or "write nan for a missing value")
        if _GROUPED.fullmatch(cell):
            hint = "save the table without thousands separators"
        cause = f"'{cell[:40]}' in column {column} is not a number"
        return self._error(line, cell, cause, hint or "keep only numbers; # makes a line a comment")

    def _error(self, line: Line, cell: str, cause: str, hint: str | None = None) -> DataError:
        column = max(line.text.find(cell), 0)
        shown = "".join(c if c.isprintable() else " " for c in line.text[:200])
        span = Span(self.origin, line.number, min(column, len(shown)) + 1, shown)
        joint = " " if cause.startswith(("has ", "is ")) else ": "
        return DataError(f"line {line.number}{joint}{cause}", span, hint)
