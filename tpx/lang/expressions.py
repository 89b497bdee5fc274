"""Evaluating expressions."""

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar

from tpx.dtypes import DType
from tpx.errors import Error, ProgramError
from tpx.ir.node import Node, Origin, originating
from tpx.lang import limits, plain, subscripts
from tpx.lang.catalog import INSTRUCTIONS
from tpx.lang.context import Context, admit_bits, admit_items
from tpx.lang.instructions.compile_time import DICT_METHODS, LIST_METHODS
from tpx.lang.instructions.program import Named
from tpx.lang.registry import Instruction, emit
from tpx.lang.spelling import RECIPES, nearest
from tpx.lang.values import Absent, Function, Method, Scope, Value, expected, is_number, shown

BUILTINS: dict[str, Value] = (
    INSTRUCTIONS | DType.__members__ | {"pi": math.pi, "inf": math.inf, "nan": math.nan}
)

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floor_divide",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor", ast.LShift: "left_shift", ast.RShift: "right_shift",
    ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater",
    ast.GtE: "greater_equal", ast.USub: "negative", ast.UAdd: "copy", ast.Invert: "invert",
}  # fmt: skip
_PROPERTIES = ("shape", "ndim", "size", "dtype")
_PYTHON_LIBRARIES = ("np", "numpy", "torch", "math", "jnp", "F")
_INSTEAD = {
    "While": "loop with `for i in repeat(n):` and end it with stop_if(flag)",
    "Global": "return the new value",
    "Nonlocal": "return the new value",
    "ClassDef": "keep tensors in a dict, and pass it to functions",
    "Raise": "use assert",
    "Set": "use a list",
}
_SPELT = {
    "ClassDef": "class",
    "NamedExpr": ":=",
    "Starred": "* here",
    "Delete": "del",
    "TypeAlias": "type",
    "TemplateStr": 't"…"',
}


def unsupported(node: ast.AST) -> ProgramError:
    kind = type(node).__name__
    word = _SPELT.get(kind, kind.lower())
    return ProgramError(f"`{word}` is not part of the language", hint=_INSTEAD.get(kind))


def _recipe(name: str) -> str | None:
    return f"write {RECIPES[name]}" if name in RECIPES else None


