"""Binding a program's declared names to parameters, given data and defaults."""

import ast
from collections.abc import Callable, Mapping

from tpx.dtypes import DType, Shape
from tpx.errors import DataError, ProgramError
from tpx.ir.node import Node, broadcast
from tpx.ir.sources import placeholder
from tpx.lang import limits
from tpx.lang.arguments import as_shape
from tpx.lang.context import current
from tpx.lang.module import Declaration, Given, Module
from tpx.lang.operands import as_tensor, check_shape, stored
from tpx.lang.registry import emit
from tpx.lang.trees import map_named, named_leaves
from tpx.lang.values import Absent, MissingData, Scope, Value, WeightList, Weights, expected, shown

type Evaluate = Callable[[ast.expr], Value]

_PARAMETER_VALUES = {"int": (int,), "float": (float, int), "bool": (bool,), "str": (str,)}


class Pattern:
    """The extents in a tensor's annotation, of which one may be `...`."""

    def __init__(self, annotation: ast.expr) -> None:
        written = [annotation.slice] if isinstance(annotation, ast.Subscript) else []
        if written and isinstance(written[0], ast.Tuple):
            written = written[0].elts
        dots = [i for i, part in enumerate(written) if isinstance(part, ast.Constant) and part.value is ...]
        self.dots = dots[0] if dots else None
        self.extents = [part for i, part in enumerate(written) if i != self.dots]

    def fit(self, given: Given) -> Shape | None:
        """The shape that the data takes here, if it has a fitting number of axes."""
        shapes = [given.shape]
        if given.loose:
            squeezed = tuple(n for n in given.shape if n != 1)
            shapes = [given.shape, squeezed, squeezed or (1,)] if self.extents else [squeezed]
        rank = len(self.extents)
        fitting = [s for s in shapes if len(s) == rank or (len(s) > rank and self.dots is not None)]
        return next(
            (shape for shape in fitting if self._has_literals(shape)), fitting[0] if fitting else None
        )

    def _has_literals(self, shape: Shape) -> bool:
        return all(part.value == n for part, n in self.pairs(shape) if isinstance(part, ast.Constant))

    def pairs(self, shape: Shape) -> list[tuple[ast.expr, int]]:
        if self.dots is not None:
            shape = shape[: self.dots] + shape[self.dots + len(shape) - len(self.extents) :]
        return list(zip(self.extents, shape, strict=True))


