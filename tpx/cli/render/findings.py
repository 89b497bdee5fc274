"""The table of `tpx tune`, a row at a time as each product is settled."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from tpx.api import Program
from tpx.cli.render.report import note, show_device
from tpx.cli.render.terminal import counted, figure, say
from tpx.cli.summary import device_document
from tpx.tuning.search import Finding

ROW = "{:<22}{:>11}{:>11}{:>7}{:>7}  {}"


def _product(finding: Finding) -> str:
    batch, rows, columns, depth = finding.problem[:4]
    return f"{'conv ' * bool(finding.problem.linked)}{f'{batch}×' * (batch > 1)}{rows}×{columns}×{depth}"


def _tile(finding: Finding) -> str:
    best = finding.best
    if best == finding.default:
        return "default"
    return f"{best.rows}×{best.columns}×{best.depth}{f' /{best.splits}' * (best.splits > 1)}"


def _document(finding: Finding) -> dict[str, Any]:
    parts = {name: getattr(finding, name)._asdict() for name in ("problem", "default", "best")}
    return {"name": _product(finding), **finding._asdict(), **parts}


class FindingsTable:
    def __init__(self, program: Program, as_json: bool, quiet: bool) -> None:
        self._program, self._as_json, self._quiet = program, as_json, quiet
        self._has_header = False
        if not quiet:
            show_device(program)

    def add(self, finding: Finding) -> None:
        if self._as_json:
            return
        if not self._has_header:
            header = ROW.format("product", "default µs", "best µs", "gain", "tried", "tile")
            say(sys.stdout, (header, "dim"))
            self._has_header = True
        times = figure(finding.default_us), figure(finding.best_us)
        gain = f"{finding.default_us / finding.best_us:.2f}×"
        say(sys.stdout, ROW.format(_product(finding), *times, gain, finding.tried, _tile(finding)))
        sys.stdout.flush()

    def end(self, findings: Sequence[Finding]) -> None:
        if self._as_json:
            rows = [_document(finding) for finding in findings]
            print(json.dumps({"device": device_document(self._program.device), "results": rows}))
        if self._quiet:
            return
        if rejected := sum(finding.rejected for finding in findings):
            note("rejected", f"{counted(rejected, 'tiling')} that failed or gave a wrong result")
        if findings:
            note("remembered", f"{counted(len(findings), 'product')}, until `tpx cache clear`")
        else:
            say(sys.stderr, "nothing to tune: the program has no tiled matrix product or convolution")
