"""A lookup that a device's sampler may do, which carries its plain definition."""

from tpx.ir.node import Node
from tpx.ir.primitive import PRIMITIVES, Primitive

PIXELS_A_LOOKUP = 16  # that cost as much in a pass as a lookup's four do, fetched alone
LARGE_IMAGE = 1 << 20  # elements; a pass over fewer takes no longer than a barrier


def sampled(plain: Node, planes: Node, u: Node, v: Node) -> Node:
    """`plain` is the bilinear lookup in `planes` [c, h, w] at `u` and `v`. All are f32."""
    return Node("texture", (plain, planes, u, v), plain.shape, plain.dtype)


def is_sparse(planes: Node, points: Node) -> bool:
    """Whether the lookups miss most of the pixels, so that a pass over all of them is the dearer part."""
    return planes.size >= LARGE_IMAGE and PIXELS_A_LOOKUP * points.size < planes.shape[1] * planes.shape[2]


PRIMITIVES["texture"] = Primitive(
    lambda node, plain, *_: plain, lambda g, y, *operands: (g, None, None, None)
)
