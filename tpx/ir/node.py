"""The one node type, and the builders that its operators need.

Builders are strict: operands share a dtype, axes are normalised, and users' mistakes are the
front end's to explain. Only broadcasting and Python numbers are accepted as sugar.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from tpx.dtypes import BOOL, DType, Shape, describe
from tpx.errors import ProgramError, Span

type Number = bool | int | float
type Operand = Node | Number

PREDICATES = frozenset({"equal", "not_equal", "less", "less_equal", "isnan", "isinf"})


@dataclass(frozen=True, eq=False)
class Origin:
    """One use of an instruction in a program. Without fusion, each becomes a dispatch."""

    name: str
    span: Span | None = None


@dataclass(eq=False)
class Region:
    """A loop's identity. A node is inside the loop when it depends on one of its carries."""

    count: int
    depth: int
    stop_slot: int | None = None  # a carry that, once true, leaves every carry as it is
    fault_slot: int | None = None  # a carry that, once nonzero, makes the results void
    recorded: dict[str, int] = field(default_factory=dict)  # name -> the slot that holds a scalar's rows
    copies: int = 1  # of the program's own body in this one


_NO_REGIONS: frozenset[Region] = frozenset()  # shared, since even an empty one is larger than a node
_origin: ContextVar[Origin] = ContextVar("origin", default=Origin("program"))  # noqa: B039 (immutable)


@contextmanager
def originating(origin: Origin) -> Iterator[None]:
    """Attribute the nodes built in this block to `origin`."""
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


def current_origin() -> Origin:
    return _origin.get()


class Node:
    """An immutable tensor value. `==` is identity, so nodes serve as keys."""

    __slots__ = ("args", "attrs", "dtype", "op", "origin", "regions", "shape", "size")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the operators below

    def __init__(self, op: str, args: tuple[Node, ...], shape: Shape, dtype: DType, /, **attrs: Any) -> None:
        self.op = op
        self.args = args
        self.shape = shape
        self.dtype = dtype
        self.attrs = attrs
        self.size: int = math.prod(shape)
        self.origin = _origin.get()
        regions = _NO_REGIONS
        for arg in args:
            if not arg.regions <= regions:
                regions = regions | arg.regions
        if op in ("carry", "store") and attrs.get("region"):  # the compiler pins a store inside a loop
            regions = regions | {attrs["region"]}
        elif op == "loop":
            regions = regions - {attrs["region"]}
        self.regions: frozenset[Region] = regions

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def storage(self) -> str:
        """The format of its elements in memory. The compiler may hold a float32 in `f16` or `bf16`."""
        return str(self.attrs.get("held", self.dtype))

    @property
    def itemsize(self) -> int:
        return 2 if "held" in self.attrs else self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def region(self) -> Region | None:
        """The innermost loop that this value changes in; it is computed outside all deeper ones."""
        return max(self.regions, key=lambda region: region.depth, default=None)

    def with_args(self, args: tuple[Node, ...], **changed_attrs: Any) -> Node:
        if args == self.args and not changed_attrs:
            return self
        node = Node(self.op, args, self.shape, self.dtype, **(self.attrs | changed_attrs))
        node.origin = self.origin
        return node

    def __repr__(self) -> str:
        return f"<{self.op} {describe(self.dtype, self.shape)}>"

    def __add__(self, other: Operand) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Node:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply("mul", self, other)

    def __rmul__(self, other: Operand) -> Node:
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return apply("div", other, self)

    def __floordiv__(self, other: Operand) -> Node:
        return apply("floordiv", self, other)

    def __mod__(self, other: Operand) -> Node:
        return apply("mod", self, other)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __and__(self, other: Operand) -> Node:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Node:
        return apply("or", self, other)

    def __invert__(self) -> Node:
        return apply("not", self)

    def __lt__(self, other: Operand) -> Node:
        return apply("less", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply("less_equal", other, self)


def constant(value: Number, dtype: DType, shape: Shape = ()) -> Node:
    """A tensor filled with `value`, rounded to `dtype`."""
    return Node("constant", (), shape, dtype, value=_rounded(value, dtype, str(value)))


@lru_cache(maxsize=1024)
def _rounded(value: Number, dtype: DType, _spelling: str) -> Number:
    """The spelling keeps -0.0 apart from 0.0, which compares equal."""
    with np.errstate(over="ignore"):
        rounded: Number = np.dtype(dtype.numpy).type(value).item()
    return rounded


@lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for extents in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        wide = set(extents) - {1}
        if len(wide) > 1:
            raise ProgramError(
                f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast",
                hint="counted from the last axis, extents must be equal or 1; x[:, None] adds an axis of 1",
            )
        result.append(wide.pop() if wide else 1)
    return tuple(result)


def broadcast(x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    if broadcast_shapes(x.shape, shape) != shape:
        raise ProgramError(f"shape {list(x.shape)} does not broadcast to {list(shape)}")
    return Node("broadcast", (x,), shape, x.dtype)


def _aligned(operands: tuple[Operand, ...], dtype: DType, shape: Shape) -> tuple[Node, ...]:
    nodes = []
    for x in operands:
        node = broadcast(x, shape) if isinstance(x, Node) else constant(x, dtype, shape)
        assert node.dtype == dtype, operands
        nodes.append(node)
    return tuple(nodes)


def apply(op: str, *operands: Operand) -> Node:
    """An elementwise primitive on operands of one dtype, which numbers adopt."""
    nodes = [x for x in operands if isinstance(x, Node)]
    shape, dtype = broadcast_shapes(*[node.shape for node in nodes]), nodes[0].dtype
    return Node(op, _aligned(operands, dtype, shape), shape, BOOL if op in PREDICATES else dtype)


def where(condition: Node, a: Operand, b: Operand) -> Node:
    """At least one of `a` and `b` is a node."""
    nodes = [x for x in (a, b) if isinstance(x, Node)]
    shape, dtype = broadcast_shapes(condition.shape, *(node.shape for node in nodes)), nodes[0].dtype
    return Node("where", _aligned((condition,), BOOL, shape) + _aligned((a, b), dtype, shape), shape, dtype)


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else Node("cast", (x,), x.shape, dtype)


def bitcast(x: Node, dtype: DType) -> Node:
    """Reinterpret between i32 and f32."""
    return x if x.dtype == dtype else Node("bitcast", (x,), x.shape, dtype)
