"""Runs the tests of matrix units on the driver that TPX_TEST_MATRIX_ICD names, if the usual one has none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FILES = [Path(__file__).with_name(f"test_{name}.py") for name in ("matrix_units", "attention", "chains")]


def test_matrix_units(vulkan, pytestconfig):
    """In a process of its own, as it needs newer libraries, and without Debian's layers, which are older."""
    if vulkan.target.matrix or "TPX_TEST_MATRIX_ICD" not in os.environ:
        pytest.skip("no second driver is named or needed")
    environment = os.environ | {"TPX_TEST_NO_LAYERS": "1"}
    environment["VK_DRIVER_FILES"] = environment.pop("TPX_TEST_MATRIX_ICD")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *FILES]
    command += ["-m", pytestconfig.option.markexpr, "-k", "matrix or attention"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout
