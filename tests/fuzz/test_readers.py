"""Any bytes give a result or a tpx error. Valid files are mutated: random bytes get past no parser."""

import contextlib
import io
import os
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tpx
from tests.fuzz.programs import data_for, program

EXAMPLES = int(os.environ.get("TPX_FUZZ_EXAMPLES", 150))
SETTINGS = settings(
    max_examples=EXAMPLES, derandomize="TPX_FUZZ_EXAMPLES" not in os.environ, deadline=None, database=None
)
SHIPPED = sorted((Path(__file__).parents[2] / "programs").rglob("*.tp"))
TOKEN = re.compile(r"\d+\.?\d*|\w+|\n *|.")
STRANGERS = [
    "0", "1", "-1", "0.5", "2**31", "-2**31", "10**400", "1e999", "nan", "True", "None", "...", "''", "'a'",
    "f'{1:>9}'", "b'a'", "1j", "()", "[]", "{}", "{1: 2}", "[[]]", "(1,)", "lambda: ", "repeat", "range",
    "f32", "weights", " if ", " in ", "not ", "**", *"*:=,-~@.",
]  # fmt: skip


def mutated(text, chooser):
    """Mostly one word for another, which keeps the syntax and so reaches the evaluator."""
    tokens = TOKEN.findall(text)
    words = [i for i, token in enumerate(tokens) if token[0].isalnum()]
    for _ in range(chooser.randint(1, 2)):
        at = chooser.choice(words) if chooser.random() < 0.85 else chooser.randrange(len(tokens))
        tokens[at] = chooser.choice([tokens[chooser.choice(words)], chooser.choice(STRANGERS)])
    lines = "".join(tokens).split("\n")
    if chooser.random() < 0.3:
        lines.insert(chooser.randrange(len(lines)), chooser.choice(lines))
    return "\n".join(lines)


@SETTINGS
@given(st.randoms(use_true_random=True))
def test_mutated_programs(chooser):
    text = chooser.choice(SHIPPED).read_text() if chooser.random() < 0.3 else program(chooser.random())
    text = re.sub(r'(?s)""".*?"""|  # [^\n]*', "", text)
    data, text = data_for(text), mutated(text, chooser)
    try:
        tpx.loads(text, device="cpu").graph(data)
    except tpx.ProgramError as error:
        assert error.span, f"{error}\n{text}"
    except tpx.Error:
        pass


def damaged(data, chooser):
    data = bytearray(data)
    for _ in range(chooser.randint(1, 3)):
        at = chooser.randrange(min(len(data), chooser.choice([40, 130, 10**6])) + 1)
        new = chooser.choice(
            [chooser.randbytes(1), bytes([chooser.choice(b'09-.,;e\t\r\n"#( \0\xff')]), b"99999999999", b""]
        )
        data[at : at + chooser.choice([len(new), len(new), 0, 1, 10**6])] = new
    return bytes(data)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    from PIL import Image

    folder, array = tmp_path_factory.mktemp("samples"), np.arange(24, dtype=np.uint8).reshape(6, 4)
    np.save(folder / "x.npy", array)
    np.savez_compressed(folder / "x.npz", x=array)
    Image.fromarray(array).save(folder / "x.jpg")
    Image.fromarray(array).save(folder / "x.png")
    (folder / "x.csv").write_bytes(b'\xef\xbb\xbfTitle\r\n"a","b"\r\n1.5,"2"\r\n\r\n-3e2,nan # note\r\n')
    (folder / "x.tsv").write_text("a;b\n1,5;2\n1.000,25;4\n", encoding="utf-16")
    (folder / "x.txt").write_text("# y f32[2,1,2]\n1 2\n3 4\n")
    assert command("output(x=ones((2, 3)))", "-o", folder / "x.safetensors") == (0, "")
    return folder


def command(text, *arguments):
    from tpx.cli import app

    with contextlib.redirect_stderr(io.StringIO()) as errors:
        return app.main(["run", "-q", "--device", "cpu", "-e", text, *map(str, arguments)]), errors.getvalue()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "npy", "npz", "safetensors", "png", "jpg"])
@settings(SETTINGS, max_examples=EXAMPLES // 6)
@given(st.randoms(use_true_random=True))
def test_damaged_files(samples, suffix, chooser):
    path = samples / f"damaged.{suffix}"
    path.write_bytes(data := damaged((samples / f"x.{suffix}").read_bytes(), chooser))
    given_as = f"x={path}" + ":x" * (suffix in ("npz", "safetensors"))
    status, errors = command(f"x: {chooser.choice(['f32', 'i32'])}[...]\noutput(sum(x))", given_as)
    assert status in (0, 1) and "internal error" not in errors, (data, errors)


@SETTINGS
@given(st.randoms(use_true_random=True))
def test_damaged_program_files(samples, chooser):
    """Bytes that no mutation of words makes: NUL, broken UTF-8, stray quotes and a file cut short."""
    path, data = samples / "damaged.tp", chooser.choice(SHIPPED).read_bytes()
    at = chooser.choice([0, chooser.randrange(len(data))])
    path.write_bytes(data[:at] + damaged(data[at:], chooser))
    try:
        tpx.load(path, device="cpu").graph({})
    except tpx.Error as error:
        assert path.name in str(error) or isinstance(error, tpx.DataError), path.read_bytes()
