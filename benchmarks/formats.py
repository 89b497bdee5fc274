"""Large files of each format through `tpx run`, beside a script that makes the obvious library call.

python3 -m benchmarks.formats [--device D] [--scale 1] [FORMAT ...]

Both sides are whole processes, and tpx's caches are warm. To read is to take the file to the device and
print one element; to write is to take a .npy file there and back into the format. The row `tiny` shows
what starting costs each side. The script writes over its old file, while tpx renames a complete one onto
it, for which ext4 first starts writing the data to the disk.
"""

import argparse
import functools
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).parents[1]
TURNS = 3
PYTHON = shlex.quote(sys.executable)


class Format(NamedTuple):
    """`load` and `save` are Python over the file `f` and the array `x`."""

    suffix: str
    data: str
    load: str
    save: str
    imports: str = "pass"
    piped: bool = False


def _table(suffix, delimiter):
    load = f"np.loadtxt(f, np.float32, delimiter={delimiter!r})"
    return Format(suffix, "table", load, f"np.savetxt(f, x, '%.9g', {delimiter!r})")


def _picture(suffix):
    save = "Image.fromarray(x).save(f, quality=95)"
    return Format(suffix, "photo", "np.asarray(Image.open(f))", save, "from PIL import Image")


FORMATS = {
    "tiny": Format(".npy", "tiny", "np.load(f)", "np.save(f, x)"),
    "npy": Format(".npy", "matrix", "np.load(f)", "np.save(f, x)"),
    "npy-f64": Format(".npy", "matrix", "np.load(f).astype(np.float32)", "np.save(f, x.astype(float))"),
    "npz": Format(".npz", "matrix", "np.load(f)['x']", "np.savez(f, x=x)"),
    "safetensors": Format(
        ".safetensors", "matrix", "load_file(f)['x']", "save_file({'x': x}, f)",
        "from safetensors.numpy import *",
    ),
    "bin": Format(".bin", "matrix", "np.fromfile(f, np.float32)", "x.tofile(f)"),
    "csv": _table(".csv", ","),
    "tsv": _table(".tsv", "\t"),
    "txt": _table(".txt", " "),
    "png": _picture(".png"),
    "jpg": _picture(".jpg"),
    # NumPy's own calls ask a pipe for its position.
    "npy-pipe": Format(
        ".npy", "matrix", "np.load(io.BytesIO(f.read()))",
        "np.save(b := io.BytesIO(), x); f.write(b.getbuffer())", "import io", piped=True,
    ),
    "txt-pipe": _table(".txt", " ")._replace(piped=True),
}  # fmt: skip
READ_ONLY = ("npy-f64",)


@functools.cache
def sample(kind, scale):
    generator = np.random.default_rng(0)
    if kind == "photo":
        rows, columns = np.ogrid[: int(3000 * scale), :4000]
        waves = np.sin(rows / 90) * np.cos(columns / 70) * 100 + 120
        return (waves[..., None] + generator.integers(0, 8, (*waves.shape, 3))).astype(np.uint8)
    rows, columns = {"tiny": (2 / scale, 2), "matrix": (16384, 4096), "table": (40000, 100)}[kind]
    return generator.standard_normal((int(rows * scale), columns), np.float32)


def seconds(line):
    began = perf_counter()
    subprocess.run(["bash", "-o", "pipefail", "-c", line], cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    return perf_counter() - began


def command_lines(form, x, folder, device):
    """For reading and for writing: tpx's command line and the script's."""
    source, file, written = f"{folder}/source.npy", f"{folder}/x{form.suffix}", f"{folder}/y{form.suffix}"
    declared = f"x: {'u8' if x.dtype == np.uint8 else 'f32'}{list(x.shape)}"

    def tpx(output, words):
        return f"{PYTHON} -m tpx run -q --device {device} -e '{declared}; output(x={output})' {words}"

    def script(f, code):
        return f"{PYTHON} -c " + shlex.quote(f"import sys, numpy as np; {form.imports}; f = {f}; {code}")

    first, load = f"x{[0] * x.ndim}", f"print({form.load}.flat[0])"
    save = f"x = np.load({source!r}); {form.save}"
    np.save(source, x)
    seconds(script(f"open({file!r}, 'wb')" if form.piped else repr(file), save))
    if not form.piped:
        return {
            "read": (tpx(first, f"x={file}"), script(repr(file), load)),
            "write": (tpx("x", f"x={source} -o {written}"), script(repr(written), save)),
        }
    words = f"x={source}" + " -o -" * (form.suffix == ".npy")
    return {
        "read": [f"cat {file} | {line}" for line in (tpx(first, "x=-"), script("sys.stdin.buffer", load))],
        "write": [f"{line} | cat" for line in (tpx("x", words), script("sys.stdout.buffer", save))],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=", ".join(FORMATS))
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--scale", type=float, default=1, help="of the files' sizes")
    arguments = parser.parse_args()
    print(f"{'seconds':<18}{'MB':>6}{'tpx':>7}{'script':>8}")
    for name in arguments.formats or FORMATS:
        form = FORMATS[name]
        with tempfile.TemporaryDirectory() as folder:
            ways = command_lines(form, sample(form.data, arguments.scale), folder, arguments.device)
            megabytes = Path(folder, f"x{form.suffix}").stat().st_size / 1e6
            for way in ["read"] if name in READ_ONLY else ways:
                turns = [list(map(seconds, ways[way])) for _ in range(TURNS)]
                ours, theirs = map(min, zip(*turns, strict=True))
                print(f"{f'{way} {name}':<18}{megabytes:6.0f}{ours:7.2f}{theirs:8.2f}", flush=True)


if __name__ == "__main__":
    main()
