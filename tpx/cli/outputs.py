"""Where each output goes: into the files that `-o` names, or else onto standard output."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tpx.dtypes import Array
from tpx.errors import UsageError
from tpx.formats import atomic, files
from tpx.values import no_such_output

STANDARD_OUTPUT = (files.STANDARD_STREAM, "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


class Request(NamedTuple):
    """One `-o`. With no name it takes all outputs."""

    name: str | None
    path: str
    suffix: str


class Destination(NamedTuple):
    suffix: str
    outputs: dict[str, str]  # the name in the file -> the program's output


def parse_requests(words: Sequence[str], raw: bool, streaming: bool) -> list[Request]:
    """Refuses now, and not after a long run, what could not be written."""
    requests = []
    for word in words:
        name, equals, path = word.partition("=")
        if not equals or os.path.isabs(name) or os.path.isdir(os.path.dirname(name)):
            name, path = "", word
        path = os.path.expanduser(path)
        requests.append(Request(name or None, path, _format(path, raw, streaming)))
    return requests


def _format(path: str, raw: bool, streaming: bool) -> str:
    suffix = files.suffix_of(path)
    if path in STANDARD_OUTPUT and sys.stdout.isatty():
        raise UsageError("binary output would garble the terminal", hint="pipe it on, or leave out -o")
    if not suffix and (path == files.STANDARD_STREAM or atomic.is_special(path)):
        return files.RAW if raw else ".npy"
    known = [
        s for s in files.BUNDLES + files.SINGLES if not (streaming and s in files.BUNDLES + files.IMAGES)
    ]
    if suffix not in known:
        what = "a stream of results" if streaming else "outputs"
        raise UsageError(f"cannot write {what} to '{path}'", hint=f"its name must end in {', '.join(known)}")
    files.require_writable(path)
    return suffix


def route(requests: Sequence[Request], outputs: Sequence[str]) -> dict[str, Destination]:
    destinations: dict[str, Destination] = {}
    for name, path, suffix in requests:
        chosen = _select(name, outputs)
        same_file = (known for known in destinations if os.path.realpath(known) == os.path.realpath(path))
        taken = destinations.setdefault(next(same_file, path), Destination(suffix, {})).outputs
        for key, output in chosen.items():
            if taken.setdefault(key, output) != output:
                raise UsageError(f"'{taken[key]}' and '{output}' would both be '{key}' in {path}")
        one_by_one = path == files.STANDARD_STREAM and len(chosen) == 1
        if suffix not in files.BUNDLES and len(taken) != 1 and not one_by_one:
            listed = ", ".join(taken.values())
            raise UsageError(
                f"{path} takes one output, not {len(taken)}{listed and ': '}{listed}",
                hint="choose one with -o NAME=FILE, or write them all to an .npz or .safetensors file",
            )
    return destinations


def _select(name: str | None, outputs: Sequence[str]) -> dict[str, str]:
    if name is None or name in outputs:
        return {output: output for output in outputs if name in (None, output)}
    # The mirror of `-i net=FILE`.
    parts = {output.removeprefix(f"{name}."): output for output in outputs if output.startswith(f"{name}.")}
    if not parts:
        raise no_such_output(name, outputs)
    return parts


def written(destinations: Mapping[str, Destination]) -> dict[str, str]:
    """The file of each output that has one."""
    return {name: path for path, (_, outputs) in destinations.items() for name in outputs.values()}


def printed(destinations: Mapping[str, Destination], outputs: Sequence[str]) -> list[str]:
    """What is not written, unless standard output carries binary data."""
    if any(path in STANDARD_OUTPUT for path in destinations):
        return []
    in_files = written(destinations)
    return [name for name in outputs if name not in in_files]


@contextlib.contextmanager
def opened(
    destinations: Mapping[str, Destination], streaming: bool = False
) -> Iterator[Callable[[Mapping[str, Array]], None]]:
    """A function that writes one set of results. No file is replaced unless all are complete."""
    with contextlib.ExitStack() as stack:
        streams = {path: stack.enter_context(files.writing(path)) for path in destinations}

        def write(results: Mapping[str, Array]) -> None:
            for path, (suffix, outputs) in destinations.items():
                tensors = {key: results[name] for key, name in outputs.items()}
                with files.explaining(f"write {'standard output' if path == '-' else path}"):
                    files.write_tensors(streams[path], suffix, tensors, as_item=streaming)
                    streams[path].flush()

        yield write
