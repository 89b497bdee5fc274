"""Random draws. Each is a hash of the seed, the call, the run, the loop counters and the element."""

import functools
import math
from collections.abc import Callable

from tpx.dtypes import F16, F32, FLOATS, I32, DType, Shape
from tpx.executor import RUN, SEED
from tpx.ir.movement import reshape, slice_axis
from tpx.ir.node import Node, apply, broadcast, cast, constant
from tpx.ir.reduction import argsort
from tpx.ir.sources import iota, placeholder
from tpx.lang import limits
from tpx.lang.arguments import Extents, Term, as_int, as_shape
from tpx.lang.bounds import interval, require_within
from tpx.lang.context import current
from tpx.lang.operands import as_index, scalar
from tpx.lang.registry import instruction
from tpx.lang.values import expected

GROUP = "random"
GOLDEN_RATIO = 0x61C88647  # of 2**32: its multiples lie as far apart as any number's
SIGN_BIT = -(2**31)
NARROW_RANGE = 2**20  # 32 bits spread over so few values favour none by more than 1 in 4,096


def _hidden_input(name: str) -> Node:
    return current().graph.inputs.setdefault(name, placeholder(name, (), I32))


def _iteration() -> Node:
    """One number for the counters of all the loops around."""
    builders = [loop.builder for loop in current().loops]
    exact = math.prod(builder.region.count for builder in builders) <= 2**32
    number = builders[0].counter if builders else constant(0, I32)
    for builder in builders[1:]:
        number = number * (builder.region.count if exact else GOLDEN_RATIO) + builder.counter
    return number


def _blocks(shape: Shape) -> int:
    """The generator gives four words at a time."""
    return -(-math.prod(shape) // 4)


def _new_draw(shape: Shape) -> Callable[[Node], Node]:
    """Gives the bits in chosen words of the blocks, which run along the first axis."""
    context = current()
    context.draws += 1
    counter = iota(shape, 0), context.draws, _iteration(), _hidden_input(RUN), _hidden_input(SEED)
    return functools.partial(apply, "random_bits", *counter)


def _cut_to(blocks: Node, shape: Shape) -> Node:
    return reshape(slice_axis(reshape(blocks, (blocks.size,)), 0, 0, math.prod(shape)), shape)


def _bits(shape: Shape) -> Node:
    blocks = _blocks(shape), 4
    return _cut_to(_new_draw(blocks)(iota(blocks, 1)), shape)


def _fraction(bits: Node, steps: int = 2**24) -> Node:
    """One of `steps` even steps from 0. The type must hold each exactly, so that none rounds to 1."""
    return cast(bits & (steps - 1), F32) * (1 / steps)


def _float_type(dtype: DType | None) -> DType:
    if dtype and dtype not in FLOATS:
        raise expected("f32 or f16", dtype, "draw integers with randint")
    return dtype or F32


@instruction(GROUP)
def rand(shape: Extents = (), dtype: DType | None = None) -> Node:
    """Uniform draws from [0, 1)."""
    return cast(_fraction(_bits(shape), 2**11 if dtype == F16 else 2**24), _float_type(dtype))


@instruction(GROUP)
def randn(shape: Extents = (), dtype: DType | None = None) -> Node:
    """Normal draws with mean 0 and variance 1."""
    pairs = _blocks(shape), 2, 2  # Box and Muller's transform makes two draws of two words
    words, first = _new_draw(pairs), iota(pairs, 1) * 2
    radius = apply("sqrt", apply("log", 1 - _fraction(words(first))) * -2)
    turns = _fraction(words(first + 1)) - (cast(iota(pairs, 2), F32) * 0.25 + 0.5)
    return cast(_cut_to(radius * apply("cos", turns * math.tau), shape), _float_type(dtype))


@instruction(GROUP)
def randint(high: Term, shape: Extents = ()) -> Node:
    """Uniform `i32` draws from 0 up to, not including, `high`."""
    if not isinstance(high, Node) and as_int(high) < 1 and 0 not in shape:
        raise expected("a positive number for high", high, "randint(high, shape) draws from 0; add an offset")
    count = as_index(high) if isinstance(high, Node) else scalar(high, I32)
    require_within(broadcast(count, shape), 1, limits.LARGEST_I32, "randint needs a positive high")
    most, bits = interval(count)[1], _bits(shape)
    draws = apply("mul_high", bits, count)
    if most > NARROW_RANGE:  # the carry from 32 more bits
        low = bits * count
        total = low + apply("mul_high", _bits(shape), count)
        draws = draws + cast(apply("xor", total, SIGN_BIT) < apply("xor", low, SIGN_BIT), I32)
    current().bounds[draws] = (0, max(most - 1, 0))
    return draws


@instruction(GROUP)
def permutation(n: int) -> Node:
    """The numbers from 0 to `n - 1` in random order."""
    return argsort(_bits(as_shape(n)))
