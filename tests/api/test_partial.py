"""`Program.partial`."""

import pickle

import pytest

import tpx
from tpx.reference.device import NumpyExecutor


def test_built_in_values_are_written_once_and_cannot_be_given_again(monkeypatch):
    program = tpx.loads("x: f32[n]; k: f32[n]; power: int = 1; output(y=k * x**power)", "cpu")
    written, write = [], NumpyExecutor.write
    monkeypatch.setattr(
        NumpyExecutor, "write", lambda self, name, x: written.append(name) or write(self, name, x)
    )
    scaled = pickle.loads(pickle.dumps(program.partial(k=[1, 10], power=2)))
    assert [scaled(x=x)["y"].tolist() for x in ([1, 2], [3, 4])] == [[1, 40], [9, 160]]
    assert written == ["x", "k", "x"]
    with pytest.raises(tpx.UsageError, match="built into"):
        scaled(x=[1, 2], k=[0, 0])
