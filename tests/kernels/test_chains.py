"""Row chains of both kinds, which a device takes whatever they cost here."""

import numpy as np
import pytest

import tpx
from tests.kernels.nvidia_lanes import with_nvidia_lanes
from tests.oracle import assert_matches_float64, random_inputs
from tpx import cache
from tpx.compiler import chains
from tpx.devices import VulkanDevice

NETWORKS = {
    "field": ("sin(sin(sin(x[:, :3] @ a[:3]) @ b / 8) @ b / 8) @ b[:, :1]", 64, 64),
    "classifier": ("softmax(layer_norm(relu(x @ a + b[0])) @ b[:, :10] / 8)", 22, 50),
    "residual": ("(lambda h: [h, h + gelu(h @ b.T / 5), argmax(h, axis=1)])(tanh(x @ a / 7))", 52, 20),
}


@pytest.fixture(params=["chain", "lane_chain", "lane_chain on matrix units"])
def chained(request, vulkan, monkeypatch):
    """Runs a program with that kind of chain for free, and checks that it has one."""
    if not vulkan.target.subgroup:
        pytest.skip("chains need subgroups")
    kind, load = request.param.split()[0], cache.load
    wanted = kind == "lane_chain"
    if "matrix" in request.param:
        vulkan = with_nvidia_lanes(request.getfixturevalue("matrix_device"), monkeypatch)
    monkeypatch.setattr(
        chains._Chainer, "_saving", lambda _, task, shape: 3e-6 if shape.in_registers == wanted else -1
    )
    monkeypatch.setattr(cache, "load", lambda kind, key: None if kind == "plan" else load(kind, key))
    device = VulkanDevice(vulkan.adapter, vulkan.target._replace(software=False, cores=4))

    def check(text, inputs, **options):
        with tpx.loads(text, device=device, precision=options.get("precision", "f32")).compile(inputs) as run:
            assert kind in {kernel.kind for kernel in run.executor.plan.kernels}
        assert_matches_float64(text, device, inputs, **options)

    return check


def program(outputs):
    return f"x: f32[...]\na: f32[...]\nb: f32[...]\noutput({outputs})"


@pytest.mark.parametrize("name", NETWORKS)
def test_matches_float64(name, chained):
    outputs, features, width = NETWORKS[name]
    chained(program(outputs), random_inputs(x=(1003, features), a=(features, width), b=(width, width)))


def test_rows_that_f16_cannot_hold(chained):
    inputs = random_inputs(x=(512, 64), a=(64, 48), b=(48, 48))
    inputs["x"][[3, 100, 200], [5, 6, 7]] = np.inf, np.nan, 1e-30
    inputs["x"][300] *= 1e-12
    chained(program("(lambda y: y / max(abs(y), axis=1, keepdims=True))(abs(x @ a) @ abs(b))"), inputs)


def test_sixteen_bits(chained, request):
    if request.node.callspec.id == "chain":
        pytest.skip("shared memory holds 32-bit elements only")
    inputs = random_inputs(x=(1003, 64), a=(64, 64), b=(64, 64))
    chained(program(NETWORKS["field"][0]), inputs, tolerance=5e-3, precision="f16")
