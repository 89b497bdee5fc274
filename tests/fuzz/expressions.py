"""Random expressions, one function for each family of instructions.

Each takes the program being written and a tensor of it. An expression need not be valid: the front end
refuses those that are not, which tests it too.
"""

import math

TYPES = ("f32", "f32", "f32", "f32", "i32", "i32", "f16", "u8", "bool")
SMOOTH = "exp expm1 log log1p log2 sqrt rsqrt sin cos atan tanh erf sigmoid softplus gelu silu".split()  # noqa: SIM905
PIECEWISE = "abs sign floor ceil round relu leaky_relu square negative copy stop_grad isnan".split()  # noqa: SIM905
OPERATORS = "+ + + - - * * * / // % < <= == != > & | ^ << >>".split()  # noqa: SIM905
REDUCTIONS = "sum sum sum sum max max min mean prod var argmax argmin any all norm logsumexp".split()  # noqa: SIM905
ACTIVATIONS = (
    "relu({})", "relu({})", "clip({}, -3, 3)", "({}) % 5", "{}", "tanh({})", "sin({})", "softmax({})",
    "layer_norm({})", "flip({}, axis=-1)", "flip({}, axis=0)", "f16(clip({}, -9, 9))",
    "(lambda y: y - max(y, axis=-1, keepdims=True))({})", "(lambda y: concat([y, y > 0], axis=-1))({})",
)  # fmt: skip


def axis_of(p, x):
    return p.randrange(max(len(x.shape), 1))


def axes_of(p, x):
    return tuple(p.sample(range(len(x.shape)), p.randint(min(len(x.shape), 1), len(x.shape))))


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def partner(p, x):
    """An operand that broadcasts against `x`."""
    if p.chance(0.2):
        return p.choice(["0", "1", "2", "3", "-1", "5", "0.5", "0.25", "0.0", "1.5", "0.3"])
    shape = tuple(1 if p.chance(0.2) else n for n in x.shape)[p.choice([0, 0, 0, 1]) :]
    return p.operand(shape, x.dtype if p.chance(0.8) else p.choice(TYPES))


def index_below(p, extent, shape):
    """Mostly in range, now and then from the back, and rarely beyond it."""
    index = p.operand(shape, "i32")
    return (
        index
        if p.chance(0.03)
        else f"(({index} * {p.choice([1, 7, 131])}) % {extent}{f' - {extent}' * p.chance(0.2)})"
    )


def function(p, x):
    name = p.choice(p.choice([SMOOTH, PIECEWISE, PIECEWISE, TYPES]))
    if name in ("log", "log1p", "log2", "sqrt", "rsqrt") and p.chance(0.9):
        return f"{name}(abs({x}) + 1)"
    return f"{name}({x})"


def arithmetic(p, x):
    a, b = p.sample([x, partner(p, x)], 2)
    return p.choice(
        [f"{a} {p.choice(OPERATORS)} ({b})"] * 6
        + [f"{p.choice(['minimum', 'maximum', 'atan2'])}({a}, {b})", f"clip({x}, -2, 3)"]
        + [f"{x} ** {p.choice([2, 2, 3, 0.5, -1, -1.5])}"]
    )


def selection(p, x):
    return f"where({x} {p.choice(['>', '<=', '=='])} {partner(p, x)}, {partner(p, x)}, {p.choice([x, 0])})"


def pairs(p, x):
    return f"{x}[:, None] {p.choice('-*+')} {p.operand((p.extent(), *x.shape[1:]), x.dtype)}"


def slicing(p, x):
    def part(n):
        start, stop = sorted(p.randint(0, n) for _ in range(2))
        forms = [":", ":", ":", "1:", ":-1", "1:-1", "::2", "::-1", "1::3", "::-2", "4:", f"{start}:{stop}"]
        return p.choice([*forms, str(p.randrange(-n, n) if n else ":")])

    return f"{x}[{', '.join(map(part, x.shape)) or '...'}]"


