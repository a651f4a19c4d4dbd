"""A short campaign of mutated files for each reader."""

import subprocess
import sys
from pathlib import Path

import pytest

COUNTS = {"ir": 120, "pipeline,pickle,safetensors,arrays,data,onnx": 60, "cache,checkpoint": 15}
COUNTS["static-model,jit-model"] = 25


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize(("readers", "count"), COUNTS.items())
def test_each_mutant_gives_a_result_or_a_clear_error(readers, count):
    command = [sys.executable, Path(__file__).with_name("campaign.py"), readers, "0", str(count)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("'ran'") == len(readers.split(","))
