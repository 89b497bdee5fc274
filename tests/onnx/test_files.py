"""Model files, their external weights, and the cache."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import tpx
from tests.onnx.models import assert_matches_reference, dense, normal, saved
from tpx.onnx import storage

INPUTS = {"x": normal(3, 40)}
EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


@pytest.mark.parametrize("options", [{}, EXTERNAL])
def test_a_warm_run_imports_no_onnx(options, tmp_path):
    path = saved(dense(), tmp_path / "m.onnx", **options)
    cold = tpx.load(path, "cpu")(x=np.ones((1, 40)))["y"]
    script = "import sys, tpx; y = tpx.load(sys.argv[1], 'cpu')(x=[[1] * 40])['y']; "
    script += "print(y.tolist(), 'onnx' in sys.modules)"
    warm = subprocess.check_output(
        [sys.executable, "-c", script, path], text=True, cwd=Path(tpx.__path__[0]).parent
    )
    assert warm == f"{cold.tolist()} False\n"


@pytest.mark.parametrize("largest_hashed", [0, storage.LARGEST_HASHED])
@pytest.mark.parametrize("options", [{}, EXTERNAL])
def test_changed_weights_are_noticed(options, largest_hashed, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_HASHED", largest_hashed)
    programs = []
    for seed in (0, 1):
        (tmp_path / "weights.bin").unlink(missing_ok=True)
        path = saved(dense(seed), tmp_path / "m.onnx", **options)
        programs += [(seed, tpx.load(path, "cpu")) for _ in ("cold", "warm")]
    for seed, program in programs:
        assert_matches_reference(program(INPUTS), dense(seed), INPUTS)


def test_the_cache_holds_no_second_copy_of_the_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("TPX_CACHE_DIR", str(tmp_path / "cache"))
    tpx.load(saved(dense(), tmp_path / "m.onnx"), "cpu")
    assert 0 < tpx.cache.usage()[1] < 40 * 30 * 4


def test_a_pickled_model_needs_no_file(tmp_path):
    pickled = pickle.dumps(tpx.load(saved(dense(), tmp_path / "m.onnx"), "cpu"))
    (tmp_path / "m.onnx").unlink()
    assert_matches_reference(pickle.loads(pickled)(INPUTS), dense(), INPUTS)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../weights.bin", "outside the model's folder"),
        ("location", "ABSOLUTE", "outside the model's folder"),
        ("location", "..\\weights.bin", "outside the model's folder"),
        ("location", "gone.bin", "cannot read .*gone.bin"),
        ("offset", "4000", "ends before"),
        ("offset", "-4", "ends before"),
        ("length", "8", "does not fill its shape"),
    ],
)
def test_external_weights_are_checked(key, value, message, tmp_path):
    (tmp_path / "inner").mkdir()
    saved(dense(), tmp_path / "m.onnx", **EXTERNAL)
    model = onnx.load(saved(dense(), tmp_path / "inner/m.onnx", **EXTERNAL), load_external_data=False)
    (entry,) = (entry for entry in model.graph.initializer[0].external_data if entry.key == key)
    entry.value = value.replace("ABSOLUTE", str(tmp_path / "weights.bin"))
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(tpx.DataError, match=message):
        tpx.load(tmp_path / "inner/m.onnx", "cpu")


@pytest.mark.parametrize("data", [b"", b"version https://git-lfs.github.com/spec/v1\n", b"\x93NUMPY"])
def test_other_files_are_refused(data, tmp_path):
    (tmp_path / "m.ONNX").write_bytes(data)
    with pytest.raises(tpx.DataError, match="not an ONNX model"):
        tpx.load(tmp_path / "m.ONNX", "cpu")


def test_damage_gives_an_error_of_tpx_or_a_program(tmp_path):
    from tests.onnx.test_translation import GRAPHS

    random, refused = np.random.default_rng(0), 0
    for model in GRAPHS.values():
        for _ in range(40):
            data = bytearray(model.SerializeToString())
            data[random.integers(min(len(data), 600))] = random.integers(256)
            (tmp_path / "m.onnx").write_bytes(data)
            try:
                tpx.load(tmp_path / "m.onnx", "cpu")
            except tpx.Error:
                refused += 1
    assert refused > 100
