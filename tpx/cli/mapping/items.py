"""From patterns to the runs of a map: which files each reads, and where its result goes."""

import glob
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tpx.errors import DataError, UsageError
from tpx.formats import files
from tpx.formats.literals import parse_literal
from tpx.lang.module import Declaration
from tpx.values import require_declaration


class Item(NamedTuple):
    label: str
    sources: dict[str, str | None]  # by input; None where no file pairs with the others. Paths are absolute
    result: str


def suffix_for(kind: str) -> str:
    suffix, known = f".{kind.lower().lstrip('.')}", files.BUNDLES + files.SINGLES
    if suffix not in known:
        raise UsageError(
            f"there is no format '{kind}'", hint=f"the formats are {', '.join(s[1:] for s in known)}"
        )
    return suffix


def _is_pattern(word: str) -> bool:
    if os.path.lexists(path := os.path.expanduser(word)) and not os.path.isdir(path):
        return False
    try:
        parse_literal(word)
    except ValueError:
        return os.path.isdir(path) or (glob.has_magic(word) and not word.lstrip().startswith("[["))
    return False


def patterns_among(given: Mapping[str, str], declarations: Mapping[str, Declaration]) -> dict[str, str]:
    tensors = {n: word for n, word in given.items() if require_declaration(n, declarations).kind == "tensor"}
    if patterns := {name: word for name, word in tensors.items() if _is_pattern(word)}:
        return patterns
    raise UsageError(
        "no input names many files", hint="give a pattern in quotes, x='shards/*.npy', or a folder"
    )


def require_inputs(declarations: Mapping[str, Declaration], given: Iterable[str]) -> None:
    """Once, and not for every file. A parameter may yet take its value from the data."""
    covered = {part for name in given for part in (name, name.partition(".")[0])}
    for name, declaration in declarations.items():
        if name not in covered and not declaration.has_default and declaration.kind != "parameter":
            how = f"{name}=VALUE" if declaration.kind == "tensor" else "-i FILE"
            raise DataError(f"the input {name} is missing", declaration.span, f"give it with {how}")


def _matches(pattern: str, folder: str) -> dict[str, Path]:
    """The files by their paths from the pattern's fixed part on, without a suffix if that is enough."""
    root = Path(os.path.expanduser(pattern))
    if root.is_dir():
        with files.explaining(f"read {root}"):
            names = [
                name for name in os.listdir(root) if files.suffix_of(name) in files.SINGLES + files.BUNDLES
            ]
        names = [name for name in names if not name.startswith(".")]
    else:
        fixed = list(itertools.takewhile(lambda part: not glob.has_magic(part), root.parts))
        root, rest = Path(*fixed), Path(*root.parts[len(fixed) :])
        if ".." in rest.parts:
            raise UsageError(f"'{pattern}' goes up a folder after a wildcard")
        names = glob.glob(os.fspath(rest), root_dir=root, recursive=True)
    results = Path(folder).resolve()
    among_results = root.resolve().is_relative_to(results)
    names = sorted(
        name
        for name in set(names)
        if not (root / name).is_dir()
        and (among_results or not (root / name).parent.resolve().is_relative_to(results))
    )
    if not names:
        raise DataError(f"no file matches '{pattern}'")
    stems = {name: os.path.splitext(name)[0] for name in names}
    uses = Counter([*stems.values(), *(name for name in names if name != stems[name])])
    return {stems[name] if uses[stems[name]] == 1 else name: root / name for name in names}


def find(patterns: Mapping[str, str], folder: str, suffix: str) -> list[Item]:
    """Files of several patterns go together where their names agree."""
    folder = os.path.expanduser(folder)
    matches = {name: _matches(pattern, folder) for name, pattern in patterns.items()}
    inputs = {os.path.realpath(path) for paths in matches.values() for path in paths.values()}
    items = []
    for key in dict.fromkeys(itertools.chain(*matches.values())):
        paths = {name: paths.get(key) for name, paths in matches.items()}
        result = os.fspath(Path(folder, key + suffix).absolute())
        if os.path.realpath(result) in inputs:
            raise UsageError(
                f"a result would replace the input {result}", hint="choose another folder with -o"
            )
        sources = {name: os.fspath(path.absolute()) if path else None for name, path in paths.items()}
        items.append(Item(os.fspath(next(filter(None, paths.values()))), sources, result))
    return items
