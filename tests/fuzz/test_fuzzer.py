"""A fixed campaign, and what the fuzzer must be able to do."""

import os
import signal
from collections import Counter

import pytest

from irgrad.dialects.op import OPS

from . import checks
from .campaign import faults_in
from .planted import BUGS
from .programs import write_program

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

MADE_BY_PASSES = {"dist.begin", "dist.finish", *(x for x in OPS if x.startswith("kernel."))}
SEEDS = range(464)


def test_the_campaign():
    counts = Counter()
    assert dict(faults_in(SEEDS, counts)) == {}
    assert counts["programs"] == len(SEEDS)
    wanted = [*checks.TARGETS, *checks.GPUS, "other open sizes", "7 threads", "each pass"]
    wanted += ["eager, compiled", "finite differences", "vectorize against a loop", "bad index"]
    assert all(counts[f"checks: {name}"] for name in wanted), counts


def test_every_op_is_written():
    missing = {name for name, op in OPS.items() if op.__module__.startswith("irgrad.")}
    missing -= MADE_BY_PASSES
    for seed in range(2000):
        if not missing:
            break
        missing -= {op.name for op in write_program(seed).calls[0].module.walk()}
    assert not missing, "add a step to steps.py"


def test_a_crash_costs_only_its_own_seed(monkeypatch):
    def run(trial):
        if trial.seed == 1:
            os.kill(os.getpid(), signal.SIGSEGV)

    monkeypatch.setattr(checks.Trial, "run", run)
    counts = Counter()
    assert list(faults_in(range(3), counts)) == [(1, "the process ends with SIGSEGV")]
    assert counts["programs"] == 3


@pytest.mark.parametrize(
    "name",
    [
        "transpose_maps_by_the_inverse",
        "vector_tails_take_a_lane_too_many",
        "tanh_is_off_by_a_hundred_thousandth",
    ],
)
def test_a_planted_bug_is_found(name, monkeypatch):
    BUGS[name](monkeypatch)
    assert next(faults_in(SEEDS, Counter()), None)
