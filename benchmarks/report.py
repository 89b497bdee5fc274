"""What the commands share: their options, the log of results, and the table."""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, Case
from tpx.devices import list_devices

Results = dict[str, dict[str, dict[str, Any]]]  # row -> peer -> facts

COLUMNS: dict[str, Callable[[str], bool]] = {
    "eager": lambda peer: "eager" in peer,
    "compiled": lambda peer: peer.startswith("torch") and "eager" not in peer and "tf32" not in peer,
    "JAX": lambda peer: peer.startswith("jax") and "tf32" not in peer,
    "TF32": lambda peer: "tf32" in peer,
}
# tpx's column, and those that it is measured against
CONTESTS = {"tpx": ("eager", "compiled", "JAX"), "tpx-f16": ("TF32",)}


def parser(description: str | None, build_deadline: int, deadline: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    add = options.add_argument
    add("--only", action="append", metavar="NAME", help="this row alone; may be repeated")
    add(
        "--peers",
        nargs="+",
        metavar="PEER",
        help="those whose names start so, such as tpx torch-compiled jax",
    )
    add("--float32", action="store_true", help="leave out the sides with TF32 or f16")
    add("--json", type=Path, metavar="FILE", help="every result, rewritten as each comes")
    add("--small", action="store_true", help="tiny sizes, to try the command on a CPU")
    add("--max-autotune", action="store_true", help="also torch.compile's slowest mode; raise the deadlines")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N", help="builds at once; 1 disturbs no tuner")
    add("--build-deadline", type=float, default=build_deadline, metavar="S", help="(default %(default)s)")
    add("--deadline", type=float, default=deadline, metavar="S", help="for everything (default %(default)s)")
    return options


def require_known(wanted: Sequence[str] | None, known: Sequence[str]) -> None:
    if unknown := [name for name in wanted or () if name not in known]:
        sys.exit(f"there is no row {unknown[0]!r}; the rows are {', '.join(known)}")


def compare(
    cases: Sequence[Case],
    options: argparse.Namespace,
    ratio_rows: Sequence[str],
    cost: Callable[[Case], float],
) -> int:
    """Run the chosen cases and print the table. The status is 1 if tpx is wrong or missing anywhere."""
    cases = [case for case in cases if case.peer.startswith(tuple(options.peers or [""]))]
    cases = [case for case in cases if not (options.float32 and case.peer.endswith(("tf32", "f16")))]
    if not cases or options.jobs < 1:
        sys.exit("--jobs must be at least 1" if cases else "no peer of these rows has such a name")
    if any(case.peer in CONTESTS for case in cases) and list_devices()[0].kind == "numpy":
        sys.exit("tpx finds no Vulkan device: see `tpx devices`")
    results: Results = {case.row: {} for case in cases}
    began = time.time()
    _save(results, options.json)
    try:
        for row, peer, facts in Bench(options.jobs, options.build_deadline, options.deadline).run(
            cases, cost
        ):
            results[row][peer] = facts
            said = f"missing: {facts['missing']}" if "missing" in facts else f"{facts['median_us']:.1f} µs"
            print(f"[{time.time() - began:3.0f} s] {row}, {peer}: {said}", file=sys.stderr, flush=True)
            _save(results, options.json)
    finally:
        print(render(results, ratio_rows), flush=True)
    ours = [peers[peer] for peers in results.values() for peer in CONTESTS if peer in peers]
    return int(any("missing" in facts or facts["wrong"] for facts in ours))


def _save(results: Results, path: Path | None) -> None:
    if path:
        draft = path.with_name(f"{path.name}.part")
        draft.write_text(json.dumps(results, indent=1))
        draft.replace(path)


def _fastest(peers: dict[str, dict[str, Any]], belongs: Callable[[str], bool]) -> float | None:
    return min(
        (f["median_us"] for peer, f in peers.items() if belongs(peer) and "median_us" in f), default=None
    )


def speedup(peers: dict[str, dict[str, Any]], ours: str = "tpx") -> float | None:
    """Above 1 where tpx is faster than its fastest rival. A wrong result earns none."""
    facts = peers.get(ours, {})
    best = _fastest(peers, lambda peer: any(COLUMNS[name](peer) for name in CONTESTS[ours]))
    return best / facts["median_us"] if best and "median_us" in facts and not facts["wrong"] else None


def _microseconds(value: float | None) -> str:
    return "" if value is None else f"{value:,.{int(value < 100)}f}"


def render(results: Results, ratio_rows: Sequence[str]) -> str:
    """A Markdown table."""
    columns: list[list[str]] = [["µs a step", *results]]
    notes = []
    for ours, rivals in CONTESTS.items():
        times = {name: [_fastest(peers, COLUMNS[name]) for peers in results.values()] for name in rivals}
        columns += [[name, *map(_microseconds, values)] for name, values in times.items()]
        own, ratios, errors, counted = [ours], ["ratio"], ["error"], []
        for row, peers in results.items():
            facts, ratio = peers.get(ours, {}), speedup(peers, ours)
            own.append(_microseconds(facts.get("median_us")))
            ratios.append(f"{ratio:.2f}" if ratio else "")
            errors.append(f"{facts['error']:.0e}{' WRONG' * facts['wrong']}" if "error" in facts else "")
            counted += [ratio] if ratio and row in ratio_rows else []
        columns += [own, ratios, errors]
        if counted:
            entered = sum(ours in results.get(row, ()) for row in ratio_rows)
            mean = statistics.geometric_mean(counted)
            notes.append(f"Geometric mean of {ours}'s ratios, {len(counted)} of {entered} rows: {mean:.2f}")
    everything = [(row, peer, facts) for row, peers in results.items() for peer, facts in peers.items()]
    notes += sorted(
        {
            f"{peer.split('-')[0]} {f.get('version', '')}".strip() + f" on {f['device']}"
            for _, peer, f in everything
            if "device" in f
        }
    )
    notes += [
        f"Missing: {row}, {peer}: {f['missing'][:100]}" for row, peer, f in everything if "missing" in f
    ]
    return "\n".join([*_table([column for column in columns if any(column[1:])]), "", *notes])


def _table(columns: list[list[str]]) -> list[str]:
    padded = []
    for place, (title, *cells) in enumerate(columns):
        width = max(map(len, [title, *cells]))
        pad, rule = (str.rjust, "-" * (width - 1) + ":") if place else (str.ljust, "-" * width)
        padded.append([pad(cell, width) for cell in (title, rule, *cells)])
    return [f"| {' | '.join(line)} |" for line in zip(*padded, strict=True)]
