"""Operators that rearrange, pick or make elements."""

import itertools
from collections.abc import Mapping, Sequence

from tpx.dtypes import F32, I32
from tpx.errors import ProgramError
from tpx.lang import limits
from tpx.onnx.call import Call, keywords, rule
from tpx.onnx.elements import dtype_of
from tpx.onnx.folding import filling
from tpx.onnx.values import Term, written

TO_THE_END = 2**31 - 1  # no axis is longer


def _subscript(x: str, parts: Mapping[int, str]) -> str:
    """`parts` has what stands at some axes, counted from the front."""
    if max(parts, default=0) >= limits.RANK:
        raise ProgramError(f"axis {max(parts)} is out of range")
    return f"{x}[{', '.join(parts.get(axis, ':') for axis in range(max(parts) + 1))}]" if parts else x


def _sure(terms: Sequence[Term]) -> tuple[int | str, ...]:
    """The extents that a list of terms fixes now."""
    return tuple(n if isinstance(n, int) and n >= 0 else "" for n in terms)


@rule("Reshape")
def _reshape(call: Call) -> str:
    terms, copies = call.terms(1, "shape"), not call.attribute("allowzero")
    terms = [f"{call.x()}.shape[{i}]" if n == 0 and copies else n for i, n in enumerate(terms)]
    if not call.has(1) or call.value(1).numbers is None:
        call.extents = _sure(terms)
    return f"reshape({call.x()}, {written(tuple(terms))})"


@rule("Flatten")
def _flatten(call: Call) -> str:
    x, axis = call.x(), call.attribute("axis")
    return f"reshape({x}, (prod({x}.shape[:{axis}]), prod({x}.shape[{axis}:])))"


@rule("Squeeze")
def _squeeze(call: Call) -> str:
    axes = call.ints(1, "axes")
    return f"squeeze({call.x()}, axis={tuple(axes)})" if axes or call.has(1) else f"squeeze({call.x()})"


@rule("Unsqueeze")
def _unsqueeze(call: Call) -> str:
    return f"expand_dims({call.x()}, axis={tuple(call.ints(1, 'axes'))})"


@rule("Transpose")
def _transpose(call: Call) -> str:
    order = call.attribute("perm")
    return f"transpose({call.x()}, {tuple(order)})" if order else f"transpose({call.x()})"


@rule("Expand")
def _expand(call: Call) -> str:
    return f"expand({call.x()}, {written(tuple(call.terms(1)))})"


@rule("Tile")
def _tile(call: Call) -> str:
    return f"tile({call.x()}, {written(tuple(call.terms(1)))})"


@rule("Concat")
def _concat(call: Call) -> str:
    return f"concat([{', '.join(map(call.x, range(len(call.inputs))))}], axis={call.attribute('axis', 1)})"


@rule("Split")
def _split(call: Call) -> list[str]:
    x, axis, count = call.x(), call.attribute("axis", 0), len(call.node.output)
    call.ignore("num_outputs")
    sizes = call.terms(1, "split") or [call.script.term(f"ceil({x}.shape[{axis}] / {count})")] * count

    def added(a: Term, b: Term) -> Term:
        return call.script.term(f"{a} + {b}") if isinstance(a, str) or isinstance(b, str) else a + b

    parts = call.let(
        f"split({x}, {written(list(itertools.accumulate(sizes[:-1], added)))}, axis={axis})", "parts"
    )
    return [f"{parts}[{at}]" for at in range(len(sizes))]


def _slice_text(start: Term, stop: Term, step: Term) -> str:
    if isinstance(step, int):
        start = "" if start == 0 and step > 0 else start
        stop = "" if isinstance(stop, int) and stop * (1 if step > 0 else -1) > TO_THE_END - 1 else stop
    return f"{start}:{stop}" if step == 1 else f"{start}:{stop}:{step}"


@rule("Slice")
def _slice(call: Call) -> str:
    starts = call.terms(1, "starts")
    axes, steps = call.ints(3, "axes") or range(len(starts)), call.terms(4) or [1] * len(starts)
    cuts = zip(axes, starts, call.terms(2, "ends"), steps, strict=True)
    parts = {axis if axis >= 0 else call.axis(axis): _slice_text(*bounds) for axis, *bounds in cuts}
    if (extents := call.value().extents) is not None:
        sure = all(call.value(at).numbers is not None for at in range(1, 5) if call.has(at))
        call.extents = None if sure else tuple("" if axis in parts else n for axis, n in enumerate(extents))
    return _subscript(call.x(), parts)


