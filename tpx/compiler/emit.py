"""Turns scheduled tasks into the steps of a plan, generating each kernel once."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from tpx.compiler import work
from tpx.compiler.fuse import Task
from tpx.compiler.memory import Memory, Parities, by_level
from tpx.compiler.stage import Stage
from tpx.ir.node import Node, Region
from tpx.kernels import attention, chain, image, lane_chain, presplit, product, reduce, scan, scatter, sorting
from tpx.kernels import map as map_kernel
from tpx.kernels.group import Group, Shader
from tpx.kernels.spirv import compile_glsl
from tpx.plan import Dispatch, Kernel, Level, Loop, Range, Step
from tpx.target import Target

GENERATORS: dict[str, Callable[[Group, Target], Shader]] = {
    "map": map_kernel.generate,
    "reduce": reduce.generate,
    "product": product.generate,
    "attention": attention.generate,
    "presplit": presplit.generate,
    "chain": chain.generate,
    "lane_chain": lane_chain.generate,
    "image": image.generate,
    "scan": scan.generate,
    "sort_blocks": sorting.sort_blocks,
    "radix_pass": sorting.radix_pass,
    "bins": scatter.bins,
    "range_sum": scatter.range_sum,
}


class Emitter:
    """Its threads turn the kernels into SPIR-V and hand them to `on_kernel`, while it writes the next."""

    def __init__(self, memory: Memory, target: Target, on_kernel: Callable[[Kernel], None]) -> None:
        self._memory, self._target, self._on_kernel = memory, target, on_kernel
        self._threads = ThreadPoolExecutor(os.cpu_count())
        self._kernels: list[Future[Kernel]] = []
        self._numbers: dict[tuple[str, int, int], int] = {}
        self._shaders: dict[Task, Shader] = {}

    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(kernel.result() for kernel in self._kernels)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def steps(self, stage: Stage, scope: Region, parities: Parities) -> tuple[Step, ...]:
        steps: list[Step] = []
        for kernels, loops in by_level(stage.tasks.get(scope, [])):
            if kernels:
                # The longest start first, and the short ones fill the gaps that they leave.
                dispatches = (self._dispatch(task, parities) for task in kernels)
                steps.append(Level(tuple(sorted(dispatches, key=lambda dispatch: -dispatch.seconds))))
            steps += [self._loop(stage, task, parities) for task in loops]
        return tuple(steps)

    def _loop(self, stage: Stage, task: Task, parities: Parities) -> Loop:
        node = task.group.members[0]
        region, slots = node.attrs["region"], node.attrs["slots"]

        def place(slot: int | None) -> Range | None:
            return self._memory.carried[region, slot][0].range if slot is not None and slot in slots else None

        period = 1 if stage.in_place[region].issuperset(slots) else 2
        bodies = tuple(self.steps(stage, region, {**parities, region: parity}) for parity in range(period))
        recorded = tuple((name, rows) for name, slot in region.recorded.items() if (rows := place(slot)))
        return Loop(
            region.count, bodies, place(region.stop_slot), place(region.fault_slot), recorded, region.copies
        )

    def _dispatch(self, task: Task, parities: Parities) -> Dispatch:
        group = task.group
        kernel, groups, buffers, label = self._launch(task)
        written = {*group.outputs, *group.overwrites.values()}
        origins = {node.origin for node in task.nodes if node.args} or {group.members[0].origin}
        ordered_origins = sorted(origins, key=lambda origin: (origin.span or (), origin.name))
        return Dispatch(
            kernel=kernel,
            groups=groups,
            ranges=self._ranges(buffers, parities),
            written=tuple(i for i, node in enumerate(buffers) if node in written),
            label=f"{group.kind}, {label}",
            instructions=tuple(origin.name for origin in ordered_origins),
            spans=tuple(dict.fromkeys(origin.span for origin in ordered_origins if origin.span)),
            bytes_moved=work.bytes_moved(task),
            flops=work.flops(task),
            seconds=work.seconds(task, self._target),
            images=tuple((i, node.args[0].shape) for i, node in enumerate(buffers) if node.op == "image"),
        )

    def _ranges(self, buffers: tuple[Node, ...], parities: Parities) -> tuple[Range, ...]:
        """A tensor that is listed again stands for its next window."""
        places = {node: self._memory.tensor(node, parities).range for node in buffers}
        windows = {node: iter(at.split(self._target.windows(at.size))) for node, at in places.items()}
        return tuple(next(windows[node]) for node in buffers)

    def _launch(self, task: Task) -> tuple[int, int, tuple[Node, ...], str]:
        """The kernel, its workgroups, its buffers, and its shape in words."""
        group = task.group
        if task not in self._shaders:
            self._shaders[task] = GENERATORS[group.kind](group, self._target)
        shader = self._shaders[task]
        return self._kernel(group.kind, shader), shader.groups, shader.buffers, shader.label

    def _kernel(self, kind: str, shader: Shader) -> int:
        # A tensor that is never read leaves no trace in the text, and is still bound.
        if (key := (shader.glsl, shader.threads, len(shader.buffers))) not in self._numbers:
            self._numbers[key] = len(self._kernels)
            self._kernels.append(self._threads.submit(self._compile, kind, shader))
        return self._numbers[key]

    def _compile(self, kind: str, shader: Shader) -> Kernel:
        images = tuple(i for i, node in enumerate(shader.buffers) if node.op == "image")
        launch = shader.threads, len(shader.buffers), shader.by_address, shader.subgroup
        kernel = Kernel(kind, shader.glsl, compile_glsl(shader.glsl), *launch, images)
        self._on_kernel(kernel)
        return kernel
