"""Instructions that read or add at the places that a tensor of indices names."""

from tpx.ir import movement
from tpx.ir.indexing import gather_along, segment_sum
from tpx.ir.movement import replaced
from tpx.ir.node import Node, broadcast, broadcast_shapes, cast
from tpx.lang import subscripts
from tpx.lang.arguments import Term, axis_of, need_rank
from tpx.lang.bounds import checked_index
from tpx.lang.instructions.movement import GROUP, flatten
from tpx.lang.operands import accumulator, as_index, from_accumulator, promoted
from tpx.lang.registry import instruction
from tpx.lang.values import shown


@instruction(GROUP)
def take(x: Node, index: Node, *, axis: int | None = None) -> Node:
    """`x[index]` along one axis, or in the flattened tensor."""
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(x, axis))
    return subscripts.read(x, (*[slice(None)] * axis, as_index(index)))


@instruction(GROUP)
def take_along_axis(x: Node, index: Node, *, axis: int | None = -1) -> Node:
    """In each line along `axis`, the elements at that line's indices."""
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(x, axis))
    need_rank(index, x.ndim, f"an index with as many axes as {shown(x)}", x.ndim)
    shape = broadcast_shapes(replaced(x.shape, axis, 1), index.shape)
    position = checked_index(as_index(index), x.shape[axis], f"axis {axis} of {shown(x)}")
    return gather_along(x, broadcast(position, shape), axis)


@instruction(GROUP)
def scatter_add(x: Node, index: Node, rows: Term) -> Node:
    """`x` with `rows[j]` added at `x[index[j]]`. Repeats accumulate."""
    need_rank(x, 1, "a tensor with rows")
    x, added = promoted(x, rows)
    position = flatten(checked_index(as_index(index), x.shape[0], f"axis 0 of {shown(x)}"))
    added = movement.reshape(broadcast(added, index.shape + x.shape[1:]), (index.size, *x.shape[1:]))
    if not (x.size and added.size):
        return x
    wide = accumulator(x.dtype)
    return from_accumulator(cast(x, wide) + segment_sum(cast(added, wide), position, x.shape[0], 0), x.dtype)
