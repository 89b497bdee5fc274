"""A parsed program and the shapes of its data, to a graph."""

import ast
import gc
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tpx.errors import ProgramError
from tpx.executor import FAULT
from tpx.ir.graph import Graph
from tpx.lang.bounds import note_imported_faults
from tpx.lang.catalog import INSTRUCTIONS
from tpx.lang.context import Context, active
from tpx.lang.declarations import Inputs
from tpx.lang.instructions.program import Named
from tpx.lang.module import Given, Module
from tpx.lang.statements import Interpreter
from tpx.lang.values import Scope, Value

# Python frames for the deepest calls and the longest expression that the limits allow.
_FRAMES = 10_000
_interpreter_settings = threading.RLock()


@contextmanager
def _tracing(context: Context) -> Iterator[None]:
    with _interpreter_settings:
        limit, collecting, token = sys.getrecursionlimit(), gc.isenabled(), active.set(context)
        sys.setrecursionlimit(limit + _FRAMES)
        gc.disable()  # a graph only grows, and searching it for cycles would double the time
        try:
            yield
        finally:
            active.reset(token)
            sys.setrecursionlimit(limit)
            if collecting:
                gc.enable()


def trace(module: Module, parameters: Mapping[str, Value], tensors: Mapping[str, Given]) -> Graph:
    context = Context()
    graph = context.graph
    with _tracing(context):
        last = Interpreter(context).run_module(Scope(module), Inputs(module, parameters, tensors))
        if len(graph.outputs) == 2 * len(graph.records):  # each record has its rows and their count
            _output_last(module, last)
        note_imported_faults()
    graph.outputs = {module.output_names.get(name, name): x for name, x in graph.outputs.items()}
    if context.fault is not None:
        graph.outputs[FAULT] = context.fault
    return graph


def _output_last(module: Module, value: Value) -> None:
    source = module.source
    span = source.span(source.tree.body[-1]) if source.tree.body else source.at(1, 1)
    if value is not None and not isinstance(value, str):
        written = getattr(source.tree.body[-1], "value", None)
        named = Named(written.id, value) if isinstance(written, ast.Name) else value
        INSTRUCTIONS["output"].call([named], {}, span)
    if not active.get().graph.outputs:
        raise ProgramError("the program has no output", span, "end it with output(...)")
