"""Runs the kernels that rely on NVIDIA's lanes on conda-forge's lavapipe, by rewriting their GLSL."""

import re
from pathlib import Path

import pytest

from tpx.compiler.emit import Emitter
from tpx.devices import VulkanDevice
from tpx.tuning.self_test import KINDS, admitting

LIBRARY = Path(__file__).with_suffix(".glsl").read_text(encoding="utf-8")
REWRITES = {
    r"gl_SubgroupInvocationID": "LANE",
    r"gl_SubgroupID": "(gl_LocalInvocationIndex / 32u)",
    r"coopmat<[^>]*>": "Matrix",
    r"Sum\(0\.0\)": "filled(0.0)",
    r"(sums\[i\]\[j\]) \+= part;": r"\1 = added(\1, part);",
    r"\b(subgroup[A-Z]\w*|coopMat\w+|barrier)\(": r"emulated_\1(",
    r"void main\(": "void kernel_main(",
    r"(layout\(local_size_x_id = 0\) in;)": r"\1\nEMULATION",
}
MAIN = "\nvoid main() { arrivals = 0u; barrier(); kernel_main(); emulated_barrier(); }\n"


def emulated(shader):
    if not shader.subgroup:
        return shader
    glsl = shader.glsl
    for pattern, replacement in REWRITES.items():
        glsl = re.sub(pattern, replacement, glsl)
    return shader._replace(glsl=glsl.replace("EMULATION", LIBRARY) + MAIN, subgroup=0)


def with_nvidia_lanes(device, monkeypatch):
    """The device itself if it has them."""
    if admitting(device.target, KINDS).splits_in_registers:
        return device
    if not device.target.software:
        pytest.skip("this kernel is for other matrix units")
    usual = Emitter._compile
    monkeypatch.setattr(Emitter, "_compile", lambda self, kind, shader: usual(self, kind, emulated(shader)))
    target = device.target._replace(software=False, subgroup=32, matrix=(16, 16, 16), max_threads=256)
    return VulkanDevice(device.adapter, target._replace(shared_bytes=49152))  # lavapipe enforces no limit
