"""Fits the constants of tpx/kernels/product_cost.py to what benchmarks/tilings.py measured. Needs SciPy.

python3 -m benchmarks.fit_costs timings.json...
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from tpx.kernels import product_cost
from tpx.kernels.product_cost import Constants
from tpx.kernels.tiling import Problem, Tiling
from tpx.target import Target

INERTIA = 0.05  # keeps a constant that the timings say little about near where it was


def fit(products, kind, start, target):
    """Each product is a list of (total microseconds, problem, tiling, those of the product's own dispatch).

    Errors that a product's tilings share count for less, since they do not change its choice.
    """
    scale = np.array(start) + 10.0
    groups = [[(*row, min(rows)[0]) for row in rows if row[2].kind == kind] for rows in products]
    groups = [rows for rows in groups if rows]

    def residuals(values):
        constants, parts = Constants(*values.tolist()), [INERTIA * (values - start) / scale]
        for rows in groups:
            seconds = [product_cost.kernel_seconds(row[1], row[2], target, constants) for row in rows]
            errors = np.log((np.array(seconds) + 1.3 * target.level_seconds) * 1e6 / [row[3] for row in rows])
            weights = np.array([max(row[4] / row[0], 0.4) ** 2 for row in rows])  # the fast ones matter most
            parts.append((errors - 0.3 * np.average(errors, weights=weights)) * weights)
        return np.concatenate(parts)

    found = least_squares(
        residuals, start, bounds=(0, np.inf), x_scale=scale, loss="soft_l1", f_scale=0.1, ftol=1e-4
    )
    return Constants(*(float(f"{round(value, 2):.3g}") for value in found.x))


def main():
    products = defaultdict(list)
    for path in sys.argv[1:]:
        measured = json.loads(Path(path).read_text())
        target = Target(*measured["target"])
        target = target._replace(matrix=target.matrix and tuple(target.matrix))
        for name, problem, tiling, total, _, alone in measured["rows"]:
            products[f"{path} {name}"].append((total, Problem.from_json(problem), Tiling(*tiling), alone))
    table = product_cost.IN_SOFTWARE if target.software else product_cost.ON_GPU
    for kind in sorted({row[2].kind for rows in products.values() for row in rows}):
        table[kind] = fit(products.values(), kind, np.array(table[kind], float) + 0.01, target)
        print(f'"{kind}": Constants{tuple(table[kind])},')
    for name, rows in products.items():
        chosen = min(rows, key=lambda row: product_cost.seconds(row[1], row[2], target))
        print(f"{name}: the model's choice takes {chosen[0] / min(rows)[0]:.2f} times the best")


if __name__ == "__main__":
    main()
