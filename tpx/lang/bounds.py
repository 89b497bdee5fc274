"""Range checks on indices, and the interval analysis that proves most of them needless."""

from tpx.dtypes import F32, FLOATS, I32
from tpx.executor import Fault
from tpx.ir.graph import postorder
from tpx.ir.node import Node, constant, current_origin, where
from tpx.ir.reduction import reduce
from tpx.lang.context import current
from tpx.lang.operands import RANGES

type Interval = tuple[int, int]

STEPS_A_CHECK = 30
_DEEPEST = 40
_SELECTING = frozenset({"alias", "broadcast", "gather", "reshape", "slice", "sort", "transpose"})


def interval(x: Node, depth: int = 0) -> Interval:
    """Bounds, both included, on every element of an integer tensor."""
    known, widest = current().bounds, RANGES[F32 if x.dtype in FLOATS else x.dtype]
    if x not in known:
        if depth > _DEEPEST or x.dtype in FLOATS:
            return widest
        low, high = _derived(x, depth + 1) or widest
        known[x] = (low, high) if widest[0] <= low and high <= widest[1] else widest  # or it may wrap
    return known[x]


def _derived(x: Node, depth: int) -> Interval | None:
    if x.op == "constant":
        return int(x.attrs["value"]), int(x.attrs["value"])
    if x.op == "iota":
        return 0, max(x.shape[x.attrs["axis"]] - 1, 0)
    if x.op == "literal":
        values = memoryview(x.attrs["data"]).cast("i") if x.dtype == I32 else x.attrs["data"]
        return min(values, default=0), max(values, default=0)
    if x.op == "argsort":
        return 0, max(x.shape[-1] - 1, 0)
    if x.op == "reduce" and x.attrs["kind"].startswith("arg"):
        return 0, max(x.args[0].size // max(x.size, 1) - 1, 0)
    if x.op in _SELECTING or x.op == "cast" or (x.op == "reduce" and x.attrs["kind"] in ("min", "max")):
        return interval(x.args[0], depth)
    if x.op in ("where", "concat"):
        lows, highs = zip(*[interval(arg, depth) for arg in x.args[x.op == "where" :]], strict=True)
        return min(lows), max(highs)
    if x.op in ("neg", "abs"):
        low, high = interval(x.args[0], depth)
        return (-high, -low) if x.op == "neg" else (0, max(-low, high))
    if len(x.args) == 2:
        return _arithmetic(x.op, interval(x.args[0], depth), interval(x.args[1], depth))
    return None


def _arithmetic(op: str, a: Interval, b: Interval) -> Interval | None:
    if op == "add":
        return a[0] + b[0], a[1] + b[1]
    if op == "sub":
        return a[0] - b[1], a[1] - b[0]
    if op == "mul" or (op == "floordiv" and b[0] > 0):
        corners = [p * q if op == "mul" else p // q for p in a for q in b]
        return min(corners), max(corners)
    if op in ("mod", "and") and b[0] >= 0:
        return 0, max(b[1] - (op == "mod"), 0)
    if op in ("minimum", "maximum"):
        pick = min if op == "minimum" else max
        return pick(a[0], b[0]), pick(a[1], b[1])
    return None


def note_fault(code: Node) -> None:
    """Of several faults the first is reported, since it may have caused the others."""
    context = current()
    if context.importing and not context.loops:
        context.imported_faults.append((code, current_origin()))
        return
    holder = context.loops[-1] if context.loops else context
    holder.fault = code if holder.fault is None else where(holder.fault > 0, holder.fault, code)


def note_imported_faults() -> None:
    """Only those in what the outputs use: the checks of an imported program must not make it run."""
    context = current()
    used = {
        node.origin for node in postorder(context.graph.outputs.values() if context.imported_faults else ())
    }
    for code, origin in context.imported_faults:
        if origin in used:
            note_fault(code)


def require_within(index: Node, low: int, high: int, message: str) -> None:
    """End the run with `message` unless every element lies from `low` to `high`."""
    least, most = interval(index)
    if index.size == 0 or (low <= least and most <= high):
        return
    current().spend(STEPS_A_CHECK)
    faults = current().graph.faults
    faults.append(Fault(message, current_origin().span))
    code = where((index < low) | (index > high), constant(len(faults), I32), 0)
    note_fault(reduce("max", code, range(code.ndim)) if code.ndim else code)


def checked_index(index: Node, extent: int, place: str) -> Node:
    """`index` counted from the front of an axis of `extent`, as NumPy does."""
    require_within(index, -extent, extent - 1, f"an index is out of range for {place}")
    return index if interval(index)[0] >= 0 else where(index < 0, index + extent, index)
