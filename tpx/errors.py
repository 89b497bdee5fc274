"""What can go wrong, where it happened, and the exit status it earns."""

from typing import NamedTuple


class Span(NamedTuple):
    """A place in a program. Lines and columns count from 1; `text` is the whole line."""

    file: str
    line: int
    column: int
    text: str


class Error(Exception):
    """The base of everything tpx raises."""

    status = 1

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.message]
        if self.span:
            file, line, column, text = self.span
            indent = "".join(c if c == "\t" else " " for c in text[: column - 1])
            lines = [f"{file}:{line}:{column}: {self.message}", f"    {text}", f"    {indent}^"]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


class ProgramError(Error):
    """A fault in the program's text, or one that it meets while running."""


class DataError(Error):
    """An input that does not fit, or a file that cannot be read or written."""


class UsageError(Error):
    """A wrong option or argument."""

    status = 2


class DeviceError(Error):
    """The device is missing, failed, or is too small."""

    status = 3


class ImagePlacementError(DeviceError):
    """The driver's image does not fit the range that the plan keeps for it."""
