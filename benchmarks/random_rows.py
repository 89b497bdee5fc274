"""Products and convolutions of shapes drawn at random, which nothing was tuned to."""

import math
import random
from collections.abc import Callable
from typing import Any

from benchmarks.rows import Row

MULTIPLIES = range(10**7, 10**10)
SMALL_MULTIPLIES = range(10**3, 10**7)
MOST_ELEMENTS = 2**24  # in any one tensor, so that float64 can check the timed size

Drawn = tuple[Row, int, int]  # with its multiplications and its largest tensor


def _between(rng: random.Random, low: int, high: int) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _row(kind: str, work: str, shapes: dict[str, tuple[int, ...]], call: str, **options: Any) -> Row:
    lines = [f"{name}: f32{list(shape)} = randn({shape})" for name, shape in shapes.items()]
    words = ["×".join(map(str, shape)) for shape in shapes.values()]
    words += [f"{key}={value}" for key, value in options.items()]
    return Row(
        " ".join([kind, *words]), work, {}, text="\n".join([*lines, f"output(y={call})"]), options=options
    )


def _product(rng: random.Random, kind: str, batch: tuple[int, ...], m: int, n: int, k: int) -> Drawn:
    work, b = rng.choice([("matmul", (k, n)), ("matmul_t", (n, k))])
    row = _row(f"{kind} {work}", work, {"a": (*batch, m, k), "b": (*batch, *b)}, f"{work}(a, b)")
    return row, math.prod(batch) * m * n * k, math.prod(batch) * max(m * n, m * k, n * k)


def _convolution(rng: random.Random, kind: str, rank: int = 2, stride: int = 1) -> Drawn:
    batch, channels, filters = _between(rng, 1, 32), _between(rng, 3, 384), _between(rng, 8, 384)
    groups, filters = (channels, channels) if kind == "depthwise" else (1, filters)
    size = rng.choice([3, 3, 5, 7] if groups > 1 else [1, 3, 3, 5] if rank == 2 else [3])
    padding = rng.choice([0, size // 2, size // 2])
    image = tuple(_between(rng, 8, 160 if rank == 2 else 48) for _ in range(rank))
    x, w = (batch, channels, *image), (filters, channels // groups, *[size] * rank)
    call = f"conv{rank}d(x, w, stride={stride}, padding={padding}, groups={groups})"
    row = _row(kind, "conv", {"x": x, "w": w}, call, stride=stride, padding=padding, groups=groups)
    outputs = batch * filters * math.prod((n + 2 * padding - size) // stride + 1 for n in image)
    return row, outputs * math.prod(w[1:]), max(outputs, math.prod(x))


def _skinny(rng: random.Random) -> Drawn:
    sizes = [_between(rng, 1, 32), _between(rng, 256, 8192), _between(rng, 256, 8192)]
    rng.shuffle(sizes)
    return _product(rng, "skinny", (), *sizes)


KINDS: list[Callable[[random.Random], Drawn]] = [
    lambda rng: _product(rng, "odd", (), *(_between(rng, 33, 3000) | 1 for _ in range(3))),
    lambda rng: _convolution(rng, "conv"),
    _skinny,
    lambda rng: _convolution(rng, "depthwise", stride=rng.choice([1, 2])),
    lambda rng: _product(
        rng, "batched", (_between(rng, 2, 256),), *(_between(rng, 8, 512) for _ in range(3))
    ),
    lambda rng: _convolution(rng, "strided", stride=rng.choice([2, 2, 3])),
    lambda rng: _convolution(rng, "3-D", rank=3, stride=rng.choice([1, 1, 2])),
]


def draw(count: int, seed: int, small: bool = False) -> list[Row]:
    """The kinds take turns, so any seven rows in succession hold one of each."""
    rng, rows = random.Random(seed), dict[str, Row]()
    while len(rows) < count:
        row, multiplies, elements = KINDS[len(rows) % len(KINDS)](rng)
        if multiplies in (SMALL_MULTIPLIES if small else MULTIPLIES) and elements <= MOST_ELEMENTS:
            rows[row.name] = row
    return list(rows.values())
