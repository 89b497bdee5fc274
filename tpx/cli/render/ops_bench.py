"""The table of `tpx bench --ops`, a row at a time as it is measured."""

import json
import sys
from collections.abc import Iterable

from tpx.cli.render.report import note
from tpx.cli.render.terminal import figure, say
from tpx.cli.summary import device_document
from tpx.executor import Device
from tpx.ops_bench.roofs import Roofs
from tpx.ops_bench.timing import Result

ROW = "{:>9} {:>5} {:<4} {:>3}  {}"


def show_shares(device: Device, roofs: Roofs, results: Iterable[Result], as_json: bool, quiet: bool) -> None:
    copy, fma = roofs.bytes_per_second / 1e9, roofs.flops_per_second / 1e9
    if not quiet:
        note("device", f"{device.name} ({device.backend})")
        note("roofs", f"copy {figure(copy)} GB/s, FMA {figure(fma)} GFLOP/s")
    if as_json:
        heading = {"device": device_document(device), "roofs": {"copy_gb_s": copy, "fma_gflop_s": fma}}
        print(json.dumps({**heading, "results": [result._asdict() for result in results]}))
        return
    say(sys.stdout, (ROW.format("µs", "of", "roof", "n", "case"), "dim"))
    for name, taken, dispatches, roof, share, error in results:
        if taken is None:
            say(sys.stdout, (ROW.format("failed", "", "", "", f"{name}: {error}"), "red"))
        else:
            say(sys.stdout, ROW.format(figure(taken), f"{share:.0%}", roof, dispatches, name))
        sys.stdout.flush()
