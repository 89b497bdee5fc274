"""The Python API: load a program, then call it or compile it into a `Run`."""

import functools
import numbers
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from tpx.devices import open_device, require_vulkan
from tpx.dtypes import Array, describe
from tpx.errors import ProgramError, UsageError
from tpx.executor import PRECISIONS, TUNING_EFFORT, Device, Job, TensorType, milliseconds_since
from tpx.lang.module import Declaration, Module, parse, read
from tpx.run import Run, visible
from tpx.values import Parameter, Tensor, name_hint, sort_values

if TYPE_CHECKING:
    from tpx.ir.graph import Graph
    from tpx.tuning.search import Finding

__all__ = ["Program", "Run", "load", "loads"]

KEPT_COMPILATIONS = 8
SEED_MODULUS = 2**32 - 5  # devices take 32 bits; a prime lets a longer seed's high bits count


def load(
    path: str | os.PathLike[str],
    device: str | int | Device = "auto",
    fuse: bool = True,
    precision: str = "f32",
    seed: int = 0,
) -> "Program":
    """The program in a `.tp` or `.onnx` file."""
    return Program(read_program(Path(path)), device, fuse, precision, seed).with_device_checked()


def read_program(path: Path) -> Module:
    if path.suffix.lower() != ".onnx":
        return read(path)
    from tpx.onnx.model import read_model

    return read_model(path)


def loads(
    text: str,
    device: str | int | Device = "auto",
    fuse: bool = True,
    precision: str = "f32",
    seed: int = 0,
) -> "Program":
    """The program in a string."""
    return Program(parse(text), device, fuse, precision, seed).with_device_checked()


class _Binding(NamedTuple):
    """A program with its values. `weights` are those that no call changes, such as a model's."""

    parameters: dict[str, Parameter]
    module: Module
    tensors: dict[str, Tensor]
    weights: dict[str, Tensor]


