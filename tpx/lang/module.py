"""A parsed program: its declarations and the files that it imports. Quick to import, for warm starts."""

import ast
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tpx.dtypes import DType, Shape
from tpx.errors import DataError, ProgramError, Span
from tpx.lang import limits
from tpx.lang.source import Source
from tpx.lang.spelling import nearest

PARAMETER_TYPES = ("int", "float", "bool", "str")
UNNAMED = "<program>"


class Given(NamedTuple):
    """What the front end needs to know of an input's data. The shape () fills any declared shape."""

    shape: Shape
    dtype: DType
    loose: bool = False  # a text table: one row or column also fits a vector, and one cell a scalar


class Declaration(NamedTuple):
    name: str
    kind: str  # tensor, parameter or weights
    type: str  # an element type, a parameter's type, or "weights"
    text: str
    has_default: bool
    span: Span


@dataclass(frozen=True, eq=False)
class Module:
    source: Source
    docstring: str
    digest: str  # of the text, the file's name and everything imported
    declarations: dict[str, Declaration]
    imports: dict[str, "Module"]
    # By their identifiers in the text, for a program translated from a format that allows any name.
    input_names: dict[str, str] = field(default_factory=dict)
    output_names: dict[str, str] = field(default_factory=dict)

    def given_as(self, identifier: str) -> str:
        return self.input_names.get(identifier, identifier)

    def settled(self, tensors: Mapping[str, Any]) -> tuple["Module", dict[str, Any], dict[str, Any]]:
        """The program to compile for these tensors, those of them that it takes, and those that it brings."""
        return self, dict(tensors), {}


def parse(text: str, path: Path | None = None) -> Module:
    """Without a path, imports are looked for in the current folder."""
    return _Loader().parse(text, path)


def read(path: Path | str) -> Module:
    return parse(_text_of(Path(path)), Path(path))


def _text_of(path: Path) -> str:
    try:
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    try:
        return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8")
    except UnicodeDecodeError as error:
        span = Span(str(path), data.count(b"\n", 0, error.start) + 1, 1, "")
        raise ProgramError("this is not UTF-8 text", span, "save the program as UTF-8") from None


class _Loader:
    """Reads each file once. All of them lie in one folder, so a name identifies a file."""

    def __init__(self) -> None:
        self._loaded: dict[str, Module] = {}
        self._open: list[str] = []

    def parse(self, text: str, path: Path | None) -> Module:
        source = Source(text, str(path) if path else UNNAMED)
        self._open.append(path.name if path else UNNAMED)
        imports = {}
        for node in ast.walk(source.tree) if "import" in text else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = _imported_name(node, source.span(node))
                imports[name] = self._load(
                    (path.parent if path else Path()) / f"{name}.tp", source.span(node)
                )
        self._open.pop()
        parts = (source.file, source.text, *(module.digest for module in imports.values()))
        digest = hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()
        return Module(source, ast.get_docstring(source.tree) or "", digest, _declarations(source), imports)

    def _load(self, path: Path, span: Span) -> Module:
        if path.name in self._open:
            raise ProgramError(f"circular import: {' imports '.join([*self._open, path.name])}", span)
        if len(self._open) > limits.NESTING:
            raise ProgramError(f"this passes the limit of {limits.NESTING} nested imports", span)
        if path.name not in self._loaded:
            try:
                text = _text_of(path)
            except DataError as error:
                hint = nearest(path.stem, (other.stem for other in path.parent.glob("*.tp")))
                raise ProgramError(error.message, span, hint or "only .tp files can be imported") from None
            self._loaded[path.name] = self.parse(text, path)
        return self._loaded[path.name]


def _imported_name(node: ast.Import | ast.ImportFrom, span: Span) -> str:
    if isinstance(node, ast.Import) or node.level or not node.module or "." in node.module:
        raise ProgramError(
            "a program can import only names from a .tp file beside it",
            span,
            "write `from other import name` for other.tp; instructions need no import",
        )
    return node.module


def _declarations(source: Source) -> dict[str, Declaration]:
    found: dict[str, Declaration] = {}
    for node in source.tree.body:
        if not isinstance(node, ast.AnnAssign):
            continue
        span = source.span(node)
        if not isinstance(node.target, ast.Name):
            raise ProgramError("only a plain name can be declared", span)
        name = node.target.id
        if name in found:
            raise ProgramError(f"{name} is already declared on line {found[name].span.line}", span)
        kind, type_name = _classify(node.annotation, source.span(node.annotation))
        found[name] = Declaration(name, kind, type_name, source.segment(node), node.value is not None, span)
    return found


def _classify(annotation: ast.expr, span: Span) -> tuple[str, str]:
    base = annotation.value if isinstance(annotation, ast.Subscript) else annotation
    name = base.id if isinstance(base, ast.Name) else ""
    if base is annotation and name in PARAMETER_TYPES:
        return "parameter", name
    if base is annotation and name == "weights":
        return "weights", name
    if name in DType.__members__:
        return "tensor", name
    known = [*DType.__members__, *(() if base is not annotation else (*PARAMETER_TYPES, "weights"))]
    hint = nearest(name, known) or f"the types are {', '.join(dict.fromkeys(known))}"
    raise ProgramError(f"{name or 'this'} is not a type that can be declared here", span, hint)
