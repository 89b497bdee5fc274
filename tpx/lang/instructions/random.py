"""Random draws. Each is a hash of the seed, the call, the run, the loop counters and the element."""

import math

from tpx.dtypes import F16, F32, FLOATS, I32, DType, Shape
from tpx.executor import RUN, SEED
from tpx.ir.movement import reshape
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


def _bits(shape: Shape) -> Node:
    context = current()
    context.draws += 1
    element = reshape(iota((math.prod(shape),), 0), shape)
    return apply("random_bits", element, context.draws, _iteration(), _hidden_input(RUN), _hidden_input(SEED))


def _float_type(dtype: DType | None) -> DType:
    if dtype and dtype not in FLOATS:
        raise expected("f32 or f16", dtype, "draw integers with randint")
    return dtype or F32


@instruction(GROUP)
def rand(shape: Extents = (), dtype: DType | None = None) -> Node:
    """Uniform draws from [0, 1)."""
    steps = 2**11 if dtype == F16 else 2**24  # each is exact in the type, so none rounds to 1
    return cast(cast(_bits(shape) & (steps - 1), F32) * (1 / steps), _float_type(dtype))


@instruction(GROUP)
def randn(shape: Extents = (), dtype: DType | None = None) -> Node:
    """Normal draws with mean 0 and variance 1."""
    radius = apply("sqrt", apply("log", 1 - rand(shape)) * -2)  # Box and Muller's transform
    return cast(radius * apply("cos", rand(shape) * math.pi), _float_type(dtype))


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
