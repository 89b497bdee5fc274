"""1080p NV12 frames through programs/video_sharpen.tp, beside `cat` between the same pipes.

python3 -m benchmarks.stream [--seconds 2]

The program reads 3.1 MB a frame and writes 2.8 MB, and `cat` writes all that it reads. Rates are frames that
leave the pipe in a second, after a warm-up.
"""

import argparse
import contextlib
import fcntl
import json
import random
import subprocess
import sys
import threading
from pathlib import Path
from time import perf_counter

from tpx.cli.overlap import PIPE_BYTES

PROGRAM = Path(__file__).parents[1] / "programs/video_sharpen.tp"
FRAME_BYTES = 1920 * 1080 * 3 // 2
RESULT_BYTES = 1280 * 720 * 3
WARM_UP_SHARE = 0.25


def _feed(pipe, enough):
    frame = memoryview(random.Random(0).randbytes(FRAME_BYTES))
    with contextlib.suppress(BrokenPipeError), pipe:
        while not enough.is_set():
            sent = 0
            while sent < FRAME_BYTES:
                sent += pipe.write(frame[sent:])


def frames_a_second(command, result_bytes, seconds):
    """And what the command wrote to standard error."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        for pipe in (process.stdin, process.stdout):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        enough, scratch, received, arrivals = threading.Event(), bytearray(PIPE_BYTES), 0, []
        threading.Thread(target=_feed, args=(process.stdin, enough), daemon=True).start()
        while count := process.stdout.readinto(scratch):
            received += count
            if received >= (len(arrivals) + 1) * result_bytes and not enough.is_set():
                arrivals.append(perf_counter())
                if len(arrivals) > 4 and arrivals[-1] > arrivals[0] + seconds:
                    enough.set()
        report = process.stderr.read().decode()
    if process.returncode or received % result_bytes:
        sys.exit(f"{command[0]} ended with status {process.returncode} after {received:,} bytes\n{report}")
    timed = arrivals[int(len(arrivals) * WARM_UP_SHARE) :]
    return (len(timed) - 1) / (timed[-1] - timed[0]), report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each of the three runs")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "tpx", "run", PROGRAM, "--stream", "frame", "--raw", "-o", "-"]
    before, _ = frames_a_second(["cat"], FRAME_BYTES, arguments.seconds)
    ours, report = frames_a_second(command, RESULT_BYTES, arguments.seconds)
    after, _ = frames_a_second(["cat"], FRAME_BYTES, arguments.seconds)
    share = 2 * ours / (before + after)
    print(
        f"{report}\nframes a second: cat {before:,.0f} and {after:,.0f}, tpx {ours:,.0f}: {share:.0%} of cat"
    )
    if arguments.json:
        arguments.json.write_text(json.dumps({"cat": [before, after], "tpx": ours, "report": report}))


if __name__ == "__main__":
    main()