class Program:
    """A function from named values to a dict of arrays. Threads may share it, and it can be pickled."""

    def __init__(
        self,
        module: Module,
        device: str | int | Device = "auto",
        fuse: bool = True,
        precision: str = "f32",
        seed: int = 0,
    ) -> None:
        if precision not in PRECISIONS:
            hint = name_hint(str(precision), PRECISIONS, "precisions")
            raise UsageError(f"there is no precision {precision!r}", hint=hint)
        self.module = module
        self.seed = seed
        self._choice = str(device) if isinstance(device, int) else device
        self._device = None if isinstance(self._choice, str) else self._choice
        self._fuse, self._precision = fuse, precision
        self.built_in: dict[str, Any] = {}  # by `partial`
        self._runs: dict[object, Run] = {}  # least recently used first
        self._lock = threading.Lock()

    @property
    def declarations(self) -> Mapping[str, Declaration]:
        """The inputs, parameters and weights, in the program's order."""
        return self.module.declarations

    @property
    def device_choice(self) -> str:
        """As `--device` would spell it."""
        if not isinstance(self._choice, str):
            return self._choice.name
        return (os.environ.get("TPX_DEVICE") or "auto") if self._choice == "auto" else self._choice

    @property
    def device(self) -> Device:
        if self._device is None:
            self._device = open_device(self.device_choice)
        return self._device

    @property
    def seed(self) -> int:
        return self._seed

    @seed.setter
    def seed(self, seed: int) -> None:
        if not isinstance(seed, numbers.Integral):
            raise UsageError(f"the seed must be a whole number, not {seed!r}")
        self._seed: int = int(seed) % SEED_MODULUS

    def with_device_checked(self) -> "Program":
        """A device that was asked for by name is opened now, so that its absence is reported at once."""
        if self.device_choice != "auto":
            _ = self.device
        return self

    def __call__(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Array]:
        """Run once. The result depends on the values and the seed alone, never on an earlier call."""
        parameters, module, tensors, weights = binding = self._bind(_merged(values, named))
        shapes = frozenset([(name, tensor.given) for name, tensor in tensors.items()])
        key = (module.digest, repr(sorted(parameters.items())), shapes)
        with self._lock:
            run = self._runs.pop(key, None)
            if run is None:
                if len(self._runs) >= KEPT_COMPILATIONS:
                    self._runs.pop(next(iter(self._runs))).close()
                run, tensors = self._build(binding, {}), tensors | weights
            run.start(tensors, self._seed)
            self._runs[key] = run
            run.process()
            return run.get_outputs()

    def compile(
        self,
        values: Mapping[str, Any] | None = None,
        /,
        *,
        carry: Mapping[str, str] | None = None,
        **named: Any,
    ) -> Run:
        """A `Run` of its own with these inputs set. `carry` maps outputs to the inputs that they become."""
        binding = self._bind(_merged(values, named))
        if not isinstance(carry, Mapping | None):
            hint = "give an input named carry in a dict: compile({'carry': value})"
            raise UsageError("carry takes a dict from outputs to inputs", hint=hint)
        run = self._build(binding, carry or {})
        run.start(binding.tensors | binding.weights, self._seed)
        return run

    def tune(
        self,
        values: Mapping[str, Any] | None = None,
        /,
        *,
        effort: int = TUNING_EFFORT,
        report: Callable[["Finding"], None] = lambda _: None,
        **named: Any,
    ) -> list["Finding"]:
        """Try `effort` tilings of each product, at the shapes of these values, and remember the fastest."""
        if not isinstance(effort, numbers.Integral) or effort < 1:
            raise UsageError(f"effort must be a whole number of at least 1, not {effort!r}")
        device = require_vulkan(self.device, "kernels to tune")
        from tpx.tuning.search import tune

        self.close()  # so that later calls are compiled with the winners
        findings = []
        for finding in tune(device, self.graph(_merged(values, named)), self._precision, effort):
            findings.append(finding)
            report(finding)
        return findings

    def partial(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> "Program":
        """A program with these values built in. They reach the device once, and not in every call."""
        program = Program(self.module, self._choice, self._fuse, self._precision, self._seed)
        program.built_in = {**self.built_in, **_merged(values, named)}
        _ = program._sorted_built_in  # a wrong name or value is reported now
        return program

    def graph(self, values: Mapping[str, Any]) -> "Graph":
        """The instructions that the program comes to for these values, before any optimisation."""
        return self._trace(self._bind(values), {})

    def close(self) -> None:
        """Free what calls have compiled. The program stays usable."""
        with self._lock:
            while self._runs:
                self._runs.popitem()[1].close()

    def __reduce__(self) -> tuple[Any, ...]:
        choice = self._choice
        if not isinstance(choice, str) and choice.backend == "vulkan":
            choice = choice.name
        arguments = self.module, choice, self._fuse, self._precision, self._seed
        return Program, arguments, {"built_in": self.built_in}

    def _bind(self, values: Mapping[str, Any]) -> _Binding:
        parameters, tensors = sort_values(values, self.declarations)
        if not self.built_in:
            return _Binding(parameters, *self.module.settled(tensors))
        settings, constants = self._sorted_built_in
        if again := [name for name in (*parameters, *tensors) if name in settings or name in constants]:
            raise UsageError(f"'{min(again)}' is built into this program, and cannot be given again")
        module, tensors, weights = self.module.settled(tensors | constants)
        weights = weights | {name: tensors.pop(name) for name in constants if name in tensors}
        return _Binding(parameters | settings, module, tensors, weights)

    @functools.cached_property
    def _sorted_built_in(self) -> tuple[dict[str, Parameter], dict[str, Tensor]]:
        return sort_values(self.built_in, self.declarations)

    def _build(self, binding: _Binding, carry: Mapping[str, str]) -> Run:
        device = self.device
        began = perf_counter()
        shapes = [(name, tensor.given) for name, tensor in (binding.tensors | binding.weights).items()]
        key = repr((binding.module.digest, sorted(binding.parameters.items()), shapes))
        trace = functools.partial(self._trace, binding, carry)
        executor = device.build(Job(key, trace, self._fuse, self._precision, dict(carry)))
        return Run(executor, milliseconds_since(began))

    def _trace(self, binding: _Binding, carry: Mapping[str, str]) -> "Graph":
        from tpx.lang.trace import trace  # a warm start needs no front end

        given = {name: tensor.given for name, tensor in (binding.tensors | binding.weights).items()}
        graph = trace(binding.module, binding.parameters, given)
        signature = graph.signature()
        _check_carries(carry, visible(signature.outputs), visible(signature.inputs))
        return graph


def _merged(values: Mapping[str, Any] | None, named: dict[str, Any]) -> Mapping[str, Any]:
    if values is None:
        return named
    if not isinstance(values, Mapping):
        raise UsageError("values are given by name", hint="write program(x=array) or program({'x': array})")
    return {**values, **named}


def _check_carries(
    carry: Mapping[str, str], outputs: Mapping[str, TensorType], inputs: Mapping[str, TensorType]
) -> None:
    for source, target in carry.items():
        for name, known, what in ((source, outputs, "output"), (target, inputs, "input")):
            if name not in known:
                hint = name_hint(str(name), known, f"{what}s")
                raise ProgramError(f"cannot carry {source}={target}: no {what} is named '{name}'", hint=hint)
        if outputs[source] != inputs[target]:
            raise ProgramError(
                f"cannot carry output '{source}', {describe(*outputs[source])}, "
                f"into input '{target}', {describe(*inputs[target])}",
                hint="a carry keeps its type and shape",
            )
        if list(carry.values()).count(target) > 1:
            raise ProgramError(f"two outputs are carried into input '{target}'")
