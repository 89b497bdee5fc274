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

SPARE_REGISTERS = (24, 40, 56, 72, 96)  # the model has steps in this constant, so each value is tried


def fit(samples, start, target):
    """Samples are (problem, tiling, microseconds of the product's own dispatch, weight)."""

    def residuals(logs, registers):
        constants = Constants(*np.exp(logs))._replace(registers=registers)
        seconds = [product_cost.kernel_seconds(p, t, target, constants) for p, t, _, _ in samples]
        ratios = (np.array(seconds) + 1.3 * target.level_seconds) * 1e6 / [sample[2] for sample in samples]
        return np.log(ratios) * [sample[3] for sample in samples]

    logs = np.log(np.array(start) + 1e-3)
    results = {
        n: least_squares(residuals, logs, args=(n,), loss="soft_l1", f_scale=0.1) for n in SPARE_REGISTERS
    }
    registers = min(results, key=lambda n: results[n].cost)
    rounded = (float(f"{round(value, 2):.3g}") for value in np.exp(results[registers].x))
    return Constants(*rounded)._replace(registers=registers)


def main():
    products, samples = defaultdict(list), defaultdict(list)
    for path in sys.argv[1:]:
        measured = json.loads(Path(path).read_text())
        target = Target(*measured["target"])
        target = target._replace(matrix=target.matrix and tuple(target.matrix))
        for name, problem, total, tiling, _, parts in measured["rows"]:
            alone = next(took for label, took in parts if label.startswith("product"))
            products[name].append(
                (total, Problem(*problem[:5], tuple(problem[5]), *problem[6:]), Tiling(*tiling), alone)
            )
    for rows in products.values():
        for total, problem, tiling, alone in rows:  # the fast ones matter most
            samples[tiling.kind].append((problem, tiling, alone, max(min(rows)[0] / total, 0.4) ** 2))
    for kind, rows in samples.items():
        table = product_cost.IN_SOFTWARE if target.software else product_cost.ON_GPU
        table[kind] = fitted = fit(rows, table[kind], target)
        print(f'"{kind}": Constants{tuple(fitted)},')
    for name, rows in products.items():
        chosen = min(rows, key=lambda row: product_cost.seconds(row[1], row[2], target))
        print(f"{name}: the model's choice takes {chosen[0] / min(rows)[0]:.2f} times the best")


if __name__ == "__main__":
    main()
