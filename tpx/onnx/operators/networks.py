"""Products, norms and recurrent layers."""

import re

from tpx.errors import ProgramError
from tpx.onnx.call import Call, keywords, rule
from tpx.onnx.elements import UnsupportedError

ACTIVATIONS = {"Sigmoid": "sigmoid", "Tanh": "tanh", "Relu": "relu"}
DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


@rule("MatMul")
def _matmul(call: Call) -> str:
    return f"{call.x()} @ {call.x(1)}"


@rule("MatMulInteger")
def _matmul_integer(call: Call) -> str:
    a = f"i32({call.x()})" + (f" - row_zero_points({call.x(2)})" if call.has(2) else "")
    b = f"i32({call.x(1)})" + (f" - {call.x(3)}" if call.has(3) else "")
    return f"matmul({a}, {b})"


@rule("Gemm")
def _gemm(call: Call) -> str:
    a, alpha, beta = call.x(), call.attribute("alpha"), call.attribute("beta")
    if call.attribute("transA") and len(call.shape()) > 1:
        a = f"swapaxes({a}, -1, -2)"
    text = f"matmul_t({a}, {call.x(1)})" if call.attribute("transB") else f"{a} @ {call.x(1)}"
    text += f" * {alpha}" * (alpha != 1)
    if call.has(2) and beta != 0:
        text += f" + {call.x(2)}" + f" * {beta}" * (beta != 1)
    call.ignore(2, "broadcast")
    return call.typed(text)


@rule("Einsum")
def _einsum(call: Call) -> str:
    equation = call.attribute("equation")
    if not re.fullmatch(r"[A-Za-z.,>\- ]*", equation):
        raise ProgramError(f"{equation!r} is not an equation")
    return f'einsum("{equation}", {", ".join(map(call.x, range(len(call.inputs))))})'


def _epsilon(call: Call) -> str:
    return keywords(eps=(call.attribute("epsilon"), 1e-5))


@rule("BatchNormalization")
def _batch_norm(call: Call) -> list[str]:
    x, weight, bias, mean, var = map(call.x, range(5))
    if call.attribute("spatial", 1) != 1:
        raise UnsupportedError("spatial=0 is not supported")
    call.ignore("is_test")
    if call.attribute("training_mode"):
        parts = call.let(f"batch_statistics({x}, {mean}, {var}, {call.attribute('momentum')})")
        y = f"batch_norm({x}, {parts}[0], {parts}[1], {weight}, {bias}{_epsilon(call)})"
        return [call.typed(y), f"{parts}[2]", f"{parts}[3]"]
    return [call.typed(f"batch_norm({x}, {mean}, {var}, {weight}, {bias}{_epsilon(call)})")]


@rule("InstanceNormalization", "GroupNormalization")
def _group_norm(call: Call) -> str:
    groups = call.attribute("num_groups", f"{call.x()}.shape[1]")
    call.extents = call.value().extents
    return call.typed(
        f"group_norm({call.x()}, {groups}, {call.x(1)}, {call.x(2)}, {call.attribute('epsilon')})"
    )


@rule("LayerNormalization")
def _layer_norm(call: Call) -> list[str]:
    x, axis = call.x(), call.attribute("axis")
    axes = (-1,) if axis == -1 else tuple(range(call.axis(axis), len(call.shape())))
    if len(axes) == 1:
        y = f"layer_norm({x}, {call.x(1)}, {call.x(2)}{_epsilon(call)})"
    else:
        y = f"reshape(layer_norm(flatten({x}, {axis}){_epsilon(call)}), {x}.shape) * {call.x(1)}"
        y += f" + {call.x(2)}" * call.has(2)
    along = f"{call.wide()}, axis={axes}, keepdims=True"
    return [y, f"mean({along})", f"rsqrt(var({along}) + {call.attribute('epsilon')})"]


@rule("RMSNormalization")
def _rms_norm(call: Call) -> str:
    axis = call.attribute("axis")
    axes = -1 if axis == -1 else tuple(range(call.axis(axis), len(call.shape())))
    scale = f"rsqrt(mean(square({call.wide()}), axis={axes}, keepdims=True) + {call.attribute('epsilon')})"
    return call.typed(f"{call.x()} * {scale} * {call.x(1)}")


@rule("LpNormalization")
def _lp_norm(call: Call) -> str:
    length = call.let(
        f"norm({call.x()}, axis={call.attribute('axis')}, keepdims=True, ord={call.attribute('p')})"
    )
    return f"where({length} == 0, 0, {call.x()} / {length})"


@rule("LRN")
def _local_response(call: Call) -> str:
    settings = ", ".join(str(call.attribute(name)) for name in ("size", "alpha", "beta", "bias"))
    return call.typed(f"local_response({call.wide()}, {settings})")


@rule("RNN", "GRU", "LSTM")
def _recurrent(call: Call) -> list[str]:
    direction = call.choice("direction", "forward", "reverse", "bidirectional")
    defaults = DEFAULT_ACTIVATIONS[call.operator]
    names = [name.decode(errors="replace") for name in call.attribute("activations", [])] or defaults
    own = names[: len(defaults)]
    if (
        not set(own) <= ACTIVATIONS.keys()
        or names[len(own) :] not in ([], own)
        or call.attribute("input_forget")
    ):
        raise UnsupportedError("these activations are not supported")
    call.ignore("hidden_size")
    settings = [ACTIVATIONS[name] for name in own]
    if call.operator != "RNN":
        settings.append(
            call.x(7) if call.operator == "LSTM" else str(bool(call.attribute("linear_before_reset")))
        )
    cell = f"{call.operator.lower()}_cell({', '.join(settings)})"
    states = f"[{call.x(5)}, {call.x(6)}]" if call.operator == "LSTM" else f"[{call.x(5)}]"
    operands = ", ".join(map(call.x, range(5)))
    parts = call.let(
        f'recurrent({cell}, {operands}, {states}, "{direction}", {bool(call.attribute("layout"))})'
    )
    return [f"{parts}[{at}]" for at in range(2 + (call.operator == "LSTM"))]
