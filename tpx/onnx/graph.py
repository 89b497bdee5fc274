"""Walks a graph's nodes in order, inlining functions and branches."""

import textwrap
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.shape_inference import InferenceError

from tpx.errors import Error, ProgramError
from tpx.lang import limits
from tpx.onnx import schemas
from tpx.onnx.call import Call
from tpx.onnx.elements import FLOAT, INT64, UnsupportedError, dtype_of
from tpx.onnx.folding import folded
from tpx.onnx.names import WORD, brief
from tpx.onnx.operators import RULES
from tpx.onnx.reading import Reader
from tpx.onnx.schemas import Opsets
from tpx.onnx.script import Script, Statement, needed
from tpx.onnx.values import Extents, NotKnownError, Value, known_value

Scope = ChainMap[str, Value]
type Inputs = list[Value | None]

# How a rule fails on a node that breaks ONNX's specification in a way that its checks miss.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, InferenceError)
_CONSTANT_TYPES = {"value_int": INT64, "value_ints": INT64, "value_float": FLOAT, "value_floats": FLOAT}


class GraphWalker:
    def __init__(self, reader: Reader, script: Script) -> None:
        self._reader, self._script = reader, script
        self._functions = schemas.local_functions(reader.model)
        self._nodes = 0

    def graph(
        self, graph: onnx.GraphProto, outer: Scope, opsets: Opsets, outermost: bool = False
    ) -> list[Value]:
        if graph.sparse_initializer:
            raise UnsupportedError("sparse initialisers are not supported")
        scope = outer.new_child()
        used = {name for node in schemas.nodes_in(graph.node) for name in node.input}
        used.update(output.name for output in graph.output)
        for tensor in graph.initializer:
            if tensor.name in used:
                scope[tensor.name] = self._reader.constant(tensor, str(tensor.name), outermost)
        self._walk(graph.node, scope, opsets)
        return [_looked_up(scope, output.name) for output in graph.output]

    def _walk(self, nodes: Sequence[onnx.NodeProto], scope: Scope, opsets: Opsets) -> None:
        for node in _in_order(nodes):
            self._nodes += 1
            if self._nodes > limits.INSTRUCTIONS:
                raise UnsupportedError(f"the model passes the limit of {limits.INSTRUCTIONS:,} nodes")
            place = f"{ascii(node.op_type)[1:-1]} {node.name or next(iter(node.output), '')!r}"
            try:
                inputs = [_looked_up(scope, name) if name else None for name in node.input]
                results = self._node(node, inputs, scope, opsets)
            except RecursionError:
                raise
            except NotKnownError as unknown:
                unknown.add_note(place)
                raise
            except Error as error:
                error.message = f"{place}: {error.message}"
                raise
            except _MALFORMED as error:
                raise ProgramError(f"{place} is not valid: {str(error)[:200]!a}") from None
            scope.update({name: y for name, y in zip(node.output, results, strict=False) if name and y})

    def _node(
        self, node: onnx.NodeProto, inputs: Inputs, scope: Scope, opsets: Opsets
    ) -> Sequence[Value | None]:
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._inlined(
                function, node, inputs, {a.name: a for a in function.attribute_proto}, opsets
            )
        schema = schemas.schema_of(node, opsets)
        if schema is None or not schemas.is_supported(schema):
            raise UnsupportedError("this operator is not supported")
        call = Call(node, schema, inputs, self._script)
        if node.op_type == "Identity":
            return [call.value()]
        if node.op_type == "Constant":
            return [self._constant(call)]
        if node.op_type == "If":
            return self._branches(call, scope, opsets)
        types = schemas.inferred(node, schema, inputs, opsets)
        if not schemas.has_rule(node.op_type):
            defaults = {
                name: a.default_value for name, a in schema.attributes.items() if a.default_value.type
            }
            function = schemas.definition(node, schema, inputs, opsets[""])
            return self._inlined(function, node, inputs, defaults, opsets)
        call.elements = [kind.elem_type or call.value().element for kind in types]
        results = folded(call) or self._computed(call, types)
        call.require_all_read()
        return results

    def _constant(self, call: Call) -> Value:
        (attribute,), name = call.node.attribute, str(call.node.output[0])
        if attribute.name == "value":
            return self._reader.constant(attribute.t, name)
        if attribute.name not in _CONSTANT_TYPES:
            raise UnsupportedError(f"the attribute {attribute.name!r} is not supported")
        return known_value(name, _CONSTANT_TYPES[attribute.name], onnx.helper.get_attribute_value(attribute))

    def _computed(self, call: Call, types: Sequence[onnx.TypeProto.Tensor]) -> Sequence[Value | None]:
        made = RULES[call.operator](call)
        expressions = [made] if isinstance(made, str) else list(made)
        if any(call.node.output[len(expressions) :]):
            raise UnsupportedError(f"output {len(expressions)} is not supported")
        sources = frozenset[str]().union(*(value.sources for value in call.inputs if value))
        results: list[Value | None] = []
        for name, expression, element, kind in zip(
            call.node.output, expressions, call.elements, types, strict=False
        ):
            if not name:
                results.append(None)
                continue
            dtype_of(element)
            text = self._script.let(expression, brief(str(name)), call.operator.lower())
            extents: Sequence[int | str] | None = call.extents
            if extents is None and kind.HasField("shape"):
                extents = [
                    dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in kind.shape.dim
                ]
            results.append(Value(str(name), element, _completed(extents, text), text, None, sources, call))
        return results

    def _inlined(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        inputs: Inputs,
        defaults: Mapping[str, onnx.AttributeProto],
        opsets: Opsets,
    ) -> Sequence[Value | None]:
        scope = Scope({name: value for name, value in zip(function.input, inputs, strict=False) if value})
        body = onnx.FunctionProto()
        body.CopyFrom(function)
        attributes = {**defaults, **{attribute.name: attribute for attribute in node.attribute}}
        for inner in schemas.nodes_in(body.node):
            _bind(inner, attributes, absent=set(function.input) - scope.keys())
        self._walk(body.node, scope, {**opsets, **schemas.opsets_of(function)})
        return [
            _looked_up(scope, own) if name else None
            for own, name in zip(function.output, node.output, strict=False)
        ]

    def _branches(self, call: Call, scope: Scope, opsets: Opsets) -> list[Value]:
        graphs, condition = [call.attribute("then_branch"), call.attribute("else_branch")], call.value()
        if None in graphs:
            raise ProgramError("a branch is missing")
        if condition.numbers is not None:
            return self.graph(graphs[not condition.numbers.item()], scope, opsets)
        sides: list[tuple[list[Statement], list[Value]]] = []
        for graph in graphs:
            with self._script.block() as statements:
                sides.append((statements, self.graph(graph, scope, opsets)))
        pairs = zip(call.node.output, sides[0][1], sides[1][1], strict=True)
        if condition.known is not None:
            return self._chosen_early(condition.known.item(), [side[0] for side in sides], list(pairs))
        self._script.statements += sides[0][0] + sides[1][0]
        results = []
        for name, a, b in pairs:
            text = self._script.let(
                f"either({call.x()}, {self._script.tensor(a)}, {self._script.tensor(b)})", name
            )
            sources = condition.sources | a.sources | b.sources
            results.append(Value(name, a.element, _completed(_shared(a, b), text), text, sources=sources))
        return results

    def _chosen_early(
        self, condition: str, blocks: list[list[Statement]], pairs: list[tuple[str, Value, Value]]
    ) -> list[Value]:
        """An `if` statement, for a condition on extents."""
        script, results = self._script, []
        choices: dict[str, tuple[Any, Any]] = {}
        for name, a, b in pairs:
            if a.known is not None and b.known is not None and _is_shape_part(a) and a.extents == b.extents:
                terms = [script.names.new("n", "") for _ in a.known.flat]
                choices |= zip(terms, zip(a.known.flat, b.known.flat, strict=True), strict=True)
                results.append(known_value(name, a.element, np.array(terms, object).reshape(a.known.shape)))
            else:
                choices[text := script.names.new(name, "chosen")] = script.tensor(a), script.tensor(b)
                extents = _completed(_shared(a, b), text)
                results.append(Value(name, a.element, extents, text, sources=a.sources | b.sources))
        lines = []
        for side, heading in enumerate((f"if {condition}:", "else:")):
            endings = [f"{target} = {options[side]}" for target, options in choices.items()]
            body = [*needed(blocks[side], WORD.findall(" ".join(endings))), *endings]
            lines += [heading, textwrap.indent("\n".join(body), "    ")]
        script.statements.append(Statement(tuple(choices), "\n".join(lines)))
        return results


