"""A lookup that a device's sampler may do, which carries its plain definition."""

from tpx.ir.node import Node
from tpx.ir.primitive import PRIMITIVES, Primitive


def sampled(plain: Node, planes: Node, u: Node, v: Node) -> Node:
    """`plain` is the bilinear lookup in `planes` [c, h, w] at `u` and `v`. All are f32."""
    return Node("texture", (plain, planes, u, v), plain.shape, plain.dtype)


PRIMITIVES["texture"] = Primitive(
    lambda node, plain, *_: plain, lambda g, y, *operands: (g, None, None, None)
)
