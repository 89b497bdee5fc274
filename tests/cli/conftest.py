import io
import json
import os
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tpx.cli import app

ROOT = Path(__file__).parents[2]


class Outcome(NamedTuple):
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        assert self.status == 0, self.err
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TPX_DEVICE", "cpu")


@pytest.fixture
def cli(capsysbinary, monkeypatch):
    """`cli("run ...", stdin=...)` runs a command line in this process."""

    def call(line, stdin=b""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
        status = app.main(shlex.split(line))
        out, err = capsysbinary.readouterr()
        return Outcome(status, out, err.decode())

    return call


@pytest.fixture
def on_path(tmp_path_factory, monkeypatch):
    """Puts this checkout's `tpx` on the PATH of the processes that a test starts."""
    command = tmp_path_factory.mktemp("bin") / "tpx"
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m tpx "$@"\n')
    command.chmod(0o755)
    monkeypatch.setenv("PATH", f"{command.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
