"""The manual's pages on the language are current. To rewrite instructions.md, run this module."""

import re
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import tpx
from tpx.lang.catalog import instructions

DOCS = Path(__file__).parents[2] / "docs"
HEADING = """# Instructions

`tpx ops NAME` shows one of these. Arguments after `*` are given by keyword. Elementwise instructions
broadcast as in NumPy. In convolution and pooling, a size is one number or one for each axis, and the batch
axis is optional. [language.md](language.md) has the rules for types, indexing, loops and gradients.

<!-- Written by `python -m tests.lang.test_manual`, from the docstrings in tpx/lang/. -->
"""


def instruction_page():
    lines = [HEADING]
    for group, entries in groupby(instructions(), key=lambda entry: entry.group):
        lines += [f"## {group.capitalize()}", "", "| instruction | meaning |", "| --- | --- |"]
        for entry in entries:
            meaning = entry.doc.replace("|", r"\|")
            lines.append(f"| `{entry.signature}` | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def test_the_instruction_page_is_current():
    assert all(entry.doc for entry in instructions())
    assert (DOCS / "instructions.md").read_text(encoding="utf-8") == instruction_page()


@pytest.mark.parametrize("page", ["language.md", "neuralcore.md"])
def test_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    outputs = [x for text in examples for x in tpx.loads(text, device="cpu")().values()]
    assert outputs and all(np.isfinite(x).all() for x in outputs)


if __name__ == "__main__":
    (DOCS / "instructions.md").write_text(instruction_page(), encoding="utf-8")
