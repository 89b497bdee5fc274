"""Runs one contraction alone, with any tiling."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tpx.compiler.axis_order import memory_order
from tpx.compiler.compile import compile_graph
from tpx.compiler.lower_products import Choices
from tpx.compiler.packing import as_half
from tpx.compiler.problems import Case, problem_of
from tpx.dtypes import F32, Array
from tpx.ir.graph import Graph
from tpx.ir.movement import inverse_order, transpose
from tpx.ir.node import cast
from tpx.ir.sources import placeholder
from tpx.kernels.tiling import Tiling
from tpx.plan import Plan
from tpx.reference.evaluator import Evaluator

if TYPE_CHECKING:
    from tpx.devices import VulkanDevice
    from tpx.vulkan.executor import VulkanExecutor

# Of a term's two factors, at most.
ROUNDING = {"f32": 0, "f16": 2.0**-9, "f16-math": 2.0**-9, "bf16": 2.0**-6}


class Trial:
    def __init__(self, case: Case, choices: Choices) -> None:
        self.problem = problem_of(case, choices.target, choices.precision)
        self._choices = choices
        self.graph = Graph()
        operands = []
        for name, operand, prepared in zip("ab", case.node.args, case.prepared, strict=True):
            order, dtype = memory_order(operand), (as_half(operand) or operand).dtype
            self.graph.inputs[name] = x = placeholder(name, transpose(operand, order).shape, dtype, prepared)
            operands.append(cast(transpose(x, inverse_order(order)), case.node.dtype))
        self.graph.outputs["y"] = case.node.with_args(tuple(operands))

    def plan(self, tiling: Tiling) -> Plan:
        return compile_graph(self.graph, self._choices._replace(tuned={self.problem: tiling}, met={}))

    def random_inputs(self) -> dict[str, Array]:
        generator = np.random.default_rng(0)
        return {
            name: (generator.standard_normal(x.shape, np.float32) * 8).astype(x.dtype.numpy)
            for name, x in self.graph.inputs.items()
        }

    def expected(self, inputs: Mapping[str, Array]) -> tuple[Array, Array]:
        """The exact result, and how far each element may be from it."""
        evaluate = Evaluator(self.graph.outputs, "float64")
        exact = evaluate(inputs)["y"]
        if self.graph.outputs["y"].dtype != F32:
            return exact, np.zeros(())
        unit = (8 + 4 * self.problem.depth**0.5) * 2.0**-24 + ROUNDING[self._choices.precision]
        return exact, unit * evaluate({name: np.abs(x) for name, x in inputs.items()})["y"]


def start(device: "VulkanDevice", plan: Plan, inputs: Mapping[str, Array]) -> "VulkanExecutor":
    executor = device.load(plan)
    for name, array in inputs.items():
        executor.write(name, array)
    executor.initialise()
    executor.process()
    return executor


def is_right(executor: "VulkanExecutor", expected: tuple[Array, Array]) -> bool:
    exact, allowed = expected
    return bool((np.abs(executor.read("y")[0] - exact) <= allowed).all())
