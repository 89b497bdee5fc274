"""The examples run as they are, and do what they say."""

from pathlib import Path

import numpy as np
import pytest

import tpx

PROGRAMS = Path(__file__).parents[2] / "programs"


def has_three_centres(centres):
    return np.allclose(centres[np.argsort(centres[:, 0])], [[0, 0], [1, 5], [4, 1]], atol=0.15)


PROMISES = {
    "cnn3d": lambda out: out["accuracy"] > 0.9,
    "conjugate_gradient": lambda out: out["error"] < 1e-4 and out["iterations"] < 100,
    "demo": lambda out: out["accuracy"] > 0.97,
    "digits_lenet": lambda out: out["accuracy"] > 0.9,
    "digits_mlp": lambda out: out["accuracy"] > 0.9,
    "digits_predict": lambda out: out["digit"].shape == (10,),
    # A square of 32 spreads with variance 200, so its middle keeps erf(0.8) ** 2.
    "heat": lambda out: abs(out["peak"] - 0.5507) < 0.002,
    "kmeans": lambda out: has_three_centres(out["centres"]),
    # The set has an area of 1.51, of the 8.64 in view; 100 steps leave a little more.
    "mandelbrot": lambda out: 1.5 < np.mean(out["picture"].max(-1) == 0) * 8.64 < 1.6,
    "photo_filter": lambda out: out["picture"][40, 48:64, 0].max() > 180 and out["picture"][0, 0, 0] == 48,
    "siren_distance": lambda out: out["error"] < 0.05,
    "siren_image": lambda out: out["psnr"] > 28,
    "toy_digits": lambda out: out["sheet"].shape == (28, 280),
    "video_sharpen": lambda out: out["picture"].shape == (720, 1280, 3) and np.all(out["picture"] == 130),
    "video_trails": lambda out: np.all(out["picture"] == 130),
}


NAMES = sorted(path.stem for path in PROGRAMS.glob("*.tp") if path.stem != "classify")  # which needs weights
LONG = ("cnn3d", "digits", "siren")  # on a software driver


@pytest.mark.parametrize("name", NAMES)
def test_example_on_numpy(name):
    assert PROMISES[name](tpx.load(PROGRAMS / f"{name}.tp", device="cpu")())


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * name.startswith(LONG)) for name in NAMES]
)
def test_example_on_vulkan(name, vulkan):
    assert PROMISES[name](tpx.load(PROGRAMS / f"{name}.tp", device=vulkan)())


def test_a_saved_model_predicts_and_trains_on():
    train, predict = (tpx.load(PROGRAMS / f"digits_{name}.tp", device="cpu") for name in ("mlp", "predict"))
    first = train(steps=300, hidden=64)
    saved = {name: x for name, x in first.items() if name.startswith(("layers.", "opt."))}
    second = train(saved, steps=1)
    assert second["opt.step"] == 301 and second["loss"][0] < first["loss"][0] / 10
    layers = {name: x for name, x in saved.items() if name.startswith("layers.")}
    assert predict(layers)["digit"].tolist() == list(range(10))
