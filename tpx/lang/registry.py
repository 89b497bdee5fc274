"""The table of instructions, and what happens around each use of one."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from tpx.errors import Error, ProgramError, Span
from tpx.ir.node import Node, Origin, originating
from tpx.ir.sources import identity
from tpx.lang.arguments import Reader, reader_for
from tpx.lang.context import current
from tpx.lang.operands import check_shape
from tpx.lang.spelling import nearest
from tpx.lang.trees import CONTAINERS, map_leaves
from tpx.lang.values import Value

# Steps are charged by the time that work takes, so that the limit on them also limits time and memory.
STEPS_A_CALL = 6
STEPS_A_NODE = 5
FREE_NODES = 3  # as many as a plain operator makes


class _Parameters(NamedTuple):
    positional: list[str]
    required: list[str]
    readers: dict[str, Reader | None]
    rest: str | None  # the name of *args
    open_ended: bool  # takes any keyword


class Instruction:
    def __init__(self, name: str, group: str, function: Callable[..., Value], doc: str, emits: bool) -> None:
        """One that `emits` makes new tensors; the others at most hand on those that they were given."""
        self.name = name
        self.group = group
        self.function = function
        self.doc = " ".join(doc.split())
        self.emits = emits

    def __repr__(self) -> str:
        return f"<instruction {self.name}>"

    @property
    def signature(self) -> str:
        def spelt(parameter: inspect.Parameter) -> inspect.Parameter:
            default = parameter.default
            if isinstance(default, tuple) and len(default) == 1:
                default = default[0]
            return parameter.replace(annotation=parameter.empty, default=default)

        parameters = inspect.signature(self.function).parameters.values()
        return self.name + str(inspect.Signature([spelt(p) for p in parameters])).replace("'", '"')

    @cached_property
    def _parameters(self) -> _Parameters:
        every = inspect.signature(self.function).parameters.values()
        named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return _Parameters(
            positional=[p.name for p in named if p.kind != p.KEYWORD_ONLY],
            required=[p.name for p in named if p.default is p.empty],
            readers={p.name: reader_for(p.annotation) for p in every if p.kind != p.VAR_KEYWORD},
            rest=next((p.name for p in every if p.kind == p.VAR_POSITIONAL), None),
            open_ended=any(p.kind == p.VAR_KEYWORD for p in every),
        )

    def call(self, args: Sequence[Value], keywords: dict[str, Value], span: Span) -> Value:
        return emit(self.name, span, lambda: self._read_and_run(args, keywords), self.emits)

    def _read_and_run(self, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
        positional, required, readers, rest, open_ended = self._parameters
        if len(args) > len(positional) and rest is None:
            hint = f"give the axis by keyword: {self.signature}" if "axis" in readers else self.signature
            raise ProgramError(
                f"takes {len(positional)} by position, and got {len(args)} arguments", hint=hint
            )
        names = positional[: len(args)]
        for name in keywords:
            if name in names:
                raise ProgramError(f"got {name} twice", hint=self.signature)
            if not open_ended and (name not in readers or name == rest):
                raise ProgramError(f"has no argument {name}", hint=nearest(name, readers) or self.signature)
        for name in required[len(names) :]:
            if name not in keywords:
                raise ProgramError(f"needs the argument {name}", hint=self.signature)
        names += [rest or ""] * (len(args) - len(names))
        return self.function(
            *[self._read(name, value) for name, value in zip(names, args, strict=True)],
            **{name: self._read(name, value) for name, value in keywords.items()},
        )

    def _read(self, name: str, value: Value) -> Value:
        reader = self._parameters.readers.get(name)
        try:
            return reader(value) if reader else value
        except ProgramError as error:
            error.message = f"for {name}, {error.message}"
            raise


INSTRUCTIONS: dict[str, Instruction] = {}


def instruction[F: Callable[..., Value]](
    group: str, name: str = "", doc: str = "", emits: bool = True
) -> Callable[[F], F]:
    """Register a function under its name, less a trailing underscore. Its docstring is its manual."""

    def register(function: F) -> F:
        title = name or function.__name__.rstrip("_")
        INSTRUCTIONS[title] = Instruction(title, group, function, doc or function.__doc__ or "", emits)
        return function

    return register


def emit(name: str, span: Span | None, build: Callable[[], Value], distinct: bool = True) -> Value:
    """Run `build` as one instruction: its nodes share an origin, and its errors get a name and a place."""
    origin = Origin(name, span)
    current().spend(STEPS_A_CALL)
    try:
        with originating(origin):
            result = build()
            if not distinct:
                return result
            made: set[Node] = set()
            if isinstance(result, CONTAINERS):
                result = map_leaves(lambda leaf: _finished(leaf, origin, made), result)
            else:
                result = _finished(result, origin, made)
            if len(made) > FREE_NODES:
                current().spend(STEPS_A_NODE * (len(made) - FREE_NODES))
            return result
    except Error as error:
        if error.span is None:
            error.message, error.span = f"{name}: {error.message}", span
        raise


def _finished(x: Value, origin: Origin, made: set[Node]) -> Value:
    """Check a result, and add the nodes that were made for it to `made`."""
    if not isinstance(x, Node):
        return x
    check_shape(x.shape, x.dtype)
    check_alive(x)
    current().count_instructions(1)
    stack = [x]
    while stack:
        node = stack.pop()
        if node.origin is origin and node not in made:
            made.add(node)
            stack += node.args
    return x if x.origin is origin else identity(x)  # `grad` tells tensors apart by their nodes


def check_alive(x: Node) -> None:
    if x.regions and not x.regions <= {loop.builder.region for loop in current().loops}:
        raise ProgramError(
            "this uses a tensor that a function kept from inside a repeat, which has ended",
            hint="assign the tensor to a name in the loop's body",
        )
