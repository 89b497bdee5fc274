"""The long run of the program fuzzer: python -m tests.fuzz.long_run --programs 2000 --processes 16"""

import argparse
import multiprocessing
import os
import sys
import time

os.environ.setdefault("TPX_TEST_NO_LAYERS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def work(options, counts, current):
    from tests.conftest import narrowed, vulkan_device, widened
    from tests.fuzz.checks import finding
    from tests.fuzz.programs import program

    vulkan, deadline = vulkan_device() or sys.exit("no Vulkan device"), time.monotonic() + options.seconds
    devices = {"vulkan": vulkan, "least": narrowed(vulkan), "wide": widened(vulkan)}
    while time.monotonic() < deadline:
        with counts.get_lock():
            if counts[0] == options.programs:
                return
            current.value = options.first + counts[0]
            counts[0] += 1
        if report := finding(program(current.value), devices, options.plans_only):
            print(f"Program {current.value} fails on {vulkan.name}: {report}", flush=True)
        with counts.get_lock():
            counts[2 if report else 1] += 1
            if (done := counts[1] + counts[2]) % 200 == 0:
                print(f"{done} programs so far", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--first", type=int, default=int(time.time()), help="the number of the first program")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=float("inf"), help="begin no program after this")
    parser.add_argument("--plans-only", action="store_true", help="compile and verify, but run only NumPy")
    options, context = parser.parse_args(), multiprocessing.get_context("spawn")
    counts = context.Array("q", 3)  # begun, passed, failed
    currents = [context.Value("q", -1) for _ in range(options.processes)]
    workers = [context.Process(target=work, args=(options, counts, current)) for current in currents]
    for worker in workers:
        worker.start()
    for worker, current in zip(workers, currents, strict=True):
        worker.join()
        if worker.exitcode:
            print(f"A process ended with status {worker.exitcode} in program {current.value}")
    begun, passed, _ = counts
    print(f"{begun} programs from number {options.first}: {passed} passed, {begun - passed} failed")
    return int(passed < max(begun, 1))


if __name__ == "__main__":
    sys.exit(main())
