"""What a device has to be asked by running kernels on it."""

from typing import TYPE_CHECKING

from tpx.compiler.compile import compile_graph
from tpx.executor import Job
from tpx.plan import Plan

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice


def compile_for(device: "VulkanDevice", job: Job, tuning: bytes) -> Plan:
    target = device.target._replace(splits_exactly=bool(device.target.matrix))
    return compile_graph(job.trace(), target, job.fuse, job.precision, job.carry)
