"""Times the cases of `tpx bench --ops` beside eager PyTorch, and prints the worst.

python3 -m benchmarks.ops --json ops.json [--only 'sort large'] [--seconds 60]
"""

import argparse
import functools
import json
import multiprocessing
import os
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tpx.devices import open_device
from tpx.ops_bench.cases import cases
from tpx.ops_bench.timing import TIMED_MILLISECONDS, Stopwatch, compiled, reason

SHOWN = 40
SAVED_EVERY = 25  # cases


def torch_side():
    import torch

    from benchmarks import torch_ops

    torch.zeros(1, device=torch_ops.DEVICE)  # starts CUDA
    return torch, torch_ops


def torch_microseconds(torch, call):
    """As for tpx: the best of three batches, by the device's own clock."""

    def batch(times):
        if not torch.cuda.is_available():
            began = time.perf_counter()
            for _ in range(times):
                call()
            return (time.perf_counter() - began) * 1e6 / times
        began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        call()  # the device is then busy when the first event arrives, if calls can keep it busy at all
        began.record()
        for _ in range(times):
            call()
        ended.record()
        ended.synchronize()
        return began.elapsed_time(ended) * 1e3 / times

    first = batch(1)
    times = min(200, int(TIMED_MILLISECONDS * 1e3 / max(first, 1)))
    return min(batch(times) for _ in range(3)) if times else min(first, batch(1))


def measure(stopwatch, ready, torch, torch_ops):
    row = stopwatch.time(ready)._asdict() | {"size": ready.case.size}
    try:
        call = torch_ops.prepare(ready.case)[1]
        stopwatch.keep_clock_up()
        row["torch_us"] = torch_microseconds(torch, call)
    except Exception as error:
        row["error"] = f"PyTorch: {reason(error)}"
    return row if row["error"] else row | {"ratio": row["us"] / row["torch_us"]}


def show(rows, total):
    timed = sorted((row for row in rows if "ratio" in row), key=lambda row: -row["ratio"])
    print("tpx/torch    tpx µs  torch µs  roof   n  case")
    for row in timed[:SHOWN]:
        print("{ratio:9.2f}{us:10.1f}{torch_us:10.1f}{share:6.0%}{dispatches:4}  {name}".format(**row))
    for row in [row for row in rows if row["error"]][: SHOWN // 4]:
        print(f"failed: {row['name']}: {row['error'][:150]}")
    print(f"{len(timed)} of {total} cases timed, {len(rows) - len(timed)} failed")
    for label, part in (("all", timed), ("not small", [row for row in timed if row["size"] != "small"])):
        if ratios := [row["ratio"] for row in part]:
            mean, slow = statistics.geometric_mean(ratios), sum(ratio > 1.5 for ratio in ratios)
            print(f"{label}: geometric mean of tpx/torch {mean:.3f}; {slow} of {len(ratios)} above 1.5")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, required=True, help="gets every row")
    parser.add_argument("--only", action="append", default=[], help="words that a case's name must have")
    parser.add_argument("--divisor", type=int, default=1, help="shrinks the large extents")
    parser.add_argument("--seconds", type=float, default=180, help="start no case after this long")
    arguments, rows, began = parser.parse_args(), [], time.perf_counter()
    chosen = cases(arguments.only, arguments.divisor)
    random.Random(0).shuffle(chosen)  # a run that is cut short is still a fair sample

    def in_time(share=1.0):
        return time.perf_counter() < began + share * arguments.seconds

    # The pool comes first, since neither a device nor a thread survives a fork.
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool, ThreadPoolExecutor(1) as importer:
        device, importing, ready = open_device("vulkan"), importer.submit(torch_side), []
        for item in compiled(device, chosen, map_in_order=functools.partial(pool.imap, chunksize=2)):
            ready.append(item)
            if not in_time(0.5):
                break
    print(f"{len(ready)} cases compiled for {device.name} in {time.perf_counter() - began:.0f} s", flush=True)

    with Stopwatch(device, chosen) as stopwatch:
        roofs = {
            "copy_gb_s": stopwatch.bytes_per_second / 1e9,
            "fma_gflop_s": stopwatch.flops_per_second / 1e9,
        }
        document = {"device": device.name, "roofs": roofs, "results": rows}
        try:
            for item in ready:
                if in_time():
                    rows.append(measure(stopwatch, item, *importing.result()))
                    if len(rows) % SAVED_EVERY == 0:
                        arguments.json.write_text(json.dumps(document))
        finally:
            arguments.json.write_text(json.dumps(document))
            show(rows, len(chosen))
    print("roofs: copy {copy_gb_s:,.0f} GB/s, FMA {fma_gflop_s:,.0f} GFLOP/s".format(**roofs))


if __name__ == "__main__":
    main()
