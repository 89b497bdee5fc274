"""tpx's instructions as a user of eager PyTorch would write them, so that a case's text runs as Python."""

import __future__

import functools
import math

import torch
from torch.nn import functional

from benchmarks.torch_running import DEVICE, allow_tf32

SAME_NAME = """add sub mul div floor_divide pow bitwise_and bitwise_or bitwise_xor negative minimum maximum
not_equal less less_equal greater greater_equal logical_and logical_or logical_xor logical_not where isnan
isinf isfinite exp expm1 log log1p log2 log10 sqrt rsqrt sin cos tan asin acos atan atan2 tanh erf sigmoid
square abs sign floor ceil round clip relu full zeros ones full_like zeros_like ones_like linspace eye tensor
rand randn reshape flatten squeeze swapaxes moveaxis broadcast_to tile concat stack tril triu sum prod argmin
argmax any all mean logsumexp matmul dot outer einsum"""
FUNCTIONAL = """softplus gelu leaky_relu silu dropout conv1d conv2d conv3d conv_transpose1d conv_transpose2d
conv_transpose3d max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d"""


class Type:
    """Converts when it is called, as `f32(x)` does."""

    def __init__(self, dtype):
        self.dtype = dtype

    def __call__(self, x):
        return x.to(self.dtype) if torch.is_tensor(x) else x


def dilate(x, gaps):
    (down, across), (h, w) = gaps, x.shape[-2:]
    y = x.new_zeros(*x.shape[:-2], h + (h - 1) * down, w + (w - 1) * across)
    y[..., :: down + 1, :: across + 1] = x
    return y


def to_layout(x, _source, target):
    if target == "nhwc":
        return x.permute(0, 2, 3, 1)
    padded = functional.pad(x, (0, 0, 0, 0, 0, -x.shape[1] % 4)) if x.shape[1] % 4 else x
    return padded.unflatten(1, (-1, 4)).permute(0, 1, 3, 4, 2)


def pool_gradient(pool, x, dy, window):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(pool(x, window), x, dy)


def batch_norm_train(x, mean, var, weight, bias):
    return [functional.batch_norm(x, mean, var, weight, bias, training=True)]


def momentum(p, g, state):
    state = torch.add(g, state, alpha=0.9)
    return torch.add(p, state, alpha=-1e-3), state


def rmsprop(p, g, state):
    state = (state * 0.99).addcmul_(g, g, value=0.01)
    return torch.addcdiv(p, g, state.sqrt().add_(1e-8), value=-1e-2), state


def adam(p, g, state):
    step, m, v = (
        state["step"] + 1,
        torch.lerp(state["m"], g, 0.1),
        (state["v"] * 0.999).addcmul_(g, g, value=1e-3),
    )
    root = v.sqrt().div_(math.sqrt(1 - 0.999**step)).add_(1e-8)
    return torch.addcdiv(p, m, root, value=-1e-3 / (1 - 0.9**step)), m, v


