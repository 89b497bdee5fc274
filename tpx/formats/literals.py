"""The numbers and lists that people type."""

import json
import math
import re
from typing import Any

TRUTHS = {"true": True, "false": False}


def parse_literal(text: str) -> Any:
    """A number, true or false, or nested lists of them. Anything else is a ValueError."""
    text = text.strip()
    if not text.startswith("["):
        return _scalar(text)
    plain = re.sub(r"[^\s\[\],]+", lambda word: json.dumps(_scalar(word[0])), text)
    try:
        return json.loads(re.sub(r",\s*\]", "]", plain))
    except (json.JSONDecodeError, RecursionError):
        raise ValueError("its brackets or commas are out of place") from None


def _scalar(word: str) -> bool | int | float:
    if word.lower() in TRUTHS:
        return TRUTHS[word.lower()]
    for read in (int, lambda digits: int(digits, 0), float):
        try:
            number: int | float = read(word)
        except ValueError:
            continue
        if isinstance(number, float) and math.isinf(number) and "inf" not in word.lower():
            raise ValueError(f"{word} is too large")
        return number
    raise ValueError(f"'{word}' is not a number")
