"""An `.onnx` file where a program is expected. With the translation in the cache, onnx is not imported."""

import dataclasses
import functools
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tpx import values
from tpx.dtypes import Array, DType
from tpx.errors import DataError, Error
from tpx.lang.module import Module, parse
from tpx.onnx import storage
from tpx.onnx.storage import Files, Translation


def _variant(fixed: Mapping[str, Array]) -> object:
    return [(name, array.shape, array.tolist()) for name, array in fixed.items()]


def translated(files: Files, fixed: Mapping[str, Array]) -> Translation:
    """With the inputs in `fixed` as constants."""
    variant = _variant(fixed)
    if (translation := storage.recall(files, variant)) is None:
        if importlib.util.find_spec("onnx") is None:
            raise Error(f"reading {files.path} needs the onnx package", hint="pip install 'tpx[onnx]'")
        from tpx.onnx.translate import translate

        translation = translate(files, fixed)
        storage.remember(files, variant, translation)
    return translation


def module_of(translation: Translation, path: Path, fixed: Mapping[str, Array]) -> Module:
    """The program, with the model's own names for its inputs and outputs."""
    module = parse(translation.text, path)
    # Names that start with "#" are tpx's own, and those of outputs are printed.
    inputs = {key: name for key, name in translation.inputs.items() if not name.startswith("#")}
    outputs = {
        key: name for key, name in translation.outputs.items() if name.isprintable() and name[0] != "#"
    }
    declarations = {
        inputs.get(key, key): d._replace(name=inputs.get(key, key)) for key, d in module.declarations.items()
    }
    digest = f"{module.digest}{inputs!a}{outputs!a}{_variant(fixed)!a}"
    return Module(module.source, module.docstring, digest, declarations, {}, inputs, outputs)


@dataclasses.dataclass(frozen=True, eq=False)
class Model(Module):
    """Declares the model's inputs alone. Its weights come with it."""

    _: dataclasses.KW_ONLY
    path: Path
    translation: Translation
    files: Files | None  # kept while some inputs' values call for another translation
    program: Module

    def translated_for(self, tensors: Mapping[str, values.Tensor]) -> tuple[Translation, dict[str, Array]]:
        """The translation, and the inputs that it has taken as constants."""
        translation, fixed = self.translation, dict[str, Array]()
        while translation.needs and self.files:
            fixed |= {name: self._setting(name, tensors) for name in translation.needs}
            translation = translated(self.files, fixed)
        return translation, fixed

    def settled(self, tensors: Mapping[str, Any]) -> tuple[Module, dict[str, Any], dict[str, Any]]:
        translation, fixed = self.translated_for(tensors)
        weights = _as_tensors(translation) if fixed else self._weights
        given = {name: tensor for name, tensor in tensors.items() if name not in fixed}
        return module_of(translation, self.path, fixed) if fixed else self.program, given, weights

    @functools.cached_property
    def _weights(self) -> dict[str, values.Tensor]:
        return _as_tensors(self.translation)

    def _setting(self, name: str, tensors: Mapping[str, values.Tensor]) -> Array:
        if name not in tensors:
            hint = f"its value decides a shape; give it with {name}=VALUE"
            raise DataError(f"the input {name} is missing", hint=hint)
        array, dtype = tensors[name].array, DType[self.declarations[name].type]
        # An int64 such as "to the end" is meant as it is.
        return (
            array if dtype == DType.i32 and array.dtype.kind == "i" else values.converted(name, array, dtype)
        )


def _as_tensors(translation: Translation) -> dict[str, values.Tensor]:
    return {name: values.as_tensor(name, array) for name, array in translation.weights.items()}


def read_model(path: Path) -> Model:
    files = Files(path)
    translation = translated(files, {})
    program = module_of(translation, path, {})
    fields = {field.name: getattr(program, field.name) for field in dataclasses.fields(Module)}
    fields["declarations"] = {name: d for name, d in program.declarations.items() if d.kind == "tensor"}
    fields["digest"] += ascii(files.stamps)  # the weights too
    return Model(
        **fields,
        path=path,
        translation=translation,
        files=files if translation.needs else None,
        program=program,
    )
