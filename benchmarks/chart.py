"""Draw the README's chart from what `python -m benchmarks.compare --json FILE` wrote. Needs matplotlib."""

import argparse
import json
import math
from pathlib import Path

from benchmarks.report import Results, speedup

# Mid tones on no background, so that one picture serves light and dark pages.
INK, AHEAD, BEHIND = "#7a828c", "#2f81f7", "#d9730d"
STYLE = dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK) | {
    "font.size": 11,
    "svg.hashsalt": "tpx",  # the same figures give the same file
}


def draw(results: Results, path: Path) -> None:
    """A bar for each row, from parity on a logarithmic axis, so that a loss is as long as a like gain."""
    import matplotlib.pyplot as plt

    ratios = {row: speedup(peers) for row, peers in results.items()}
    rows = sorted(ratios, key=lambda row: ratios[row] or 0)
    octaves = [math.log2(ratios[row] or 1) for row in rows]
    labels = [f"{ratio:.2f}×" if (ratio := ratios[row]) else "no result" for row in rows]
    device = next(
        (peers["tpx"]["device"] for peers in results.values() if "device" in peers.get("tpx", {})), ""
    )

    with plt.rc_context(STYLE):
        figure, axes = plt.subplots(figsize=(7.5, 0.9 + 0.27 * len(rows)), layout="constrained")
        bars = axes.barh(rows, octaves, height=0.7, color=[BEHIND if x < 0 else AHEAD for x in octaves])
        axes.bar_label(bars, labels, padding=4)
        axes.axvline(0, color=INK, linewidth=1)
        low, high = min(*octaves, 0), max(*octaves, 1)
        low, high = low - 0.14 * (high - low), high + 0.14 * (high - low)  # room for the labels
        ticks = range(math.ceil(low), math.floor(high) + 1)
        axes.set_xticks(ticks, [f"{2.0**tick:g}×" for tick in ticks])
        axes.set(xlim=(low, high), ylim=(-0.6, len(rows) - 0.4))
        axes.set_xlabel(f"tpx's speed as a multiple of the fastest float32 peer's\n{device}".strip())
        axes.tick_params(axis="y", length=0)
        axes.spines[:].set_visible(False)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
        plt.close(figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/suite.svg"))
    options = parser.parse_args()
    draw(json.loads(options.results.read_text()), options.output)


if __name__ == "__main__":
    main()