class Expressions(ABC):
    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None: ...

    @abstractmethod
    def invoke(self, function: Function, args: Sequence[Value], keywords: dict[str, Value]) -> Value: ...

    def evaluate(self, node: ast.expr, scope: Scope) -> Value:
        try:
            self.context.steps += 1  # checked by every statement and every turn of a comprehension
            rule = self._RULES.get(type(node))
            if rule is None:
                raise unsupported(node)
            return rule(self, node, scope)
        except Error as error:
            error.span = error.span or scope.module.source.span(node)
            raise

    def items_of(self, value: Value, node: ast.AST, scope: Scope) -> Iterable[Value]:
        if not isinstance(value, Node):
            return plain.iterate(value)
        with originating(Origin("index", scope.module.source.span(node))):
            return plain.list_(value)

    def operate(self, operator: ast.AST, a: Value, b: Value, node: ast.AST, scope: Scope) -> Value:
        name = _OPERATORS[type(operator)]
        if isinstance(a, Node) or isinstance(b, Node):
            return INSTRUCTIONS[name].call((a, b), {}, scope.module.source.span(node))
        return plain.operate(name, a, b)

    def subscript(self, container: Value, key: Value, node: ast.AST, scope: Scope) -> Value:
        if isinstance(container, Node):
            return emit("index", scope.module.source.span(node), lambda: subscripts.read(container, key))
        return plain.item(container, key)

    def function(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Function:
        positional = node.args.posonlyargs + node.args.args
        pairs = [
            *zip(positional[len(positional) - len(node.args.defaults) :], node.args.defaults, strict=True),
            *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
        ]
        defaults = {name.arg: self.evaluate(default, scope) for name, default in pairs if default}
        return Function(getattr(node, "name", "lambda"), node, defaults, scope)

    def lookup(self, node: ast.Name, scope: Scope) -> Value:
        name = node.id
        holder: Scope | None = scope
        while holder:
            if name in holder.names:
                value = holder.names[name]
                if type(value) is Absent:
                    raise value.error()
                return value
            holder = holder.parent
        if name in BUILTINS:
            return BUILTINS[name]
        known = [*(bound for outer in scope.chain() for bound in outer.names), *BUILTINS]
        hint = _recipe(name) or nearest(name, known)
        if name in _PYTHON_LIBRARIES:
            hint = f"instructions need no prefix: write sum(x), not {name}.sum(x)"
        raise ProgramError(f"{name} is not defined", hint=hint)

    def call(
        self, callee: Value, args: list[Value], keywords: dict[str, Value], node: ast.AST, scope: Scope
    ) -> Value:
        if isinstance(callee, Method):
            callee, args = callee.function, [callee.receiver, *args]
        if isinstance(callee, DType):
            callee = INSTRUCTIONS[callee.name]
        if callee is INSTRUCTIONS["tree_map"] and args:
            given = args[0]
            args = [lambda *leaves: self.call(given, list(leaves), {}, node, scope), *args[1:]]
        if isinstance(callee, Instruction):
            return callee.call(args, keywords, scope.module.source.span(node))
        if isinstance(callee, Function):
            return self.invoke(callee, args, keywords)
        name = getattr(getattr(node, "func", None), "id", "")
        hint = f"the name {name} hides the instruction {name}: rename it" if name in INSTRUCTIONS else None
        raise ProgramError(f"{shown(callee)} cannot be called", hint=hint)

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        callee, args = self.evaluate(node.func, scope), self._items(node.args, scope)
        keywords: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, scope)
            for name, argument in ({keyword.arg: value} if keyword.arg else self._unpacked(value)).items():
                if not isinstance(name, str) or name in keywords:
                    raise ProgramError(f"the keyword {shown(name)} is given twice, or is not a string")
                keywords[name] = argument
        if callee is INSTRUCTIONS["output"] or callee is INSTRUCTIONS["record"]:
            # Names can be told from the front up to a starred argument, and from the back down to one.
            for order in (range(len(node.args)), range(-1, -len(node.args) - 1, -1)):
                for at in order:
                    if isinstance(written := node.args[at], ast.Starred):
                        break
                    if isinstance(written, ast.Name) and not isinstance(args[at], Named):
                        args[at] = Named(written.id, args[at])
        return self.call(callee, args, keywords, node, scope)

    def _unpacked(self, value: Value) -> dict[Value, Value]:
        if not isinstance(value, dict):
            raise expected("a dict after **", value)
        self.context.spend(len(value))
        return value

    def _constant(self, node: ast.Constant, scope: Scope) -> Value:
        value = node.value
        if type(value) is int:
            admit_bits(value.bit_length())
        elif type(value) is str and len(value) > limits.ITEMS:
            admit_items(len(value))
        elif type(value) in (bytes, complex):
            raise ProgramError(f"the language has no {type(value).__name__} values")
        return value

    def _binary(self, node: ast.BinOp, scope: Scope) -> Value:
        return self.operate(
            node.op, self.evaluate(node.left, scope), self.evaluate(node.right, scope), node, scope
        )

    def _unary(self, node: ast.UnaryOp, scope: Scope) -> Value:
        value = self.evaluate(node.operand, scope)
        if isinstance(node.op, ast.Not):
            return not plain.is_true(value)
        if not is_number(value):
            if not isinstance(value, Node):
                raise expected("a number or a tensor", value)
        elif not isinstance(node.op, ast.Invert):
            return -value if isinstance(node.op, ast.USub) else +value
        return self.call(INSTRUCTIONS[_OPERATORS[type(node.op)]], [value], {}, node, scope)

    def _boolean(self, node: ast.BoolOp, scope: Scope) -> Value:
        for operand in node.values[:-1]:
            value = self.evaluate(operand, scope)
            if plain.is_true(value) == isinstance(node.op, ast.Or):
                return value
        return self.evaluate(node.values[-1], scope)

    def _compare(self, node: ast.Compare, scope: Scope) -> Value:
        left, result = self.evaluate(node.left, scope), True
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            if not plain.is_true(result):
                break
            right = self.evaluate(operand, scope)
            if isinstance(operator, ast.Is | ast.IsNot):
                result = (left is right) == isinstance(operator, ast.Is)
            elif isinstance(operator, ast.In | ast.NotIn):
                result = plain.contains(right, left) == isinstance(operator, ast.In)
            elif isinstance(operator, ast.Eq | ast.NotEq) and (left is None or right is None):
                result = (left is right) == isinstance(operator, ast.Eq)
            else:
                result = self.operate(operator, left, right, node, scope)
            left = right
        return result

    def _conditional(self, node: ast.IfExp, scope: Scope) -> Value:
        return self.evaluate(node.body if self.holds(node.test, scope) else node.orelse, scope)

    def holds(self, test: ast.expr, scope: Scope) -> bool:
        try:
            return plain.is_true(self.evaluate(test, scope))
        except Error as error:
            error.span = error.span or scope.module.source.span(test)
            raise

    def _attribute(self, node: ast.Attribute, scope: Scope) -> Value:
        owner, name = self.evaluate(node.value, scope), node.attr
        methods: dict[str, Value] = {}
        if isinstance(owner, Node):
            if name in _PROPERTIES:
                return getattr(owner, name)
            if name == "T":
                return self.call(INSTRUCTIONS["transpose"], [owner], {}, node, scope)
            if isinstance(own := scope.visible(name), Function):
                return Method(own, owner)
        if isinstance(owner, Node) or is_number(owner):
            methods = INSTRUCTIONS
        elif isinstance(owner, list):
            methods = LIST_METHODS
        elif isinstance(owner, dict):
            methods = DICT_METHODS
            if name not in methods:
                return plain.item(owner, name)
        if name not in methods:
            known = [*methods, *(_PROPERTIES if isinstance(owner, Node) else ())]
            hint = (methods is INSTRUCTIONS and _recipe(name)) or nearest(name, known)
            raise ProgramError(f"{shown(owner)} has no attribute {name}", hint=hint)
        return Method(methods[name], owner)

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        return self.subscript(self.evaluate(node.value, scope), self.evaluate(node.slice, scope), node, scope)

    def _slice(self, node: ast.Slice, scope: Scope) -> slice:
        return slice(*[part and self.evaluate(part, scope) for part in (node.lower, node.upper, node.step)])

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Value]:
        items: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += plain.list_of(self.items_of(self.evaluate(node.value, scope), node, scope))
                admit_items(len(items))
            else:
                items.append(self.evaluate(node, scope))
        admit_items(len(items))
        return items

    def _dict(self, node: ast.Dict, scope: Scope) -> dict[Value, Value]:
        table: dict[Value, Value] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                table |= self._unpacked(self.evaluate(value, scope))
            else:
                table[plain.as_key(self.evaluate(key, scope))] = self.evaluate(value, scope)
        return table

    def _turns(self, clauses: list[ast.comprehension], scope: Scope) -> Iterator[None]:
        """Bind the targets in `scope` for each turn of a comprehension."""
        clause, *inner = clauses
        for value in self.items_of(self.evaluate(clause.iter, scope), clause.iter, scope):
            self.context.spend(0)
            self.assign(clause.target, value, scope)
            for test in clause.ifs:  # `all` would double the time in which the limit of steps is reached
                if not self.holds(test, scope):
                    break
            else:
                yield from self._turns(inner, scope) if inner else (None,)

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp, scope: Scope) -> list[Value]:
        inner = scope.child()
        return plain.list_of(self.evaluate(node.elt, inner) for _ in self._turns(node.generators, inner))

    def _dict_comprehension(self, node: ast.DictComp, scope: Scope) -> dict[Value, Value]:
        inner = scope.child()
        return {
            plain.as_key(self.evaluate(node.key, inner)): self.evaluate(node.value, inner)
            for _ in self._turns(node.generators, inner)
        }

    def _text(self, node: ast.JoinedStr, scope: Scope) -> str:
        parts = [self.evaluate(part, scope) for part in node.values]
        admit_items(sum(map(len, parts)))
        return "".join(parts)

    def _field(self, node: ast.FormattedValue, scope: Scope) -> str:
        specification = self.evaluate(node.format_spec, scope) if node.format_spec else ""
        return plain.formatted(self.evaluate(node.value, scope), chr(max(node.conversion, 0)), specification)

    _RULES: ClassVar[dict[type, Callable[..., Value]]] = {
        ast.Attribute: _attribute,
        ast.BinOp: _binary,
        ast.BoolOp: _boolean,
        ast.Call: _call,
        ast.Compare: _compare,
        ast.Constant: _constant,
        ast.Dict: _dict,
        ast.DictComp: _dict_comprehension,
        ast.FormattedValue: _field,
        ast.GeneratorExp: _comprehension,
        ast.IfExp: _conditional,
        ast.JoinedStr: _text,
        ast.Lambda: function,
        ast.List: lambda self, node, scope: self._items(node.elts, scope),
        ast.ListComp: _comprehension,
        ast.Name: lookup,
        ast.Slice: _slice,
        ast.Subscript: _subscript,
        ast.Tuple: lambda self, node, scope: tuple(self._items(node.elts, scope)),
        ast.UnaryOp: _unary,
    }
