"""Writes shaders/maths/polynomials.glsl. Run it from the repository's root after changing FITS."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Curve = Callable[[Reals], Reals]
POINTS, ROUNDS = 2000, 400

erf: Curve = np.vectorize(math.erf)
erfc: Curve = np.vectorize(math.erfc)


class Fit(NamedTuple):
    """Minimises the largest `weight(x) * (P(x) - curve(x))`, where P takes x², not x, if `squared`."""

    name: str
    meaning: str
    terms: int
    interval: tuple[float, float]
    curve: Curve
    weight: Curve
    squared: bool = False


def odd(name: str, function: Curve, terms: int, end: float) -> Fit:
    """A function that starts as x + x³·P(x²), to least relative error."""
    return Fit(
        name, f"{name}(x) = x + x^3 P(x^2)", terms, (0, end),
        lambda x: (function(x) - x) / x**3, lambda x: x**3 / function(x), squared=True,
    )  # fmt: skip


def normal_tail(x: Reals) -> Reals:
    return erfc(x / math.sqrt(2)) / 2


FITS = (
    Fit(
        "exp", "exp(x) = 1 + x + x^2 P(x)", 5, (-0.3467, 0.3467),
        lambda x: (np.expm1(x) - x) / x**2, lambda x: x**2 / np.abs(np.expm1(x)),
    ),
    Fit(
        "log", "log(1 + x) = x + x^2 P(x)", 8, (-0.293, 0.4143),
        lambda x: (np.log1p(x) - x) / x**2, lambda x: x**2 / np.abs(np.log1p(x)),
    ),
    Fit("softplus", "log(1 + x) = x P(x)", 8, (0, 1), lambda x: np.log1p(x) / x, lambda x: x / np.log1p(x)),
    odd("atanh", np.arctanh, 4, 0.1716),
    # Aimed a little low, so that the rounded peak is exactly 1 and asin(sin(x)) is a number.
    odd("sin", lambda x: np.sin(x) * (1 - 4.5e-9 * x**2), 4, 1.573),
    Fit(
        "cos", "cos(x) = 1 + x^2 P(x^2)", 5, (0, 1.573),
        lambda x: (np.cos(x) - 1) / x**2, lambda x: x**2, squared=True,
    ),
    odd("tan", np.tan, 6, 0.7855),
    odd("asin", np.arcsin, 5, 0.5),
    odd("atan", np.arctan, 8, 1),
    Fit(
        "erf", "erf(x) = x P(x^2)", 7, (0, 1),
        lambda x: erf(x) / x, lambda x: x / erf(x), squared=True,
    ),
    Fit("erfc", "erfc(1 + x) = 2^P(x)", 7, (0, 3), lambda x: np.log2(erfc(1 + x)), lambda x: erfc(1 + x)),
    Fit(
        "normal_tail", "the normal distribution's mass beyond x = 2^(x P(x) - 1)", 8, (0, 6.5),
        lambda x: (np.log2(normal_tail(x)) + 1) / x,
        lambda x: x * np.minimum(1, x * normal_tail(x) / 0.01 + (x < 1)),
    ),
)  # fmt: skip


def minimax(basis: Reals, wanted: Reals) -> Reals:
    """Lawson's method: least squares, with the emphasis moved again and again to the worst points."""
    emphasis = np.ones(len(wanted))
    for _ in range(ROUNDS):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        emphasis *= np.abs(basis @ solution - wanted) + 1e-30
        emphasis /= emphasis.max()
    return np.asarray(solution, np.float64)


def coefficients(fit: Fit) -> tuple[list[np.float32], float]:
    """Lowest first, and their error. Each is rounded in turn, and the later ones make up for that."""
    low, high = fit.interval
    x = low + (high - low) * (np.arange(POINTS, dtype=np.float64) + 0.5) / POINTS
    basis = np.vander(x**2 if fit.squared else x, fit.terms, increasing=True) * fit.weight(x)[:, None]
    wanted, found = fit.curve(x) * fit.weight(x), []
    for power in range(fit.terms):
        found.append(np.float32(minimax(basis[:, power:], wanted)[0]))
        wanted = wanted - basis[:, power] * found[-1]
    return found, float(np.abs(wanted).max())


def glsl(fit: Fit) -> str:
    (*lower, highest), error = coefficients(fit)
    lines = [
        f"// {fit.meaning}, on [{fit.interval[0]}, {fit.interval[1]}]. Weighted error {error:.1e}.",
        f"float tpx_{fit.name}_polynomial(float x) {{",
        f"    precise float p = {highest!s};",
        *(f"    p = fma(p, x, {coefficient!s});" for coefficient in reversed(lower)),
        "    return p;",
        "}",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    paragraphs = ["// Written by tools/fit_polynomials.py.", *map(glsl, FITS)]
    Path("shaders/maths/polynomials.glsl").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
