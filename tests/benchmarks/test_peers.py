"""The peers do the work of the programs that they are timed beside."""

import numpy as np
import pytest

from benchmarks import random_rows, rows
from benchmarks.hard_rows import HARD
from tpx import bench

FORWARD = [row.shrunk() for row in rows.SUITE if not row.trains] + random_rows.draw(7, seed=1, small=True)
PAIRS = [(row, peer) for row in FORWARD for peer in ("torch-eager-nhwc", "jax")]
PAIRS += [(row.shrunk(), "torch-eager") for row in HARD]


def test_every_program_of_the_suite_has_a_row():
    assert {row.name for row in rows.SUITE} == {name for name in bench.suite() if not name.startswith("_")}


@pytest.mark.slow
@pytest.mark.parametrize(("row", "peer"), PAIRS, ids=lambda x: getattr(x, "name", x))
def test_a_peer_gives_the_programs_result(row, peer):
    library = peer.split("-")[0]
    pytest.importorskip(library)
    side = pytest.importorskip(f"benchmarks.{library}_rows")
    steps = {"steps": side.HEAT_STEPS} if row.work == "heat" and library == "torch" else {}
    (expected,) = row.program("cpu")(row.timed | steps).values()
    got = side.call_of(row, peer)()
    tolerance = 2e-3 if expected.dtype == np.float16 else 1e-4
    got = np.asarray(got.cpu() if library == "torch" else got)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max())
