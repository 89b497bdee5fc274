"""What `tpx explain` shows: instructions, kernels, levels and the arena."""

import itertools
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from tpx.cli.render.terminal import byte_size, counted, say, show_table, width
from tpx.dtypes import describe
from tpx.errors import Span
from tpx.plan import Block, Dispatch, Level, Plan, Step, count_dispatches, walk

if TYPE_CHECKING:
    from tpx.ir.graph import Graph

MOST_BLOCKS = 40
MOST_NAMES = 6
_COLOURS = ("cyan", "green", "yellow", "magenta", "blue")


def _source_lines(spans: Iterable[Span]) -> str:
    """`net.tp:3-5,9`"""
    places = sorted({(os.path.basename(span.file), span.line) for span in spans})
    parts = []
    for file, group in itertools.groupby(places, lambda place: place[0]):
        numbers = enumerate(line for _, line in group)
        runs = [[n for _, n in run] for _, run in itertools.groupby(numbers, lambda pair: pair[1] - pair[0])]
        parts.append(f"{file}:" + ",".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs))
    return " ".join(parts)


def summarised(dispatch: Dispatch) -> str:
    names = list(dict.fromkeys(dispatch.instructions))
    listed = " ".join(names[:MOST_NAMES]) + " …" * (len(names) > MOST_NAMES)
    return f"{_source_lines(dispatch.spans)}  {listed} ({dispatch.label})"


def _section(title: str, detail: str) -> None:
    say(sys.stdout)
    say(sys.stdout, (title, "bold"), (f"  {detail}", "dim"))


def show_instructions(graph: "Graph") -> None:
    from tpx.ir.graph import postorder

    tensors = [
        [
            role,
            name,
            describe(node.dtype, node.shape),
            "default" * (role == "input" and name in graph.defaults),
        ]
        for role, nodes in (("input", graph.inputs), ("output", graph.outputs))
        for name, node in nodes.items()
        if not name.startswith("#")
    ]
    show_table(sys.stdout, (), tensors, "<<<<")
    # An instruction may make many nodes, of which the last is its result.
    results = {node.origin: node for node in postorder(graph.outputs.values()) if node.op != "input"}
    lines: dict[tuple[str, int], list[str]] = defaultdict(list)
    for origin, node in results.items():
        if origin.span:
            lines[origin.span[:2]].append(f"{origin.name} {describe(node.dtype, node.shape)}")
    rows = [
        [f"{os.path.basename(file)}:{line}", ", ".join(_tallied(made))]
        for (file, line), made in sorted(lines.items())
    ]
    _section("Instructions", f"{sum(map(len, lines.values())):,}")
    show_table(sys.stdout, ("source", "instructions and their results"), rows, "<<")


def _tallied(words: Iterable[str]) -> list[str]:
    return [word if count == 1 else f"{count} × {word}" for word, count in Counter(words).items()]


def show_plan(plan: Plan) -> None:
    phases = {"Defaults": plan.setup, "Weights": plan.prepare, "Levels": plan.process}
    uses = Counter(
        d.kernel for steps in phases.values() for level, _ in walk(steps) for d in level.dispatches
    )
    rows = [
        [f"k{index}", kernel.kind, str(kernel.threads), str(kernel.buffers), str(uses[index])]
        for index, kernel in enumerate(plan.kernels)
    ]
    _section("Kernels", f"{len(rows):,}")
    show_table(sys.stdout, ("kernel", "kind", "threads", "buffers", "uses"), rows, "<<>>>")
    for title, steps in phases.items():
        if steps or title == "Levels":
            levels = sum(runs for _, runs in walk(steps))
            _section(title, f"{counted(count_dispatches(steps), 'dispatch')} in {counted(levels, 'level')}")
            rows = list(_step_rows(steps, itertools.count(1), ""))
            show_table(sys.stdout, ("level", "kernel", "groups", "dispatch"), rows, "<<><")
    _show_arena(plan)


def _step_rows(steps: Sequence[Step], numbers: Iterator[int], indent: str) -> Iterator[list[str]]:
    for step in steps:
        if isinstance(step, Level):
            names = itertools.chain([str(next(numbers))], itertools.repeat(""))
            for name, dispatch in zip(names, step.dispatches, strict=False):
                yield [indent + name, f"k{dispatch.kernel}", f"{dispatch.groups:,}", summarised(dispatch)]
        else:
            each = f", {step.copies} iterations each" * (step.copies > 1)
            yield [
                f"{indent}┌",
                "",
                "",
                f"repeat {'at most ' * bool(step.stop)}{step.iterations:,} times{each}",
            ]
            yield from _step_rows(step.bodies[0], numbers, f"{indent}│ ")
            yield [f"{indent}└", "", "", ""]


def _show_arena(plan: Plan) -> None:
    """A bar for each tensor: its bytes from left to right, and the levels it lives through."""
    blocks = [block for block in plan.blocks if block.range.size]
    detail = f"{byte_size(plan.arena_bytes)}; at most {byte_size(_peak_bytes(blocks))} are live at once"
    _section("Arena", detail)
    shown = sorted(blocks, key=lambda block: -block.range.size)[:MOST_BLOCKS]
    shown.sort(key=lambda block: (block.first, block.range.offset))
    labels = [block.label.removeprefix("#")[:24] for block in shown]
    margin = max(map(len, labels), default=0)
    columns = max(min(width(sys.stdout), 100) - margin - 24, 10)
    say(
        sys.stdout,
        (f"{'':{margin}} {'size':>10} {'lives':>9}  0{byte_size(plan.arena_bytes):>{columns - 1}}", "dim"),
    )
    for label, block, colour in zip(labels, shown, itertools.cycle(_COLOURS)):
        start = block.range.offset * columns // plan.arena_bytes
        end = max(round(block.range.end * columns / plan.arena_bytes), start + 1)
        facts = f"{label:<{margin}} {byte_size(block.range.size):>10} {f'{block.first}-{block.last}':>9}  "
        say(
            sys.stdout,
            facts,
            ("·" * start, "dim"),
            ("█" * (end - start), colour),
            ("·" * (columns - end), "dim"),
        )
    if len(blocks) > len(shown):
        say(sys.stdout, (f"and {counted(len(blocks) - len(shown), 'smaller tensor')}", "dim"))


def _peak_bytes(blocks: Sequence[Block]) -> int:
    changes = [(b.first, b.range.size) for b in blocks] + [(b.last + 1, -b.range.size) for b in blocks]
    return max(itertools.accumulate(change for _, change in sorted(changes)), default=0)


def show_shaders(plan: Plan) -> None:
    for index, kernel in enumerate(plan.kernels):
        print(f"\n// k{index}: {kernel.kind}, {kernel.threads} threads\n{kernel.glsl.strip()}")
