"""The way from a graph to a plan."""

import contextlib
from collections.abc import Callable, Mapping

from tpx.compiler import arena
from tpx.compiler.emit import Emitter
from tpx.compiler.kinds import PREPARE, PROCESS
from tpx.compiler.lower_products import Choices
from tpx.compiler.memory import Memory
from tpx.compiler.stage import Stage, build_stage
from tpx.errors import DeviceError
from tpx.executor import RUN
from tpx.ir.graph import Graph, carrying_faults, postorder
from tpx.ir.node import Origin, originating
from tpx.ir.sources import placeholder
from tpx.plan import Block, Kernel, Plan

CACHE_LINE = 128  # a tensor that starts inside one costs every wide access a second line


def compile_graph(
    graph: Graph,
    choices: Choices,
    fuse: bool = True,
    carry: Mapping[str, str] | None = None,
    on_kernel: Callable[[Kernel], None] = lambda _: None,
) -> Plan:
    """`on_kernel` gets each kernel as soon as it is made, on any thread."""
    target = choices.target
    graph, carry = carrying_faults(graph, carry or {})
    memory = Memory()
    inputs = {name: memory.new(node, name).keep() for name, node in graph.inputs.items()}
    memory.named |= inputs

    def stage_into_inputs(stage: Stage) -> Stage:
        memory.add_loops(stage)
        for name, node in stage.outputs.items():
            memory.put(node, inputs[name])
        return stage

    setup = stage_into_inputs(
        build_stage(graph.closed_defaults(), choices._replace(precision="f32"), True, False)
    )
    main = build_stage(graph.outputs, choices, fuse)
    memory.add_loops(main)
    outputs = {name: memory.tensor(node, {}).keep() for name, node in main.outputs.items()}
    memory.named |= {f"#output {name}": tensor for name, tensor in outputs.items()}
    with originating(Origin("carry")):
        copies = {
            name: placeholder(f"#output {source}", graph.inputs[name].shape, graph.inputs[name].dtype)
            for source, name in carry.items()
        }
        if graph.inputs.get(RUN) in postorder(graph.outputs.values()):
            copies[RUN] = graph.inputs[RUN] + 1
    handover = stage_into_inputs(build_stage(copies, choices, True, False))
    for task in handover.tasks.get(PROCESS, []):
        if handover.outputs.get(RUN) in task.group.outputs:  # one range must not be bound twice
            task.group.overwrites[handover.outputs[RUN]] = graph.inputs[RUN]

    parts = [(setup, PREPARE), (setup, PROCESS), (main, PREPARE), (main, PROCESS), (handover, PROCESS)]
    for stage, scope in parts:
        memory.run_through(stage, scope)
    memory.keep_prepared(main)
    arena_bytes = arena.place(memory.tensors, max(target.alignment, CACHE_LINE))
    if arena_bytes > target.memory_bytes:
        raise DeviceError(
            f"the program needs {arena_bytes:,} bytes, and the device has {target.memory_bytes:,}",
            hint="use smaller tensors, or --device cpu",
        )

    with contextlib.closing(Emitter(memory, target, on_kernel)) as emitter:
        # Backwards, since the main stage's kernels tend to keep the driver's compiler longest.
        carrying, process, prepare, defaults, early = (emitter.steps(*part, {}) for part in reversed(parts))
        kernels = emitter.kernels()
    weights = tuple(name for name, node in graph.inputs.items() if node.attrs["weight"])
    if set(weights) & set(carry.values()):  # these weights change in every process
        prepare, process = (), prepare + process
    return Plan(
        signature=graph.signature(),
        kernels=kernels,
        arena_bytes=arena_bytes,
        inputs={name: tensor.range for name, tensor in inputs.items()},
        outputs={name: tensor.range for name, tensor in outputs.items()},
        weights=weights,
        constants=tuple((tensor.range, data) for data, tensor in memory.literals.items()),
        blocks=tuple(
            Block(t.label, t.range, t.first, min(t.last, memory.clock - 1)) for t in memory.tensors if t.size
        ),
        setup=early + defaults,
        prepare=prepare,
        process=process + carrying,
    )
