"""Instructions that shape a program: outputs, loops and gradients."""

from dataclasses import dataclass

from tpx.dtypes import FLOATS
from tpx.errors import ProgramError
from tpx.ir.gradient import gradients
from tpx.ir.graph import postorder
from tpx.ir.movement import reshape
from tpx.ir.node import Node, current_origin
from tpx.ir.sources import stop_gradient
from tpx.lang import limits
from tpx.lang.context import OpenLoop, Recording, current
from tpx.lang.operands import as_tensor, truth
from tpx.lang.registry import STEPS_A_NODE, check_alive, instruction
from tpx.lang.trees import leaves, map_leaves, named_leaves
from tpx.lang.values import Value, expected, shown

GROUP = "program"


@dataclass(frozen=True)
class Named:
    """An argument that was written as a bare name."""

    name: str
    value: Value


@dataclass(frozen=True, repr=False)
class Repeat:
    count: int

    def __repr__(self) -> str:
        return f"repeat({self.count})"


def add_output(name: str, x: Node) -> None:
    outputs = current().graph.outputs
    if name in outputs:
        raise ProgramError(f"there is already an output named {name}", hint="name this one: other_name=...")
    if not name or name.startswith("#") or not name.isprintable():
        raise ProgramError(f"{shown(name)} cannot name an output")
    check_alive(x)
    outputs[name] = x


def _tensors_by_name(values: tuple[Value, ...], named: dict[str, Value]) -> list[tuple[str, Node]]:
    context, trees = current(), []
    for value in values:
        if not isinstance(value, Named):
            value = Named(f"out{context.unnamed_outputs}", value)
            context.unnamed_outputs += not context.importing
        trees.append((value.name, value.value))
    found = [pair for name, tree in (*trees, *named.items()) for pair in named_leaves(name, tree)]
    context.count_instructions(len(found) - 1 if found else 0)
    return [(name, as_tensor(leaf)) for name, leaf in found]


@instruction(GROUP, emits=False)
def output(*values: Value, **named: Value) -> None:
    """Make outputs, in order. Lists, tuples and dicts are flattened to names such as `layers.0.1`."""
    if current().loops:
        raise ProgramError("cannot stand in a repeat", hint="use record(...) here, or output after the loop")
    for name, x in () if current().importing else _tensors_by_name(values, named):
        add_output(name, x)


@instruction(GROUP, emits=False)
def repeat(count: int) -> Repeat:
    """`for i in repeat(count):` compiles its body once and runs it `count` times on the device."""
    if not 0 <= count <= limits.LARGEST_I32:
        raise ProgramError(f"counts from 0 to the limit of 2**31 - 1, not to {shown(count)}")
    return Repeat(count)


def _innermost_loop() -> OpenLoop:
    if not current().loops:
        raise ProgramError("stands only in the body of `for i in repeat(n):`")
    return current().loops[-1]


@instruction(GROUP, emits=False)
def stop_if(flag: Node) -> None:
    """Make this iteration of the innermost `repeat` its last, if the scalar `flag` is true."""
    loop = _innermost_loop()
    if flag.size != 1:
        raise expected("a scalar", flag, "reduce it with any(...) or all(...)")
    stop = truth(reshape(flag, ()))
    loop.stop = stop if loop.stop is None else loop.stop | stop


@instruction(GROUP, emits=False)
def record(*values: Value, every: int = 1, **named: Value) -> None:
    """In a top-level `repeat`, make outputs with a row for each iteration with `i % every == 0`."""
    loop = _innermost_loop()
    if len(current().loops) > 1:
        raise ProgramError("stands only in a top-level repeat", hint="record after the inner loop")
    if every < 1:
        raise expected("1 or more for every", every)
    for name, x in _tensors_by_name(values, named):
        if name in loop.recordings:
            raise ProgramError(f"{name} is already recorded")
        loop.recordings[name] = Recording(x, min(every, limits.LARGEST_I32), current_origin())


@instruction(GROUP)
def grad(y: Node, x: Value) -> Value:
    """The gradient of the scalar `y` for a tensor `x`, or for each tensor in a list, tuple or dict."""
    if y.size != 1 or y.dtype not in FLOATS:
        raise expected("a float scalar to differentiate", y, "reduce it first, as in grad(sum(y), x)")
    xs = leaves(x)
    for leaf in xs:
        if not isinstance(leaf, Node) or leaf.dtype not in FLOATS:
            raise expected(
                "a float tensor to differentiate for", leaf, "convert it with f32(...) before y uses it"
            )
    _measure([y, *xs])
    heights = current().heights
    lowest = min((heights[leaf] for leaf in xs), default=heights[y])
    # What lies no higher than every x depends on none, so an unrolled loop does not search its whole past.
    reached = postorder([y], lambda node: node.args if heights[node] > lowest else ())
    _refuse_earlier_iterations(y, set(xs).difference(reached))
    current().spend(5 * STEPS_A_NODE * len(reached))
    found = gradients(y, xs, lambda node: heights[node] > lowest)
    current().count_instructions(len({node.origin for node in _measure(found)}))
    parts = iter(found)
    return map_leaves(lambda _: next(parts), x)


def _measure(roots: list[Node]) -> list[Node]:
    """Note the height of every node under `roots`, and give those that had none."""
    heights = current().heights
    new = [x for x in postorder(roots, lambda x: () if x in heights else x.args) if x not in heights]
    for node in new:
        heights[node] = 1 + max([heights[arg] for arg in node.args], default=0)
    return new


def _refuse_earlier_iterations(y: Node, unused: set[Node]) -> None:
    """A gradient of zero would mislead where `y` depends on a tensor through a carried name alone."""
    firsts = {carry: first for loop in current().loops for carry, first in loop.firsts.items()}
    if (
        firsts
        and unused
        and unused & set(postorder([y], lambda node: (firsts[node],) if node in firsts else node.args))
    ):
        raise ProgramError(
            "does not cross the iterations of a repeat",
            hint="differentiate for the carried name itself, or write the loop with range",
        )


@instruction(GROUP)
def stop_grad(x: Value) -> Value:
    """The same values, through which no gradient passes. Takes a list, tuple or dict too."""
    return map_leaves(lambda leaf: stop_gradient(as_tensor(leaf)), x)
