"""The examples in the pages on the IR, the tools and the module API."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from irgrad import ir

DOCS = Path(__file__).parents[2] / "docs"
README = "../README.md"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


def run_commands(script, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=environment, text=True)


@pytest.mark.parametrize("page", ["module-api.md", "gradients.md"])
def test_python_examples(page):
    script = "\n".join(blocks(page, "python"))
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_ir_examples():
    modules = [ir.parse(text) for text in blocks("ir.md", "mlir")]
    for pipeline in re.findall(r"irgrad-opt f.mlir -p '(.*)'", (DOCS / "ir.md").read_text("utf-8")):
        assert str(modules[0].apply(pipeline)) != str(modules[0])


def test_the_readmes_python(tmp_path):
    (tmp_path / "loss.mlir").write_text(*blocks(README, "mlir"))
    script = "\n".join(blocks(README, "python"))
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines() == re.findall(r"(?m)^print.*# (.*)", script)


SESSIONS = [*blocks("tools.md", "console"), blocks(README, "console")[1]]


@pytest.mark.parametrize("session", SESSIONS, ids=lambda text: text.split()[1])
def test_tool_examples(session, tmp_path):
    (tmp_path / "f.mlir").write_text(*blocks("tools.md", "mlir"))
    (tmp_path / "loss.mlir").write_text(*blocks(README, "mlir"))
    command, _, output = session.removeprefix("$ ").partition("\n")
    assert run_commands(command, tmp_path) == output
