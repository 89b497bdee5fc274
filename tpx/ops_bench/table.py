"""What `tpx bench --ops` times: expressions over named operands. One that mentions `axis` runs along each."""

from typing import NamedTuple

from tpx.ir.elementwise import REAL_FUNCTIONS


class Extents(NamedTuple):
    A: int  # A, B, C: a block
    B: int
    C: int
    M: int  # M, K, N: a matrix product
    K: int
    N: int
    S: int  # S, D, H, W: a batch of images, and their channels
    D: int
    H: int
    W: int


SIZES = {
    "small": Extents(12, 24, 40, 40, 72, 56, 2, 8, 16, 20),
    "large": Extents(192, 320, 272, 2048, 1536, 2560, 16, 64, 112, 112),
    "odd": Extents(251, 259, 257, 1999, 1531, 2557, 13, 61, 109, 113),
    "narrow": Extents(45000, 60, 6, 60000, 48, 100, 192, 256, 14, 14),
    "wide": Extents(6, 24, 100000, 24, 2000, 16384, 2, 24, 300, 400),
}


class Operand(NamedTuple):
    shape: str
    dtype: str = "f32"
    value: str = "randn({})"
    learnt: bool = True  # whether gradients are taken for it, if it is a float


def _whole(shape: str, high: str) -> Operand:
    return Operand(shape, "i32", f"randint({high}, {{}})")


BLOCK = "A, B, C"
EXTENT = f"({BLOCK})[axis]"
OPERANDS = {
    "x": Operand(BLOCK),
    "y": Operand(BLOCK),
    "z": Operand(BLOCK),
    "positive": Operand(BLOCK, value="rand({}) + 0.5"),
    "fraction": Operand(BLOCK, value="rand({}) * 1.8 - 0.9"),
    "near_one": Operand(BLOCK, value="rand({}) * 0.002 + 0.999"),
    "i": _whole(BLOCK, "256"),
    "j": _whole(BLOCK, "16"),
    "p": Operand(BLOCK, "bool", "rand({}) < 0.5"),
    "q": Operand(BLOCK, "bool", "rand({}) < 0.5"),
    "row": Operand("C"),
    "shift": Operand("C"),
    "column": Operand("A, B, 1"),
    "picks": _whole(EXTENT, EXTENT),
    "places": _whole(BLOCK, EXTENT),
    "labels": _whole("A, B", "C"),
    "flat": Operand("A * B * C"),
    "scattered": _whole("A * B * C", "A * B * C"),
    "table": Operand("A * B, C"),
    "rows": Operand("A * B, C"),
    "tokens": _whole("A * B", "A * B"),
    "a": Operand("M, K"),
    "b": Operand("K, N"),
    "c": Operand("N, K"),
    "few": Operand("5, K"),
    "u": Operand("K"),
    "v": Operand("N"),
    "queries": Operand("S, 4 * H, D"),
    "keys": Operand("S, 4 * H, D"),
    "values": Operand("S, 4 * H, D"),
    "signals": Operand("S, D, H * W"),
    "images": Operand("S, D, H, W"),
    "volumes": Operand("S, 16, H // 3, H // 3, W // 3"),
    "halved1": Operand("S, D, H * W // 2"),
    "halved2": Operand("S, D, H // 2, W // 2"),
    "halved3": Operand("S, 16, H // 6, H // 6, W // 6"),
    "taps": Operand("D, D, 5"),
    "filters": Operand("D, D, 3, 3"),
    "pointwise": Operand("D, D, 1, 1"),
    "depthwise": Operand("D, 1, 3, 3"),
    "cubes": Operand("16, 16, 3, 3, 3"),
    "gain": Operand("D"),
    "bias": Operand("D"),
    "centre": Operand("D", learnt=False),
    "spread": Operand("D", value="rand({}) + 0.5", learnt=False),
    "photo": Operand("M, N, 3", "u8", "u8(randint(256, {}))"),
    "frame": Operand("M // 2 * 3, N // 2 * 2", "u8", "u8(randint(256, {}))"),
    "planes": Operand("3, K, K"),
    "points": Operand("M, K, 2", value="rand({})"),
}


def _each(names: str, arguments: str) -> list[str]:
    return [f"{name}({arguments})" for name in names.split()]


def _ranks(template: str) -> list[str]:
    """Windows over one, two and three axes."""
    operands = (("signals", "taps"), ("images", "filters"), ("volumes", "cubes"))
    return [template.format(n=n, x=x, w=w) for n, (x, w) in enumerate(operands, 1)]


_DOMAINS = dict.fromkeys(("log", "log1p", "log2", "log10", "sqrt", "rsqrt"), "positive")
_DOMAINS |= dict.fromkeys(("asin", "acos"), "fraction")

