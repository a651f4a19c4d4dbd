"""The main example, run as its reader runs it."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from irgrad.dialects.text import parse

EXAMPLE = Path(__file__).parents[2] / "examples" / "digits.py"


@pytest.mark.skipif(not (find_spec("mlxtend") and find_spec("tqdm")), reason="needs [examples]")
def test_digits_example_learns_and_leaves_its_ir(tmp_path):
    run = subprocess.run(
        [sys.executable, EXAMPLE], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert float(re.search(r"unseen images: ([\d.]+)%", run.stdout)[1]) >= 95
    for name, is_training in [("train", True), ("inference", False)]:
        module = parse((tmp_path / "build" / f"digits_{name}.mlir").read_text())
        assert any(op.name == "builtin.set_parameter" for op in module.walk()) == is_training
