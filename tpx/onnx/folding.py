"""Shape arithmetic: operators on a few known numbers, done now or written as plain arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from tpx.dtypes import BOOL, Array
from tpx.onnx.call import Call
from tpx.onnx.elements import dtype_of, is_float, numpy_of
from tpx.onnx.values import FEW, NotKnownError, Term, Value, known_value

# The terms of each output, or None where the work is left to tensors.
type Fold = Callable[[Call], Sequence[Any] | None]
FOLDS: dict[str, Fold] = {}
# These read no data of that input.
_SHAPE_ONLY = {"Shape": 0, "Size": 0, "CastLike": 1}


def folded(call: Call) -> list[Value] | None:
    if call.operator not in FOLDS:
        return None
    for at, value in enumerate(call.inputs):
        if value and _SHAPE_ONLY.get(call.operator) != at and (value.known is None or value.known.size > FEW):
            return None
    try:
        with np.errstate(all="ignore"):
            results = FOLDS[call.operator](call)
    except NotKnownError:
        return None
    if results is None:
        return None
    outputs = zip(call.node.output, call.elements, results, strict=True)
    return [known_value(str(name), element, terms) for name, element, terms in outputs]


def _fold(*operators: str) -> Callable[[Fold], Fold]:
    def register(function: Fold) -> Fold:
        FOLDS.update(dict.fromkeys(operators, function))
        return function

    return register


class Operation(NamedTuple):
    on_numbers: Callable[..., Any]
    on_terms: str
    rounds: bool = False  # its float result has to be rounded as float32 would


def _quotient(a: Any, b: Any) -> Any:
    return a / b if np.result_type(a).kind == "f" else (a - np.fmod(a, b)) // b


OPERATIONS = {
    "Add": Operation(np.add, "{} + {}", rounds=True),
    "Sub": Operation(np.subtract, "{} - {}", rounds=True),
    "Mul": Operation(np.multiply, "{} * {}", rounds=True),
    "Div": Operation(_quotient, "{} / {}", rounds=True),
    "Mod": Operation(np.mod, "{} % {}"),
    "Pow": Operation(
        lambda a, b: np.power(a, b, dtype=np.result_type(a, b) if b >= 0 else float), "pow({}, {})", True
    ),
    "Sqrt": Operation(np.sqrt, "sqrt({})", rounds=True),
    "Reciprocal": Operation(np.reciprocal, "1 / {}", rounds=True),
    "Neg": Operation(np.negative, "-{}"),
    "Abs": Operation(np.abs, "abs({})"),
    "Sign": Operation(np.sign, "sign({})"),
    "Floor": Operation(np.floor, "float(floor({}))"),
    "Ceil": Operation(np.ceil, "float(ceil({}))"),
    "Round": Operation(np.rint, "float(round({}))"),
    "Min": Operation(np.minimum, "minimum({}, {})"),
    "Max": Operation(np.maximum, "maximum({}, {})"),
    "Equal": Operation(np.equal, "{} == {}"),
    "Less": Operation(np.less, "{} < {}"),
    "Greater": Operation(np.greater, "{} > {}"),
    "LessOrEqual": Operation(np.less_equal, "{} <= {}"),
    "GreaterOrEqual": Operation(np.greater_equal, "{} >= {}"),
    "Not": Operation(np.logical_not, "not {}"),
    "And": Operation(np.logical_and, "{} and {}"),
    "Or": Operation(np.logical_or, "{} or {}"),
    "Xor": Operation(np.logical_xor, "{} != {}"),
    "Where": Operation(np.where, "where({}, {}, {})"),
}
_REDUCTIONS = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMin": "Min", "ReduceMax": "Max"}


def _applied(call: Call, name: str, elements: Sequence[int], *terms: Term) -> Term:
    operation, result = OPERATIONS[name], call.elements[0]
    if not any(isinstance(term, str) for term in terms):
        numbers = (numpy_of(element).type(term) for element, term in zip(elements, terms, strict=True))
        return np.asarray(operation.on_numbers(*numbers)).astype(numpy_of(result)).item()  # type: ignore[no-any-return]
    if name == "Where" and not isinstance(terms[0], str):
        return terms[1] if terms[0] else terms[2]
    if name == "Mul" and 1 in terms:
        return terms[terms[0] == 1]
    text = operation.on_terms.format(*terms)
    if operation.rounds and is_float(result):
        text = f"as_float32({text})"
    elif name in ("Div", "Pow"):
        text = f"quotient({terms[0]}, {terms[1]})" if name == "Div" else f"int({text})"
    return call.script.term(text)


def _each(function: Callable[..., Term], *arrays: Array) -> Array | None:
    together = np.broadcast(*(array.astype(object) for array in arrays))
    if together.size > FEW:
        return None
    return np.array([function(*terms) for terms in together], object).reshape(together.shape)


@_fold(*OPERATIONS)
def _elementwise(call: Call) -> Sequence[Any] | None:
    if call.attribute("fmod") or (call.operator in ("Min", "Max") and len(call.inputs) != 2):
        return None
    function = functools.partial(_applied, call, call.operator, [value.element for value in call.values()])
    result = _each(function, *map(call.known, range(len(call.inputs))))
    return None if result is None else [result]


@_fold(*_REDUCTIONS)
def _reduction(call: Call) -> Sequence[Any] | None:
    x, axes = call.known(0), call.ints(1, "axes")
    if x.ndim != 1 or not x.size or (call.attribute("noop_with_empty_axes") and not axes):
        return None
    combine = functools.partial(_applied, call, _REDUCTIONS[call.operator], call.elements * 2)
    total = functools.reduce(combine, x.tolist())
    return [[total] if call.attribute("keepdims") else total]


@_fold("Cast", "CastLike")
def _cast(call: Call) -> Sequence[Any] | None:
    call.ignore("to", 1)
    x, source, target = call.known(0), call.value().element, call.elements[0]

    def converted(term: Term) -> Term:
        if not isinstance(term, str):
            return np.array(term, numpy_of(source)).astype(numpy_of(target)).item()  # type: ignore[no-any-return]
        if dtype_of(source) == dtype_of(target):
            return term
        form = "{} != 0" if dtype_of(target) == BOOL else "float({})" if is_float(target) else "int({})"
        return call.script.term(form.format(term))

    exact = x.dtype != object or dtype_of(target) == BOOL or numpy_of(target).itemsize >= 4
    return [_each(converted, x)] if exact else None


@_fold("Shape")
def _shape(call: Call) -> Sequence[Any]:
    return [list(call.shape()[call.attribute("start") : call.attribute("end")])]


@_fold("Size")
def _size(call: Call) -> Sequence[Any]:
    extents = call.value().extents
    if extents is None or any(isinstance(n, str) for n in extents):
        return [call.script.term(f"{call.x()}.size")]
    return [math.prod(map(int, extents))]


@_fold("Gather")
def _gather(call: Call) -> Sequence[Any]:
    index = np.array(call.ints(1), np.int64).reshape(call.known(1).shape)
    return [np.take(call.known(0), index, axis=call.attribute("axis"))]


@_fold("Slice")
def _slice(call: Call) -> Sequence[Any]:
    starts, key = call.ints(1, "starts"), [slice(None)] * call.known(0).ndim
    axes, steps = call.ints(3, "axes") or range(len(starts)), call.ints(4) or [1] * len(starts)
    for axis, *bounds in zip(axes, starts, call.ints(2, "ends"), steps, strict=True):
        key[axis] = slice(*bounds)
    return [call.known(0)[tuple(key)]]


@_fold("Concat")
def _concat(call: Call) -> Sequence[Any]:
    parts = [call.known(at).astype(object) for at in range(len(call.inputs))]
    return [np.concatenate(parts, call.attribute("axis"))]


@_fold("Split")
def _split(call: Call) -> Sequence[Any]:
    x, axis, count = call.known(0), call.attribute("axis"), len(call.node.output)
    call.ignore("num_outputs")
    sizes = call.ints(1, "split") or [math.ceil(x.shape[axis] / count)] * count
    return np.split(x, np.cumsum(sizes)[:-1], axis)


@_fold("Unsqueeze")
def _unsqueeze(call: Call) -> Sequence[Any]:
    return [np.expand_dims(call.known(0), call.ints(1, "axes"))]


@_fold("Squeeze")
def _squeeze(call: Call) -> Sequence[Any]:
    axes = call.ints(1, "axes")
    return [np.squeeze(call.known(0), tuple(axes) if axes or call.has(1) else None)]


@_fold("Reshape")
def _reshape(call: Call) -> Sequence[Any]:
    x, copies = call.known(0), not call.attribute("allowzero")
    return [x.reshape([x.shape[i] if n == 0 and copies else n for i, n in enumerate(call.ints(1, "shape"))])]


@_fold("Transpose")
def _transpose(call: Call) -> Sequence[Any]:
    return [call.known(0).transpose(call.attribute("perm"))]


@_fold("Expand")
def _expand(call: Call) -> Sequence[Any] | None:
    shape = np.broadcast_shapes(call.known(0).shape, call.ints(1))
    return [np.broadcast_to(call.known(0), shape)] if math.prod(shape) <= FEW else None


@_fold("Tile")
def _tile(call: Call) -> Sequence[Any] | None:
    return [np.tile(call.known(0), call.ints(1))] if math.prod(call.ints(1)) <= FEW else None


@_fold("ScatterND")
def _scatter(call: Call) -> Sequence[Any] | None:
    if call.attribute("reduction", "none") != "none":
        return None
    x, index = call.known(0).astype(object), np.array(call.ints(1), np.int64).reshape(call.known(1).shape)
    x[tuple(np.moveaxis(index, -1, 0))] = call.known(2)
    return [x]


def filling(call: Call) -> Value:
    """The scalar of a ConstantOfShape."""
    tensor = call.attribute("value")
    if tensor is not None and tensor.data_location == tensor.EXTERNAL:
        raise ValueError("its value lies in another file")
    value = np.zeros(()) if tensor is None else onnx.numpy_helper.to_array(tensor).reshape(())
    return known_value("", call.elements[0], value)


@_fold("ConstantOfShape")
def _constant_of_shape(call: Call) -> Sequence[Any] | None:
    return [np.full(call.ints(0), filling(call).known)] if math.prod(call.ints(0)) <= FEW else None


@_fold("Range")
def _range(call: Call) -> Sequence[Any] | None:
    if is_float(call.elements[0]):
        return None
    numbers = range(*(call.ints(at)[0] for at in range(3)))
    return None if numbers[FEW:] else [list(numbers)]
