import re

import pytest

from benchmarks import chart


def test_every_row_is_drawn_against_its_fastest_float32_peer(tmp_path):
    pytest.importorskip("matplotlib")

    def row(ours, wrong=False):
        peers = {"torch-eager": 90, "jax": 30, "jax-tf32": 1}
        return {"tpx": {"median_us": ours, "wrong": wrong}} | {
            p: {"median_us": us} for p, us in peers.items()
        }

    chart.draw({"lost": row(60), "won": row(10), "wrong": row(1, wrong=True)}, tmp_path / "chart.svg")
    texts = re.findall(r"<!-- (.*?) -->", (tmp_path / "chart.svg").read_text(encoding="utf-8"))
    assert texts[-6:] == ["wrong", "lost", "won", "no result", "0.50×", "3.00×"]
