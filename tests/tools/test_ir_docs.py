"""The examples in the pages on the IR, the tools and the module API."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from irgrad import ir
from irgrad.dialects.op import OPS

DOCS = Path(__file__).parents[2] / "docs"

USE_SINH = """
from irgrad import ir
module = ir.Module()
with module.function() as f:
    f.returns(f.op("core.sinh", f.argument([])))
results = module.apply("autodiff").compile("main_grad")(2, 1)
np.testing.assert_allclose(results, [np.sinh(2), np.cosh(2)], 1e-6)
"""


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


def run_commands(script, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=environment, text=True)


@pytest.mark.parametrize(
    ("page", "ending"),
    [("module-api.md", ""), ("ir.md", USE_SINH), ("gradients.md", "")],
    ids=["api", "op", "gradients"],
)
def test_python_examples(page, ending):
    # In a process of its own, because one example registers an op.
    script = "\n".join([*blocks(page, "python"), ending])
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_ir_examples():
    modules = [ir.parse(text) for text in blocks("ir.md", "mlir")]
    for pipeline in re.findall(r"irgrad-opt f.mlir -p '(.*)'", (DOCS / "ir.md").read_text("utf-8")):
        assert str(modules[0].apply(pipeline)) != str(modules[0])


@pytest.mark.parametrize("session", blocks("tools.md", "console"), ids=lambda text: text.split()[1])
def test_tool_examples(session, tmp_path):
    (tmp_path / "f.mlir").write_text(*blocks("tools.md", "mlir"))
    command, _, output = session.removeprefix("$ ").partition("\n")
    assert run_commands(command, tmp_path) == output


def test_the_table_lists_every_op():
    listed = set(
        re.findall(r"`((?:core|nn|dist|builtin)\.\w+)`", (DOCS / "ir.md").read_text("utf-8"))
    )
    assert listed == {name for name in OPS if not name.startswith("kernel.")}
