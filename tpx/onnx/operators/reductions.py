"""Operators that combine or order the elements along axes."""

from tpx.dtypes import BOOL, F16, FLOATS
from tpx.onnx.call import Call, keywords, rule
from tpx.onnx.elements import numpy_of, wrapped

REDUCTIONS = {
    "ReduceSum": "sum({x}{axes})",
    "ReduceMean": "mean({x}{axes})",
    "ReduceProd": "prod({x}{axes})",
    "ReduceMax": "max({x}{axes})",
    "ReduceMin": "min({x}{axes})",
    "ReduceL1": "sum(abs({x}){axes})",
    "ReduceL2": "norm({x}{axes})",
    "ReduceSumSquare": "sum(square({x}){axes})",
    "ReduceLogSum": "log(sum({x}{axes}))",
    "ReduceLogSumExp": "log_sum_exp({x}{axes})",
}


def _of_nothing(call: Call) -> object:
    """The maximum or minimum of no elements."""
    kind, largest = numpy_of(call.elements[0]), call.operator == "ReduceMax"
    if call.dtype() in (BOOL, *FLOATS):
        return not largest if call.dtype() == BOOL else "-inf" if largest else "inf"
    bits = min(8 * kind.itemsize, 32) - (kind.kind == "i")
    return -(2**bits) * (kind.kind == "i") if largest else 2**bits - 1


def _along(call: Call) -> str:
    axes, keeps = tuple(call.ints(1, "axes")), bool(call.attribute("keepdims"))
    everything = not call.attribute("noop_with_empty_axes") and not axes
    return keywords(axis=(None if everything else axes, None), keepdims=(keeps, False))


@rule("Log")
def _logarithm(call: Call) -> str:
    """A log-sum-exp that is spelt out would lose every term below the largest one's last digit."""
    if (total := call.after("ReduceSum")) and (terms := total.after("Exp")):
        return call.typed(f"log_sum_exp({terms.wide()}{_along(total)})")
    return f"log({call.x()})"


@rule(*REDUCTIONS)
def _reduce(call: Call) -> str:
    x, options, extents = call.x(), _along(call), call.value().extents
    if call.operator in ("ReduceMax", "ReduceMin"):
        if extents and 0 in extents:
            return f"full_like(sum({x}{options}), {_of_nothing(call)}, dtype={call.dtype()})"
        return REDUCTIONS[call.operator].format(x=x, axes=options)
    if call.operator == "ReduceMean" and call.dtype() not in FLOATS:
        total = call.let(f"sum({x}{options})")
        return f"quotient({total}, {x}.size // max({total}.size, 1))"
    return call.typed(
        REDUCTIONS[call.operator].format(x=call.wide() if call.dtype() == F16 else x, axes=options)
    )


@rule("ArgMax", "ArgMin")
def _position(call: Call) -> str:
    x, axis = call.x(), call.attribute("axis")
    options = f"axis={axis}{keywords(keepdims=(bool(call.attribute('keepdims')), False))}"
    if call.attribute("select_last_index"):
        return f"{x}.shape[{axis}] - 1 - {call.operator.lower()}(flip({x}, axis={axis}), {options})"
    return f"{call.operator.lower()}({x}, {options})"


@rule("Softmax", "LogSoftmax", "Hardmax")
def _softmax(call: Call) -> str:
    name = {"Softmax": "softmax", "LogSoftmax": "log_probabilities", "Hardmax": "hardmax"}[call.operator]
    x, axis = call.x(), call.attribute("axis")
    if call.version >= 13 or axis == -1 or call.axis(axis) == len(call.shape()) - 1:
        return f"{name}({x}, axis={axis})"
    # Earlier opsets work on all the axes from that one on.
    return f"reshape({name}(flatten({x}, {axis}), axis=-1), {x}.shape)"


@rule("CumSum")
def _cumsum(call: Call) -> str:
    x, (axis,) = call.x(), call.terms(1)
    exclusive, reverse = bool(call.attribute("exclusive")), bool(call.attribute("reverse"))
    text = (
        f"running_sums({x}, {axis}, {exclusive}, {reverse})"
        if exclusive or reverse
        else f"cumsum({x}, axis={axis})"
    )
    return wrapped(text, call.elements[0])


@rule("TopK")
def _top(call: Call) -> list[str]:
    call.ignore("sorted")
    options = keywords(axis=(call.attribute("axis"), -1), largest=(bool(call.attribute("largest", 1)), True))
    pair = call.let(f"topk({call.x()}, {call.terms(1, 'k')[0]}{options})", "top")
    call.extents = tuple("" for _ in call.shape()) if call.has(1) and call.value(1).numbers is None else None
    return [f"{pair}[0]", f"{pair}[1]"]
