"""ResNet-18 in tpx and in ncnn (`pip install ncnn`) on one Vulkan device, host array to host array."""

import argparse
import functools
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

from benchmarks import rows
from benchmarks.tpx_rows import relative_error
from tpx.dtypes import Array
from tpx.reference.device import NumpyDevice

ROW = next(row for row in rows.SUITE if row.name == "resnet18")
ROUNDS = 31
FLOAT32_FOLLOWS = bytes(4)


class NcnnModel:
    """The text of a .param file and the bytes of its .bin. Every layer has the name of its first result."""

    def __init__(self, net: dict[str, Any]) -> None:
        self.lines: list[str] = []
        self.weights = bytearray()
        self._blobs = 0
        self.input = self._layer("Input", [])
        x = self._layer("Pooling", [self._conv(self.input, *net["stem"], stride=2)], "0=0 1=3 2=2 3=1 5=1")
        for first, second, *shortcut in net["blocks"]:
            x = self._layer("Split", [x], results=2)
            y = self._conv(self._conv(x, *first, stride=1 + len(shortcut)), *second, relu=False)
            skipped = self._conv(x + 1, *shortcut[0], stride=2, relu=False) if shortcut else x + 1
            x = self._layer("ReLU", [self._layer("BinaryOp", [y, skipped], "0=0")])
        w, b = net["fc"]["weight"], net["fc"]["bias"]
        self.weights += FLOAT32_FOLLOWS + w.tobytes() + b.tobytes()
        means = self._layer("Pooling", [x], "0=1 4=1")
        self.output = self._layer("InnerProduct", [means], f"0={len(w)} 1=1 2={w.size}")

    def text(self) -> str:
        return "\n".join(["7767517", f"{len(self.lines)} {self._blobs}", *self.lines, ""])

    def _layer(self, kind: str, sources: list[int], settings: str = "", results: int = 1) -> int:
        first, self._blobs = self._blobs, self._blobs + results
        blobs = " ".join(map(str, [*sources, *range(first, self._blobs)]))
        self.lines.append(f"{kind} {first} {len(sources)} {results} {blobs} {settings}")
        return first

    def _conv(self, x: int, w: Array, b: Array, stride: int = 1, relu: bool = True) -> int:
        self.weights += FLOAT32_FOLLOWS + w.tobytes() + b.tobytes()
        settings = f"0={len(w)} 1={w.shape[-1]} 3={stride} 4={w.shape[-1] // 2} 5=1 6={w.size} 9={int(relu)}"
        return self._layer("Convolution", [x], settings)


def through_ncnn(device: str, precision: str) -> Callable[[Array], Array]:
    names = [ncnn.get_gpu_info(index).device_name() for index in range(ncnn.get_gpu_count())]
    if device not in names:
        sys.exit(f"ncnn does not offer {device}; it has: {', '.join(names) or 'no Vulkan device'}")
    model, net = NcnnModel(rows.peer_inputs(ROW)["net"]), ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = precision == "f16"
    net.set_vulkan_device(names.index(device))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.param").write_text(model.text())
        Path(folder, "net.bin").write_bytes(model.weights)
        if net.load_param(f"{folder}/net.param") or net.load_model(f"{folder}/net.bin"):
            sys.exit("ncnn did not load the network")

    def classify(x: Array) -> Array:
        with net.create_extractor() as extractor:
            extractor.input(str(model.input), ncnn.Mat(x[0]))
            return np.array(extractor.extract(str(model.output))[1])

    return classify


def through_tpx(device: str, precision: str) -> Callable[[Array], Array]:
    run = ROW.program(device, precision).compile(rows.sample(ROW))

    def classify(x: Array) -> Array:
        run.set_input("x", x)
        run.process()
        return run.get_output("logits")

    return classify


def report(sides: dict[str, Callable[[Array], Array]], x: Array, exact: dict[str, Array]) -> None:
    """The sides take turns, since the speed of shared cores changes from second to second."""
    errors = {name: relative_error({"logits": classify(x)}, exact) for name, classify in sides.items()}
    rounds = [
        [timeit.timeit(functools.partial(side, x), number=1) for side in sides.values()]
        for _ in range(ROUNDS)
    ]
    for (name, error), times in zip(errors.items(), zip(*rounds, strict=True), strict=True):
        print(f"{name:9} {statistics.median(times) * 1e6:12,.0f} µs   error {error:.0e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan", help="as in tpx run")
    parser.add_argument("--precisions", nargs="+", choices=["f32", "f16"], default=["f32", "f16"])
    options = parser.parse_args()
    device, sample = ROW.program(options.device).device.name, rows.sample(ROW)
    exact = ROW.program(NumpyDevice("float64"))(sample)
    print(device)
    for precision in options.precisions:
        sides = {"tpx": through_tpx, "ncnn": through_ncnn}
        report(
            {f"{name} {precision}": side(device, precision) for name, side in sides.items()},
            sample["x"],
            exact,
        )


if __name__ == "__main__":
    main()
