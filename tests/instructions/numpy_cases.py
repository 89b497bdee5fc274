"""Expressions, and what NumPy makes of them. Where it gives 64 bits, tpx is to give 32."""

import math

import numpy as np

erf = np.vectorize(math.erf)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def assigned(x, key, value):
    x[key] = value
    return x


def added_at(x, index, rows):
    np.add.at(x, index, rows)
    return x


def dilated(x, *gaps):
    shape = [(n - 1) * (gap + 1) + 1 for n, gap in zip(x.shape[-len(gaps) :], gaps, strict=True)]
    key = (..., *(slice(None, None, gap + 1) for gap in gaps))
    return assigned(np.zeros((*x.shape[: -len(gaps)], *shape)), key, x)


def packed(x):
    n, c, h, w = x.shape
    result = np.zeros((n, (c + 3) // 4, h, w, 4))
    for channel in range(c):
        result[:, channel // 4, :, :, channel % 4] = x[:, channel]
    return result


ARITHMETIC = {
    "add(a, v), sub(s, a), mul(a, 2.5), div(a, pos)": lambda a, v, s, pos: (a + v, s - a, a * 2.5, a / pos),
    "pow(pos, a), a ** 2, a ** 3, 2 ** a": lambda a, pos: (pos**a, a**2, a**3, 2**a),
    "pos ** 0.5, pos ** -1, pos ** -1.5": lambda pos: (pos**0.5, pos**-1, pos**-1.5),
    "minimum(a, b), maximum(a, 0.1), negative(a), +a": lambda a, b: (
        np.minimum(a, b),
        np.maximum(a, 0.1),
        -a,
        a,
    ),
    "floor_divide(a, pos), mod(a, pos), a % -0.7": lambda a, pos: (a // pos, a % pos, a % -0.7),
    "i + j, i * j - 3, i // j, i % -j, i / j, i ** j": lambda i, j: (
        i + j,
        i * j - 3,
        i // j,
        i % -j,
        i / j,
        i**j,
    ),
    "i // 0, i % 0, j + 2147483647": lambda i, j: (i * 0, i * 0, j + np.int32(2147483647)),
    "bytes + 200, bytes * bytes, -bytes, ~bytes": lambda bytes: (bytes + 200, bytes * bytes, -bytes, ~bytes),
    "bytes / 1000, bytes * 0.5, bytes + i": lambda bytes, i: (bytes / 1000, bytes * 0.5, bytes + i),
    "p + q, p * q, p + 1, p * 1.5, p + bytes": lambda p, q, bytes: (p + q, p * q, p + 1, p * 1.5, p + bytes),
    "h + h * 0.5, h + a, h + i": lambda h, a, i: (h + h * 0.5, h + a, h + i.astype(np.float16)),
    "bitwise_and(i, j), bitwise_or(i, 5), bitwise_xor(i, j), invert(i)": lambda i, j: (
        i & j,
        i | 5,
        i ^ j,
        ~i,
    ),
    "left_shift(i, j), right_shift(i, j), bytes << 3, i >> 40": lambda i, j, bytes: (
        i << j,
        i >> j,
        bytes << 3,
        i >> 40,
    ),
    "p & q, p | q, p ^ q, ~p": lambda p, q: (p & q, p | q, p ^ q, ~p),
    "equal(i, j), not_equal(i, j), less(i, j), less_equal(i, j)": lambda i, j: (
        i == j,
        i != j,
        i < j,
        i <= j,
    ),
    "greater(i, j), greater_equal(i, j), 0 < a": lambda i, j, a: (i > j, i >= j, a > 0),
    "bytes < 300, bytes == -1, i > -2**40, h < 10**6": lambda bytes: (
        bytes < 300,
        bytes == -1,
        bytes >= 0,
        bytes >= 0,
    ),
    "odd == odd, odd != odd, odd >= 0, maximum(odd, 1)": lambda odd: (
        odd == odd,
        odd != odd,
        odd >= 0,
        np.maximum(odd, 1),
    ),
    "isnan(odd), isinf(odd), isfinite(odd), isnan(i)": lambda odd, i: (
        np.isnan(odd),
        np.isinf(odd),
        np.isfinite(odd),
        i != i,
    ),
    "logical_and(i, p), logical_or(i, p), logical_xor(i, p), logical_not(odd)": lambda i, p, odd: (
        np.logical_and(i, p),
        np.logical_or(i, p),
        np.logical_xor(i, p),
        np.logical_not(odd),
    ),
    "where(p, a, v), where(i, a), where(p, 1, 2), where(p, 1, 0.5)": lambda p, a, v, i: (
        np.where(p, a, v),
        np.where(i, a, 0),
        np.where(p, 1, 2),
        np.where(p, 1, 0.5),
    ),
}

FUNCTIONS = {
    "exp(a), expm1(a), log(pos), log1p(pos)": lambda a, pos: (
        np.exp(a),
        np.expm1(a),
        np.log(pos),
        np.log1p(pos),
    ),
    "log2(pos), log10(pos), sqrt(pos), rsqrt(pos)": lambda pos: (
        np.log2(pos),
        np.log10(pos),
        pos**0.5,
        pos**-0.5,
    ),
    "sin(a), cos(a), tan(unit), tanh(a)": lambda a, unit: (np.sin(a), np.cos(a), np.tan(unit), np.tanh(a)),
    "asin(unit), acos(unit), atan(a), atan2(a, v)": lambda a, v, unit: (
        np.arcsin(unit),
        np.arccos(unit),
        np.arctan(a),
        np.arctan2(a, v),
    ),
    "erf(a), sigmoid(a), softplus(a), square(a)": lambda a: (
        erf(a),
        1 / (1 + np.exp(-a)),
        np.logaddexp(a, 0),
        a * a,
    ),
    "gelu(a), silu(a)": lambda a: (a * (1 + erf(a / 2**0.5)) / 2, a / (1 + np.exp(-a))),
    "relu(a), relu(i), leaky_relu(a), leaky_relu(a, s)": lambda a, i, s: (
        np.maximum(a, 0),
        np.maximum(i, 0),
        np.where(a > 0, a, a * 0.01),
        np.where(a > 0, a, a * s),
    ),
    "abs(a), abs(i), sign(a), sign(i)": lambda a, i: (abs(a), abs(i), np.sign(a), np.sign(i)),
    "floor(odd), ceil(odd), round(odd), floor(i)": lambda odd, i: (
        np.floor(odd),
        np.ceil(odd),
        np.round(odd),
        i,
    ),
    "round(a, 1), round(i * 7, -1)": lambda a, i: (np.round(a, 1), np.round(i * 7, -1)),
    "clip(a, -0.5, 0.5), clip(a, v, pos), clip(i, max=2), clip(odd, 0, 1)": lambda a, v, pos, i, odd: (
        np.clip(a, -0.5, 0.5),
        np.clip(a, v, pos),
        np.minimum(i, 2),
        np.clip(odd, 0, 1),
    ),
    "sqrt(j), exp(p), sqrt(abs(h))": lambda j, p, h: (np.sqrt(j), np.exp(p * 1.0), np.sqrt(abs(h))),
    "i32(odd), u8(odd), bool(odd), u8(i * 50)": lambda odd, i: (
        np.array([1, 0, -(2**31), 0, 2**31 - 1, -2, 2**31 - 1]),
        np.array([1, 0, 0, 0, 255, 0, 255], np.uint8),
        odd != 0,
        np.clip(i * 50, 0, 255).astype(np.uint8),
    ),
    "f16(a), f32(h), f32(p), astype(i, f32), f32(f16(a))": lambda a, h, p, i: (
        a.astype(np.float16),
        h.astype(float),
        p * 1.0,
        i * 1.0,
        a.astype(np.float16).astype(float),
    ),
}

CREATION = {
    "full((2, 3), 7), full(3, 1.5), full(2, True), full(2, 3, dtype=u8)": lambda: (
        np.full((2, 3), 7),
        np.full(3, 1.5),
        np.full(2, True),
        np.full(2, 3, np.uint8),
    ),
    "full((3, 5), s), full_like(i, 2)": lambda s, i: (np.full((3, 5), s), np.full_like(i, 2)),
    "zeros((2, 0)), ones(3, dtype=i32), zeros_like(p), ones_like(h)": lambda p, h: (
        np.zeros((2, 0)),
        np.ones(3, int),
        np.zeros_like(p),
        np.ones_like(h),
    ),
    "arange(5), arange(9, -4, -3), arange(3, 1), arange(0, 1, 0.15), arange(3, dtype=f32)": lambda: (
        np.arange(5),
        np.arange(9, -4, -3),
        np.arange(3, 1),
        np.arange(0, 1, 0.15),
        np.arange(3.0),
    ),
    "linspace(-1, 1, 7), linspace(0, 1, 5, endpoint=False), "
    "linspace(2, 3, 1), linspace(-3, 1, 70001)": lambda: (
        np.linspace(-1, 1, 7),
        np.linspace(0, 1, 5, False),
        np.linspace(2, 3, 1),
        np.linspace(-3, 1, 70001),
    ),
    "linspace(s, 2, 5)": lambda s: np.linspace(s, 2, 5),
    "eye(3), eye(2, 5, k=1, dtype=i32)": lambda: (np.eye(3), np.eye(2, 5, 1, int)),
    "tensor([[1, 2], [3, 4]]), tensor([1, 2.5]), tensor([True]), tensor([]), tensor(3)": lambda: (
        np.array([[1, 2], [3, 4]]),
        np.array([1, 2.5]),
        np.array([True]),
        np.array([]),
        np.array(3),
    ),
    "tensor([[s, 1], [0, -s]]), v + [1, 2, 3, 4, 5]": lambda s, v: (
        np.array([[s, 1], [0, -s]]),
        v + np.arange(1, 6),
    ),
    "one_hot(j, 5), one_hot(k, 3, dtype=bool)": lambda j: (np.eye(5)[j], np.array([False, True, False])),
}

MOVEMENT = {
    "copy(a), c.T, transpose(c, 1, 0, 2), transpose(c, axes=(2, 0, -2))": lambda a, c: (
        a,
        c.T,
        c.transpose(1, 0, 2),
        c.transpose(2, 0, 1),
    ),
    "swapaxes(c, 0, -1), moveaxis(c, 0, 2), flip(c), flip(c, axis=1)": lambda c: (
        c.swapaxes(0, -1),
        np.moveaxis(c, 0, 2),
        np.flip(c),
        np.flip(c, 1),
    ),
    "reshape(c, (5, -1)), c.T.reshape(3, 10), flatten(c), "
    "flatten(c, 1), reshape(none, 5, 0)": lambda c, none: (
        c.reshape(5, 6),
        c.T.reshape(3, 10),
        c.ravel(),
        c.reshape(2, 15),
        none.reshape(5, 0),
    ),
    "squeeze(batch), expand_dims(a, axis=(0, -1)), "
    "broadcast_to(v, (2, 3, 5)), tile(a, (2, 1, 2))": lambda batch, a, v: (
        batch[:, 0],
        a[None, :, :, None],
        np.broadcast_to(v, (2, 3, 5)),
        np.tile(a, (2, 1, 2)),
    ),
    "pad(a, 1), pad(i, (0, 2), value=7), pad(a, ((1, 0), (2, 3)), value=s)": lambda a, i, s: (
        np.pad(a, 1),
        np.pad(i, (0, 2), constant_values=7),
        np.pad(a, ((1, 0), (2, 3)), constant_values=s),
    ),
    **{
        f"pad(a, {widths}, mode='{mode}')": lambda a, widths=widths, mode=mode: np.pad(a, widths, mode)
        for mode in ("edge", "reflect", "wrap")
        for widths in (((2, 0), (1, 4)), (7, 3))
    },
    "dilate(c, (1, 2)), dilate(a, 3)": lambda a, c: (dilated(c, 1, 2), dilated(a, 3)),
    "concat([a, none, b]), concat((a, i), axis=-1), "
    "stack([a, b], axis=1), stack([s, 2])": lambda a, b, i, s: (
        np.concatenate([a, b]),
        np.concatenate([a, i], -1),
        np.stack([a, b], 1),
        np.array([s, 2]),
    ),
    "*split(c, 2), *split(a, [1, 4, 9], axis=1)": lambda a, c: (*np.split(c, 2), *np.split(a, [1, 4, 9], 1)),
    "roll(a, 4), roll(c, (1, -7), axis=(1, 2)), roll(a, back, axis=1)": lambda a, c: (
        np.roll(a, 4),
        np.roll(c, (1, -7), (1, 2)),
        np.roll(a, -3, 1),
    ),
    "tril(c), triu(a, 1), tril(p, k=-1)": lambda a, c, p: (np.tril(c), np.triu(a, 1), np.tril(p, -1)),
    "*meshgrid(u, v), *meshgrid(u, v, labels, indexing='ij')": lambda u, v, labels: (
        *np.meshgrid(u, v),
        *np.meshgrid(u, v, labels, indexing="ij"),
    ),
    "take(a, grid), take(a, grid, axis=1)": lambda a, grid: (np.take(a, grid), np.take(a, grid, 1)),
    "take_along_axis(a, j - 2, axis=0), take_along_axis(c, grid[:, None], axis=-1)": lambda a, c, j, grid: (
        np.take_along_axis(a, j - 2, 0),
        np.take_along_axis(c, grid[:, None], -1),
    ),
    "scatter_add(a, rows, sq[:4]), scatter_add(v, grid, s), "
    "scatter_add(labels, rows, 1)": lambda a, sq, v, s, labels, rows, grid: (
        added_at(a, rows, sq[:4]),
        added_at(v, grid, s),
        added_at(labels, rows, 1),
    ),
}

REDUCTION = {
    **{
        f"{name}(c), {name}(c, axis=1), {name}(c, axis=(0, -1), keepdims=True)": lambda c, f=function: (
            f(c),
            f(c, axis=1),
            f(c, axis=(0, -1), keepdims=True),
        )
        for name, function in {
            "sum": np.sum,
            "prod": np.prod,
            "min": np.min,
            "max": np.max,
            "mean": np.mean,
            "var": np.var,
            "std": np.std,
            "norm": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
            "logsumexp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
        }.items()
    },
    "sum(p), sum(bytes, axis=0), prod(j, axis=1), mean(i), max(bytes), min(p)": lambda p, bytes, i, j: (
        p.sum(),
        bytes.sum(0, int),
        j.prod(1),
        i.mean(),
        bytes.max(),
        p.min(),
    ),
    "sum(h), mean(full((256, 256), 2, dtype=f16))": lambda h: (np.float16(h.sum(dtype=float)), np.float16(2)),
    "sum(none, axis=0), prod(none), mean(none), max(none, axis=1), "
    "softmax(none, axis=0), any(none), all(none)": lambda none: (
        np.zeros(5),
        np.array(1.0),
        np.array(np.nan),
        np.zeros(0),
        none,
        np.array(False),
        np.array(True),
    ),
    "sum(a, axis=()), sum(s), argmax(s), sum([a, b, a])": lambda a, b, s: (a, s, np.array(0), a + b + a),
    "var(a, axis=0, ddof=1), var(i + 10**6), norm(a, ord=1), norm(a, axis=1, ord=inf)": lambda a, i: (
        a.var(0, ddof=1),
        i.var(),
        abs(a).sum(),
        abs(a).max(1),
    ),
    "max(odd), argmax(odd), argmin(odd)": lambda odd: (odd.max(), odd.argmax(), odd.argmin()),
    "any(p & q, axis=0), all(i, axis=1), any(a)": lambda p, q, i, a: ((p & q).any(0), i.all(1), a.any()),
    "argmax(ties, axis=1), argmin(ties, axis=0, keepdims=True), "
    "argmax(c), argmax(p, axis=1)": lambda ties, c, p: (
        ties.argmax(1),
        ties.argmin(0, keepdims=True),
        c.argmax(),
        p.argmax(1),
    ),
    "cumsum(c, axis=1), cumsum(a), cumsum(p, axis=-1)": lambda a, c, p: (
        c.cumsum(1),
        a.cumsum(),
        p.cumsum(-1),
    ),
    "softmax(c), softmax(c, axis=0), log_softmax(a)": lambda a, c: (
        softmax(c),
        softmax(c, 0),
        np.log(softmax(a)),
    ),
    "softmax([-200, -200]), softmax([-inf, 0]), logsumexp([-inf, -inf]), logsumexp([1000, 1000])": lambda: (
        np.array([0.5, 0.5]),
        np.array([0.0, 1.0]),
        np.array(-np.inf),
        np.array(1000 + np.log(2)),
    ),
    "sort(c), sort(i, axis=0), sort(odd), sort(bytes, descending=True)": lambda c, i, odd, bytes: (
        np.sort(c),
        np.sort(i, 0),
        np.sort(odd),
        np.sort(bytes)[:, ::-1],
    ),
    "argsort(ties), argsort(p), argsort(a, axis=None)": lambda ties, p, a: (
        np.argsort(ties, stable=True),
        np.argsort(p, stable=True),
        np.argsort(a, None),
    ),
    "*topk(a, 2), topk(ties, 4)[1], topk(odd, 3)[1]": lambda a: (
        -np.sort(-a)[:, :2],
        np.argsort(-a)[:, :2],
        np.array([[1, 2, 4, 0], [0, 1, 2, 3]]),
        np.array([1, 4, 6]),
    ),
}

ALGEBRA = {
    "matmul(a, m), c @ m, batch @ c": lambda a, c, m, batch: (a @ m, c @ m, batch @ c),
    "v @ m, c @ v, dot(v, w), none @ m, none.T @ none": lambda v, w, c, m, none: (
        v @ m,
        c @ v,
        v @ w,
        none @ m,
        none.T @ none,
    ),
    "i @ j.T, bytes @ bytes.T, p @ q.T, i @ m": lambda i, j, bytes, p, q, m: (
        i @ j.T,
        bytes @ bytes.T,
        p @ q.T,
        i @ m,
    ),
    "h @ h.T": lambda h: (h.astype(float) @ h.T).astype(np.float16),
    "matmul_t(a, sq), matmul_t(c, keys)": lambda a, sq, c, keys: (a @ sq.T, c @ keys.swapaxes(1, 2)),
    "outer(u, v), outer(c, b)": lambda u, v, c, b: (np.outer(u, v), c[..., None] * b[:, None, :]),
    "einsum('bij,bkj->kib', c, keys), "
    "einsum('ij,jk', a, m), einsum('ij,jl->l', a, m)": lambda a, c, m, keys: (
        np.einsum("bij,bkj->kib", c, keys),
        a @ m,
        np.einsum("ij,jl->l", a, m),
    ),
    "einsum('ii', sq), einsum('ii,ij->ji', sq, m), "
    "einsum('ba', a), einsum('i,j', u, v)": lambda sq, m, a, u, v: (
        np.trace(sq),
        np.einsum("ii,ij->ji", sq, m),
        a.T,
        np.outer(u, v),
    ),
    "einsum('i,ij,jk,k->', u, a, sq, v), einsum('...ij,...jk->...ik', batch, c), "
    "einsum('ij,ij->i', a, v[None])": (lambda u, a, sq, v, batch, c: (u @ a @ sq @ v, batch @ c, a @ v)),
    "softmax_grad(softmax(a), b)": lambda a, b: np.stack(
        [(np.diag(y) - np.outer(y, y)) @ dy for y, dy in zip(softmax(a), b, strict=True)]
    ),
    "mse(a, b), dropout(a, 0), dropout(a, 1), stop_grad(i)": lambda a, b, i: (
        np.mean((a - b) ** 2),
        a,
        a * 0,
        i,
    ),
}

IMAGES = {
    "to_layout(img, 'nchw', 'nhwc'), to_layout(img, 'nhwc', 'nchw')": lambda img: (
        img.transpose(0, 2, 3, 1),
        img.transpose(0, 3, 1, 2),
    ),
    "to_layout(img, 'nhwc', 'nc4hw4')": lambda img: packed(img.transpose(0, 3, 1, 2)),
    "to_layout(to_layout(img, 'nhwc', 'nc4hw4'), 'nc4hw4', 'nhwc', channels=9)": lambda img: img,
    ", ".join(f"orient(c, {n})" for n in range(1, 9)): lambda c: (
        c,
        np.fliplr(c),
        np.rot90(c, 2),
        np.flipud(c),
        c.swapaxes(0, 1),
        np.rot90(c, -1),
        np.rot90(c, 2).swapaxes(0, 1),
        np.rot90(c),
    ),
}

CASES = ARITHMETIC | FUNCTIONS | CREATION | MOVEMENT | REDUCTION | ALGEBRA | IMAGES
