"""The rows of the suite, and their data, which every side takes from the programs' own defaults."""

from typing import Any, NamedTuple

import numpy as np

import tpx
from tpx import bench
from tpx.dtypes import Array
from tpx.executor import RUN, SEED, Device
from tpx.lang.module import parse
from tpx.reference.evaluator import Evaluator


class Row(NamedTuple):
    name: str
    work: str  # the name of its function among the peers
    small: dict[str, int]  # parameters at which a CPU is quick
    checked: dict[str, int] = {}  # noqa: RUF012  # parameters at which float64 is quick enough
    timed: dict[str, int] = {}  # noqa: RUF012
    ratio: bool = True  # False where the hardware bounds every side alike
    text: str = ""  # of a program outside the suite
    options: dict[str, Any] = {}  # noqa: RUF012  # for the peers' function
    batch: int = 0  # of a training step
    edits: dict[str, str] = {}  # noqa: RUF012  # that make it of the suite's program whose name ends its own

    @property
    def trains(self) -> bool:
        return self.name.endswith("_train")

    @property
    def convolves(self) -> bool:
        return self.work in ("conv", "lenet", "resnet18")

    @property
    def multiplies(self) -> bool:
        """Whether lowering the precision of products changes it."""
        return self.ratio and self.work != "nbody"

    def program(self, device: str | Device, precision: str = "f32") -> tpx.Program:
        if self.text:
            return tpx.loads(self.text, device, precision=precision)
        path = bench.suite()[self.name.split()[-1]]
        text = path.read_text(encoding="utf-8")
        for old, new in self.edits.items():
            assert old in text, old
            text = text.replace(old, new)
        return tpx.Program(parse(text, path), device, precision=precision)

    def shrunk(self) -> "Row":
        return self._replace(checked=self.small, timed=self.small)


FEW_STEPS = {"steps": 3}
SUITE = [
    Row("mlp_train", "classifier", FEW_STEPS, FEW_STEPS, batch=128),
    Row("siren64_train", "siren", FEW_STEPS, FEW_STEPS, batch=512),
    Row("siren256_train", "siren", FEW_STEPS, FEW_STEPS, batch=512),
    Row("lenet_train", "lenet", FEW_STEPS, FEW_STEPS, batch=4),
    Row("mlp_forward", "mlp_forward", {"batch": 16}),
    Row("field_forward", "field_forward", {"n": 512}, {"n": 2**16}),
    Row("nbody", "nbody", {"n": 128}, {"n": 2048}),
    Row("resnet18", "resnet18", {}),
    Row("conv2d", "conv", {"batch": 1}, options={"padding": 1}),
    Row("conv3d", "conv", {"batch": 1}),
    Row("matmul256", "matmul_t", {"n": 32}),
    Row("matmul1024", "matmul_t", {"n": 64}),
    Row("matmul4096", "matmul_t", {"n": 128}),
    Row("matmul4096_f16", "matmul_t", {"n": 128}, ratio=False),
    Row("chain", "chain", {"n": 2**12}, {"n": 2**22}, ratio=False),
    Row("softmax", "softmax", {"rows": 8}, {"rows": 1024}, ratio=False),
    Row("sum", "sum", {"n": 2**12}, {"n": 2**22}, ratio=False),
    Row("heat", "heat", {"n": 32, "steps": 10}, {"steps": 50}, ratio=False),
]

# The same families at other sizes, which nothing was tuned to.
VARIANTS = [
    Row(
        "784-300-100-10, batch 64: mlp_train", "classifier", FEW_STEPS, FEW_STEPS,
        batch=64, edits={"512, 512,": "300, 100,", "128, steps": "64, steps"},
    ),
    Row(
        "four of 96, batch 2,000: siren64_train", "siren", FEW_STEPS, FEW_STEPS,
        batch=2000, edits={"64, 64, 64,": "96, 96, 96, 96,", " 512, steps": " 2000, steps"},
    ),
    Row("batch 24: lenet_train", "lenet", FEW_STEPS, FEW_STEPS, batch=24, edits={" 4, steps": " 24, steps"}),
    Row(
        "784-1000-1000-10, batch 600: mlp_forward", "mlp_forward", {"batch": 16},
        edits={"512, 512, 512,": "1000, 1000,", "2048": "600"},
    ),
    Row(
        "four of 48, 300,000 points: field_forward", "field_forward", {"n": 512}, {"n": 2**16},
        edits={"64, 64, 64,": "48, 48, 48, 48,", "2**20": "300000"},
    ),
]  # fmt: skip


def sample(row: Row) -> dict[str, Array]:
    """The row's inputs at the size at which it is checked, under their dotted names."""
    graph = row.program("cpu").graph(row.checked)
    zero = np.zeros((), np.int32)
    values = Evaluator(graph.closed_defaults(), "float32")({SEED: zero, RUN: zero})
    return {name: values[name] for name in graph.defaults}


def inputs(row: Row) -> dict[str, Any]:
    """The inputs at the timed size, nested as in the program. The sample repeats, as drawing it is slow."""
    shapes = row.program("cpu").graph(row.timed).signature().inputs
    tree: dict[str, Any] = {}
    for name, array in sample(row).items():
        *path, last = name.split(".")
        level = tree
        for key in path:
            level = level.setdefault(key, {})
        level[last] = np.resize(array, shapes[name].shape)
    return dict(_with_lists(tree))


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(key.isdigit() for key in tree):
        return [_with_lists(tree[str(place)]) for place in range(len(tree))]
    return {key: _with_lists(value) for key, value in tree.items()}


def peer_inputs(row: Row) -> dict[str, Any]:
    """What the peers' functions take: the same, but with batch norms folded."""
    values = inputs(row)
    return values | {"net": _folded(values["net"])} if row.work == "resnet18" else values


def _folded(net: dict[str, Any]) -> dict[str, Any]:
    def fold(conv: dict[str, Array], norm: dict[str, Array]) -> list[Array]:
        scale = norm["weight"] / np.sqrt(norm["running_var"] + 1e-5)
        return [conv["weight"] * scale[:, None, None, None], norm["bias"] - norm["running_mean"] * scale]

    def block(p: dict[str, Any]) -> list[list[Array]]:
        shortcut = [fold(*p["downsample"])] if "downsample" in p else []
        return [fold(p["conv1"], p["bn1"]), fold(p["conv2"], p["bn2"]), *shortcut]

    blocks = [block(p) for n in range(1, 5) for p in net[f"layer{n}"]]
    return {"stem": fold(net["conv1"], net["bn1"]), "blocks": blocks, "fc": net["fc"]}


def steps_of(row: Row) -> int:
    """How many steps of its loop one run of the timed program takes; 1 if it has none."""
    declaration = row.program("cpu").declarations.get(bench.STEPS)
    return row.timed.get(bench.STEPS, int(declaration.text.partition("=")[2])) if declaration else 1


LEARNING_RATE = 1e-4
