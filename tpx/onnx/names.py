"""Identifiers for a model's names, which may hold anything."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")  # a name, but not an attribute
LONGEST = 80


def is_identifier(name: str) -> bool:
    """Whether a program can use the name just as it is."""
    plain = name.isidentifier() and WORD.fullmatch(name) and unicodedata.normalize("NFKC", name) == name
    return bool(plain) and not keyword.iskeyword(name)


def spelt(name: str, fallback: str) -> str:
    """The name's letters and digits. Of a long path, the end says most."""
    if is_identifier(name):
        return name
    words = re.findall(r"[A-Za-z0-9]+", name)
    while len(words) > 1 and (len("_".join(words)) > LONGEST or words[0].isdigit()):
        del words[0]
    text = "_".join(words)[:LONGEST]
    return text if text[:1].isalpha() else f"{fallback}_{text}".rstrip("_")


def brief(name: str) -> str:
    """For an intermediate, whose whole path exporters spell out: `/encoder/Add_1_output_0` is `add`."""
    return name.rpartition("/")[2].removesuffix("_output_0").rstrip("_0123456789").lower()


class Names:
    """Hands out each identifier once."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*reserved, *keyword.kwlist}
        self._counts: dict[str, int] = {}

    def new(self, name: str, fallback: str) -> str:
        chosen = stem = spelt(name, fallback)
        while chosen in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            chosen = f"{stem}_{self._counts[stem]}"
        self._taken.add(chosen)
        return chosen

    def for_all(self, names: Iterable[str], fallback: str) -> dict[str, str]:
        """Those that are identifiers already choose first, so that they stay as they are."""
        names = list(dict.fromkeys(names))
        ordered = sorted(names, key=lambda name: not is_identifier(name) or name in self._taken)
        chosen = {name: self.new(name, fallback) for name in ordered}
        return {name: chosen[name] for name in names}
