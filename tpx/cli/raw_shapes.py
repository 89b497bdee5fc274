"""The shape of a file of bare elements: the declared one, with at most one extent taken from the count."""

import ast
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tpx.api import Program
from tpx.dtypes import Shape
from tpx.errors import DataError
from tpx.lang.module import parse
from tpx.values import declaration_of


def shape_for(program: Program, name: str, count: int, others: Mapping[str, Any]) -> Shape:
    declaration, source = program.declarations[name], program.module.source
    position, statement = next(
        (i, node)
        for i, node in enumerate(source.tree.body)
        if isinstance(node, ast.AnnAssign) and program.module.given_as(ast.unparse(node.target)) == name
    )
    name = ast.unparse(statement.target)
    others = {**program.built_in, **others}
    written = statement.annotation.slice if isinstance(statement.annotation, ast.Subscript) else None
    extents = written.elts if isinstance(written, ast.Tuple) else [written] if written else []
    if len(extents) == 1:
        return (count,)

    def evaluated(parts: list[ast.expr]) -> Shape | None:
        """Runs the front end on what stands above the declaration; None if an extent is still open."""
        above = ast.unparse(ast.Module(source.tree.body[:position], []))
        text = f"{above}\n{name}: u8[{''.join(f'{ast.unparse(part)}, ' for part in parts) or '...'}]"
        probe = Program(parse(f"{text}\noutput(shape_probe={name})", Path(source.file)))
        known = {key: value for key, value in others.items() if declaration_of(key, probe.declarations)}
        try:
            return probe.graph(known | {name: 0}).inputs[name].shape
        except DataError as error:
            if parts and error.span and error.span.text.startswith(f"{name}:"):
                return None
            raise

    evaluated([])  # a fault above the declaration is reported as itself
    declared = evaluated(extents)
    if declared is not None and math.prod(declared) == count:
        return declared
    fitting = []
    for axis, part in enumerate(extents):
        is_open = (isinstance(part, ast.Name) and part.id not in others) or ast.unparse(part) == "..."
        if is_open and (rest := evaluated(extents[:axis] + extents[axis + 1 :])) is not None:
            fitting.append((axis, rest))
    if len(fitting) == 1:
        axis, shape = fitting[0]
        if (size := math.prod(shape)) and count % size == 0:
            return (*shape[:axis], count // size, *shape[axis:])
    problem = f"the {count} raw elements for '{name}'"
    if declared is not None:
        hint = f"{list(declared)} takes {math.prod(declared)}"
    elif fitting:
        hint = f"their count should be a multiple of {math.prod(fitting[0][1])}"
    else:
        hint = "declare all extents but one as parameters, and set them"
        raise DataError(f"{problem} leave several extents open", declaration.span, hint)
    raise DataError(f"{problem} do not fit its shape", declaration.span, hint)
