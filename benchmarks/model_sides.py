"""One architecture at one batch size: in PyTorch, or exported to ONNX and run by tpx."""

import functools
import tempfile
import warnings
from pathlib import Path

import torch

import tpx
from benchmarks import torch_running, tpx_rows
from benchmarks.architectures import ARCHITECTURES
from benchmarks.harness import Built
from benchmarks.models import Subject


def _through_tpx(model: torch.nn.Module, inputs: dict[str, torch.Tensor], precision: str) -> Built:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path, first = Path(folder, "model.onnx"), tuple(x[:1] for x in inputs.values())
        batched = {name: {0: "batch"} for name in inputs}
        torch.onnx.export(
            model, first, path, input_names=list(inputs), dynamic_axes=batched, opset_version=20, dynamo=False
        )
        program = tpx.load(path, precision=precision)
    run = program.compile({name: x.numpy() for name, x in inputs.items()})
    run.process()
    (got,) = run.get_outputs().values()
    ends = sorted({0, len(got) - 1})  # float64 on a CPU is too slow for a whole batch
    exact = model.double()(*(x[ends].double() if x.is_floating_point() else x[ends] for x in inputs.values()))
    error = tpx_rows.relative_error({"y": got[ends]}, {"y": exact.numpy()})
    return tpx_rows.timed(run, error, tpx_rows.TOLERANCES[precision], program.device.name)


def _through_torch(model: torch.nn.Module, inputs: dict[str, torch.Tensor], peer: str) -> Built:
    for weight in model.parameters():
        weight.data = torch_running.placed(weight.data, peer)
    placed = {name: torch_running.placed(x, peer) for name, x in inputs.items()}
    return torch_running.timed(
        functools.partial(torch_running.compiled(model, peer), **placed), peer, in_graph=1
    )


def build(subject: Subject, peer: str) -> Built:
    torch.manual_seed(0)
    model = ARCHITECTURES[subject.architecture](subject.small).eval().requires_grad_(False)
    inputs = model.example(subject.batch)
    if peer in tpx_rows.PRECISIONS:
        return _through_tpx(model, inputs, tpx_rows.PRECISIONS[peer])
    return _through_torch(model, inputs, peer)
