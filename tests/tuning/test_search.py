import itertools
import json

import numpy as np
import pytest

import tpx
from tpx import cache
from tpx.cli import app
from tpx.tuning import search, trial
from tpx.tuning.choices import remembered

PRODUCT = "a: f32[40, 24]; b: f32[24, 36]; output(y=a @ b)"
A, B = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((40, 24), (24, 36)))


class Stopwatch:
    """Stands in for the device's clock: the n-th tiling planned takes `times[n]`, scaled by `drift`."""

    def __init__(self, monkeypatch):
        self.tilings, self.plans, self.wrong = [], [], None
        self.times, self.drift = [10, 12, 5, 8], itertools.repeat(1)
        plan = trial.Trial.plan

        def planned(subject, tiling):
            outputs = subject.graph.outputs
            with monkeypatch.context() as patch:
                if len(self.plans) == self.wrong:
                    patch.setitem(outputs, "y", outputs["y"] * 1.001)
                made = plan(subject, tiling)
            self.tilings.append(tiling)
            self.plans.append(made)
            return made

        monkeypatch.setattr(trial.Trial, "plan", planned)
        monkeypatch.setattr(search, "WARM_UP_SECONDS", 0)
        monkeypatch.setattr(search, "microseconds", self.microseconds)

    def microseconds(self, executor):
        number = next(i for i, plan in enumerate(self.plans) if plan is executor.plan)
        return self.times[number] * next(self.drift)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TPX_CACHE_DIR", str(tmp_path))


@pytest.fixture
def stopwatch(monkeypatch):
    return Stopwatch(monkeypatch)


@pytest.fixture
def program(least):
    return tpx.loads(PRODUCT, device=least)


def tuned(program):
    (finding,) = program.tune(a=A, b=B, effort=4)
    return finding


def shaders(program):
    with program.compile(a=A, b=B) as run:
        return [kernel.glsl for kernel in run.executor.plan.kernels]


def test_the_next_run_uses_the_winner(program, stopwatch):
    before = shaders(program)
    finding = tuned(program)
    assert finding[1:] == (stopwatch.tilings[0], stopwatch.tilings[2], 10, 5, 4, 0)
    assert shaders(program) == [kernel.glsl for kernel in stopwatch.plans[2].kernels] != before
    np.testing.assert_allclose(program(a=A, b=B)["y"], A @ B, atol=1e-5)


def test_a_wrong_candidate_is_rejected_however_fast(program, stopwatch):
    stopwatch.wrong = 2
    finding = tuned(program)
    assert (finding.best, finding.rejected) == (stopwatch.tilings[3], 1)


def test_a_wrong_default_loses_to_a_slower_candidate(program, stopwatch):
    stopwatch.wrong, stopwatch.times = 0, [1, 7, 9, 8]
    assert tuned(program).best == stopwatch.tilings[1]


def test_a_rising_clock_makes_no_winner(program, stopwatch):
    stopwatch.times, stopwatch.drift = [10, 10, 10, 10], (0.85**n for n in itertools.count())
    finding = tuned(program)
    assert finding.best == finding.default


def test_a_winner_outlasts_the_size_cap(program, stopwatch, least, monkeypatch):
    finding = tuned(program)
    monkeypatch.setattr(cache, "MAX_BYTES", 1)
    cache.store("plan", "large enough to start an eviction", bytes(1 << 21))
    assert cache.usage()[0] == 1
    assert remembered(least, least.target) == {finding.problem: finding.best}


@pytest.mark.parametrize("damage", ["flipped", b"{", b"[[1, 2]]", b'[[["a", 1, 1, 1], [0]]]', "unbuildable"])
def test_a_damaged_tuning_file_changes_no_result(program, stopwatch, least, tmp_path, damage):
    before, expected = shaders(program), program(a=A, b=B)["y"]
    finding = tuned(program)
    (path,) = tmp_path.glob("*.tuning.tpx")
    if damage == "flipped":
        path.write_bytes(path.read_bytes()[:-4] + b"7]]]")
    elif damage == "unbuildable":
        entry = [finding.problem, finding.best._replace(rows=3)]
        cache.store("tuning", least.identity, json.dumps([entry]).encode())
    else:
        cache.store("tuning", least.identity, damage)
    assert shaders(program) == before
    np.testing.assert_array_equal(program(a=A, b=B)["y"], expected)


def test_the_command_tunes_a_convolution_without_data(vulkan, capsys):
    text = "x: f32[2, 4, 9, 9]; w: f32[8, 4, 3, 3]; output(conv2d(x, w))"
    assert app.main(["tune", "-e", text, "--effort", "2", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["results"]
    assert (row["name"], row["tried"], row["rejected"]) == ("conv 8×98×36", 2, 0)
    assert 0 < row["best_us"] <= row["default_us"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["-e", PRODUCT, "--effort", "1"], 0, "default µs"),
        (["-e", "output(sum(arange(9)))"], 0, "nothing to tune"),
        (["-e", PRODUCT, "--device", "cpu"], 2, "NumPy has no kernels to tune"),
        (["-e", "a: f32[n, n]; output(a @ a)"], 1, "the input a is missing"),
    ],
)
def test_what_the_command_says(vulkan, capsys, words, status, message):
    assert app.main(["tune", *words]) == status
    assert message in "".join(capsys.readouterr())
