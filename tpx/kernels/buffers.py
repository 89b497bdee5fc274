"""How a kernel reaches its tensors: as 32-bit words, one, two or four at a time."""

from collections.abc import Callable
from typing import NamedTuple

from tpx.ir.node import Node
from tpx.kernels.group import Group
from tpx.kernels.index import ZERO, Expr
from tpx.target import Target

PADDING = 16  # every tensor's range is a multiple of this, so a four-word access never leaves it
MAX_ADDRESSES = 15  # that fit in the push constants
FAR_BYTES = 1 << 30  # towards 2³¹ a driver's own byte offsets may overflow
TYPE_BYTES = {"uint8_t": 1, "float16_t": 2, "uint": 4, "uvec2": 8, "uvec4": 16}
WORDS = {1: "uint", 2: "uvec2", 4: "uvec4"}


def padded_bytes(node: Node) -> int:
    return -(-node.nbytes // PADDING) * PADDING


def needs_address(node: Node, target: Target) -> bool:
    return padded_bytes(node) > target.max_binding_bytes


class Home(NamedTuple):
    """Memory that holds a tensor's elements from the row-major position `first` on."""

    element: Callable[[str, str], str]  # (GLSL type, position in an array of that type) -> an lvalue
    size: int  # in bytes
    first: Expr = ZERO
    counts: tuple[int, ...] = (4, 2, 1)  # the words that one access can take


class Buffers:
    """Numbers a group's tensors, and remembers the types through which each is accessed."""

    def __init__(self, group: Group, target: Target) -> None:
        self.target = target
        self.nodes = [*group.inputs, *(node for node in group.outputs if group.overwrites.get(node) is None)]
        self.slots = {node: slot for slot, node in enumerate(self.nodes)}
        self.slots |= {output: self.slots[source] for output, source in group.overwrites.items()}
        self.written = {self.slots[node] for node in group.outputs}
        # A GPU finds an address in the push constants sooner than it finds a descriptor.
        quicker = target.device_address and not target.software and len(self.nodes) <= MAX_ADDRESSES
        quicker = quicker and all(node.op != "image" for node in self.nodes)
        self.by_address = quicker or any(needs_address(node, target) for node in self.nodes)
        self.types: dict[tuple[int, str], None] = {}
        self.held: dict[Node, Home] = {}  # in shared memory

    def homes(self, node: Node) -> list[Home]:
        """Stores go to all of them, and loads to the first."""

        def element(glsl_type: str, position: str) -> str:
            slot = self.slots[node]
            self.types[slot, glsl_type] = None
            if self.by_address and node.nbytes >= FAR_BYTES:
                return f"T{slot}_{glsl_type}(locate({slot}, {position}, {TYPE_BYTES[glsl_type]}u)).items[0]"
            if self.by_address:
                return f"T{slot}_{glsl_type}(launch.addresses[{slot}]).items[{position}]"
            return f"t{slot}_{glsl_type}[{position}]"

        in_arena = [Home(element, padded_bytes(node))] if node in self.slots else []
        return [self.held[node], *in_arena] if node in self.held else in_arena
