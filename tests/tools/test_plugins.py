"""Plugins as a user meets them: a copy of the example package, and a new process for each step."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin" / "irgrad_softplus"
STEP = """
import sys
import irgrad as paddle
assert "irgrad_softplus" not in sys.modules
paddle.enable_static()
y = paddle.static.data("x", []).exp().log1p()
print(*paddle.static.Executor().run(feed={"x": 1000}, fetch_list=[y]))
"""


@pytest.fixture
def package(tmp_path):
    (metadata := tmp_path / "irgrad_softplus-0.dist-info").mkdir()
    (metadata / "entry_points.txt").write_text(
        "[irgrad.plugins]\nsoftplus = irgrad_softplus:plugin"
    )
    return shutil.copytree(EXAMPLE, tmp_path / EXAMPLE.name)


def run(folder, *arguments, **variables):
    """The last line that Python prints in `folder`."""
    environment = {key: value for key, value in os.environ.items() if key != "IRGRAD_PLUGINS"}
    done = subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    return (done.stdout + done.stderr).splitlines()[-1]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_executor_runs_the_pass_and_the_cache_follows_the_source(package):
    assert run(package.parent, "-c", STEP, IRGRAD_PLUGINS="") == "inf"
    assert run(package.parent, "-c", STEP) == "1000.0"
    edit(package / "ops.py", "x.maximum(0)", "x.minimum(7)")
    assert run(package.parent, "-c", STEP) == "7.0"


def test_the_manual_shows_the_example_as_it_is():
    page = (EXAMPLE.parents[2] / "docs" / "plugins.md").read_text("utf-8")
    source = "".join(
        path.read_text() for path in (*EXAMPLE.glob("*.py"), EXAMPLE.parent / "pyproject.toml")
    )
    blocks = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    assert blocks
    assert all(block in source for block in blocks)


def test_the_op_serves_in_programs(package):
    script = """
import irgrad as paddle
from irgrad_softplus import softplus
print(paddle.autograd.gradcheck(paddle.vmap(softplus), [[-1.0, 0.0, 2.0]], order=3))
"""
    assert run(package.parent, "-c", script) == "True"


def test_the_cache_follows_an_op_that_a_script_defines(tmp_path):
    (script := tmp_path / "script.py").write_text("""
from irgrad import ir
from irgrad.dialects.families import UnaryOp
class ScaleOp(UnaryOp):
    name = "mine.scale"
    scalar = evaluate = staticmethod(lambda x: x * 2)
module = ir.Module()
with module.function() as f:
    f.returns(f.op("mine.scale", f.argument([])))
print(*module.compile()(1))
""")
    assert run(tmp_path, script) == "2.0"
    edit(script, "x * 2", "x * 3")
    assert run(tmp_path, script) == "3.0"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("ops.py", "import numpy", "import absent", "plugin 'softplus': ModuleNotFoundError"),
        ("__init__.py", "plugin = ", "plugin = 1, ", "is not an irgrad.ir.Plugin"),
        ("ops.py", "example.softplus", "core.exp", "irgrad already has an op named core.exp"),
        (
            "passes.py",
            '"stabilize-softplus"',
            '"fuse"',
            "adds a pass 'fuse', but that name is taken",
        ),
        ("__init__.py", '"decompose"', '"lowering"', "before 'lowering', but the steps are inline"),
    ],
)
def test_a_faulty_plugin_is_named(package, file, old, new, message):
    edit(package / file, old, new)
    script = "from irgrad import ir; ir.parse('').apply('lower')"
    assert message in run(package.parent, "-c", script)


def test_without_plugins_nothing_is_searched(tmp_path):
    script = STEP + "print('importlib.metadata' in sys.modules)"
    assert run(tmp_path, "-c", script) == "False"


def test_a_chosen_plugin_must_exist(package):
    assert "names 'other', but the plugins are" in run(
        package.parent, "-c", STEP, IRGRAD_PLUGINS="other"
    )