@rule("Gather")
def _gather(call: Call) -> str:
    axis, index = call.attribute("axis"), call.value(1).known
    if axis < 0:
        return f"take({call.x()}, {call.x(1)}, axis={axis})"
    if call.value().extents is not None:
        call.axis(axis)
    return _subscript(
        call.x(), {axis: str(index.item()) if index is not None and index.ndim == 0 else call.x(1)}
    )


@rule("GatherElements")
def _gather_elements(call: Call) -> str:
    return f"gather_elements({call.x()}, {call.x(1)}, {call.attribute('axis')})"


@rule("GatherND")
def _gather_nd(call: Call) -> str:
    return f"gather_nd({call.x()}, {call.x(1)}, {call.attribute('batch_dims', 0)})"


@rule("Scatter", "ScatterElements", "ScatterND")
def _scatter(call: Call) -> str:
    reduction = call.choice("reduction", "none", "add", "mul", "max", "min")
    operands = f"{call.x()}, {call.x(1)}, {call.x(2)}"
    if call.operator == "ScatterND":
        return f'scatter_nd({operands}, "{reduction}")'
    return f'scatter_elements({operands}, {call.attribute("axis")}, "{reduction}")'


@rule("Pad")
def _pad(call: Call) -> str:
    terms, mode = call.terms(1, "pads"), call.choice("mode", "constant", "reflect", "edge", "wrap")
    count = len(terms) // 2
    axes = [call.axis(axis) for axis in call.ints(3)] if call.has(3) else list(range(count))
    pairs = dict(zip(axes, zip(terms[:count], terms[count:], strict=True), strict=True))
    widths = [pairs.get(axis, (0, 0)) for axis in range(len(call.shape()) if call.has(3) else count)]
    value = call.attribute("value", 0)
    if call.has(2):
        value = call.terms(2)[0] if call.value(2).known is not None else f"reshape({call.x(2)}, ())"
    grows = all(isinstance(n, int) and n >= 0 for n in terms)
    options = keywords(value=(value, 0), mode=(f'"{mode}"', '"constant"'))
    return f"{'pad' if grows else 'pad_or_crop'}({call.x()}, {written(widths)}{options})"


@rule("Trilu")
def _triangle(call: Call) -> str:
    sign = ">=" if call.attribute("upper") else "<="
    diagonal = call.x(1) if call.has(1) else "0"
    return f"where(diagonals({call.x()}) {sign} {diagonal}, {call.x()}, zeros_like({call.x()}))"


@rule("DepthToSpace", "SpaceToDepth")
def _blocks(call: Call) -> str:
    name = "depth_to_space" if call.operator == "DepthToSpace" else "space_to_depth"
    return f"{name}({call.x()}, {call.attribute('blocksize')}, {call.choice('mode', 'DCR', 'CRD') == 'DCR'})"


@rule("ConstantOfShape")
def _constant_of_shape(call: Call) -> str:
    terms, value = call.terms(0), call.script.number(filling(call))
    call.extents = _sure(terms)
    return f"full({written(tuple(terms))}, {value}, dtype={dtype_of(call.elements[0])})"


@rule("Range")
def _range(call: Call) -> str:
    start, stop, step = (call.terms(at)[0] for at in range(3))
    if step == 0:
        raise ProgramError("its step is 0")
    call.extents = ("",)
    return f"arange({start}, {stop}, {step}{keywords(dtype=(call.dtype(), I32))})"


@rule("EyeLike")
def _eye(call: Call) -> str:
    call.ignore("dtype")
    options = keywords(k=(call.attribute("k"), 0), dtype=(dtype_of(call.elements[0]), F32))
    return f"eye(*{call.x()}.shape{options})"


@rule("OneHot")
def _one_hot(call: Call) -> str:
    return f"hot_values(i32({call.x()}), int({call.terms(1)[0]}), {call.x(2)}, {call.attribute('axis')})"
