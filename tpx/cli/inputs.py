"""From the words of a command line to a program and the values of its names."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tpx.api import Program, read_program
from tpx.dtypes import Array, DType
from tpx.errors import DataError, UsageError
from tpx.formats import binary, files
from tpx.formats.literals import parse_literal
from tpx.lang.module import Declaration, Module, parse
from tpx.lang.spelling import nearest
from tpx.values import declaration_of, name_hint, require_declaration

if TYPE_CHECKING:
    from tpx.ir.graph import Graph

_KEY_IN_BUNDLE = re.compile(r"(.+?\.(?:npz|safetensors)):(.+)", re.IGNORECASE | re.DOTALL)
_YES_AND_NO = {"yes": "true", "on": "true", "no": "false", "off": "false"}


class Raw(NamedTuple):
    """Bare elements, whose shape the program has to tell."""

    array: Array


def read_module(arguments: Sequence[str] | None, text: str | None) -> tuple[Module, list[str]]:
    """The program, and the arguments that follow it."""
    words = list(arguments or ())
    if text is not None:
        return parse(text), words
    if not words or (
        "=" in words[0] and not words[0].lower().endswith((".tp", ".onnx")) and not os.path.exists(words[0])
    ):
        raise UsageError("no program is given", hint="name a .tp or .onnx file, or give its text with -e")
    return read_program(Path(words[0])), words[1:]


def assignments(words: Iterable[str], form: str = "NAME=VALUE") -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            hint = f"to bind its tensors, write -i {word}" if files.suffix_of(word) in files.BUNDLES else None
            raise UsageError(f"'{word}' is not of the form {form}", hint=hint)
        if name in pairs:
            raise UsageError(f"'{name}' is given twice")
        pairs[name] = value
    if list(pairs.values()).count(files.STANDARD_STREAM) > 1:
        raise UsageError("only one value can come from standard input")
    return pairs


def bind(
    program: Program, given: Mapping[str, str], bundles: Sequence[str] | None, raw: bool = False
) -> dict[str, Any]:
    """A later `-i` overrides an earlier one, and NAME=VALUE overrides both."""
    declarations = {name: require_declaration(name, program.declarations) for name in given}
    values: dict[str, Any] = {}
    for bundle in bundles or ():
        values |= _bind_bundle(program.declarations, bundle)
    for name, word in given.items():
        values |= _bind_word(name, declarations[name], word, raw)
    for name in program.declarations:
        if isinstance(elements := values.get(name), Raw):
            from tpx.cli.raw_shapes import shape_for

            others = {other: value for other, value in values.items() if not isinstance(value, Raw)}
            values[name] = elements.array.reshape(shape_for(program, name, elements.array.size, others))
    return values


def with_blanks(program: Program, given: Mapping[str, Any]) -> tuple[dict[str, Any], "Graph"]:
    """For commands that need only shapes: the values, with zeros for inputs not given, and their graph."""
    blanks = {name: 0 for name, d in program.declarations.items() if d.kind == "tensor" and not d.has_default}
    try:
        return {**blanks, **given}, program.graph({**blanks, **given})
    except DataError:
        return dict(given), program.graph(given)  # so that the error names the data that is missing


def _bind_word(name: str, declaration: Declaration, word: str, raw: bool = False) -> dict[str, Any]:
    if declaration.kind == "parameter":
        return {name: _parameter(declaration, word)}
    if declaration.kind == "tensor":
        return {name: read_value(name, word, DType[declaration.type], raw)}
    path, key = _split_key(word)
    if files.suffix_of(path) not in files.BUNDLES:
        return {name: read_value(name, word)}
    prefix = f"{key}." if key else ""
    tensors, names = files.read_bundle(path, lambda known: known == key or known.startswith(prefix))
    if not tensors:
        raise DataError(f"{word} binds nothing to '{name}'", hint=name_hint(key, names, "tensors in it"))
    return {name if n == key else f"{name}.{n.removeprefix(prefix)}": array for n, array in tensors.items()}


def _bind_bundle(declarations: Mapping[str, Declaration], word: str) -> dict[str, Any]:
    name, equals, path = word.partition("=")
    if equals and not os.path.exists(word):
        return _bind_word(name, require_declaration(name, declarations), path)
    tensors, names = files.read_bundle(word, lambda key: declaration_of(key, declarations) is not None)
    if tensors:
        return tensors
    weights = [name for name, declaration in declarations.items() if declaration.kind == "weights"]
    hint = name_hint("", names, "tensors in it")
    if weights and names:
        hint += f"; -i {weights[0]}={word} binds them all under '{weights[0]}'"
    raise DataError(f"{word} binds nothing: the program declares none of its tensors", hint=hint)


def _parameter(declaration: Declaration, word: str) -> Any:
    if declaration.type == "str":
        return word
    try:
        return parse_literal(_YES_AND_NO.get(word.lower(), word) if declaration.type == "bool" else word)
    except ValueError:
        return word  # the API says what the parameter takes


def read_value(name: str, word: str, dtype: DType | None = None, raw: bool = False) -> Any:
    """The tensor that a VALUE stands for. `dtype` is that of raw elements."""
    path, key = _split_key(word)
    try:
        return parse_literal(word)
    except ValueError as error:
        if word != files.STANDARD_STREAM and not os.path.lexists(path):
            raise _neither_literal_nor_file(name, word, str(error)) from None
    if files.suffix_of(path) in files.BUNDLES:
        return _pick(name, path, key)
    if files.suffix_of(path) not in ((files.RAW, "") if raw else (files.RAW,)):
        return files.read_tensor(path)
    if dtype is None:
        raise DataError(f"'{name}' has no declared type by which to read the raw elements of {path}")
    with files.reading(path) as stream:
        return Raw(binary.read_raw(stream, files.origin_of(path), dtype))


def _split_key(word: str) -> tuple[str, str]:
    match = None if os.path.exists(word) else _KEY_IN_BUNDLE.fullmatch(word)
    path, key = match.groups() if match else (word, "")
    return os.path.expanduser(path), key


def _pick(name: str, path: str, key: str) -> Array:
    tensors, names = files.read_bundle(path, (key or name).__eq__)
    if not tensors and not key and len(names) == 1:
        return _pick(name, path, names[0])
    if not tensors:
        hint = name_hint(key, names, "tensors in it") + ("" if key else f"; choose one with {path}:KEY")
        raise DataError(f"{path} has no tensor '{key or name}'", hint=hint)
    return tensors[key or name]


def _neither_literal_nor_file(name: str, word: str, cause: str) -> DataError:
    if word.lstrip().startswith("["):
        return DataError(f"the list for '{name}' cannot be read: {cause}", hint="write it as [[1,2],[3,4]]")
    path = _split_key(word)[0]
    if files.suffix_of(path) not in files.SINGLES + files.BUNDLES:
        hint = f"a list is written in brackets: '{name}=[{word}]'" if "," in word else None
        return DataError(f"cannot read '{name}': {cause}, and there is no such file", hint=hint)
    folder, file = os.path.split(path)
    beside = os.listdir(folder or ".") if os.access(os.path.join(folder, "."), os.R_OK) else []
    hint = nearest(file, beside)
    return DataError(f"cannot read {path}: No such file or directory", hint=hint)