WITH_GRADIENT = [
    *_each("add sub mul minimum maximum atan2 mse", "x, y"),
    *_each("div mod", "x, positive"),
    *_each("add mul", "x, row"),
    "sub(x, column)",
    "pow(positive, y)",
    "where(p, x, y)",
    *_each("negative square abs", "x"),
    *_each("relu leaky_relu silu copy flatten transpose tril triu dropout f16", "x"),
    *(f"{name}({_DOMAINS.get(name, 'x')})" for name in (*REAL_FUNCTIONS, "log10")),
    "clip(x, -1, 1)",
    "reshape(x, (C, B, A))",
    "squeeze(column, axis=2)",
    "expand_dims(x, axis=1)",
    "swapaxes(x, 1, 2)",
    "moveaxis(x, 0, 1)",
    "broadcast_to(row, (A, B, C))",
    "tile(x, (1, 2))",
    "pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))",
    "pad(images, ((0, 0), (0, 0), (2, 2), (2, 2)), mode='reflect')",
    "dilate(halved2, (1, 1))",
    "x[1:-1, ::2, 1:]",
    "table[tokens]",
    "flat[scattered]",
    "take(x, picks, axis=axis)",
    "take_along_axis(x, places, axis=axis)",
    "scatter_add(table, tokens, rows)",
    *_each("concat stack", "[x, y], axis=axis"),
    "roll(x, 3, axis=axis)",
    *_each("flip sum mean min max var std norm logsumexp cumsum softmax log_softmax sort", "x, axis=axis"),
    "prod(near_one, axis=axis)",
    *_each("sum max var cumsum", "x"),
    "sum(table, axis=0)",
    "topk(x, 5, axis=axis)[0]",
    "matmul(a, b)",
    "matmul(few, b)",
    "matmul(a, u)",
    "matmul(u, b)",
    "matmul_t(a, c)",
    "matmul_t(x, y)",
    "dot(flat, flat)",
    "outer(u, v)",
    "einsum('abc,adc->bd', x, y)",
    *_ranks("conv{n}d({x}, {w}, padding=1)"),
    "conv2d(images, filters, bias, stride=2, padding=1)",
    "conv2d(images, pointwise)",
    "conv2d(images, depthwise, padding=1, groups=D)",
    "conv_transpose1d(halved1, taps, stride=2)",
    "conv_transpose2d(halved2, filters, stride=2)",
    "conv_transpose3d(halved3, cubes, stride=2)",
    *_ranks("max_pool{n}d({x}, 2)"),
    *_ranks("avg_pool{n}d({x}, 2)"),
    *_each("max_pool2d avg_pool2d", "images, 3, stride=2, padding=1"),
    "layer_norm(x, row, shift)",
    *_each("batch_norm", "images, centre, spread, gain, bias"),
    "batch_norm_train(images, centre, spread, gain, bias)[0]",
    "attention(queries, keys, values)",
    "attention(queries, keys, values, causal=True)",
    "cross_entropy(x, labels)",
    "to_layout(images, 'nchw', 'nhwc')",
    "to_layout(images, 'nchw', 'nc4hw4')",
    "resize(halved2, (H, W))",
    "resize(halved2, (H, W), mode='bilinear')",
    "texture(planes, points)",
]

WITHOUT_GRADIENT = [
    "floor_divide(x, positive)",
    *_each("bitwise_and bitwise_or bitwise_xor left_shift right_shift", "i, j"),
    *_each("invert f32 u8", "i"),
    *_each("equal not_equal less less_equal greater greater_equal", "x, y"),
    *_each("logical_and logical_or logical_xor", "p, q"),
    "logical_not(p)",
    *_each("isnan isinf isfinite sign floor ceil round i32 bool zeros_like ones_like argmax", "x"),
    "astype(i, f16)",
    *_each("zeros ones rand randn", "(A, B, C)"),
    "full((A, B, C), 2.5)",
    "full_like(x, 2.5)",
    "arange(A * B * C)",
    "linspace(0, 1, A * B * C)",
    "eye(M, N)",
    "tensor([[1.0, 2.0], [3.0, 4.0]])",
    "one_hot(labels, C)",
    "randint(1000, (A, B, C))",
    "permutation(M * K)",
    "split(x, [5], axis=axis)",
    "meshgrid(u, v)",
    *_each("argmin argmax argsort", "x, axis=axis"),
    *_each("any all", "p, axis=axis"),
    "sort(flat)",
    "topk(flat, 50)",
    "softmax_grad(x, y, axis=axis)",
    *_ranks("max_pool{n}d_grad({x}, halved{n}, 2)"),
    *_each("momentum_init rmsprop_init adam_init", "x"),
    "sgd(x, y)",
    "momentum(x, y, z)",
    "rmsprop(x, y, positive)",
    "adam(x, y, {'step': i32(3), 'm': z, 'v': positive})",
    "orient(photo, 6)",
    "from_yuv(frame)",
]
