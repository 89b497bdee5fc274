"""Random programs, fused and unfused on narrowed and widened devices, against bounded float64."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import tpx
from tests.fuzz.checks import Way, check, compare, expected, finding
from tests.fuzz.programs import data_for, program, programs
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
    ways = [Way("cpu"), Way("cpu", precision="f16-math")]
    shares = [[check(text, way, {}) or 0 for way in ways] for text in map(program, range(100))]
    assert (np.mean(shares, axis=0) > [0.9, 0.8]).all()


@pytest.mark.parametrize(("precision", "bits"), [("f16", 11), ("f16-math", 11), ("bf16", 8)])
def test_the_bound_of_a_precision_admits_its_rounding_and_little_more(precision, bits):
    text = "a1: f32[40, 40]\noutput(y=(abs(a1) / 3) @ abs(a1))"
    x, wanted = np.abs(data_for(text)["a1"]).astype(float), expected(text, False, precision)

    def result(bits):
        fraction, exponent = np.frexp(x / 3)
        return {"y": np.ldexp(np.round(fraction * 2**bits), exponent - bits) @ x}

    compare(result(bits), wanted)
    with pytest.raises(AssertionError):
        compare(result(bits - 7), wanted)


def test_a_texture_that_is_a_tenth_of_a_pixel_off_is_found():
    text = "a1: f32[2, 5, 5]\na2: f32[30, 2]\noutput(y=texture(a1, a2 / 8 + 0.5))"
    shifted = tpx.loads(text.replace("0.5", "0.52"), device="cpu")(data_for(text))
    with pytest.raises(AssertionError):
        compare(shifted, expected(text, False, "f32"))


def test_a_slightly_wrong_function_is_found_and_the_program_cut_down(devices, monkeypatch):
    monkeypatch.setitem(PRIMITIVES["tanh"].glsl, "float", "tpx_tanh({0}) * 1.00001")
    report = finding(
        "a1: f32[9]\nv2 = tanh(a1)  # f32[9]\nv3 = -v2  # f32[9]\noutput(y4=v3)\noutput(y5=a1 * 2)", devices
    )
    assert "tanh" in report
    assert "y5" not in report


@pytest.mark.parametrize(
    ("threads", "report"), [(8, r"y\[8\] is nan"), (13, "written outside every tensor")], ids=["few", "many"]
)
def test_too_few_or_too_many_stores_are_found(threads, report, devices, monkeypatch):
    if threads > 9 and not devices["wide"].target.device_address:
        pytest.skip("a driver may drop a store beyond a binding")
    shader = glsl.Shader
    monkeypatch.setattr(
        glsl, "Shader", lambda text, *rest: shader(text.replace("thread < 9", f"thread < {threads}"), *rest)
    )
    with pytest.raises(AssertionError, match=report):
        check("output(y=zeros(9))", Way("wide"), devices)
