"""Program text, its syntax tree, and places in it."""

import ast
import re
import warnings
from functools import cached_property
from typing import Any

from tpx.errors import ProgramError, Span
from tpx.lang import limits

_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp)
_TOO_MANY_OPERATORS = f"this expression passes the limit of {limits.OPERATORS:,} operators"
_TOO_DEEP = f"this passes the limit of {limits.NESTING} nested calls or brackets"
_STRING_OR_COMMENT = re.compile(r"""#.*|"[^"\n]*"|'[^'\n]*'""")
_SPLIT = "split it over several assignments"


class Source:
    def __init__(self, text: str, file: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.file = file
        self._spans: dict[ast.AST, Span] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.text, self.file)  # a tree can be too deep to pickle

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def tree(self) -> ast.Module:
        if "\0" in self.text:
            line = self.text.count("\n", 0, self.text.index("\0")) + 1
            raise ProgramError("this is not text: it holds a zero byte", Span(self.file, line, 1, ""))
        if self.text.count(",") >= limits.ITEMS:
            self._check_lists()
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text)
        except SyntaxError as error:
            message = _TOO_DEEP if "too many nested" in error.msg else error.msg
            if "integer string conversion" in message:
                message = f"this integer passes the limit of {limits.INTEGER_BITS:,} bits"
            raise ProgramError(message, self.at(error.lineno or 1, error.offset or 1)) from None
        except (RecursionError, MemoryError):
            message = f"{_TOO_MANY_OPERATORS} or of {limits.NESTING} nested brackets"
            raise ProgramError(message, self.at(self._busiest_line(), 1), _SPLIT) from None
        except ValueError as error:
            raise ProgramError(f"{self.file} is not valid text: {error}") from None
        self._check_sizes(tree)
        return tree

    def at(self, line: int, column: int) -> Span:
        line = min(max(line, 1), len(self.lines))
        return Span(self.file, line, max(column, 1), self.lines[line - 1])

    def span(self, node: ast.AST) -> Span:
        if node not in self._spans:
            self._spans[node] = self._locate(node)
        return self._spans[node]

    def _locate(self, node: ast.AST) -> Span:
        line, offset = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
        text = self.at(line, 1).text
        column = offset if text.isascii() else len(text.encode()[:offset].decode(errors="ignore"))
        return Span(self.file, line, column + 1, text)

    def segment(self, node: ast.stmt) -> str:
        """A statement as written, on one line."""
        lines = [line.encode() for line in self.lines[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        return " ".join(line.decode().strip() for line in lines)

    def _busiest_line(self) -> int:
        """Where the statement with the most operators starts: the parser does not say where it gave up."""
        counts: dict[int, int] = {}
        depth, start = 0, 1
        for number, line in enumerate(self.lines, 1):
            code = line.partition("#")[0].strip()
            signs = sum(map(code.count, (*"+-*/%&|^~@.([:", "not ", "if ")))
            counts[start] = counts.get(start, 0) + signs
            depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
            if depth <= 0 and not code.endswith("\\"):
                depth, start = 0, number + 1
        return max(counts, key=counts.__getitem__)

    def _check_lists(self) -> None:
        """Count items in the text, since parsing a million of them takes seconds and most of a gigabyte."""
        code = _STRING_OR_COMMENT.sub("", self.text)
        commas, openings, start = [0], [0], 0
        for bracket in re.finditer(r"(,\s*)?[])}]|[([{]", code):
            commas[-1] += code.count(",", start, bracket.start())
            start = bracket.end()
            if len(commas) > 1 and commas[-1] >= limits.ITEMS:
                span = self.at(code.count("\n", 0, openings[-1]) + 1, 1)
                raise ProgramError(f"this list passes the limit of {limits.ITEMS:,} items", span)
            if bracket[0] in "([{":
                commas.append(0)
                openings.append(start)
            elif len(commas) > 1:
                del commas[-1], openings[-1]

    def _check_sizes(self, tree: ast.Module) -> None:
        # Each item of a list is an expression of its own, so a table of negative numbers passes.
        stack: list[tuple[ast.AST, list[int]]] = [(tree, [0])]
        while stack:
            node, operators = stack.pop()
            if isinstance(node, _OPERATIONS):
                operators[0] += len(node.values) - 1 if isinstance(node, ast.BoolOp) else 1
                if operators[0] > limits.OPERATORS:
                    raise ProgramError(_TOO_MANY_OPERATORS, self.span(node), _SPLIT)
            shared = isinstance(node, _OPERATIONS)
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.Constant | ast.Name):
                    stack.append((child, operators if shared else [0]))
