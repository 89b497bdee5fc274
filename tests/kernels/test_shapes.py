"""Each kernel's paths, at sizes large enough to take them, on devices from the least to a wide one."""

import pytest

from tests.oracle import assert_matches_float64, random_inputs

CASES = {
    "map with a tail": ("a * b + 1, u8(a * 50), a > b, f16(a)", {"a": (30011,), "b": (30011,)}),
    "map on short rows": ("a * b", {"a": (6001, 5), "b": (5,)}),
    "halves": ("f16(a) * f16(a)", {"a": (40003,)}),
    "odd bytes": ("u8(a * 50).T, (a > 0)[::2], f16(a)[:, 1:]", {"a": (7, 9)}),
    "transpose": ("a.T, f16(a.T)", {"a": (200, 168)}),
    "odd transpose": ("transpose(a, axes=(0, 2, 1)) + 1", {"a": (3, 67, 41)}),
    "stencil": ("pad(a[:-2, 1:-1] + a[2:, 1:-1] - a[1:-1, 2:], 1, value=3)", {"a": (180, 176)}),
    "many parts": ("concat([a * i for i in range(30)], axis=1)", {"a": (5, 3)}),
    "long parts": (
        "stack([a, a * 2, -a]), concat([a, a[:, :9] + 1], axis=1) * 3, concat([f16(a)] * 2, axis=2)",
        {"a": (6, 80, 72)},
    ),
    "long odd parts": (
        "stack([a > 0, a < 1], axis=1), concat([a[1:], a]), concat([u8(a * 50), u8(a)[..., :66]], axis=2)",
        {"a": (7, 67, 69)},
    ),
    "rows": ("softmax(a), sum(a * a, axis=1)", {"a": (37, 1024)}),
    "odd rows": ("softmax(a), argmax(a, axis=1), var(a, axis=1)", {"a": (301, 77)}),
    "long rows": ("softmax(a), argmin(a, axis=1)", {"a": (3, 20004)}),
    "short rows": ("softmax(a), argmax(a, axis=1), log_softmax(a.T)", {"a": (3001, 10)}),
    "rows of a few": (
        "softmax(a), log_softmax(a[:, :3]), argmax(a[2:], axis=1), f16(var(a[1:], axis=1))",
        {"a": (33004, 6)},
    ),
    "columns": ("sum(a, axis=0), softmax(a, axis=0)", {"a": (300, 412)}),
    "tall columns": ("sum(a, axis=0), max(a, axis=0)", {"a": (40001, 3)}),
    "middle axes": ("sum(a, axis=(0, 2)), min(a, axis=1), any(a > 3, axis=2)", {"a": (9, 21, 35)}),
    "everything": ("sum(abs(a)), max(a), sum(a > 0), argmax(round(a)), var(a + 64)", {"a": (300007,)}),
    "pairs": ("sum((a[:, None] - a) * sum(a[:, None] * a, axis=-1)[..., None], axis=1)", {"a": (400, 3)}),
    "product": ("relu(a @ b + c)", {"a": (132, 200), "b": (200, 72), "c": (72,)}),
    "odd product": ("a @ b, b.T @ a.T", {"a": (67, 131), "b": (131, 45)}),
    "transposed product": ("matmul_t(a, b), a.T @ a", {"a": (96, 160), "b": (52, 160)}),
    "long product": ("a @ b", {"a": (5, 20001), "b": (20001, 7)}),
    "batched product": ("a @ b", {"a": (3, 2, 33, 72), "b": (2, 72, 18)}),
    "vector product": ("a @ b, c @ a", {"a": (150, 300), "b": (300,), "c": (150,)}),
    "integer product": ("i32(a * 99) @ i32(a.T * 9999)", {"a": (21, 50)}),
    "half product": ("f16(a) @ f16(b), a @ f16(b)", {"a": (70, 136), "b": (136, 50)}),
    "convolution": (
        "relu(conv2d(a, b, c, padding=1))",
        {"a": (2, 64, 6, 10), "b": (24, 64, 3, 3), "c": (24,)},
    ),
    "strided convolution": (
        "conv2d(a, b, stride=(2, 3), padding=(2, 0), dilation=(1, 2), groups=2)",
        {"a": (2, 14, 17, 19), "b": (10, 7, 5, 2)},
    ),
    "convolutions in a row": (
        "grad(sum(conv2d(conv2d(a + tanh(conv2d(a, b, padding=1) / 9), c), b, stride=2) ** 2), [a, b, c])",
        {"a": (2, 24, 7, 6), "b": (24, 24, 3, 3), "c": (24, 24, 1, 1)},
    ),
    "pooling between convolutions": (
        "grad(sum(conv2d(max_pool2d(conv2d(avg_pool2d(conv2d(a, b), 2), b), 3, 2, 1), b) ** 2), b)",
        {"a": (2, 32, 19, 16), "b": (32, 32, 2, 2)},
    ),
    "convolution of few filters": ("conv2d(a, b, stride=2)", {"a": (3, 23, 21, 19), "b": (40, 23, 3, 3)}),
    "depthwise": ("conv2d(a, b, padding=2, groups=6)", {"a": (2, 6, 15, 16), "b": (6, 1, 5, 5)}),
    "convolution's gradients": (
        "grad(sum(conv3d(a, b, stride=(1, 2, 1), padding=1) ** 2), [a, b])",
        {"a": (2, 8, 5, 7, 6), "b": (24, 8, 3, 3, 2)},
    ),
    "convolution of swapped axes": (
        "conv2d(swapaxes(a, 2, 3), b, dilation=2)",
        {"a": (2, 12, 19, 23), "b": (20, 12, 3, 3)},
    ),
    "narrow layers": (
        "softmax(tanh(sin(a @ b + 1) @ c) @ c[:, :10])",
        {"a": (203, 20), "b": (20, 36), "c": (36, 36)},
    ),
    "narrow layers and back": (
        "grad(mse(tanh(tanh(a @ b / 4) @ c / 12) @ c.T[:, :1], a[:, :1]), [b, c])",
        {"a": (64, 3), "b": (3, 150), "c": (150, 150)},
    ),
    "running sums": (
        "cumsum(a, axis=0), cumsum(a, axis=1) * 2, cumsum(reshape(a > 0, -1))",
        {"a": (301, 68)},
    ),
    "running sums of tall columns": ("cumsum(reshape(a.T, (-1, 2)), axis=0)", {"a": (301, 68)}),
    "sorting": ("sort(a), argsort(round(a), axis=0), topk(a, 3)", {"a": (3, 5003)}),
    "sorting short rows": (
        "[argsort(round(a[:, :n] * 4)) for n in (2, 3, 8, 9, 33, 100, 1024, 2047)]",
        {"a": (37, 2047)},
    ),
    "few of many": ("topk(round(a * 4), 5), topk(a[0], 300, largest=False)", {"a": (2, 30011)}),
    "turned over": ("sum(abs(a.T)), var(a.T), max(a.T * 2, axis=1)", {"a": (50001, 6)}),
    "windows": (
        "conv2d(a, b, padding=3, groups=4), avg_pool2d(a, 5, stride=1), max_pool2d(a, 3, stride=1)",
        {"a": (2, 4, 33, 36), "b": (4, 1, 7, 7)},
    ),
    "large windows": (
        "conv2d(a, b, padding=4), max_pool2d(a, (9, 7), stride=1),"
        " conv1d(reshape(a, 1, 2, -1), b[:, :, :, 0] @ c)",
        {"a": (1, 2, 90, 80), "b": (2, 2, 9, 11), "c": (9, 75)},
    ),
    "many small matrices": ("a @ b", {"a": (601, 7, 6), "b": (601, 6, 8)}),
    "few filters": ("conv2d(transpose(a, 2, 0, 1), b, padding=1)", {"a": (181, 184, 3), "b": (3, 3, 3, 3)}),
    "joined layers": (
        "[conv2d(concat([resize(h[:, 4:], (9, 12), mode='bilinear'),"
        " pad(h, [[0, 0], [0, 0], [1, 1], [2, 0]]), a[:, :4]], axis=1), c) for h in [conv2d(a, b)]]",
        {"a": (2, 8, 9, 12), "b": (16, 8, 3, 3), "c": (16, 32, 2, 2)},
    ),
    "strided windows": (
        "conv2d(a, b, stride=2, padding=2, groups=8)",
        {"a": (8, 8, 45, 71), "b": (8, 1, 5, 5)},
    ),
    "tall windows": ("conv2d(a, b, padding=(3, 0))", {"a": (3, 1, 131, 128), "b": (1, 1, 7, 1)}),
    "ties in windows that overlap": (
        "grad(sum(max_pool2d(round(a), 3, stride=2, padding=1) * b), a)",
        {"a": (2, 5, 64, 70), "b": (32, 35)},
    ),
    "gradients of distances": (
        "[grad(sum(c * sum(((a[:, None, :d] - b[:, :d]) * b[0, :d]) ** 2, axis=-1)), [a, b])"
        " for d in (6, 16)]",
        {"a": (900, 16), "b": (45, 16), "c": (900, 45)},
    ),
    "product of probabilities": ("a.T @ softmax(b * 6)", {"a": (1030, 20), "b": (1030, 70)}),
    "scatter": (
        "scatter_add(zeros((700, 3)), i32(abs(a[:, 0]) ** 3) % 700, a)",
        {"a": (20000, 3)},
    ),
    "scatter into many rows": (
        "scatter_add(b, i32(relu(a[:, 0]) * 1024), a), grad(sum(b.T[:4, i32(a[:, 1] * 8)] * a.T[1:]), b)",
        {"a": (3001, 5), "b": (9001, 5)},
    ),
    "scatter into many places": (
        "[scatter_add(zeros(n, dtype=x.dtype), i32(abs(a) * step) ** k % n, x)"
        " for n, step, k, x in [(13001, 1024, 1, b), (70000, 16, 3, b), (20000, 4096, 1, i32(b * 64))]],"
        " scatter_add(zeros(9000), arange(50001) // 6, b), scatter_add(zeros(60001), i32(a[:999] * 8192), 1)",
        {"a": (50001,), "b": (50001,)},
    ),
    "scatter in long lines": (
        "[grad(sum(take_along_axis(x, i32(y * 1024), axis=k) * y), x)"
        " for x, y, k in [(a, b, 1), (a.T, b.T, 0), (a, b[:, :99], 1)]]",
        {"a": (3, 13001), "b": (3, 9001)},
    ),
    "scatter in each line": (
        "[grad(sum(take_along_axis(a, i32(b * 4), axis=k) * b), a) for k in range(3)]",
        {"a": (37, 45, 41), "b": (37, 45, 41)},
    ),
}


def program(outputs, shapes):
    return "".join(f"{name}: f32{list(shape)}\n" for name, shape in shapes.items()) + f"output({outputs})"


@pytest.mark.parametrize("device", ["vulkan", "least", "wide"])
@pytest.mark.parametrize("case", CASES)
def test_matches_float64(case, device, request):
    outputs, shapes = CASES[case]
    assert_matches_float64(program(outputs, shapes), request.getfixturevalue(device), random_inputs(**shapes))