def reshaping(p, x):
    shape, left = [], math.prod(x.shape)
    for _ in range(p.randint(0, 3)):
        shape.append(p.choice([n for n in range(1, 130) if left % n == 0]))
        left //= shape[-1]
    return f"reshape({x}, {p.sample([*shape, left], len(shape) + 1)})"


def transposing(p, x):
    return f"transpose({x}, axes={p.sample(range(len(x.shape)), len(x.shape))})"


def padding(p, x):
    widths = [(p.choice([0, 0, 1, 2, 4]), p.choice([0, 0, 1, 3])) for _ in x.shape]
    mode = p.choice(["edge", "reflect", "wrap"])
    return f"pad({x}, {widths}, {p.choice(['value=0', 'value=1', f'mode={mode!r}'])})"


def moving(p, x):
    axis = axis_of(p, x)
    forms = [
        f"flip({x}, axis={axis})",
        f"roll({x}, {p.randint(-5, 5)}, axis={axis})",
        f"tril({x}, {p.randint(-1, 1)})",
    ]
    forms += [f"dilate({x}, {p.randint(1, 2)})", f"tile({x}, {p.randint(2, 3)})", f"{x}[..., None]"]
    return p.choice([*forms, f"broadcast_to({x}, {(p.extent(), *x.shape)})"])


def joining(p, x):
    axis, count = axis_of(p, x), p.choice([1, 1, 2, 3, 14])
    if p.chance(0.3):
        return (
            f"stack([{x}, {', '.join(str(p.operand(x.shape, x.dtype)) for _ in range(count))}], axis={axis})"
        )
    parts = [p.operand(replaced(x.shape, axis, p.choice([0, 1, 2, 4, 5])), x.dtype) for _ in range(count)]
    return f"concat([{', '.join(map(str, p.sample([x, *parts], count + 1)))}], axis={axis})"


def reduction(p, x):
    name = p.choice(REDUCTIONS)
    axes = axis_of(p, x) if name.startswith("arg") or p.chance(0.5) else axes_of(p, x)
    return f"{name}({x}, axis={axes}, keepdims={p.chance(0.4)})" if p.chance(0.8) else f"{name}({x})"


def along_rows(p, x):
    axis = axis_of(p, x)
    forms = [f"{name}({x}, axis={axis})" for name in ("softmax", "log_softmax", "cumsum", "cumsum")]
    for name in ("sum", "max", "min"):
        a, b = p.sample([x, f"{name}({x}, axis={axes_of(p, x)}, keepdims=True)"], 2)
        forms.append(p.choice([f"{a} - {b}", f"{a} * {b}", f"{a} + {b}", f"maximum({a}, {b})"]))
    return p.choice([*forms, f"layer_norm({x})"])


def sorting(p, x):
    if p.chance(0.2):  # longer than one workgroup sorts
        x = p.new_input(p.choice([(9001,), (3, 4100), (2049, 2), (40004,)]), x.dtype)
    options = f"axis={axis_of(p, x)}, descending={p.chance(0.3)}"
    return p.choice(
        [
            f"sort({x}, {options})",
            f"argsort({x}, {options})",
            f"topk({x}, {p.randint(1, 3)})[{p.randint(0, 1)}]",
        ]
    )


def product(p, x):
    if len(x.shape) < 2:
        return p.choice(
            [
                f"outer({x}, {p.operand((p.extent(),), x.dtype)})",
                f"{x} @ {p.operand((*x.shape, p.extent()), x.dtype)}",
            ]
        )
    batch, n = x.shape[:-2] * p.chance(0.5), p.extent()
    return p.choice(
        [
            lambda: f"{x} @ {p.operand((*batch, x.shape[-1], n), x.dtype)}",
            lambda: f"{p.operand((*batch, n, x.shape[-2]), x.dtype)} @ {x}",
            lambda: f"matmul_t({x}, {p.operand((*batch, n, x.shape[-1]), 'f32')})",
            lambda: f"swapaxes({x}, -1, -2) @ {x}",
        ]
    )()


