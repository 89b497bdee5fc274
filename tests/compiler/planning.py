"""Plans for a large GPU, made with no device."""

from tpx import resources
from tpx.compiler.compile import compile_graph
from tpx.compiler.lower_products import Choices
from tpx.lang.module import parse, read
from tpx.lang.trace import trace
from tpx.plan import walk
from tpx.target import Target

LARGE_GPU = Target(
    cores=132, memory_bytes=80 << 30, max_threads=1024, shared_bytes=49152, max_bindings=32,
    max_binding_bytes=2**32 - 1, subgroup=32, device_address=True, storage8=True, storage16=True,
    preserves_nan=True, fuses_fma=True, matrix=(16, 16, 16), splits_exactly=True,
    splits_in_registers=True, loads_directly=True, half_arithmetic=True, half_subnormals=True,
)  # fmt: skip


def plan_of(text, target=LARGE_GPU, fuse=True, precision="f32"):
    """`text` is a program, or the name of one of the suite."""
    module = (
        read(resources.folder("programs") / "bench" / f"{text}.tp") if text.isidentifier() else parse(text)
    )
    return compile_graph(trace(module, {}, {}), Choices(target, precision, {}, {}), fuse)


def busiest_levels(plan):
    """The kinds of kernel in each level of what runs most often: a loop's body, or else everything."""
    levels = list(walk(plan.process))
    most = max(times for _, times in levels)
    return [
        sorted(plan.kernels[d.kernel].kind for d in level.dispatches)
        for level, times in levels
        if times == most
    ]
