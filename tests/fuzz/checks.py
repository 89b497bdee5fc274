"""Runs one program in several ways, and cuts a failing one down."""

import functools
import random
import re
import traceback
from typing import NamedTuple

import numpy as np

import tpx
from tests.compiler.planning import LARGE_GPU
from tests.fuzz.bounds import Bounds, Undecided, distance
from tests.fuzz.programs import data_for, declaration
from tests.guarded import Guarded
from tpx.executor import FAULT, PRECISIONS, RUN, SEED, Job
from tpx.ir.graph import postorder
from tpx.target import Target


class Way(NamedTuple):
    device: str  # cpu, or the name of a fixture
    fuse: bool = True
    changes: tuple = ()  # the options of Guarded
    carries: bool = False  # whether outputs feed inputs over three runs
    precision: str = "f32"
    runs: bool = True  # or is only compiled and verified, which needs no such device


@functools.lru_cache(maxsize=1)
def traced(text):
    """The program's data and its graph, which is None if the program is not valid."""
    data = data_for(text)
    try:
        return data, tpx.loads(text, device="cpu").graph(data)
    except (tpx.ProgramError, tpx.DataError):
        return data, None


def several_bindings(text, target):
    """A target on which the program's largest tensor takes up to three bindings."""
    graph = traced(text)[1]
    nodes = postorder([*graph.inputs.values(), *graph.outputs.values()]) if graph else []
    largest = max((4 * node.size for node in nodes), default=0)
    return {"max_bindings": target.max_bindings, "max_binding_bytes": (largest // 768 + 1) * 256}


def any_gpu(chooser):
    """A device that Vulkan allows, with each optional feature on or off."""
    pick = chooser.choice
    flags = "device_address storage8 storage16 preserves_nan fuses_fma half_arithmetic half_subnormals"
    subgroup = pick([0, 8, 16, 32, 64, 128])
    matrix = (
        pick([None, (16, 16, 16), (8, 8, 16), (8, 16, 16), (16, 8, 8), (32, 32, 16)]) if subgroup else None
    )
    return Target(
        **{flag: chooser.random() < 0.5 for flag in flags.split()},
        cores=pick([1, 8, 60]),
        max_threads=pick([128, 256, 448, 1024]),
        shared_bytes=pick([16384, 32768, 65536]),
        max_bindings=pick([4, 8, 32]),
        alignment=pick([4, 64, 256]),
        subgroup=subgroup,
        matrix=matrix,
        splits_exactly=bool(matrix) and chooser.random() < 0.8,
        image_side=pick([0, 4096]),
        image_layers=256,
    )


def tuning_seed(chooser):
    """Half of the time 0, which leaves the tilings to the cost model."""
    return chooser.choice([0, chooser.randrange(1000)])


def ways_for(text, devices):
    """With few cores or small bindings, small tensors take the paths of large ones."""
    chooser = random.Random(text)
    gpu = LARGE_GPU._replace(cores=chooser.choice([1, 4, 132]))._asdict()
    gpu["tuning_seed"] = tuning_seed(chooser)
    precision = chooser.choice(["f32", *PRECISIONS])
    ways = [Way("cpu"), Way("vulkan", changes=tuple(gpu.items()), precision=precision, runs=False)]
    for name, fuse in zip(chooser.sample(list(devices), 3), (True, False, True), strict=True):
        changes = {"cores": chooser.choice([1, 1, 3, 132])} if chooser.random() < 0.6 else {}
        if devices[name].target.device_address and chooser.random() < 0.2:
            changes["max_binding_bytes"] = 256
        elif not devices[name].target.device_address and chooser.random() < 0.3:
            changes |= several_bindings(text, devices["vulkan"].target)
        changes["tuning_seed"] = tuning_seed(chooser)
        ways.append(Way(name, fuse, tuple(changes.items()), chooser.random() < 0.15))
    if chooser.random() < 0.7:  # the last way is now and then dropped, and mostly has 16 bits
        ways[-1] = ways[-1]._replace(precision=chooser.choice([x for x in PRECISIONS if x != "f32"]))
    ways = ways[: chooser.choice([4, 5])]
    if text.count(" @ ") > 1:
        free = chooser.choice(["phase_seconds", "lane_phase_seconds", "lane_phase_seconds"])
        precision = chooser.choice(["f32", precision])
        ways.append(Way("wide", changes=(("cores", 1), ("free", free)), precision=precision))
    other = any_gpu(chooser)._asdict() | {"tuning_seed": tuning_seed(chooser)}
    return [*ways, Way("vulkan", changes=tuple(other.items()), precision=precision, runs=False)]


def carries_of(graph):
    inputs = {(x.shape, x.dtype): name for name, x in graph.inputs.items() if name[0] != "#"}
    outputs = {(x.shape, x.dtype): name for name, x in graph.outputs.items() if name[0] == "y"}
    return {outputs[kind]: name for kind, name in inputs.items() if kind in outputs}


def schedule(graph, carries):
    """Which outputs feed which inputs, and how many runs there are."""
    return (carries_of(graph), 3) if carries else ({}, 1)


@functools.lru_cache(maxsize=4)
def expected(text, carries, precision):
    """The bounds on each output, or the message of the fault that ends the run."""
    data, graph = traced(text)
    carry, times = schedule(graph, carries)
    inputs = data | {SEED: np.int32(0), RUN: np.int32(0)}
    inputs |= Bounds(graph.closed_defaults())(inputs)
    evaluate, fault = Bounds(graph.outputs, precision), 0
    for run in range(times):
        outputs = evaluate(inputs | {RUN: np.int32(run)})
        inputs |= {target: outputs[source] for source, target in carry.items()}
        fault = fault or outputs.get(FAULT, 0)
    if np.imag(fault):
        raise Undecided
    if fault:
        return graph.faults[int(fault.real) - 1].message
    rows = {name: int(outputs[record.rows].real) for name, record in graph.records.items()}
    return {name: x[: rows[name]] if name in rows else x for name, x in outputs.items() if name[0] != "#"}


def outcome(run, times):
    try:
        run.process(times)
    except tpx.ProgramError as error:
        return error.message
    return run.get_outputs()


def compare(actual, wanted):
    """Returns how many outputs were held to a narrow bound, in the main."""
    if isinstance(actual, str) or isinstance(wanted, str):
        assert isinstance(actual, str) and actual == wanted, f"{str(actual)[:200]} for {str(wanted)[:200]}"
        return 1.0
    shares = []
    for name, bounds in wanted.items():
        assert actual[name].shape == bounds.shape, name
        with np.errstate(all="ignore"):
            wrong = distance(actual[name].astype(np.float64), bounds.real) > bounds.imag
            shares += [np.mean(~(bounds.imag > 0.01 * (1 + np.abs(bounds.real))))] if bounds.size else []
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise AssertionError(
                f"{name}{list(at)} is {actual[name][at]!s}, not {bounds.real[at]} ± {bounds.imag[at]:.2g}; "
                f"{wrong.sum()} of {wrong.size} are wrong"
            )
    return np.mean(shares or 1)


def bits(x):
    """Without a NaN's sign, on which two workgroups whose tiles overlap may differ."""
    return np.where(x != x, np.abs(x), x).tobytes()


def check(text, way, devices):
    """The share of the outputs that could be judged, or None if there are none to judge."""
    data, graph = traced(text)
    if graph is None:
        return None
    device = "cpu" if way.device == "cpu" else Guarded(devices[way.device], **dict(way.changes))
    if not way.runs:
        device.plan(Job("", lambda: graph, way.fuse, way.precision))
        return None
    carry, times = schedule(graph, way.carries)
    try:
        wanted = expected(text, way.carries, way.precision)
    except Undecided:
        return None
    with tpx.loads(text, device=device, fuse=way.fuse, precision=way.precision).compile(
        data, carry=carry
    ) as run:
        actual = outcome(run, times)
        judged = compare(actual, wanted)
        if device != "cpu":
            device.assert_untouched({name: x for name, x in data.items() if name not in carry.values()})
        if not carry and RUN not in graph.inputs and not isinstance(actual, str):
            again = outcome(run, 1)
            assert all(bits(again[name]) == bits(x) for name, x in actual.items()), "other bits next time"
    return judged


def failure(text, way, devices):
    try:
        check(text, way, devices)
    except Exception:
        return traceback.format_exc(-3, chain=False)
    return None


def finding(text, devices, plans_only=False):
    """None, or the program cut down, with the way of running it and what goes wrong."""
    for way in ways_for(text, devices):
        way = way._replace(runs=False) if plans_only and way.device != "cpu" else way
        if report := failure(text, way, devices):
            short, short_report = reduced(text, way, devices)
            return f"{way}\n{short}\n{short_report or f'only sometimes: {report}'}"
    return None


def simpler(lines, at):
    """Programs without that line, or with an input in place of what it computes."""
    yield lines[:at] + lines[at + 1 :]
    if found := re.fullmatch(r" *(v\d+) = .*  # (.*)", lines[at]):
        yield [declaration(*found.groups()), *lines[:at], *lines[at + 1 :]]
    if lines[at].startswith("for "):
        end = next((i for i in range(at + 1, len(lines)) if lines[i][0] != " "), len(lines))
        yield lines[:at] + lines[end:]


def reduced(text, way, devices):
    """A shorter program that still fails, and its failure."""
    lines, at = text.splitlines(), len(text.splitlines())
    report = failure(text, way, devices)
    while at := min(at, len(lines)):
        at -= 1
        for candidate in simpler(lines, at):
            if found := failure("\n".join(candidate), way, devices):
                lines, report, at = candidate, found, at + (len(candidate) == len(lines))
                break
    return "\n".join(lines), report
