"""Rewrites sorting: short rows go through a network, and long ones through a radix sort."""

import math

from tpx.compiler.kinds import LEAVES, stored
from tpx.compiler.lower_bins import binned
from tpx.compiler.lower_concat import paired
from tpx.compiler.lower_reductions import reduction, running_sum
from tpx.dtypes import F32, FLOATS, I32
from tpx.ir.indexing import gather_along
from tpx.ir.movement import pad, reshape, slice_axis, transpose
from tpx.ir.node import Node, apply, bitcast, cast, constant, where
from tpx.ir.sources import iota
from tpx.ir.table import ELEMENTWISE, PRIMITIVES
from tpx.kernels.reduce import power_of_two_below
from tpx.kernels.sorting import DIGIT_BITS, SORT_BLOCK, radix_tile
from tpx.target import Target

LARGEST = 2**31 - 1
SIGN_BIT = -(2**31)
SORTING_LEVELS = 12  # what sorting costs at the least
PLAIN_STEPS = 10
LEAST_GROUP = 8  # smaller ones save too little


def _keys(x: Node, descending: bool) -> Node:
    """Integers in the order of `x`, with NaN as the largest and both zeros alike."""
    keys = cast(x, I32)
    if x.dtype in FLOATS:
        bits = bitcast(cast(x, F32), I32)
        keys = where(apply("isnan", x), LARGEST, where(bits < 0, -(bits & LARGEST), bits))
    return ~keys if descending else keys


def _is_plain(x: Node, steps: int = PLAIN_STEPS) -> bool:
    """Whether `x` follows from stored integers by a few steps, which no compiler can round differently."""
    if x.op in (*LEAVES, "constant", "iota"):
        return True
    cheap = x.op in ("reshape", "broadcast") or (x.op in ELEMENTWISE and PRIMITIVES[x.op].cost <= 2)
    operands = (arg.dtype not in FLOATS and _is_plain(arg, steps - 1) for arg in x.args)
    return steps > 0 and cheap and all(operands)


def _planes(pairs: Node) -> tuple[Node, Node]:
    keys, positions = (reshape(slice_axis(pairs, 0, i, 1), pairs.shape[1:]) for i in range(2))
    return keys, positions


def _radix_pass(keys: Node, carried: Node, shift: int, bits: int, target: Target) -> Node:
    (rows, length), digits = keys.shape, 1 << bits
    tile = radix_tile(rows, length, target)
    tiles = -(-length // tile.size)
    digit = apply("shift_right", apply("xor", keys, SIGN_BIT), shift) & (digits - 1)
    # What fills up the last tile counts as the last digit, so it comes before nothing.
    digit = reshape(pad(digit, 1, 0, -length % tile.size, digits - 1), (rows * tiles, tile.size, 1))
    counts = reshape(binned(constant(1, I32, digit.shape), digit, digits, target), (rows, tiles, digits))

    def before(x: Node) -> Node:
        return pad(running_sum(x, x.ndim - 1, target), x.ndim - 1, 1, -1)

    by_digit = reshape(transpose(counts, (0, 2, 1)), (rows, digits * tiles))
    in_row = transpose(reshape(before(by_digit), (rows, digits, tiles)), (0, 2, 1))
    operands = keys, carried, paired(before(counts), in_row)
    return Node("radix_pass", operands, (2, rows, length), I32, shift=shift, tile=tile)


def in_order(
    keys: Node, target: Target, bits: range = range(32), carried: Node | None = None
) -> tuple[Node, Node]:
    """Keys [rows, length] in the stable order of their `bits` or more, and where each came from.

    Higher bits must not differ. If integers are `carried` along, they come back in place of the positions.
    """
    if keys.shape[1] <= SORT_BLOCK:
        keys, positions = _planes(Node("sort_blocks", (keys,), (2, *keys.shape), I32))
        return keys, gather_along(carried, positions, 1) if carried else positions
    keys = keys if _is_plain(keys) else stored(keys)  # two kernels must see the very same digits
    carried, each = carried or iota(keys.shape, 1), -(-len(bits) // -(-len(bits) // DIGIT_BITS))
    for shift in bits[::each]:
        keys, carried = _planes(_radix_pass(keys, carried, shift, each, target))
    return keys, carried


def _first_in_order(x: Node, count: int, descending: bool, target: Target) -> Node:
    """Where the first `count` of each row are.

    They all lie in the `count` groups of neighbours whose own first elements come first.
    """
    (rows, length), keys = x.shape, _keys(x, descending)
    group = power_of_two_below(math.sqrt(2 * length / count))
    if group < LEAST_GROUP or (length <= SORT_BLOCK and x.size <= target.busy_threads):
        return slice_axis(in_order(keys, target)[1], 1, 0, count)
    groups = reshape(pad(keys, 1, 0, -length % group, LARGEST), (rows, -(-length // group), group))
    chosen = _first_in_order(reduction("min", groups, (2,), target), count, False, target)
    # Back in the order of the row, so that ties still go to the lower position.
    chosen = in_order(chosen, target, range(groups.shape[1].bit_length()))[0]
    places = reshape(reshape(chosen * group, (rows, count, 1)) + iota((group,), 0), (rows, count * group))
    left = _keys(gather_along(x, apply("minimum", places, length - 1), 1), descending)
    return gather_along(
        places, _first_in_order(where(places < length, left, LARGEST), count, False, target), 1
    )


def _rows(x: Node) -> Node:
    return reshape(x, (x.size // x.shape[-1], x.shape[-1]))


def lower_argsort(node: Node, target: Target) -> Node:
    first = _first_in_order(_rows(node.args[0]), node.shape[-1], node.attrs["descending"], target)
    return reshape(first, node.shape)


def lower_sort(node: Node, target: Target) -> Node:
    """Keys turn back into their elements. Only zeros and NaN, whose keys lost their signs, are fetched."""
    x, descending = _rows(node.args[0]), node.attrs["descending"]
    keys, positions = in_order(_keys(x, descending), target)
    keys = ~keys if descending else keys
    if x.dtype not in FLOATS:
        return reshape(cast(keys, x.dtype), node.shape)
    lossy = apply("equal", keys, 0) | apply("equal", keys, LARGEST)
    restored = cast(bitcast(where(keys < 0, -keys | SIGN_BIT, keys), F32), x.dtype)
    return reshape(where(lossy, gather_along(x, where(lossy, positions, 0), 1), restored), node.shape)
