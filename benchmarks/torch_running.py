"""The ways of running PyTorch. A peer's name lists its choices: `torch-compiled-nhwc-tf32`."""

from collections.abc import Callable
from typing import Any

import torch

from benchmarks.harness import Built

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CALLS_IN_A_GRAPH = 10  # so that launching the graph costs a short step nothing
LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}

torch.backends.cudnn.benchmark = True


def allow_tf32(peer: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = "tf32" in peer


def placed(tensor: torch.Tensor, peer: str) -> torch.Tensor:
    """On the device, and with channels last if the peer asks for it. That change is not timed."""
    tensor = tensor.to(DEVICE)
    if "nhwc" in peer and tensor.ndim in LAYOUTS:
        return tensor.contiguous(memory_format=LAYOUTS[tensor.ndim])
    return tensor


def compiled(function: Callable[..., Any], peer: str) -> Callable[..., Any]:
    if "compiled" not in peer and "autotuned" not in peer:
        return function
    torch._dynamo.config.recompile_limit = 256  # one worker compiles the same function for many peers
    mode = "max-autotune-no-cudagraphs" if "autotuned" in peer else None
    return torch.compile(function, mode=mode, dynamic=False, fullgraph=True)


def timed(call: Callable[[], object], peer: str, steps: int = 1, in_graph: int = CALLS_IN_A_GRAPH) -> Built:
    """Every peer but the eager one replays its calls from a CUDA graph."""
    allow_tf32(peer)
    facts = {"device": torch.cuda.get_device_name() if DEVICE == "cuda" else DEVICE}
    facts["version"] = str(torch.__version__)
    replay = call
    if DEVICE == "cuda" and "eager" not in peer:
        replay, steps = _captured(call, in_graph).replay, steps * in_graph

    def queue(times: int, _owner_of_the_tensors: object = call) -> None:
        allow_tf32(peer)
        for _ in range(times):
            replay()
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    queue(1)
    if DEVICE == "cuda":
        torch.cuda.empty_cache()  # dozens of workers share the card
    return Built(queue, steps, facts)


def _captured(call: Callable[[], object], times: int) -> torch.cuda.CUDAGraph:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # compiling, tuning and allocating cannot be captured
            call()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(times):
            call()
    return graph
