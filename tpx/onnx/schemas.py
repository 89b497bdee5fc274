"""What the onnx package says of operators: their versions, their result types, and their definitions."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import onnx
from onnx.defs import OpSchema

from tpx.errors import ProgramError
from tpx.onnx.elements import UnsupportedError
from tpx.onnx.folding import FOLDS
from tpx.onnx.operators import RULES
from tpx.onnx.values import FEW, Value

type Opsets = Mapping[str, int]
STRUCTURAL = ("Constant", "Identity", "If")  # the graph's walker handles these


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in owner.opset_import}


def local_functions(model: onnx.ModelProto) -> dict[tuple[str, str, str], onnx.FunctionProto]:
    return {(function.domain, function.name, function.overload): function for function in model.functions}


def schema_of(node: onnx.NodeProto, opsets: Opsets) -> OpSchema | None:
    """None for an operator that is not one of ONNX's own in that opset."""
    return None if domain_of(node.domain) or "" not in opsets else _schema(str(node.op_type), opsets[""])


@functools.cache
def _schema(operator: str, opset: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(operator, opset)
    except (onnx.defs.SchemaError, TypeError):
        return None


def has_rule(operator: str) -> bool:
    return operator in RULES or operator in FOLDS or operator in STRUCTURAL


def is_supported(schema: OpSchema) -> bool:
    return has_rule(schema.name) or bool(_definitions(schema))


def require_supported(model: onnx.ModelProto) -> None:
    """Names every operator that is not, before any work is done."""
    opsets, newest = opsets_of(model), onnx.defs.onnx_opset_version()
    if opsets.get("", 0) > newest:
        message = f"it uses opset {opsets['']}, and the installed onnx package knows those up to {newest}"
        raise UnsupportedError(message, hint="pip install --upgrade onnx")
    functions, missing = local_functions(model), dict[str, None]()
    pending: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph]
    unvisited = dict(functions)
    for owner in pending:
        for node in nodes_in(owner.node):
            key = node.domain, node.op_type, node.overload
            schema = schema_of(node, opsets_of(owner) if isinstance(owner, onnx.FunctionProto) else opsets)
            if key in functions:
                pending += [unvisited.pop(key)] if key in unvisited else []
            elif not schema or not is_supported(schema):
                missing[f"{domain_of(node.domain)}.{node.op_type}".lstrip(".")] = None
    if missing:
        listed = ", ".join(name if name.isprintable() else repr(name) for name in sorted(missing))
        raise UnsupportedError(f"unsupported operator{'s' * (len(missing) > 1)}: {listed}")


def nodes_in(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those of their branches and bodies."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g.node)


def _definitions(schema: OpSchema) -> list[int]:
    return list(schema.all_function_opset_versions)  # type: ignore[attr-defined]


def type_of(value: Value | None) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(value.element, value.extents) if value else onnx.TypeProto()


def definition(
    node: onnx.NodeProto, schema: OpSchema, inputs: Sequence[Value | None], opset: int
) -> onnx.FunctionProto:
    """The operator in terms of simpler ones."""
    versions = _definitions(schema)
    version = max((v for v in versions if v <= opset), default=min(versions))
    if version in schema.function_opset_versions:  # type: ignore[attr-defined]
        data = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        types = [type_of(value).SerializeToString() for value in inputs]
        build = schema.get_context_dependent_function_with_opset_version  # type: ignore[attr-defined]
        data = build(version, node.SerializeToString(), types)
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise UnsupportedError("these attributes or shapes are not supported")
    return function


def inferred(
    node: onnx.NodeProto, schema: OpSchema, inputs: Sequence[Value | None], opsets: Opsets
) -> list[onnx.TypeProto.Tensor]:
    """Checks the node, and gives the type of each output as far as ONNX can tell it."""
    given = {name: value for name, value in zip(node.input, inputs, strict=True) if value}
    data = {
        name: onnx.numpy_helper.from_array(value.numbers)
        for name, value in given.items()
        if value.numbers is not None and value.numbers.size <= FEW
    }
    types = {name: type_of(value) for name, value in given.items()}
    imports = [onnx.helper.make_opsetid(*entry) for entry in opsets.items()]
    infer = functools.partial(
        onnx.shape_inference.infer_node_outputs, schema, node, types, opset_imports=imports
    )
    try:
        try:
            found = infer(data)
        except onnx.shape_inference.InferenceError:  # it is stricter about constants than runtimes are
            found = infer({})
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ProgramError(ascii(" ".join(str(error).split()))[1:-1][:300]) from None
    return [found.get(name, onnx.TypeProto()).tensor_type for name in node.output]
