"""Every instruction against values computed without tpx."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.instructions import numpy_cases, torch_cases
from tests.instructions.samples import arguments_of, assert_same, declared, inputs_of
from tests.instructions.store_torch_results import stored
from tpx.lang.catalog import instructions


@pytest.mark.parametrize("text", [*numpy_cases.CASES, *torch_cases.CASES])
def test_value(run, text, request):
    if "texture(" in text and request.node.callspec.params["run"] != "cpu":
        pytest.skip("a sampler has 8-bit weights; test_texture.py compares it with NumPy")
    if function := numpy_cases.CASES.get(text):
        with np.errstate(all="ignore"):
            expected = function(**arguments_of(function))
    else:
        expected = tuple(stored(text))
    inputs = inputs_of(text)
    assert_same(run(f"{declared(inputs)}output([{text}])", **inputs), expected)


def test_every_instruction_is_tested():
    """Those without a value to put in a table have tests of their own."""
    tests = Path(__file__).parents[1]
    tables = " ".join([*numpy_cases.CASES, *torch_cases.CASES])
    elsewhere = {
        "random": tests / "instructions/test_random.py",
        "program": tests / "lang/test_repeat.py",
        "compile time": tests / "lang/test_statements.py",
        "from_yuv": tests / "instructions/test_colours.py",
    }
    for entry in instructions():
        place = elsewhere.get(entry.name) or elsewhere.get(entry.group)
        assert re.search(rf"\b{entry.name}\(", tables + (place.read_text() if place else "")), entry.name
