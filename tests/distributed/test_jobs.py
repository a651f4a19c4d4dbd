"""Real MPI jobs on this machine."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from irgrad.distributed.spawning import job_command

HERE = Path(__file__).parent
CHECKS = re.findall(r"@check\ndef (\w+)", (HERE / "ranks.py").read_text("utf-8"))


def run(command):
    """The status and the output. A job that hangs is stopped, with its ranks."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as job:
        try:
            output, _ = job.communicate(timeout=240)
        finally:
            job.terminate()
    return job.returncode, output


@pytest.fixture(scope="module")
def checked():
    """One job runs every check, since starting one takes longer than most of them."""
    return run(job_command(2, "-W", "error::UserWarning", str(HERE / "ranks.py")))


@pytest.mark.parametrize("name", CHECKS)
def test_two_ranks(checked, name):
    _, output = checked
    assert all(f"rank {rank} passed {name}\n" in output for rank in (0, 1)), output


def test_the_job_ends_cleanly(checked):
    status, output = checked
    assert (status, len(output.splitlines())) == (0, 2 * len(CHECKS)), output


def test_the_launcher_starts_three_ranks():
    names = ["a_group_leaves_the_others_out", "gradients_accumulate", "messages_and_objects_arrive"]
    launch = [sys.executable, "-m", "irgrad.distributed.launch", "--nproc_per_node=3"]
    status, output = run([*launch, HERE / "ranks.py", *names])
    assert (status, output.count("passed")) == (0, 9), output


FAULTS = {
    "raises_before_joining": "AssertionError: no data.*rank 1 ends the job",
    "exits_before_joining": "Timeout.*in init_parallel_env",
    "is_started_by_another_mpi": "has started 3 ranks, but MPI sees 2",
    "raises": "AssertionError: no data.*rank 1 ends the job",
    "dies": "BAD TERMINATION",
    "has_fewer_batches": r"rank 0 asks for the sum of .* at \S*faults.py:\d+.*rank 1 has finished",
    "never_sends": r"rank 0 receives float32\[2\] from rank 1.*rank 1 has finished",
    "has_another_shape": r"rank 0 asks for the sum of float32\[10\].*float32\[100010\]",
    "uses_other_parameters": "rank 0 .* lack '1.weight': try find_unused_parameters=True",
    "has_a_bad_index": r"rank 1 ends the job.*faults.py:\d+.*index 9",
    "stalls": "rank 0 ends the job: no answer came within 0.2 s.*a barrier",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_the_job_with_a_message(fault):
    status, output = run(job_command(2, str(HERE / "faults.py"), fault))
    assert status != 0 and re.search(FAULTS[fault], output, re.DOTALL), output


def test_spawn():
    assert run([sys.executable, HERE / "spawner.py", "0"]) == (0, "total 21\n" * 2)


def test_spawn_raises_if_its_job_fails():
    status, output = run([sys.executable, HERE / "spawner.py", "3"])
    assert status == 1 and "RuntimeError: the job failed with status 3" in output, output


def test_the_page_runs():
    page = (HERE.parents[1] / "docs" / "distributed.md").read_text("utf-8")
    script = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    assert run(job_command(2, "-c", script)) == (0, "loss 0.0000\n")


def test_the_example_trains():
    status, output = run(job_command(2, str(HERE.parents[1] / "examples" / "data_parallel.py")))
    assert status == 0 and float(re.findall(r"accuracy (\S+)", output)[-1]) > 0.9, output