class Inputs:
    def __init__(self, module: Module, parameters: Mapping[str, Value], tensors: Mapping[str, Given]) -> None:
        self._declarations = module.declarations
        self._given_as = module.given_as
        self._parameters = parameters
        self._tensors = tensors
        # A name may be needed before the input that gives it its value is declared.
        self._measured: dict[str, tuple[int, str]] = {}  # name -> its value and that input
        for node in module.source.tree.body:
            if isinstance(node, ast.AnnAssign) and (name := self._given_as(_name(node))) in tensors:
                pattern = Pattern(node.annotation)
                shape = pattern.fit(tensors[name])
                for part, extent in pattern.pairs(shape) if shape else ():
                    if isinstance(part, ast.Name) and part.id not in parameters:
                        self._measured.setdefault(part.id, (extent, name))

    def declare(self, node: ast.AnnAssign, scope: Scope, evaluate: Evaluate) -> None:
        declaration = self._declarations[self._given_as(_name(node))]
        if declaration.kind == "parameter":
            value = self._parameter(declaration, node.value, evaluate)
        elif declaration.kind == "weights":
            value = self._weights(declaration, node.value, evaluate)
        else:
            value = self._tensor(declaration, node, scope, evaluate)
        scope.names[_name(node)] = value

    def _parameter(self, declaration: Declaration, default: ast.expr | None, evaluate: Evaluate) -> Value:
        name = declaration.name
        if name in self._parameters:
            value = self._parameters[name]
        elif name in self._measured and declaration.type == "int":
            value = self._measured[name][0]
        elif default is None:
            raise _missing(declaration, f"{name}=VALUE")
        else:
            value = evaluate(default)
        if type(value) not in _PARAMETER_VALUES[declaration.type]:
            hint = (
                "a tensor is declared with an element type, such as f32" if isinstance(value, Node) else None
            )
            raise expected(f"a plain {declaration.type} for {name}", value, hint)
        if isinstance(value, int) and value.bit_length() > (
            1023 if declaration.type == "float" else limits.INTEGER_BITS
        ):
            raise ProgramError(f"{name} passes the limit on the size of a plain {declaration.type}")
        return float(value) if declaration.type == "float" else value

    def _tensor(
        self, declaration: Declaration, node: ast.AnnAssign, scope: Scope, evaluate: Evaluate
    ) -> Node:
        name, dtype, pattern = declaration.name, DType[declaration.type], Pattern(node.annotation)
        given = self._tensors.get(name)
        for part in ast.walk(node.annotation):
            if isinstance(part, ast.Name) and part.id in self._measured and part.id not in scope.names:
                later = self._declarations.get(part.id)
                if later is None or later.type == "int":
                    scope.names[part.id] = self._measured[part.id][0]
            elif isinstance(part, ast.Name) and part.id in self._parameters:
                scope.names.setdefault(part.id, self._parameters[part.id])
        if given and (given.shape or given.loose):
            return _input(name, self._checked_shape(declaration, pattern, given, evaluate), dtype)
        if not given and node.value is None:
            unknown = [p.id for p in pattern.extents if isinstance(p, ast.Name) and p.id not in scope.names]
            error = _missing(declaration, f"{name}=FILE or {name}=NUMBER")
            scope.names |= dict.fromkeys(unknown, Absent(error.message, error.hint))
            raise error
        default = None
        if node.value is not None and not given:
            value = evaluate(node.value)
            default = emit("default", declaration.span, lambda: stored(value, dtype))
        shape = self._declared_shape(declaration, pattern, default, scope, evaluate)
        if default is None:
            return _input(name, shape, dtype)
        return _defaulted(name, emit("default", declaration.span, lambda: broadcast(default, shape), False))

    def _checked_shape(
        self, declaration: Declaration, pattern: Pattern, given: Given, evaluate: Evaluate
    ) -> Shape:
        written = declaration.text.partition("=")[0].partition(":")[2].strip()
        problem = f"{declaration.name} is declared as {written}, but its data has shape {list(given.shape)}"
        shape = pattern.fit(given)
        if shape is None:
            raise DataError(problem, hint="the number of axes differs")
        for part, extent in pattern.pairs(shape):
            if (wanted := _extent(evaluate(part))) != extent:
                hint = f"an extent of {extent} should be {wanted}"
                if isinstance(part, ast.Name):
                    value, source = self._measured.get(part.id, (None, ""))
                    hint = f"{part.id} is {wanted}" + (f", from {source}" if value == wanted else "")
                raise DataError(problem, hint=hint)
        return shape

    def _declared_shape(
        self,
        declaration: Declaration,
        pattern: Pattern,
        default: Node | None,
        scope: Scope,
        evaluate: Evaluate,
    ) -> Shape:
        """The shape of an input without data, where the default settles what the annotation leaves open."""
        fitted = pattern.fit(Given(default.shape, default.dtype)) if default else None
        for part, extent in pattern.pairs(fitted) if fitted else ():
            if isinstance(part, ast.Name):
                scope.names.setdefault(part.id, extent)
        for part in pattern.extents:
            if isinstance(part, ast.Name) and part.id not in scope.names:
                raise MissingData(
                    f"a number can fill {declaration.name} only once its shape is known; {part.id} is not",
                    declaration.span,
                    f"give {declaration.name} as a list or a file, or declare `{part.id}: int` above it",
                )
        extents = [_extent(evaluate(part)) for part in pattern.extents]
        if pattern.dots is not None and fitted:
            extents[pattern.dots : pattern.dots] = fitted[pattern.dots :][: len(fitted) - len(extents)]
        return as_shape(extents)

    def _weights(self, declaration: Declaration, default: ast.expr | None, evaluate: Evaluate) -> Value:
        name, context = declaration.name, current()
        given = {key: data for key, data in self._tensors.items() if f"{key}.".startswith(f"{name}.")}
        if default is None and not given:
            raise _missing(declaration, f"-i FILE, or -i {name}=FILE")
        fault = context.fault
        template = None if default is None else evaluate(default)
        if not given:
            tensors = emit(
                "default", declaration.span, lambda: map_named(lambda _, x: as_tensor(x), name, template)
            )
            return map_named(lambda key, x: _defaulted(key, x, weight=True), name, tensors)
        context.fault = fault  # the default only shows the structure
        wanted = [] if default is None else [key for key, _ in named_leaves(name, template)]
        if missing := [key for key in wanted if key not in given]:
            listed = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
            raise DataError(
                f"the weights {name} are given in part: {listed} missing", hint="give all or none"
            )
        nodes = {
            key: _input(key, given[key].shape, given[key].dtype, True)
            for key in dict.fromkeys([*wanted, *given])
        }
        if len(wanted) == len(nodes):
            return map_named(lambda key, _: nodes[key], name, template)
        return _nested(name, nodes, 0)


def _name(node: ast.AnnAssign) -> str:
    assert isinstance(node.target, ast.Name)
    return node.target.id


def _extent(value: Value) -> int:
    if type(value) is not int:
        raise expected("a whole number as an extent", value)
    return value


def _missing(declaration: Declaration, how: str) -> DataError:
    if current().importing:
        return MissingData(
            f"{declaration.name} is an input of the imported {declaration.span.file}, and has no default"
        )
    kind = "parameter" if declaration.kind == "parameter" else "input"
    return MissingData(f"the {kind} {declaration.name} is missing", declaration.span, f"give it with {how}")


def _input(name: str, shape: Shape, dtype: DType, weight: bool = False) -> Node:
    node = current().graph.inputs[name] = placeholder(name, check_shape(shape, dtype), dtype, weight)
    return node


def _defaulted(name: str, default: Node, weight: bool = False) -> Node:
    if current().importing:
        return default  # nothing outside can set it
    current().graph.defaults[name] = default
    return _input(name, default.shape, default.dtype, weight)


def _nested(prefix: str, nodes: dict[str, Node], depth: int) -> Value:
    """Undo the flattening of `output`."""
    if prefix in nodes:
        if len(nodes) > 1:
            raise DataError(f"the weights hold both {prefix} and tensors under {prefix}.")
        return nodes[prefix]
    if depth > limits.NESTING:
        raise DataError(f"the weights' names pass the limit of {limits.NESTING} levels: {shown(prefix)}")
    groups: dict[str, dict[str, Node]] = {}
    for name, node in nodes.items():
        groups.setdefault(name[len(prefix) + 1 :].partition(".")[0], {})[name] = node
    level = Weights(prefix)
    level.update({key: _nested(f"{prefix}.{key}", group, depth + 1) for key, group in groups.items()})
    if not all(key.isascii() and key.isdigit() and len(key) < 6 and str(int(key)) == key for key in level):
        return level
    current().spend(max(map(int, level)) // 2)
    return WeightList(level)