def from_yuv(frame):
    h = frame.shape[0] // 3 * 2
    y = (frame[:h].float() - 16) * (255 / 219)
    chroma = frame[h:].reshape(h // 2, -1, 2).float() - 128
    u, v = chroma.repeat_interleave(2, 0).repeat_interleave(2, 1).unbind(2)
    colours = [y + 1.596027 * v, y - 0.391762 * u - 0.812968 * v, y + 2.017232 * u]
    return torch.stack(colours, 2).round_().clamp_(0, 255).to(torch.uint8)


def texture(x, uv):
    return functional.grid_sample(x[None], uv[None] * 2 - 1, padding_mode="border", align_corners=False)[0]


NAMES = {
    **{name: getattr(torch, name) for name in SAME_NAME.split()},
    **{name: getattr(functional, name) for name in FUNCTIONAL.split()},
    **{
        f.__name__: f
        for f in (dilate, to_layout, batch_norm_train, momentum, rmsprop, adam, from_yuv, texture)
    },
    **{
        f"max_pool{n}d_grad": functools.partial(pool_gradient, getattr(functional, f"max_pool{n}d"))
        for n in (1, 2, 3)
    },
    "f32": Type(torch.float32),
    "f16": Type(torch.float16),
    "i32": Type(torch.int32),
    "u8": Type(torch.uint8),
    "bool": Type(torch.bool),
    "astype": lambda x, kind: kind(x),
    "mod": torch.remainder,
    "left_shift": torch.bitwise_left_shift,
    "right_shift": torch.bitwise_right_shift,
    "invert": torch.bitwise_not,
    "equal": torch.eq,
    "copy": torch.clone,
    "mse": functional.mse_loss,
    "arange": lambda n: torch.arange(n, dtype=torch.int32, device=DEVICE),
    "one_hot": lambda index, n: functional.one_hot(index, n).float(),
    "randint": lambda high, shape: torch.randint(high, shape, dtype=torch.int32, device=DEVICE),
    "permutation": lambda n: torch.randperm(n, dtype=torch.int32, device=DEVICE),
    "expand_dims": lambda x, axis: x.unsqueeze(axis),
    "transpose": lambda x: x.permute(*reversed(range(x.ndim))),
    "flip": lambda x, axis: x.flip(axis),
    "pad": lambda x, widths, mode="constant": functional.pad(x, (*widths[-1], *widths[-2]), mode),
    "split": lambda x, places, axis: x.tensor_split(places, axis),
    "roll": lambda x, shift, axis: x.roll(shift, axis),
    "meshgrid": lambda *vectors: torch.meshgrid(*vectors, indexing="xy"),
    "take": lambda x, index, axis: x.index_select(axis, index),
    "take_along_axis": lambda x, index, axis: x.gather(axis, index),
    "scatter_add": lambda x, index, rows: x.index_add(0, index, rows),
    "min": lambda x, axis=(): x.amin(axis),
    "max": lambda x, axis=(): x.amax(axis),
    "var": lambda x, axis=None: x.var(axis, correction=0),
    "std": lambda x, axis=None: x.std(axis, correction=0),
    "norm": lambda x, axis: torch.linalg.vector_norm(x, dim=axis),
    "cumsum": lambda x, axis=None: x.flatten().cumsum(0) if axis is None else x.cumsum(axis),
    "softmax": lambda x, axis: x.softmax(axis),
    "log_softmax": lambda x, axis: x.log_softmax(axis),
    "softmax_grad": lambda y, dy, axis: torch._softmax_backward_data(dy, y, axis, y.dtype),
    "argsort": lambda x, axis: x.argsort(dim=axis, stable=True),
    "sort": lambda x, axis=-1: x.sort(axis).values,
    "topk": lambda x, k, axis=-1: x.topk(k, axis),
    "matmul_t": lambda a, b: a @ b.mT,
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    "batch_norm": functional.batch_norm,
    "attention": lambda q, k, v, causal=False: functional.scaled_dot_product_attention(
        q[None], k[None], v[None], is_causal=causal
    )[0],
    "cross_entropy": lambda logits, labels: functional.cross_entropy(logits.flatten(0, -2), labels.flatten()),
    "sgd": lambda p, g: torch.add(p, g, alpha=-1e-3),
    "momentum_init": torch.zeros_like,
    "rmsprop_init": torch.zeros_like,
    "adam_init": lambda p: (torch.zeros_like(p), torch.zeros_like(p)),
    "resize": lambda x, size, mode="nearest": functional.interpolate(x, size, mode=mode),
    "orient": lambda image, _right_top: image.rot90(-1),
}
CREATING = "full zeros ones linspace eye tensor rand randn"
NAMES |= {name: functools.partial(NAMES[name], device=DEVICE) for name in CREATING.split()}
LONG_INDICES = ("places", "labels")  # which PyTorch takes in 64 bits only


def prepare(case):
    """The case's inputs by name, and a call that gives its outputs: new and row-major, as tpx's are."""
    allow_tf32("")
    torch.backends.cudnn.benchmark = False  # its search takes far longer than the whole budget
    names = dict(NAMES)
    exec(compile(case.declarations, case.name, "exec", __future__.annotations.compiler_flag), names)
    inputs = {name: names[name] for name in names.get("__annotations__", ())}
    names |= {name: names[name].long() for name in LONG_INDICES if name in names}
    learnt = [names[name].requires_grad_() for name in case.learnt] if case.gradient else []
    given = {x.untyped_storage().data_ptr() for x in inputs.values()}
    expression = compile(case.expression, case.name, "eval")

    def forward():
        result = eval(expression, names)
        return [result] if torch.is_tensor(result) else list(result)

    def own(x):
        if x.untyped_storage().data_ptr() in given:
            return x.detach().clone(memory_format=torch.contiguous_format)
        return x.contiguous()

    if case.gradient:
        dy = torch.randn_like(forward()[0], memory_format=torch.contiguous_format)
        inputs["dy"] = dy.flatten()
        given.add(dy.untyped_storage().data_ptr())

    def both():
        (result,) = forward()
        return [result, *torch.autograd.grad(result, learnt, dy)]

    call = both if case.gradient else forward
    # Looking at the results costs a small case time, so it is done only where some need a copy.
    if all(own(x) is x for x in call()):
        return inputs, call
    return inputs, lambda: [own(x) for x in call()]
