"""The manual's examples, run as they are written."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RECIPES = re.findall(
    r"^## ([^\n]+)\n.*?```console\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.MULTILINE | re.DOTALL
)


@pytest.mark.parametrize("session", [pytest.param(session, id=title) for title, session in RECIPES])
def test_recipe(on_path, session):
    for tool in ("jq", "ffmpeg"):
        if f"{tool} " in session and not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    Path("programs").symlink_to(ROOT / "programs")
    lines = session.splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith(("$ ", "> ")))
    done = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [line for line in lines if not line.startswith(("$ ", "> "))]


def test_the_readmes_example(cli):
    readme = (ROOT / "README.md").read_text()
    program, command, shown = re.search(
        r"```python\n(.*?)```.*?\$ tpx (.*?)\n(.*?)```", readme, re.DOTALL
    ).groups()
    Path("fit.tp").write_text(program)
    assert cli(command).out == shown


def test_python_examples():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
