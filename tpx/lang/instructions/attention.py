"""Attention in blocks of queries, so that memory grows with the length and not with its square."""

import math
from collections.abc import Callable, Iterator

from tpx.ir.gradient import gradients
from tpx.ir.movement import concat, slice_axis
from tpx.ir.node import Node, broadcast, broadcast_shapes, where
from tpx.ir.sources import after, alias, identity
from tpx.lang.instructions.algebra import matmul, matmul_t
from tpx.lang.instructions.creation import diagonal_offsets
from tpx.lang.instructions.reduction import probabilities, reduced, total
from tpx.lang.operands import truth

SCORES_AT_ONCE = 1 << 25
SCORES_KEPT = 1 << 27  # for the gradient; more are computed again
LEAST_QUERIES = 256
CAUSAL_SHARES = (4, 2, 1)  # early queries see only that part of the keys; each is a kernel of its own

type Block = tuple[int, int, int]  # its first query, its queries and its keys


def _blocks(queries: int, keys: int, block: int, causal: bool) -> Iterator[Block]:
    """With fewer keys, a block takes more queries."""
    first = 0
    for share in CAUSAL_SHARES if causal else [1]:
        seen = keys // share
        end = queries if share == 1 else min(seen, queries) if seen >= block else 0
        for start in range(first, end, block * share):
            yield start, min(block * share, end - start), seen
        first = end


def _attend(q: Node, k: Node, v: Node, mask: Node | None, first_query: int | None, factor: Node) -> Node:
    """Attention is causal if the first query's position is given."""
    scores = matmul_t(q, k) * factor
    allowed = None if first_query is None else diagonal_offsets(*scores.shape[-2:]) <= first_query
    attending = None
    if mask is not None:
        allowed = truth(mask) if allowed is None else truth(mask) & allowed
        allowed = broadcast(allowed, broadcast_shapes(allowed.shape, scores.shape[-2:]))
        attending = reduced("max", allowed, (allowed.ndim - 1,), empty=0)
        allowed = allowed | ~attending  # keeps NaN out of the gradient
    if allowed is not None:
        scores = where(allowed, scores, -math.inf)
    y = matmul(probabilities(scores, (scores.ndim - 1,)), v)
    return y if attending is None else where(attending, y, 0)


def _rows(x: Node, first: int, count: int) -> Node:
    return slice_axis(x, x.ndim - 2, first, count)


def _gradients_in_turn(
    attend: Callable[..., Node], blocks: list[Block], g: Node, q: Node, *shared: Node
) -> tuple[Node, ...]:
    """Each block computes its scores again, once the block before it has added its share."""
    parts, latest = [], g
    totals: list[Node] = []
    for block in blocks:
        own_q, own_g = (after(_rows(x, *block[:2]), latest) for x in (q, g))
        own = [own_q, *map(identity, shared)]
        part, *shares = gradients(total(attend(block, *own) * own_g, tuple(range(g.ndim)), False), own)
        parts.append(latest := after(part))
        sums = [a + b for a, b in zip(totals, shares, strict=True)] if totals else shares
        totals = [latest := after(x, latest) for x in sums[:2]] + sums[2:]
    return concat(parts, q.ndim - 2), *totals


def attended(q: Node, k: Node, v: Node, mask: Node | None, causal: bool, factor: Node) -> Node:
    queries, keys = q.shape[-2], k.shape[-2]
    heads = math.prod(broadcast_shapes(q.shape[:-2], k.shape[:-2]))
    most = max(SCORES_AT_ONCE // max(heads * keys, 1), LEAST_QUERIES)
    if queries <= most or v.shape[-2] != keys:  # the product reports the mismatch
        return _attend(q, k, v, mask, 0 if causal else None, factor)
    if mask is not None:
        mask = broadcast(mask, broadcast_shapes(mask.shape, (queries, keys)))

    def attend(block: Block, own_q: Node, k: Node, v: Node, factor: Node) -> Node:
        first, count, seen = block
        own_mask = mask and _rows(mask, first, count)
        if own_mask and seen < keys:
            own_mask = slice_axis(own_mask, own_mask.ndim - 1, 0, seen)
        return _attend(
            own_q, _rows(k, 0, seen), _rows(v, 0, seen), own_mask, first if causal else None, factor
        )

    blocks = list(_blocks(queries, keys, most, causal))
    parts = [attend(block, _rows(q, *block[:2]), k, v, factor) for block in blocks]
    y = concat(parts, parts[0].ndim - 2)
    if heads * sum(count * seen for _, count, seen in blocks) <= SCORES_KEPT:
        return y
    return alias(
        y, [q, k, v, factor], lambda g, y, *operands: _gradients_in_turn(attend, blocks, g, *operands)
    )
