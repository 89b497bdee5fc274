"""Random programs, fused and unfused on narrowed and widened devices, against bounded float64."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings

from tests.fuzz.checks import Way, check, finding
from tests.fuzz.programs import program, programs
from tpx.ir.primitive import PRIMITIVES
from tpx.kernels import glsl

# `finding` cuts a program down itself.
SEEDED = settings(derandomize=True, deadline=None, database=None, phases=[Phase.generate])


@pytest.fixture(scope="module")
def devices(vulkan, least, wide):
    return {"vulkan": vulkan, "least": least, "wide": wide}


@settings(SEEDED, max_examples=12)
@given(programs())
def test_every_way_stays_within_the_bounds(devices, text):
    report = finding(text, devices)
    assert not report, report


def test_most_programs_are_valid_and_most_outputs_are_judged():
    shares = [check(program(seed), Way("cpu"), {}) for seed in range(100)]
    assert np.mean([share or 0 for share in shares]) > 0.9


def test_a_slightly_wrong_function_is_found_and_the_program_cut_down(devices, monkeypatch):
    monkeypatch.setitem(PRIMITIVES["tanh"].glsl, "float", "tpx_tanh({0}) * 1.00001")
    report = finding(
        "a1: f32[9]\nv2 = tanh(a1)  # f32[9]\nv3 = -v2  # f32[9]\noutput(y4=v3)\noutput(y5=a1 * 2)", devices
    )
    assert "tanh" in report
    assert "y5" not in report


def test_an_element_that_no_thread_writes_is_found(devices, monkeypatch):
    shader = glsl.Shader
    monkeypatch.setattr(
        glsl, "Shader", lambda text, *rest: shader(text.replace("thread < 9", "thread < 8"), *rest)
    )
    with pytest.raises(AssertionError, match=r"y\[8\] is nan"):
        check("output(y=zeros(9))", Way("vulkan"), devices)
