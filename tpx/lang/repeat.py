"""Tracing the body of a `repeat` once, as a loop on the device."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from tpx.dtypes import I32
from tpx.errors import ProgramError
from tpx.executor import Record
from tpx.ir.indexing import update
from tpx.ir.loops import LoopBuilder
from tpx.ir.movement import reshape, slice_axis
from tpx.ir.node import Node, Origin, apply, constant, originating, where
from tpx.lang.bounds import note_fault
from tpx.lang.context import ITEMS_A_STEP, OpenLoop, admit_depth, current
from tpx.lang.instructions.program import add_output
from tpx.lang.names import Use, assigned_names, first_uses
from tpx.lang.operands import as_tensor, check_shape, common_type, scalar
from tpx.lang.registry import STEPS_A_NODE
from tpx.lang.trees import CONTAINERS, map_leaves, map_named
from tpx.lang.values import Function, Method, Scope, Value, is_number, shown

STEPS_A_LOOP = 60


@dataclass(frozen=True, eq=False)
class Slot:
    """Where a carried value lives: a name in a scope, or an item of a list or dict."""

    holder: Value
    key: Value
    name: str


class Snapshot:
    """Every list and dict that a scope can reach, to find and undo what a body changes in them."""

    def __init__(self, scope: Scope) -> None:
        self._copies: list[tuple[str, Value, Value]] = []
        seen: set[int] = set()
        stack: list[tuple[str, Value]] = [("", scope)]
        while stack:
            name, value = stack.pop()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, list | dict):
                self._copies.append((name, value, value.copy()))
            parts = _parts(value)
            current().spend(1 + len(parts) // ITEMS_A_STEP)
            stack += [
                (str(key) if isinstance(value, Scope) else name, part)
                for key, part in parts.items()
                if isinstance(part, (*CONTAINERS, Scope, Function, Method))
            ]

    def changes(self) -> list[Slot]:
        changed = []
        for name, now, before in self._copies:
            old, new = _parts(before), _parts(now)
            if old.keys() != new.keys():
                raise ProgramError(
                    f"{name} gains or loses items in a repeat, whose body is compiled once",
                    hint="collect values with record(...) or in rows of a tensor, or loop with range",
                )
            changed += [Slot(now, key, f"{name}[{key!r}]") for key in old if old[key] is not new[key]]
        return changed

    def restore(self) -> None:
        for _, now, before in self._copies:
            for key, value in _parts(before).items():
                now[key] = value


def _parts(value: Value) -> dict[Value, Value]:
    if isinstance(value, Scope):
        return {**value.names, "": value.parent}
    if isinstance(value, Function):
        return {**value.defaults, "": value.scope}
    if isinstance(value, Method):
        return {"": value.receiver}
    return value if isinstance(value, dict) else dict(enumerate(value))


def _carried_names(node: ast.For, scope: Scope) -> list[str]:
    counters, first = first_uses([node.target]), first_uses(node.body)
    names = []
    for name in assigned_names(node.body, scope):
        if name in counters or first[name] == Use.DECLARE:
            continue  # that an earlier loop had the same variable does not make it state
        if first[name] != Use.ASSIGN and scope.visible(name) is not None:
            scope.names[name] = scope.visible(name)  # a function goes on from an outer value, in a copy
        if name in scope.names and not (
            first[name] == Use.ASSIGN and isinstance(scope.names[name], Function)
        ):
            names.append(name)
    return names


def trace_repeat(node: ast.For, count: int, scope: Scope, body: Callable[[Node], None]) -> None:
    context = current()
    admit_depth(len(context.loops) + 1)
    slots = [Slot(scope.names, name, name) for name in _carried_names(node, scope)]
    names_before, snapshot = dict(scope.names), Snapshot(scope)
    faults, draws, instructions = len(context.graph.faults), context.draws, context.instructions
    with originating(Origin("repeat", scope.module.source.span(node))):
        while True:
            loop = _Loop(count, slots)
            loop.trace(body)
            # Which items of lists and dicts the body assigns shows only now. They are carried too.
            known = {(id(slot.holder), slot.key) for slot in slots}
            found = [slot for slot in snapshot.changes() if (id(slot.holder), slot.key) not in known]
            if not found:
                break
            slots += found
            snapshot.restore()
            scope.names.clear()
            scope.names |= names_before
            del context.graph.faults[faults:]
            context.draws, context.instructions = draws, instructions
        carried = {slot.key for slot in slots if slot.holder is scope.names}
        fresh = [n for n, v in scope.names.items() if n not in carried and v is not names_before.get(n)]
        loop.finish([Slot(scope.names, name, name) for name in fresh])
    if count == 0:
        scope.names |= {name: names_before[name] for name in fresh if name in names_before}


class _Loop:
    def __init__(self, count: int, slots: list[Slot]) -> None:
        current().spend(STEPS_A_LOOP)
        self._count = count
        self._builder = LoopBuilder(max(count, 1), len(current().loops))
        self._open = OpenLoop(self._builder)
        self._updates: dict[Node, Node] = {}
        self._entries = {slot: map_leaves(self._enter, slot.holder[slot.key]) for slot in slots}
        current().bounds[self._builder.counter] = (0, max(count - 1, 0))

    def _carry(self, first: Node) -> Node:
        current().spend(2 * STEPS_A_NODE)
        carry = self._builder.carry(first)
        self._open.firsts[carry] = first
        return carry

    def _enter(self, leaf: Value) -> Value:
        return self._carry(as_tensor(leaf)) if isinstance(leaf, Node) or is_number(leaf) else leaf

    def trace(self, body: Callable[[Node], None]) -> None:
        for slot, entry in self._entries.items():
            slot.holder[slot.key] = map_leaves(lambda leaf: leaf, entry)  # a copy, which the body may change
        current().loops.append(self._open)
        try:
            body(self._builder.counter)
        finally:
            current().loops.pop()

    def finish(self, fresh: list[Slot]) -> None:
        for slot, entry in self._entries.items():
            map_named(self._close, slot.name, entry, slot.holder[slot.key])
        exits = self._entries | {slot: map_leaves(self._keep_last, slot.holder[slot.key]) for slot in fresh}
        fault = None
        if self._open.fault is not None:
            fault = self._carry(constant(0, I32))
            self._updates[fault] = where(fault > 0, fault, self._open.fault)
        tables = {name: self._table(name) for name in self._open.recordings}
        if self._count:
            final = self._builder.finish(self._updates, self._open.stop, fault, set(tables.values()))
        else:
            final = self._open.firsts
        for slot, value in exits.items():
            slot.holder[slot.key] = map_leaves(lambda x: final.get(x, x) if isinstance(x, Node) else x, value)
        if fault is not None:
            note_fault(final[fault])
        ran = final[self._builder.counter] if self._count and self._open.stop is not None else None
        for name, table in tables.items():
            self._publish(name, final[table], ran)

    def _close(self, name: str, carry: Value, value: Value) -> None:
        hint = "only tensors and numbers can change in a repeat"
        if isinstance(carry, Node):
            if is_number(value) and common_type(carry, value) == carry.dtype:
                value = scalar(value, carry.dtype)
            if isinstance(value, Node) and (value.shape, value.dtype) == (carry.shape, carry.dtype):
                self._updates[carry] = value
                return
            hint = "a carried name keeps its shape and type: use another name for the new value"
            if isinstance(value, Node) or is_number(value):
                wanted = as_tensor(value)
                hint += f", or start from zeros({wanted.shape}, dtype={wanted.dtype.name})"
        elif value == carry:
            return
        raise ProgramError(
            f"{name} is {shown(carry)} before the repeat and {shown(value)} after its body", hint=hint
        )

    def _keep_last(self, leaf: Value) -> Value:
        if not isinstance(leaf, Node) or self._builder.region not in leaf.regions:
            return leaf
        carry = self._carry(constant(0, leaf.dtype, leaf.shape))
        self._updates[carry] = leaf
        return carry

    def _rows(self, every: int) -> int:
        return -(-self._count // every)

    def _table(self, name: str) -> Node:
        """The carry of a record's rows. One more row takes the iterations that are not recorded."""
        recording, counter = self._open.recordings[name], self._builder.counter
        value, every, rows = recording.value, recording.every, self._rows(recording.every)
        with originating(recording.origin):
            shape = check_shape((rows + 1, *value.shape), value.dtype)
            table = self._carry(constant(0, value.dtype, shape))
            row = counter if every == 1 else where(apply("equal", counter % every, 0), counter // every, rows)
            if self._open.stop is not None:
                row = where(self._builder.stopped, rows, row)
            self._updates[table] = update(table, reshape(value, (1, *value.shape)), row)
        if not value.shape and not current().importing:
            self._builder.region.recorded[name] = table.attrs["slot"]
        return table

    def _publish(self, name: str, table: Node, ran: Node | None) -> None:
        if current().importing:
            return
        recording, graph = self._open.recordings[name], current().graph
        every, rows = recording.every, self._rows(recording.every)
        with originating(recording.origin):
            add_output(name, slice_axis(table, 0, 0, rows))
            graph.outputs[f"#rows.{name}"] = constant(rows, I32) if ran is None else (ran - 1) // every + 1
        graph.records[name] = Record(f"#rows.{name}", every)
