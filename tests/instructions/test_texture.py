"""`texture` through a real image and sampler, against its plain definition on NumPy."""

import numpy as np
import pytest

import tpx
from tests.guarded import Guarded
from tpx.cli import app
from tpx.compiler import lower_textures
from tpx.compiler.verify import problems
from tpx.devices import VulkanDevice
from tpx.plan import Level, from_bytes, to_bytes, walk

GENERATOR = np.random.default_rng(0)
DATA = {"x": GENERATOR.random((3, 9, 13), np.float32), "uv": GENERATOR.uniform(-0.2, 1.2, (9, 13, 2))}
DATA["uv"] = DATA["uv"].astype(np.float32)
DECLARED = "x: f32[c, h, w]\nuv: f32[..., 2]\n"
LOOKUP = DECLARED + "output(y=texture(x, uv))"
WEIGHT_ERROR = 2 / 256  # two 8-bit weights, between values from 0 to 1

# With the lookups that a value passes through, and the images that one run fills.
PROGRAMS = {
    "alone": ("output(texture(x, uv))", 1, 1),
    "fused at both ends": ("output(1 - texture(flip(x) ** 2, uv[::-1] * 0.9).T)", 1, 1),
    "bytes and halves": ("output(texture(u8(x * 255), uv) / 255, texture(f16(x), uv))", 1, 2),
    "in a reduction and a product": (
        "y = texture(x, uv)\noutput(mean(y, axis=(1, 2)), texture(x, uv)[0] @ full((13, 8), 1 / 13))",
        1,
        None,
    ),
    "in memory that is reused": (
        "for _ in range(3):\n    x = texture(softmax(x[:, 1:]), uv)\noutput(x)",
        3,
        3,
    ),
    "of a carry": ("for i in repeat(3):\n    x = texture(x, uv)\noutput(x)", 3, 3),
    "of a carry that is updated in place": (
        "for i in repeat(4):\n    x = (x + texture(x, uv)) / 2\noutput(x)",
        4,
        4,
    ),
    "filled before a loop": (
        "y = x\nfor i in repeat(300):\n    y = (y + texture(x, uv + i / 900)) / 2\noutput(y)",
        1,
        1,
    ),
    "with its gradients": ("y = texture(x, uv)\noutput(y, grad(mean(y), [x, uv]))", 1, 1),
}


@pytest.fixture(scope="module")
def sampling(vulkan):
    if not vulkan.target.image_side:
        pytest.skip("the device does not filter f32 images")
    return vulkan


def fillings(steps):
    return sum(times for level, times in walk(steps) for d in level.dispatches if d.label.startswith("image"))


def agreeing_plan(text, device, atol, fuse=True, data=DATA):
    with tpx.loads(text, device, fuse).compile(data) as run:
        run.process(2)
        for name, expected in tpx.loads(text, "cpu")(data).items():
            np.testing.assert_allclose(run.get_output(name), expected, rtol=0, atol=atol)
        return run.executor.plan


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_sampler_agrees(sampling, name, fuse):
    text, lookups, images = PROGRAMS[name]
    plan = agreeing_plan(DECLARED + text, Guarded(sampling), lookups * WEIGHT_ERROR, fuse)
    assert fillings(plan.process) == (images or 2 - fuse)


def test_an_image_stays_inside_its_range(sampling):
    device = Guarded(sampling)
    with tpx.loads(LOOKUP, device).compile(DATA) as run:
        run.process()
        device.assert_untouched(DATA)


def test_points_that_are_not_finite(sampling):
    uv = np.array([[np.nan, 0.5], [0.5, np.nan], [np.inf, -np.inf], [-1e30, 1e30]], np.float32)
    agreeing_plan(LOOKUP, sampling, WEIGHT_ERROR, data=DATA | {"uv": uv})


