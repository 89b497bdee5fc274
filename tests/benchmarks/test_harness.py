"""A peer that fails costs its own cell, and no other."""

import textwrap

import pytest

from benchmarks import report
from benchmarks.harness import Bench, Case

PEERS = """
    import os, time
    from benchmarks.harness import Built

    def build(subject, peer):
        if peer == "raises":
            raise ValueError("no such kernel")
        if peer == "crashes":
            os._exit(1)
        if peer == "hangs":
            time.sleep(600)
        if peer == "is slow":
            return Built(lambda times: time.sleep(600))
        return Built(lambda times: time.sleep(times / 1000), facts={"subject": subject})
"""


@pytest.mark.slow
def test_failures_are_reported_and_the_rest_is_timed(tmp_path, monkeypatch):
    (tmp_path / "faulty_peers.py").write_text(textwrap.dedent(PEERS))
    monkeypatch.syspath_prepend(tmp_path)
    cases = [Case("row", peer, "faulty_peers", 7) for peer in ("crashes", "raises", "works", "hangs", "late")]
    facts = {outcome.peer: outcome.facts for outcome in Bench(1, 20, 60).run(cases)}
    assert facts.pop("works").keys() >= {"median_us", "subject"}
    assert {peer: found["missing"] for peer, found in facts.items()} == {
        "crashes": "its worker has ended",
        "raises": "ValueError: no such kernel",
        "hangs": "Overrun: not built by the deadline",
        "late": "not started by the deadline",
    }


def test_an_overrun_of_the_first_timing_is_reported_as_one(tmp_path, monkeypatch):
    (tmp_path / "faulty_peers.py").write_text(textwrap.dedent(PEERS))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("benchmarks.harness.TIMING_SECONDS", 0.1)
    [outcome] = Bench(1, 60, 120).run([Case("row", "is slow", "faulty_peers", 7)])
    assert outcome.facts["missing"] == "overran its deadline"


def test_ratios_are_to_the_fastest_peer_of_the_same_precision():
    def row(wrong=False, **times):
        facts = {peer.replace("_", "-"): {"median_us": us} for peer, us in times.items()}
        facts["tpx"] |= {"error": 1e-7, "wrong": wrong}
        return facts

    results = {
        "a": row(tpx=10, torch_eager=900, torch_compiled=90, jax_x3=80, jax_tf32=1),
        "b": row(tpx=10, torch_graph=20, jax=30),
        "bound": row(tpx=10, jax=1000),
        "wrong": row(tpx=1, jax=1000, wrong=True),
    }
    table = report.render(results, ["a", "b", "wrong"])
    assert "Geometric mean of tpx's ratios, 2 of 3 rows: 4.00" in table
    assert "WRONG" in table