def _is_shape_part(value: Value) -> bool:
    return value.known is not None and value.known.size <= limits.RANK


def _looked_up(scope: Scope, name: str) -> Value:
    if name not in scope:
        raise ProgramError(f"nothing computes {name!r}")
    return scope[name]


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Each after those that it reads. ONNX asks for that, and tools that edit graphs often forget."""
    unmade = {name for node in nodes for name in node.output if name}
    waiting: dict[str, list[onnx.NodeProto]] = {}
    ordered, pending = [], list(reversed(nodes))
    while pending:
        node = pending.pop()
        reads = (name for inner in schemas.nodes_in([node]) for name in inner.input)
        if missing := next((name for name in reads if name in unmade), None):
            waiting.setdefault(missing, []).append(node)
            continue
        ordered.append(node)
        unmade.difference_update(node.output)
        pending += [later for name in node.output for later in waiting.pop(name, [])]
    if waiting:
        raise ProgramError(f"{next(iter(waiting))!r} is computed from itself")
    return ordered


def _bind(node: onnx.NodeProto, attributes: Mapping[str, onnx.AttributeProto], absent: set[str]) -> None:
    """Put a caller's attributes into a node of a function, and take out the inputs that it left out."""
    node.input[:] = ["" if name in absent else name for name in node.input]
    for place in reversed(range(len(node.attribute))):
        attribute = node.attribute[place]
        if attribute.ref_attr_name in attributes:
            name = attribute.name
            attribute.CopyFrom(attributes[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[place]


def _shared(a: Value, b: Value) -> Extents | None:
    if a.extents is None or b.extents is None or len(a.extents) != len(b.extents):
        return None
    return tuple(n if n == m else "" for n, m in zip(a.extents, b.extents, strict=True))


def _completed(extents: Sequence[int | str] | None, text: str) -> Extents | None:
    """What is not known of a shape now, the program reads off the tensor."""
    if extents is None:
        return None
    return tuple(f"{text}.shape[{i}]" if n == "" else n for i, n in enumerate(extents))
