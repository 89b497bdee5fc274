"""How a kernel reaches its tensors: as 32-bit words, one, two or four at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from tpx.errors import DeviceError
from tpx.ir.node import Node
from tpx.kernels.group import Group
from tpx.kernels.index import ZERO, Expr
from tpx.target import Target

PADDING = 16  # every tensor's range is a multiple of this, so a four-word access never leaves it
MAX_ADDRESSES = 15  # that fit in the push constants
TYPE_BYTES = {"uint8_t": 1, "uint16_t": 2, "uint": 4, "uvec2": 8, "uvec4": 16, "u64vec2": 16}
WORDS = {1: "uint", 2: "uvec2", 4: "uvec4"}


def padded_bytes(node: Node) -> int:
    return -(-node.nbytes // PADDING) * PADDING


def _needs_address(node: Node, target: Target) -> bool:
    return target.device_address and padded_bytes(node) > target.max_binding_bytes


def most_tensors(nodes: Iterable[Node], target: Target) -> int:
    """How many tensors fusion may give a kernel, if any of these may be among them."""
    largest = max(nodes, key=padded_bytes, default=None)
    if largest is None:
        return target.max_bindings
    if _needs_address(largest, target):
        return min(target.max_bindings, MAX_ADDRESSES)
    windows = max(len(target.windows(padded_bytes(largest))), 1)
    return max(target.max_bindings // windows, 2)


class Place(NamedTuple):
    """A position in an array. Accesses with one `base` share the work of finding their address."""

    base: str  # GLSL that is never negative
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.base} + {self.offset}" if self.offset else self.base


class Home(NamedTuple):
    """Memory that holds a tensor's elements from the row-major position `first` on."""

    element: Callable[[str, Place], str]  # (GLSL type, position in an array of that type) -> an lvalue
    size: int  # in bytes
    first: Expr = ZERO
    counts: tuple[int, ...] = (4, 2, 1)  # the words that one access can take
    windows: tuple["Home", ...] = ()  # its parts, if it takes several bindings; then `element` only reads

    def change(self, glsl_type: str, position: Place, statement: str) -> str:
        """`statement` with the element in place of its `{}`."""
        if not self.windows:
            return statement.format(self.element(glsl_type, position))
        places = _places(self.windows, glsl_type, position)
        return " else ".join(f"if ({test}) {statement.format(place)}" for test, place in places)


def _places(windows: Iterable[Home], glsl_type: str, position: Place) -> Iterator[tuple[str, str]]:
    """For each window, the condition that the position is in no later one, and an lvalue inside it."""
    start = 0
    for window in windows:
        length = window.size // TYPE_BYTES[glsl_type]
        inside = Place(f"min(uint({position}) - {start}u, {length - 1}u)")
        start += length
        yield f"uint({position}) < {start}u", window.element(glsl_type, inside)


def _read_any(windows: Iterable[Home], glsl_type: str, position: Place) -> str:
    *others, (_, last) = _places(windows, glsl_type, position)
    return f"({''.join(f'{test} ? {place} : ' for test, place in others)}{last})"


class Buffers:
    """Numbers a group's tensors, and remembers the types through which each is accessed."""

    def __init__(self, group: Group, target: Target) -> None:
        self.target = target
        self.nodes = [*group.inputs, *(node for node in group.outputs if group.overwrites.get(node) is None)]
        self.slots = {node: slot for slot, node in enumerate(self.nodes)}
        self.slots |= {output: self.slots[source] for output, source in group.overwrites.items()}
        # A tensor's further windows follow all first ones, and it is listed again for each.
        self.nodes += [node for node in self.nodes for _ in target.windows(padded_bytes(node))[1:]]
        changed = {self.nodes[self.slots[node]] for node in group.outputs}
        self.written = {slot for slot, node in enumerate(self.nodes) if node in changed}
        # A GPU finds an address in the push constants sooner than it finds a descriptor.
        quicker = target.device_address and not target.software and len(self.nodes) <= MAX_ADDRESSES
        quicker = quicker and all(node.op != "image" for node in self.nodes)
        self.by_address = quicker or any(_needs_address(node, target) for node in self.nodes)
        if not target.device_address and len(self.nodes) > target.max_bindings:
            origin = group.members[0].origin
            reach = f"{target.max_bindings} bindings of {target.max_binding_bytes:,} bytes"
            message = f"{origin.name}: its tensors are too large for this device, which has only {reach}"
            raise DeviceError(message, origin.span, "work on them in parts, or use --device cpu")
        self.types: dict[tuple[int, str], None] = {}
        self.held: dict[Node, Home] = {}  # in shared memory

    def homes(self, node: Node) -> list[Home]:
        """Stores go to all of them, and loads to the first."""
        in_arena = [self._in_arena(node)] if node in self.slots else []
        return [self.held[node], *in_arena] if node in self.held else in_arena

    def _in_arena(self, node: Node) -> Home:
        first, size = self.slots[node], padded_bytes(node)
        starts = self.target.windows(size)
        if len(starts) == 1:
            return Home(partial(self._element, first), size)
        slots = (slot for slot, other in enumerate(self.nodes) if other is self.nodes[first])
        windows = tuple(
            Home(partial(self._element, slot), min(starts.step, size - start))
            for slot, start in zip(slots, starts, strict=True)
        )
        return Home(partial(_read_any, windows), size, windows=windows)

    def _element(self, slot: int, glsl_type: str, position: Place) -> str:
        self.types[slot, glsl_type] = None
        if not self.by_address:
            return f"t{slot}_{glsl_type}[{position}]"
        base = f"launch.addresses[{slot}] + uint64_t(uint({position.base})) * {TYPE_BYTES[glsl_type]}u"
        return f"T{slot}_{glsl_type}({base}).items[{position.offset}]"
