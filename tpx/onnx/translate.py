"""A model to the text of a program: its declarations, the functions it needs, its nodes and its outputs."""

import ast
import re
from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from tpx.dtypes import BOOL, Array
from tpx.errors import DataError, Error
from tpx.onnx.elements import UnsupportedError, dtype_of
from tpx.onnx.graph import GraphWalker, Scope
from tpx.onnx.names import WORD, Names, is_identifier
from tpx.onnx.reading import Reader
from tpx.onnx.schemas import opsets_of, require_supported
from tpx.onnx.script import Script, functions_for, needed
from tpx.onnx.storage import Files, Translation
from tpx.onnx.values import FEW, Extents, NotKnownError, Value, known_value

DOCSTRING = '"""Translated from an ONNX model."""'


def translate(files: Files, fixed: Mapping[str, Array]) -> Translation:
    reader = Reader(files)
    try:
        require_supported(reader.model)
        return _Translator(reader, fixed).translation()
    except Error as error:
        error.message = f"{files.path}: {error.message}"
        raise
    except RecursionError:
        raise UnsupportedError(f"{files.path}: its functions or branches nest too deeply") from None


class _Translator:
    def __init__(self, reader: Reader, fixed: Mapping[str, Array]) -> None:
        self._reader, self._graph, self._fixed = reader, reader.model.graph, fixed
        self._script = script = Script()
        constants = {tensor.name for tensor in self._graph.initializer}
        self._inputs = {str(info.name): info for info in self._graph.input if info.name not in constants}
        self._identifiers = script.names.for_all([name for name in self._inputs if name not in fixed], "x")
        owners = {name.partition(".")[0] for name in self._inputs}
        while (net := script.names.new("net", "")) in owners:  # or an input would count among the weights
            pass
        script.net = net
        self._symbols: dict[str, str] = {}
        self._declarations: list[str] = []

    def translation(self) -> Translation:
        inputs = {name: self._input(name, info) for name, info in self._inputs.items()}
        try:
            walker = GraphWalker(self._reader, self._script)
            results = walker.graph(self._graph, Scope(inputs), opsets_of(self._reader.model), outermost=True)
        except NotKnownError as unknown:
            return self._finished(
                [], {}, needs=self._settings([inputs[name] for name in unknown.sources], unknown)
            )
        return self._finished(results, Names().for_all((str(y.name) for y in self._graph.output), "y"), [])

    def _input(self, name: str, info: onnx.ValueInfoProto) -> Value:
        if not info.type.HasField("tensor_type"):
            raise UnsupportedError(f"the input {name!r} is not a tensor, which is not supported")
        kind = info.type.tensor_type
        try:
            dtype = dtype_of(kind.elem_type)
        except UnsupportedError as error:
            raise UnsupportedError(f"input {name!r}: {error.message}") from None
        if kind.elem_type == onnx.TensorProto.DOUBLE:
            hint = "tpx computes in 32 bits: export the model in float32"
            raise UnsupportedError(f"input {name!r}: the type double is not supported", hint=hint)
        if name in self._fixed:
            return known_value(name, kind.elem_type, _shaped(name, self._fixed[name], kind))
        text, extents = self._identifiers[name], None
        if kind.HasField("shape"):
            extents = tuple(
                self._extent(dim, f"{text}_extent_{axis}") for axis, dim in enumerate(kind.shape.dim)
            )
        axes = "[...]" if extents is None else f"[{', '.join(map(str, extents))}]" if extents else ""
        axes = axes or "[()]" * (dtype == BOOL)  # a bare bool is a parameter
        self._declarations.append(f"{text}: {dtype}{axes}")
        return Value(name, kind.elem_type, extents, text, sources=frozenset([name]))

    def _extent(self, dim: onnx.TensorShapeProto.Dimension, unnamed: str) -> int | str:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return int(dim.dim_value)
        symbol = str(dim.dim_param)
        if symbol == "None" or not re.search(r"[^\W\d]", symbol):  # two extents written "?" need not be equal
            return self._script.names.new(unnamed, "n")
        if symbol not in self._symbols:
            self._symbols[symbol] = self._script.names.new(symbol, "n")
        return self._symbols[symbol]

    def _settings(self, sources: Sequence[Value], unknown: NotKnownError) -> list[str]:
        """Small inputs can be taken as constants, with one translation for each of their values."""
        place = " ".join(getattr(unknown, "__notes__", [])[:1])
        if not sources:
            raise UnsupportedError(f"{place} needs a constant where the model computes a value")
        for source in sorted(sources, key=lambda source: source.name):
            extents = source.extents or ()
            if len(extents) > 1 or any(isinstance(n, int) and n > FEW for n in extents):
                raise UnsupportedError(
                    f"{place} makes a shape from the data of {source.name!r}, which is not supported"
                )
        return sorted(source.name for source in sources)

    def _finished(
        self, results: Sequence[Value], outputs: Mapping[str, str], needs: list[str]
    ) -> Translation:
        script = self._script
        by_name = {str(info.name): value for info, value in zip(self._graph.output, results, strict=False)}
        pairs = [f"{outputs[name]}={script.tensor(value)}" for name, value in by_name.items()]
        ending = [f"output({', '.join(pairs)})"] if pairs else []
        body = "\n".join([*needed(script.statements, WORD.findall(" ".join(ending))), *ending])
        mentioned = set(re.findall(rf"\b{script.net}\.\w+", body))
        weights = {name: array for name, array in script.weights.items() if name in mentioned}
        declarations = [DOCSTRING, *self._declarations, f"{script.net}: weights"]
        if not weights:
            declarations[-1] += ' = {"none": zeros(0)}  # so that its file of weights binds something'
            weights = {f"{script.net}.none": np.zeros(0, np.float32)}
        text = "\n\n".join(["\n".join(declarations), *functions_for(body), body]).rstrip() + "\n"
        text, inputs = self._with_own_names(text)
        return Translation(text, weights, inputs, {key: name for name, key in outputs.items()}, needs)

    def _with_own_names(self, text: str) -> tuple[str, dict[str, str]]:
        """An input named like an instruction gets its name back if the program does not use that one."""
        clashing = [
            name for name in self._identifiers if name in self._script.reserved and is_identifier(name)
        ]
        used = (
            {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)} if clashing else ()
        )
        own = {self._identifiers[name]: name for name in clashing if name not in used}
        if own:
            # Followed by "=", a word is the keyword of an output.
            text = re.sub(rf"{WORD.pattern}\b(?!=)", lambda word: own.get(word[0], word[0]), text)
        return text, {own.get(key, key): name for name, key in self._identifiers.items()}


def _shaped(name: str, array: Array, kind: onnx.TypeProto.Tensor) -> Array:
    """A fixed input's data in its declared shape. A number fills it, and a table's row or column fits."""
    if not kind.HasField("shape"):
        return array
    wanted: Extents = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in kind.shape.dim)
    extents = [int(n) for n in wanted]
    try:
        return np.full([abs(n) for n in extents], array) if array.ndim == 0 else array.reshape(extents)
    except ValueError:
        raise DataError(
            f"input {name!r} has the shape {extents}, but its data has {list(array.shape)}"
        ) from None