def test_weights_are_copied_when_they_are_set(sampling):
    text = "net: weights\nuv: f32[..., 2]\noutput(y=texture(net['x'], uv))"
    with tpx.loads(text, sampling).compile(net={"x": 0 * DATA["x"]}, uv=DATA["uv"]) as run:
        assert (fillings(run.executor.plan.prepare), fillings(run.executor.plan.process)) == (1, 0)
        run.set_input("net.x", DATA["x"])
        run.process(2)
        np.testing.assert_allclose(
            run.get_output("y"), tpx.loads(LOOKUP, "cpu")(DATA)["y"], atol=WEIGHT_ERROR
        )


@pytest.mark.parametrize("push_descriptors", [True, False])
def test_beside_tensors_that_are_reached_by_address(sampling, push_descriptors):
    if not sampling.target.device_address:
        pytest.skip("the device has no addresses")
    target = sampling.target._replace(max_binding_bytes=1 << 18)
    device = VulkanDevice(sampling.adapter, target, push_descriptors=push_descriptors, shared_memory=False)
    text = DECLARED + "output(texture(x, uv), texture(1 - x, x[0, :, :2]))"
    plan = agreeing_plan(text, device, WEIGHT_ERROR, data=DATA | {"uv": np.tile(DATA["uv"], (300, 1, 1))})
    assert {kernel.by_address for kernel in plan.kernels if kernel.images} == {True, False}


@pytest.mark.parametrize("limit", [{"image_side": 12}, {"image_layers": 2}, {"max_binding_bytes": 1 << 16}])
def test_beyond_a_limit_the_plain_definition_runs(sampling, limit):
    assert fillings(agreeing_plan(LOOKUP, Guarded(sampling, **limit), 1e-5).process) == 0


def test_few_points_in_a_large_image_take_no_copy_and_have_the_same_gradient(sampling, monkeypatch):
    text = DECLARED + "y = texture(x, uv)\noutput(y=y, d=grad(sum(y * y), x))"
    data = DATA | {"x": np.tile(DATA["x"], (1, 70, 50))}
    assert fillings(agreeing_plan(text, sampling, 1e-3, data=data).process) == 0
    sparse = tpx.loads(text, "cpu")(data)["d"]
    monkeypatch.setattr("tpx.ir.sampling.LARGE_IMAGE", np.inf)
    np.testing.assert_allclose(sparse, tpx.loads(text, "cpu")(data)["d"], atol=1e-5)


def test_an_image_that_does_not_fit_gives_way_to_the_plain_definition(sampling, monkeypatch, tmp_path):
    monkeypatch.setenv("TPX_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(lower_textures, "room_for", lambda *shape: 256)
    for _cold_then_warm in range(2):
        assert fillings(agreeing_plan(LOOKUP, sampling, 1e-5).process) == 0


def test_the_plan_is_plain_data_and_is_verified(sampling):
    plan = agreeing_plan(LOOKUP, sampling, WEIGHT_ERROR)
    assert from_bytes(to_bytes(plan)) == plan
    (copy,), (lookup,) = (level.dispatches for level in plan.process)

    def found(*levels):
        return " ".join(problems(plan._replace(process=tuple(map(Level, levels))), sampling.target))

    assert found((copy,), (lookup,)) == ""
    assert "barrier is missing" in found((copy, lookup))
    assert "nothing wrote" in found((lookup,))
    assert "another layout" in found((copy._replace(images=((1, (3, 13, 9)),)),), (lookup,))
    assert "more than its ranges hold" in found((copy._replace(images=((1, (400, 9, 13)),)),), (lookup,))
    assert "kernel's images" in found((copy,), (lookup._replace(images=()),))


def test_the_commands_know_images(sampling, capsys):
    words = ["-e", "output(texture(randn((2, 5, 7)), rand((40, 2))))"]
    assert app.main(["run", *words, "--check", "--profile"]) == app.main(["explain", *words]) == 0
    assert "".join(capsys.readouterr()).count("image, 2×5×7") == 2


def test_comparisons_allow_for_the_weights_only_where_a_sampler_ran(sampling):
    words = ["run", "-q", "-e", "output(y=texture(ones((1, 2, 2)), rand(2)))", "--expect", "y=1.004"]
    assert (app.main(words), app.main([*words, "--device", "cpu"])) == (0, 4)
