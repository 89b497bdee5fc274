"""Rewrites sums by index whose results outgrow shared memory, as sums into buckets of places that fit."""

from tpx.compiler.lower_bins import binned
from tpx.compiler.lower_ranges import range_bounds, range_sums
from tpx.compiler.lower_sorting import SORTING_LEVELS, in_order
from tpx.dtypes import I32
from tpx.ir.indexing import gather
from tpx.ir.movement import pad, reshape, slice_axis
from tpx.ir.node import Node, apply, bitcast, where
from tpx.ir.sources import iota
from tpx.kernels.reduce import power_of_two_above, power_of_two_below
from tpx.kernels.scatter import most_terms, sums_that_fit
from tpx.kernels.sorting import DIGIT_BITS
from tpx.target import Target

QUICK_BUCKET = 2048  # places; with more, a core has room for too few workgroups
SORTING_PASSES = 2  # over the terms, that take as long as sorting them into buckets
TERM_BYTES = 20  # that could be copied while a workgroup takes one term


def _sifted(terms: Node, places: Node, count: int, buckets: int, target: Target) -> Node:
    """Each bucket looks at all the terms."""
    (lines, length), size = terms.shape, -(-count // buckets)
    terms, places = (reshape(x, (lines, 1, length)) for x in (terms, places))
    places = places - iota((buckets, 1), 0) * size
    terms = where((places >= 0) & (places < size), terms, 0)
    terms, places = (reshape(x, (lines * buckets, length, 1)) for x in (terms, places))
    return reshape(binned(terms, places, size, target), (lines, buckets * size))


def _stretch_sums(terms: Node, places: Node, begins: Node, lengths: Node, size: int, longest: int) -> Node:
    """The `size` sums of each stretch, whose places must share a bucket."""
    steps = iota((begins.size, longest, 1), 1)
    inside = steps < reshape(lengths, (begins.size, 1, 1))
    at = reshape(begins, (begins.size, 1, 1)) + where(inside, steps, 0)
    terms, places = (gather(reshape(x, (x.size,)), at) for x in (terms, places))
    operands = where(inside, terms, 0), places & (size - 1)
    return reshape(Node("bins", operands, (begins.size, size, 1), terms.dtype, lines=1), (begins.size, size))


def _sorted(terms: Node, places: Node, count: int, target: Target) -> Node:
    """The terms are sorted by bucket first."""
    (lines, length), roomiest = terms.shape, power_of_two_below(sums_that_fit(terms.dtype, target))
    saves_a_pass = QUICK_BUCKET < -(-count >> DIGIT_BITS) <= roomiest
    size = roomiest if saves_a_pass else min(roomiest, QUICK_BUCKET)
    buckets, low = -(-count // size), size.bit_length() - 1
    places, bits = in_order(places, target, range(low, (count - 1).bit_length()), bitcast(terms, I32))
    terms, bounds = bitcast(bits, terms.dtype), range_bounds(places, buckets, size)
    begins, ends = (slice_axis(bounds, 0, first, lines * buckets) for first in (0, 1))
    wanted = min(2 * length / buckets, terms.size / target.cores)
    longest = min(power_of_two_above(max(wanted, size)), most_terms(target))
    if length <= longest:
        sums = _stretch_sums(terms, places, begins, ends - begins, size, length)
        return reshape(sums, (lines, buckets * size))

    # Most terms may go to one bucket, so a further stretch begins at each multiple of `longest`.
    def cuts_before(position: Node) -> Node:
        return (position - 1) // longest + 1

    cuts = iota((-(-terms.size // longest),), 0)
    at = cuts * longest
    owner = at // length * buckets + apply("shift_right", gather(reshape(places, (places.size,)), at), low)
    further = _stretch_sums(terms, places, at, gather(ends, owner) - at, size, longest)
    # The row of a bucket's first cut gets the total of them all. The ranges of its other cuts are empty.
    own, following = (cuts_before(gather(x, owner)) for x in (begins, ends))
    totals = range_sums(further, pad(where(own < cuts, following, cuts), 0, 0, 1, cuts.size), target)
    uncut = apply("minimum", ends - begins, -begins & (longest - 1))
    is_cut = reshape(uncut < ends - begins, (lines * buckets, 1))
    sums = _stretch_sums(terms, places, begins, uncut, size, longest)
    return reshape(sums + where(is_cut, gather(totals, cuts_before(begins)), 0), (lines, buckets * size))


def bucket_sums(terms: Node, places: Node, count: int, target: Target) -> Node:
    """For terms [lines, length], and a place below `count` for each."""
    buckets = -(-count // sums_that_fit(terms.dtype, target))
    looked_at = buckets * terms.shape[0] * max(terms.shape[1], most_terms(target) // 2)
    seconds = (looked_at - SORTING_PASSES * terms.size) * TERM_BYTES / target.bytes_per_second
    if seconds <= SORTING_LEVELS * target.level_seconds:
        return slice_axis(_sifted(terms, places, count, buckets, target), 1, 0, count)
    return slice_axis(_sorted(terms, places, count, target), 1, 0, count)
