"""Executing statements and calling a program's own functions."""

import ast
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from tpx.errors import Error, ProgramError
from tpx.ir.node import Node
from tpx.lang import plain, subscripts
from tpx.lang.context import Context, admit_depth
from tpx.lang.declarations import Inputs
from tpx.lang.expressions import Expressions, unsupported
from tpx.lang.instructions.program import Repeat
from tpx.lang.module import Module
from tpx.lang.names import assigned_names
from tpx.lang.registry import emit
from tpx.lang.repeat import trace_repeat
from tpx.lang.spelling import nearest
from tpx.lang.values import Absent, Function, MissingData, Scope, Value, shown

STEPS_A_CALL = 4


class Jump(NamedTuple):
    """A `return`, `break` or `continue` on its way out."""

    statement: ast.stmt
    value: Value = None


class Place(NamedTuple):
    """Something that can be assigned, with its subscripts evaluated once."""

    read: Callable[[], Value]
    write: Callable[[Value], None]


class Interpreter(Expressions):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._depth = 0
        self._imported: dict[Module, Scope] = {}

    def run_module(self, scope: Scope, inputs: Inputs) -> Value:
        """Execute a file, and give the value of its last statement if that is an expression."""
        last = None
        for node in scope.module.source.tree.body:
            last = None
            try:
                if isinstance(node, ast.AnnAssign):
                    inputs.declare(node, scope, lambda part: self.evaluate(part, scope))
                elif isinstance(node, ast.Expr):
                    last = self.evaluate(node.value, scope)
                else:
                    self._refuse(self.execute([node], scope), scope, "here")
            except MissingData as error:
                if not self.context.importing:
                    raise
                # An imported program has no data, but its functions may need none.
                scope.names |= dict.fromkeys(assigned_names([node], scope), Absent(error.message, error.hint))
            except Error as error:
                error.span = error.span or scope.module.source.span(node)
                raise
            except (RecursionError, MemoryError):
                span = scope.module.source.span(node)
                raise ProgramError("this passes the limit on nested calls and brackets", span) from None
        return last

    def execute(self, body: list[ast.stmt], scope: Scope) -> Jump | None:
        for node in body:
            try:
                self.context.spend(1)
                rule = self._STATEMENTS.get(type(node))
                if rule is None:
                    raise unsupported(node)
                jump = rule(self, node, scope)
            except Error as error:
                error.span = error.span or scope.module.source.span(node)
                raise
            if jump:
                return jump
        return None

    def _refuse(self, jump: Jump | None, scope: Scope, place: str, hint: str | None = None) -> None:
        if jump:
            word = type(jump.statement).__name__.lower()
            raise ProgramError(f"{word} cannot stand {place}", scope.module.source.span(jump.statement), hint)

    def invoke(self, function: Function, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
        scope = function.scope.child()
        scope.names = _bound(function, args, keywords)
        self.context.spend(STEPS_A_CALL)
        admit_depth(self._depth + 1)
        self._depth += 1
        try:
            if isinstance(function.definition, ast.Lambda):
                return self.evaluate(function.definition.body, scope)
            jump = self.execute(function.definition.body, scope)
        finally:
            self._depth -= 1
        if jump and isinstance(jump.statement, ast.Return):
            return jump.value
        self._refuse(jump, scope, "outside a loop")
        return None

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target, value, scope)
        else:
            self._place(target, scope).write(value)

    def _unpack(self, target: ast.Tuple | ast.List, value: Value, scope: Scope) -> None:
        items, count = plain.list_of(self.items_of(value, target, scope)), len(target.elts)
        self.context.spend(count)
        star = next((i for i, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
        if star is not None and len(items) >= count - 1:
            end = len(items) - (count - 1 - star)
            items[star:end] = [items[star:end]]
        if len(items) != count:
            raise ProgramError(f"cannot unpack {shown(value)} into {count} names")
        for part, item in zip(target.elts, items, strict=True):
            self.assign(part.value if isinstance(part, ast.Starred) else part, item, scope)

    def _place(self, node: ast.expr, scope: Scope) -> Place:
        if isinstance(node, ast.Name):
            return Place(lambda: self.evaluate(node, scope), lambda value: self.assign(node, value, scope))
        if not isinstance(node, ast.Subscript | ast.Attribute):
            return Place(lambda: self.evaluate(node, scope), _refuse_assignment)
        owner = self._place(node.value, scope)
        container = owner.read()
        if isinstance(node, ast.Attribute) and not isinstance(container, dict):
            return Place(lambda: self.evaluate(node, scope), _refuse_assignment)
        key = self.evaluate(node.slice, scope) if isinstance(node, ast.Subscript) else node.attr

        def write(value: Value) -> None:
            if isinstance(container, Node):  # a value: its holder gets a new one
                span = scope.module.source.span(node)
                owner.write(emit("assign", span, lambda: subscripts.assign(container, key, value)))
            else:
                plain.set_item(container, key, value)

        return Place(lambda: self.subscript(container, key, node, scope), write)

    def _assignment(self, node: ast.Assign | ast.AnnAssign, scope: Scope) -> None:
        if node.value is None:
            raise ProgramError("inputs are declared at the top level only")
        value = self.evaluate(node.value, scope)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self.assign(target, value, scope)

    def _update(self, node: ast.AugAssign, scope: Scope) -> None:
        place = self._place(node.target, scope)
        old, operand = place.read(), self.evaluate(node.value, scope)
        if isinstance(old, list) and isinstance(node.op, ast.Add):
            plain.extend(old, self.items_of(operand, node, scope) if isinstance(operand, Node) else operand)
        else:
            place.write(self.operate(node.op, old, operand, node, scope))

    def _expression(self, node: ast.Expr, scope: Scope) -> None:
        self.evaluate(node.value, scope)

    def _if(self, node: ast.If, scope: Scope) -> Jump | None:
        return self.execute(node.body if self.holds(node.test, scope) else node.orelse, scope)

    def _for(self, node: ast.For, scope: Scope) -> Jump | None:
        source = self.evaluate(node.iter, scope)
        if isinstance(source, Repeat):

            def body(counter: Node) -> None:
                self.assign(node.target, counter, scope)
                jump = self.execute(node.body, scope)
                if jump and not isinstance(jump.statement, ast.Continue):
                    self._refuse(jump, scope, "in a repeat", "end it with stop_if(flag)")

            trace_repeat(node, source.count, scope, body)
        else:
            for value in self.items_of(source, node.iter, scope):
                self.assign(node.target, value, scope)
                jump = self.execute(node.body, scope)
                if jump and not isinstance(jump.statement, ast.Continue):
                    return jump if isinstance(jump.statement, ast.Return) else None
        return self.execute(node.orelse, scope)

    def _def(self, node: ast.FunctionDef, scope: Scope) -> None:
        function: Value = self.function(node, scope)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.evaluate(decorator, scope), [function], {}, decorator, scope)
        scope.names[node.name] = function

    def _return(self, node: ast.Return, scope: Scope) -> Jump:
        return Jump(node, node.value and self.evaluate(node.value, scope))

    def _assert(self, node: ast.Assert, scope: Scope) -> None:
        if not self.holds(node.test, scope):
            reason = f": {plain.formatted(self.evaluate(node.msg, scope))}" if node.msg else ""
            raise ProgramError(f"assertion failed{reason}")

    def _import(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = scope.module.imports[node.module or ""]
        if module not in self._imported:
            if self.context.loops:
                raise ProgramError("cannot import inside a repeat", hint="import at the top of the file")
            self._imported[module] = Scope(module)
            self.context.importing += 1
            self.run_module(self._imported[module], Inputs(module, {}, {}))
            self.context.importing -= 1
        names = self._imported[module].names
        for alias in node.names:
            if alias.name == "*":
                scope.names |= {name: value for name, value in names.items() if not isinstance(value, Absent)}
            elif alias.name in names:
                scope.names[alias.asname or alias.name] = names[alias.name]
            else:
                raise ProgramError(
                    f"{node.module}.tp does not define {alias.name}", hint=nearest(alias.name, names)
                )

    _STATEMENTS: ClassVar[dict[type, Callable[..., Jump | None]]] = {
        ast.AnnAssign: _assignment,
        ast.Assert: _assert,
        ast.Assign: _assignment,
        ast.AugAssign: _update,
        ast.Break: lambda self, node, scope: Jump(node),
        ast.Continue: lambda self, node, scope: Jump(node),
        ast.Expr: _expression,
        ast.For: _for,
        ast.FunctionDef: _def,
        ast.If: _if,
        ast.ImportFrom: _import,
        ast.Pass: lambda self, node, scope: None,
        ast.Return: _return,
    }


def _refuse_assignment(_: Value) -> None:
    raise ProgramError("this cannot be assigned to", hint="give the tensor a name, and assign to that")


def _bound(function: Function, args: Sequence[Value], keywords: dict[str, Value]) -> dict[str, Value]:
    """The arguments of a call, by the names of the parameters."""
    declared = function.definition.args
    positional = [parameter.arg for parameter in declared.posonlyargs + declared.args]
    every = positional + [parameter.arg for parameter in declared.kwonlyargs]
    names = dict(zip(positional, args, strict=False))
    if declared.vararg:
        names[declared.vararg.arg] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        raise ProgramError(
            f"{function.name} takes {len(positional)} by position, and got {len(args)} arguments"
        )
    others: dict[str, Value] = {}
    for name, value in keywords.items():
        if name in every and name in names:
            raise ProgramError(f"{function.name} got {name} twice")
        if name not in every and not declared.kwarg:
            raise ProgramError(f"{function.name} has no argument {name}", hint=nearest(name, every))
        (names if name in every else others)[name] = value
    if declared.kwarg:
        names[declared.kwarg.arg] = others
    names = function.defaults | names
    if missing := [name for name in every if name not in names]:
        raise ProgramError(f"{function.name} needs the argument {missing[0]}")
    return names


# CPython keeps frames in blocks of 16 KiB, and maps a new block for every call that crosses the end of one. A
# hot call at that depth triples the time to trace. One oversized frame gets a block with room for the rest.
Interpreter.run_module.__code__ = Interpreter.run_module.__code__.replace(co_stacksize=2**16)
