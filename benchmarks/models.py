"""Time MiniLM-L6 (128 tokens), ResNet-50 and ViT-base, imported from ONNX, beside compiled PyTorch."""

import sys
from typing import NamedTuple

from benchmarks import report
from benchmarks.harness import Case


class Subject(NamedTuple):
    architecture: str
    batch: int
    small: bool


def peers_of(architecture: str, max_autotune: bool) -> list[str]:
    """The graph of eager calls is quick to build, and stands in if compiling overruns."""
    layouts = ["", "-nhwc"] if architecture == "resnet50" else [""]
    ways = ["graph", "compiled"] + ["autotuned"] * max_autotune
    exact = [f"torch-{way}{layout}" for way in ways for layout in layouts]
    return ["tpx", "torch-eager", *exact, "tpx-f16", *(f"torch-{way}{layouts[-1]}-tf32" for way in ways)]


def build_cost(case: Case) -> float:
    """Float32 first, which the headline ratio needs; within it, the slow builds."""
    exact = "tf32" not in case.peer and "f16" not in case.peer
    return (
        0 if "autotuned" in case.peer else 1 + 2 * exact + (case.peer.startswith(("tpx", "torch-compiled")))
    )


def main() -> int:
    options = report.parser(__doc__, build_deadline=600, deadline=900).parse_args()
    subjects = {
        f"{name}_batch{batch}": Subject(name, min(batch, 2) if options.small else batch, options.small)
        for name in ("minilm", "resnet50", "vit")
        for batch in (1, 32)
    }
    report.require_known(options.only, list(subjects))
    cases = [
        Case(row, peer, "benchmarks.model_sides", subject)
        for row, subject in subjects.items()
        if row in (options.only or [row])
        for peer in peers_of(subject.architecture, options.max_autotune)
    ]
    return report.compare(cases, options, list(subjects), build_cost)


if __name__ == "__main__":
    sys.exit(main())
