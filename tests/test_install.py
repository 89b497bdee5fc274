import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_tpx_runs_on_vulkan(vulkan, tmp_path, source):
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    call(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    call(tmp_path / "venv/bin/pip", "install", "--quiet", package, cwd=tmp_path)
    tpx = tmp_path / "venv/bin/tpx"

    product = "output(y=ones((3, 40)) @ ones(40))"
    document = json.loads(call(tpx, "run", "-e", product, "--device", "vulkan", "--json", cwd=tmp_path))
    assert document["outputs"]["y"]["data"] == [40, 40, 40]
    assert "matmul256" in call(tpx, "bench", "--only", "matmul256", cwd=tmp_path)
    shutil.rmtree(tmp_path / "venv")  # pytest keeps the folders of its last runs