def einsum(p, x):
    sizes = dict(zip("abcdefgh", x.shape, strict=False))
    own, sizes["z"] = "".join(sizes), p.extent()
    other = "".join(p.sample(list(sizes), p.randint(1, min(len(sizes), 3))))
    partner_shape = tuple(sizes[label] for label in other)
    labels = sorted({*own, *other})
    result = "".join(p.sample(labels, p.randint(0, min(len(labels), 3))))
    return f"einsum('{own},{other}->{result}', {x}, {p.operand(partner_shape, x.dtype)})"


def image(p, x, dimensions):
    """`x`, if it can serve as a batch of images, or else another tensor that can; and its shape."""
    if len(x.shape) == dimensions + 2:
        return x, x.shape
    sides = [p.choice([3, 4, 5, 8, 9, 16][: 9 - 2 * dimensions]) for _ in range(dimensions)]
    shape = (p.choice([1, 2, 3]), p.choice([1, 2, 3, 4, 8, 16]), *sides)
    return p.operand(shape, "f32"), shape


def convolution(p, x):
    dimensions = len(x.shape) - 2 if 3 <= len(x.shape) <= 5 else p.choice([1, 2, 2, 3])
    x, shape = image(p, x, dimensions)

    def each(*choices):
        return tuple(p.choice(choices) for _ in range(dimensions))

    groups = p.choice([n for n in (1, 1, 1, 2, shape[1]) if n and shape[1] % n == 0])
    outputs, window = p.choice([1, 2, 3, 8, 17]), each(1, 2, 3, 3)
    options = f"stride={each(1, 1, 2, 3)}, padding={each(0, 1, 2)}, dilation={each(1, 1, 2)}, groups={groups}"
    if p.chance(0.25):
        return (
            f"conv_transpose{dimensions}d({x}, {p.operand((shape[1], outputs, *window), 'f32')}, {options})"
        )
    weights = p.operand((outputs * groups, shape[1] // groups, *window), "f32")
    bias = p.operand((outputs * groups,), "f32") if p.chance(0.4) else None
    return f"conv{dimensions}d({x}, {weights}, {bias}, {options})"


def pooling(p, x):
    x, window = image(p, x, 2)[0], (p.randint(1, 3), p.randint(2, 5))
    forms = [
        f"{kind}_pool2d({x}, {window}, stride={p.randint(1, 3)}, padding=(0, {p.randint(0, 1)}))"
        for kind in ("max", "max", "avg")
    ]
    size = p.randint(1, 12), p.randint(1, 12)
    return p.choice(
        [
            *forms,
            f"resize({x}, {size}, mode={p.choice(['nearest', 'bilinear'])!r})",
            f"to_layout({x}, 'nchw', 'nc4hw4')",
        ]
    )


def convolution_block(p, x):
    """Wide convolutions, between which the compiler keeps channels innermost."""
    x, shape = image(p, x, 2)
    first = f"conv2d({x}, {p.operand((16, shape[1], 2, 1), 'f32')}, stride={p.randint(1, 2)}, padding=1)"
    steps = [
        "relu(h)",
        "h[:, :, 1:]",
        "flip(h, axis=1)",
        "pad(h, 1)[1:-1, 1:-1]",
        "resize(h, (5, 4), mode='bilinear')",
    ]
    steps += [
        "max_pool2d(h, 2, padding=1)",
        "avg_pool2d(h, 3, 1, 1)",
        "concat([h[:, :5], h[:, 5:] * 2], axis=1)",
    ]
    steps += ["concat([h, ones_like(h)], axis=2)", "h - mean(h, axis=(0, 2, 3), keepdims=True)"]
    for step in p.sample(steps, 2):
        first = f"(lambda h: {step})({first})"
    kind, weights = p.choice(["conv2d", "conv_transpose2d"]), p.operand((16, 16, 2, 2), "f32")
    return f"{kind}({first}, {weights}, stride={p.randint(1, 2)})"


def large_windows(p, x):
    x = p.operand((1, 2, p.randint(11, 30), p.randint(60, 70)), "f32")
    window = p.choice([(8, 7), (3, 11), (1, 53), (11, 5)])
    if p.chance(0.5):
        return f"{p.choice(['max', 'avg'])}_pool2d({x}, {window}, stride={p.randint(1, 2)})"
    return f"conv2d({x}, {p.operand((p.randint(1, 2), 2, *window), 'f32')}, padding={p.randint(0, 3)})"


def layer(p, x):
    if len(x.shape) < 2:
        x = p.new_input((p.extent(), p.extent()), "f32")
    *batch, queries, features = x.shape
    keys = p.extent()

    def attention():
        k, v = (p.operand((*batch, keys, n), "f32") for n in (features, p.choice([features, p.extent()])))
        mask = p.operand((queries, keys), "bool") if p.chance(0.3) else None
        return f"attention({x}, {k}, {v}, {mask}, causal={p.chance(0.3)})"

    def by_channel():
        return ", ".join(f"abs({p.operand(x.shape[1:2], 'f32')})" for _ in range(4))

    return p.choice(
        [
            attention,
            attention,
            lambda: f"cross_entropy({x}, {p.operand(x.shape[:-1], 'i32')} % {features})",
            lambda: f"batch_norm({x}, {by_channel()})",
            lambda: f"batch_norm_train({x}, {by_channel()})[{p.randint(0, 2)}]",
            lambda: f"adam({x}, {p.operand(x.shape, 'f32')}, adam_init({x}), lr=0.5)[0]",
        ]
    )()


def texture(p, x):
    planes = (
        x if len(x.shape) == 3 else p.operand((p.randint(1, 5), p.randint(1, 17), p.randint(1, 17)), x.dtype)
    )
    points = p.operand((*[p.extent() for _ in range(p.randint(0, 2))], 2), "f32")
    return f"texture({planes}, {points} * {p.choice([0.125, 0.15, 1])} + 0.5)"


def gathering(p, x):
    axis, shape = axis_of(p, x), x.shape or (1,)
    before, extent = ":, " * axis, shape[axis]
    width, picks = p.randint(min(extent, 1), extent), replaced(shape, axis, p.extent())
    return p.choice(
        [
            lambda: f"{x}[{before}{index_below(p, extent, p.choice([(), (p.extent(),), (2, 3)]))}]",
            lambda: f"take_along_axis({x}, {index_below(p, extent, picks)}, axis={axis})",
            lambda: f"{x}[{index_below(p, shape[0], (5,))}, {index_below(p, shape[-1], (5,))}]",
            lambda: (
                f"(lambda at: {x}[{before}at : at + {width}])({p.operand((), 'i32')} % {extent - width + 1})"
            ),
            lambda: f"one_hot(i32({x}) % 3, 3)",
        ]
    )()


def scattering(p, x):
    count = p.extent()
    if p.chance(0.2):  # so many rows that they are binned or sorted, not compared with every target
        x, count = p.new_input((p.choice([300, 6200]), 2), x.dtype), p.choice([2049, 9001])
    index = index_below(p, (x.shape or (1,))[0], (count,))
    return f"scatter_add({x}, {index}, {p.operand((count, *x.shape[1:]), x.dtype)})"


def creation(p, x):
    forms = [
        f"randint(5, {x.shape})",
        f"rand({x.shape})",
        f"randn({x.shape})",
        f"permutation({p.extent()})",
        f"full({x.shape}, 2, dtype={x.dtype})",
        f"zeros({x.shape})",
    ]
    forms += [f"reshape(arange({math.prod(x.shape)}), {x.shape}) % 5", "tensor([[1, 2, 3], [0, -1, 4]])"]
    return p.choice([*forms, f"dropout({x}, 0.5)"])


FAMILIES = {
    function: 8, arithmetic: 14, selection: 3, pairs: 1, slicing: 6, reshaping: 4, transposing: 5, padding: 3,
    moving: 4, joining: 3, reduction: 9, along_rows: 5, sorting: 2, product: 7, einsum: 2, convolution: 3,
    convolution_block: 1, large_windows: 1, pooling: 2, layer: 2, texture: 1, gathering: 4, scattering: 2,
    creation: 2,
}  # fmt: skip
