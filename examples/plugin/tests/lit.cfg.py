# ruff: noqa: F821 (lit provides `config` and `lit_config`)
import os
import tomllib
from pathlib import Path

package = Path(__file__).parents[1]
lit_config.load_config(config, str(package.parents[1] / "tests" / "lit" / "lit.cfg.py"))
config.name = "irgrad-softplus"
config.test_source_root = str(package / "tests")

# The entry point is declared for these tests alone, so the package need not be installed.
project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
entries = project["entry-points"]["irgrad.plugins"]
metadata = Path(config.test_exec_root, "irgrad_softplus-0.dist-info")
metadata.mkdir()
lines = ["[irgrad.plugins]", *(f"{name} = {value}" for name, value in entries.items())]
(metadata / "entry_points.txt").write_text("\n".join(lines))
paths = [str(package), config.test_exec_root, os.environ.get("PYTHONPATH")]
config.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
config.environment["IRGRAD_PLUGINS"] = ",".join(entries)
