"""Time the suite in tpx, PyTorch and JAX on one card, and print the ratios. TPX_DEVICE picks tpx's device."""

import sys

from benchmarks import random_rows, report
from benchmarks.hard_rows import HARD
from benchmarks.harness import Case
from benchmarks.rows import SUITE, VARIANTS, Row

LONE_CALLS = ("conv", "matmul", "matmul_t")  # one library kernel, to which compiling adds nothing


def peers_of(row: Row, max_autotune: bool) -> list[str]:
    lone = row.work in LONE_CALLS or row.text
    ways = ["graph"] if lone else ["graph", "compiled"] if row.convolves else ["compiled"]
    ways += ["autotuned"] * max_autotune
    torch = [f"torch-{way}{layout}" for way in ways for layout in ["", "-nhwc"][: 1 + row.convolves]]
    if row.text:
        return ["tpx", *torch]
    peers = ["tpx", "torch-eager", *torch, "jax"]
    if row.multiplies:
        peers += ["jax-x3"] * (row.work not in ("conv", "resnet18"))
        peers += ["tpx-f16", *(f"{peer}-tf32" for peer in torch), "jax-tf32"]
    return peers


def build_cost(case: Case) -> float:
    """Roughly in seconds. The slowest start first, but after tpx, which no deadline should cut off."""
    row: Row = case.subject
    seconds = 10 if "compiled" in case.peer else 5 if "jax" in case.peer else 2
    seconds *= 3 if row.trains or row.work == "resnet18" else 1
    if "autotuned" in case.peer:
        return 0  # it may well overrun, and must not take the others with it
    return 100 if case.peer == "tpx" and row.trains else seconds + 10 * case.peer.startswith("tpx")


def main() -> int:
    parser = report.parser(__doc__, build_deadline=600, deadline=900)
    parser.add_argument("--random", type=int, metavar="N", help="N random shapes in place of the suite")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="of those shapes")
    parser.add_argument("--variants", action="store_true", help="five of the suite's programs at other sizes")
    parser.add_argument("--hard", action="store_true", help="cases in which tpx is known to be slow")
    options = parser.parse_args()
    rows = random_rows.draw(options.random, options.seed, options.small) if options.random else SUITE
    rows = VARIANTS if options.variants else HARD if options.hard else rows
    report.require_known(options.only, [row.name for row in rows])
    rows = [
        row.shrunk() if options.small else row for row in rows if row.name in (options.only or [row.name])
    ]
    cases = [
        Case(row.name, peer, f"benchmarks.{peer.split('-')[0]}_rows", row)
        for row in rows
        for peer in peers_of(row, options.max_autotune)
    ]
    return report.compare(cases, options, [row.name for row in rows if row.ratio], build_cost)


if __name__ == "__main__":
    sys.exit(main())
