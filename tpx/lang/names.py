"""How a block of statements uses names, read from its syntax."""

import ast
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from tpx.ir.node import Node
from tpx.lang.context import current
from tpx.lang.values import Scope


class Use(Enum):
    READ = auto()
    ASSIGN = auto()
    ASSIGN_INTO = auto()  # x[key] = value
    DECLARE = auto()  # as the target of a `for`, or by `def`


def _uses(body: Sequence[ast.AST]) -> Iterator[tuple[str, Use]]:
    """In the order of evaluation, leaving out functions' bodies and comprehensions' own names."""
    stack: list[tuple[ast.AST, Use, frozenset[str]]] = [(node, Use.READ, frozenset()) for node in body[::-1]]
    while stack:
        node, use, hidden = stack.pop()
        current().spend(1)
        if isinstance(node, ast.Name) and node.id not in hidden:
            yield node.id, use
        elif isinstance(node, ast.FunctionDef):
            yield node.name, Use.DECLARE
        elif not isinstance(node, ast.Lambda):
            targets = [part for clause in getattr(node, "generators", ()) for part in ast.walk(clause.target)]
            hidden |= {part.id for part in targets if isinstance(part, ast.Name)}
            stack += [(part, how, hidden) for part, how in _parts(node, use)[::-1]]


def _parts(node: ast.AST, use: Use) -> list[tuple[ast.AST, Use]]:
    if isinstance(node, ast.Assign):
        return [(node.value, Use.READ), *((target, Use.ASSIGN) for target in node.targets)]
    if isinstance(node, ast.AugAssign):
        return [(node.target, Use.READ), (node.value, Use.READ), (node.target, Use.ASSIGN)]
    if isinstance(node, ast.AnnAssign):
        return [(node.value or node.annotation, Use.READ), (node.target, Use.ASSIGN)]
    if isinstance(node, ast.For):
        block = [(statement, Use.READ) for statement in node.body + node.orelse]
        return [(node.iter, Use.READ), (node.target, Use.DECLARE), *block]
    if isinstance(node, ast.Subscript | ast.Attribute) and use != Use.READ:
        return [(getattr(node, "slice", node.ctx), Use.READ), (node.value, Use.ASSIGN_INTO)]
    return [(part, use) for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr_context)]


def first_uses(body: Sequence[ast.AST]) -> dict[str, Use]:
    return dict([*_uses(body)][::-1])


def assigned_names(body: Sequence[ast.AST], scope: Scope) -> list[str]:
    """The names that `body` binds anew. Assigning into a tensor does that; into a list, it does not."""
    rebinding = (
        name
        for name, use in _uses(body)
        if use != Use.READ and (use != Use.ASSIGN_INTO or isinstance(scope.visible(name), Node))
    )
    return list(dict.fromkeys(rebinding))
