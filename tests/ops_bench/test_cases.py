import json
import re

import numpy as np
import pytest

import tpx
from tpx.cli import app
from tpx.lang.catalog import instructions
from tpx.ops_bench import timing
from tpx.ops_bench.cases import cases
from tpx.ops_bench.table import WITH_GRADIENT, WITHOUT_GRADIENT

TINY = 1000  # a divisor that leaves every extent at its least
RANDOM = re.compile(r"rand|permutation|dropout")


def test_the_table_covers_the_catalog():
    timed = {expression.partition("(")[0] for expression in WITH_GRADIENT + WITHOUT_GRADIENT}
    computing = {entry.name for entry in instructions() if entry.group not in ("program", "compile time")}
    assert computing - timed == set()


def test_every_case_is_a_program_with_a_name_of_its_own():
    every = cases()
    assert len({case.name for case in every}) == len(every)
    for case in every:
        outputs = tpx.loads(case.text, "cpu").graph({}).outputs
        assert all(node.size for node in outputs.values()), case.name
        assert ("d.0" in outputs) == case.gradient


def test_only_takes_whole_words():
    assert [case.name for case in cases(["sum axis=1 odd"])] == [
        "sum(x, axis=1) odd",
        "grad sum(x, axis=1) odd",
    ]
    with pytest.raises(tpx.UsageError, match="softmax"):
        cases(["sofmax"])


def test_the_command_reports_shares_and_outlives_a_failing_case(vulkan, capsys, monkeypatch):
    compile_graph = timing.compile_graph

    def failing_for_gradients(graph, *settings):
        assert "dy" not in graph.inputs, "no gradients today"
        return compile_graph(graph, *settings)

    monkeypatch.setattr(timing, "compile_graph", failing_for_gradients)
    assert app.main(["bench", "--ops", "--only", "relu small", "--only", "isnan small", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    relu, failed, isnan = document["results"]
    assert "no gradients today" in failed["error"]
    for row, bytes_an_element in ((relu, 8), (isnan, 5)):
        least_us = 12 * 24 * 40 * bytes_an_element / document["roofs"]["copy_gb_s"] / 1e3
        if row["roof"] == "copy":
            assert row["share"] == pytest.approx(least_us / row["us"])
        assert row["share"] >= 0.999 * least_us / row["us"]


@pytest.mark.slow
def test_pytorch_does_the_same_work():
    pytest.importorskip("torch")
    from benchmarks.torch_ops import prepare

    for case in cases(["odd", "transposed"], TINY):
        inputs, call = prepare(case)
        ours = tpx.loads(case.text, "cpu")({name: x.detach().cpu().numpy() for name, x in inputs.items()})
        ours = [array for name, array in ours.items() if not name.endswith("step")]
        for mine, theirs in zip(ours, call(), strict=True):
            assert (mine.shape, True) == (theirs.shape, theirs.is_contiguous()), case.name
            if not RANDOM.search(case.expression):
                theirs = theirs.detach().cpu().numpy().astype(float)
                allowed = 1 if "yuv" in case.name else 1e-4 * np.abs(theirs).max()
                np.testing.assert_allclose(mine, theirs, rtol=0, atol=allowed, err_msg=case.name)
