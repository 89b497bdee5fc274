"""Devices for tests. Each test runs under the validation layers, if installed, and fails if they speak."""

import functools
import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest

import tpx
from tpx.devices import VulkanDevice, open_device
from tpx.target import Target

IN_CI = bool(os.environ.get("CI"))
LAYER = "VK_LAYER_KHRONOS_validation"
scratch = tempfile.TemporaryDirectory(prefix="tpx-tests-")
validation_log = Path(scratch.name, "validation.log")

os.environ["TPX_CACHE_DIR"] = str(Path(scratch.name, "cache"))
os.environ.pop("TPX_DEVICE", None)
gc.set_threshold(100_000)  # as the command does; the default costs a fifth of the time to compile
# A shell starts background jobs with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@functools.cache
def vulkan_device():
    """Opens Vulkan under the layers. Commands that tests start do not inherit them."""
    settings = Path(scratch.name, "vk_layer_settings.txt")
    settings.write_text(
        "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
        f"khronos_validation.log_filename = {validation_log}\n"
        "khronos_validation.report_flags = error,warn\n"
        "khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT\n"
        "khronos_validation.syncval_shader_accesses_heuristic = true\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("TPX_TEST_NO_LAYERS"):
            patch.setenv("VK_INSTANCE_LAYERS", LAYER)
            patch.setenv("VK_LAYER_SETTINGS_PATH", str(settings))
        try:
            return open_device("vulkan")
        except tpx.Error:
            return None


def pytest_sessionstart():
    vulkan_device()


@pytest.fixture(scope="session")
def vulkan():
    if not vulkan_device():
        (pytest.fail if IN_CI else pytest.skip)("no Vulkan device")
    return vulkan_device()


@pytest.fixture(scope="session")
def validating(vulkan):
    if not validation_log.exists():
        (pytest.fail if IN_CI else pytest.skip)("the validation layers are not installed")
    return validation_log


@pytest.fixture(autouse=True)
def silent_layers():
    before = validation_log.stat().st_size if validation_log.exists() else 0
    yield
    assert not validation_log.exists() or validation_log.read_bytes()[before:].decode() == ""


def narrowed(vulkan):
    """The device narrowed to what Vulkan 1.1 promises, so that every plain path runs."""
    target = Target(software=vulkan.target.software, cores=2, preserves_nan=vulkan.target.preserves_nan)
    return VulkanDevice(vulkan.adapter, target, push_descriptors=False, shared_memory=False)


def widened(vulkan):
    """The device posing as a GPU with small bindings, for those kernel shapes and for device addresses."""
    target = vulkan.target._replace(software=False, cores=24)
    return VulkanDevice(
        vulkan.adapter, target._replace(max_binding_bytes=1 << 18) if target.device_address else target
    )


@pytest.fixture(scope="session")
def least(vulkan):
    return narrowed(vulkan)


@pytest.fixture(scope="session")
def wide(vulkan):
    return widened(vulkan)


@pytest.fixture(scope="session")
def matrix_device(vulkan):
    if not vulkan.target.matrix:
        pytest.skip("the device has no matrix units")
    return vulkan


@pytest.fixture(params=["cpu", "fused", "unfused"])
def run(request):
    """`run(text, **inputs)` gives a program's outputs, on each way of running it."""
    device = "cpu" if request.param == "cpu" else request.getfixturevalue("vulkan")
    return lambda text, /, **inputs: tpx.loads(text, device=device, fuse=request.param != "unfused")(inputs)
