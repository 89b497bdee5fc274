"""`tpx explain`."""

import sys
from typing import Annotated

import typer

from tpx.cli.options import Arguments, Bundles, DeviceChoice, NoFuse, Precision, Text


def explain(
    arguments: Arguments = None,
    text: Text = None,
    bundles: Bundles = None,
    device: DeviceChoice = "auto",
    no_fuse: NoFuse = False,
    precision: Precision = "f32",
    glsl: Annotated[bool, typer.Option("--glsl", help="Also print each kernel's shader.")] = False,
) -> None:
    """Show a program's instructions, kernels, levels and arena.

    An input whose shape is known from its declaration needs no data.

    \b
    Examples:
      tpx explain train.tp images=x.npy labels=y.csv
      tpx explain -e 'x: f32[4096,512]; output(softmax(x))' --glsl
    """
    from tpx.api import Program
    from tpx.cli import inputs
    from tpx.cli.render import plan as render
    from tpx.cli.render.terminal import say
    from tpx.devices import require_vulkan

    module, words = inputs.read_module(arguments, text)
    program = Program(module, device, not no_fuse, precision)
    values, graph = inputs.with_blanks(program, inputs.bind(program, inputs.assignments(words), bundles))
    if glsl:
        require_vulkan(program.device, "shaders")
    say(sys.stdout, (program.device.name, "bold"), (f"  {program.device.backend}", "dim"))
    render.show_instructions(graph)
    if program.device.backend != "vulkan":
        say(sys.stdout, ("NumPy evaluates these one by one: it has no kernels and no arena.", "dim"))
        return
    from tpx.vulkan.executor import VulkanExecutor

    with program.compile(values) as run:
        assert isinstance(run.executor, VulkanExecutor)
        render.show_plan(run.executor.plan)
        if glsl:
            render.show_shaders(run.executor.plan)
