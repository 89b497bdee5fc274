"""Fills the skeletons of shaders/, and adds the maths functions that a kernel calls."""

import functools
import re
from typing import Any

import jinja2

from tpx import resources
from tpx.kernels.buffers import TYPE_BYTES, Buffers
from tpx.kernels.group import Shader

_NAME = re.compile(r"\b(?:tpx|TPX)_\w+")
_DEFINITION = re.compile(r"^(?:const )?#?\w+ ((?:tpx|TPX)_\w+)", re.MULTILINE)


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(resources.folder("shaders")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # folding constants in a template takes longer than it saves
    )


@functools.cache
def _maths() -> dict[str, list[str]]:
    """The library's top-level paragraphs, by the names that they define."""
    paragraphs: dict[str, list[str]] = {}
    for path in sorted((resources.folder("shaders") / "maths").glob("*.glsl")):
        for paragraph in re.split(r"\n\n+(?=\S)", path.read_text(encoding="utf-8").strip()):
            for name in dict.fromkeys(_DEFINITION.findall(paragraph)):
                paragraphs.setdefault(name, []).append(paragraph)
    return paragraphs


def _maths_for(code: str) -> str:
    needed: dict[str, None] = {}
    seen = set()

    def visit(text: str) -> None:
        for name in _NAME.findall(re.sub(r"//.*", "", text)):
            for paragraph in _maths().get(name, ()):
                if paragraph not in seen:
                    seen.add(paragraph)
                    visit(paragraph)
                    needed[paragraph] = None

    visit(code)
    return "\n\n".join(needed)


def shader(
    template: str, buffers: Buffers, threads: int, groups: int, label: str, subgroup: int = 0, **values: Any
) -> Shader:
    """`subgroup` is nonzero when the kernel relies on subgroups of that size."""
    body = _templates().get_template(template).render(threads=threads, subgroup=subgroup, **values)
    maths = _maths_for(body)
    text = (
        _templates()
        .get_template("prelude.comp")
        .render(
            target=buffers.target,
            buffers=buffers,
            types={glsl_type: TYPE_BYTES[glsl_type] for _, glsl_type in buffers.types},
            subgroup=subgroup,
            uses_matrices="coopmat" in body,
            uses_halves="float16_t" in maths,
            maths=maths,
            body=body,
        )
    )
    return Shader(text, threads, groups, tuple(buffers.nodes), buffers.by_address, subgroup, label)
