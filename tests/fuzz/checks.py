"""The comparisons that a program goes through. The costlier ones take turns, by seed."""

import itertools
import os
import random
from collections import Counter
from contextlib import contextmanager
from functools import cache, cached_property
from unittest import mock

import pytest
from gpu.simulator import simulated
from guard_pages import guard_buffers

from irgrad.dialects.errors import BadIndexError, IRError, ShapeError
from irgrad.dialects.extents import ceildiv, product
from irgrad.dialects.functions import functions_of
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.specs import FLOAT16, spec_of
from irgrad.engine.artifact import Artifact
from irgrad.engine.compiler import CompiledFunction
from irgrad.engine.pipelines import without_collecting
from irgrad.passes.split_reductions import _Splitter
from irgrad.passes.targets import find_target, runs_here
from irgrad_runtime.pool import Pool, get_pool
from irgrad_tools.faults.bisection import Bisection
from irgrad_tools.faults.reference import Reference
from irgrad_tools.faults.report import investigate

from .programs import write_program
from .replay import check_eager
from .thresholds import lower_some
from .transformations import check_stage

TARGETS = [
    x for x in ("avx512-bf16", "avx512", "avx2", "sse2", "neon") if runs_here(find_target(x))
]
GPUS = ("cuda", "cuda-sm80", "cuda-sm75")
THREAD_COUNTS = (2, 3, 7)
EXTRAS = ["passes", "gpu", "eager", "eager", *[None] * 25]
"""Their number is prime, so each meets every target."""


class Disagreement(Exception):
    pass


@cache
def _pool_of(threads):
    with mock.patch.dict(os.environ, IRGRAD_THREADS=str(threads)):
        return Pool()


class Trial:
    """The checks of one seed. `counts` says what was compared, and what the program reached."""

    def __init__(self, seed):
        self.seed, self.counts, self.doing = seed, Counter(programs=1), "writing the program"
        self.extra = EXTRAS[seed % len(EXTRAS)]
        self.is_symbolic = seed // len(TARGETS) % 3 > 0
        self.choices, self.has_tasks = random.Random(f"trial {seed}"), False

    @contextmanager
    def _equipped(self):
        with pytest.MonkeyPatch.context() as patch, without_collecting():
            patch.setenv("IRGRAD_THREADS", "1")
            guard_buffers(patch)
            self._watch(patch)
            if self.choices.random() < 0.5 and not self.program.style.is_large:
                lower_some(patch, self.choices, self.targets[0])
            if self.extra == "gpu":
                simulated(patch, os.devnull)
            yield

    @cached_property
    def program(self):
        return write_program(self.seed)

    @cached_property
    def targets(self):
        target = TARGETS[self.seed % len(TARGETS)]
        target = "host" if target == "sse2" and _holds_float16(self.program.calls[0]) else target
        return [target, *[GPUS[self.seed % len(GPUS)]] * (self.extra == "gpu")]

    def run(self):
        with self._equipped():
            if not (references := self.check(self.targets)):
                return
            for stage in self.program.stages:
                self.counts[f"programs with {stage.name}"] += 1
                check_stage(self, stage, self.program.style)
            if self.extra == "passes" and not self.program.style.is_large:
                self.doing = "running each pass"
                bisection = Bisection(self.targets[0], self.is_symbolic)
                self.require("each pass", bisection.first_faulty_pass(references[0], reparses=True))
            if self.extra == "eager":
                check_eager(self, self.program)

    def check(self, targets):
        """Compares compiled code with the interpreter, and gives the references if it runs."""
        calls = self.program.calls
        self.counts["ops"] += self.program.size
        try:
            references = list(map(Reference, calls))
        except (BadIndexError, ShapeError):
            assert self.program.style.has_bad_indices
            return self._check_bad_index(calls[0], targets[-1])
        for target in targets:
            self._check_compiled(references, target)
        return references

    def reduce(self, folder):
        """What `irgrad-run --reduce` says of the program."""
        with self._equipped():
            try:
                for call, target in itertools.product(self.program.calls, self.targets):
                    verdict = investigate(call, target, folder)
            except IRError as fault:
                return str(fault)
        return verdict

    def require(self, what, fault):
        self.counts[f"checks: {what}"] += 1
        if fault:
            raise Disagreement(f"{what}: {fault}")

    def _check_compiled(self, references, target):
        self.doing = f"compiling for {target}"
        compiled = CompiledFunction(references[0].call.module, target=target, packs=True)
        compiled.sizes_vary = self.is_symbolic and len(references) > 1

        def run(call, threads):
            with mock.patch.object(get_pool(), "runtime", _pool_of(threads).runtime):
                return call.run(compiled)

        for reference in references if compiled.sizes_vary else references[:1]:
            fault = reference.disagreement(outputs := run(reference.call, 1))
            self.require(target if reference is references[0] else "other open sizes", fault)
            if self.has_tasks and target not in GPUS:
                again = run(reference.call, threads := THREAD_COUNTS[self.seed % 3])
                differing = [n for n, y in outputs.items() if y.tobytes() != again[n].tobytes()]
                self.require(f"{threads} threads", differing and f"other bits in {differing}")

    def _check_bad_index(self, call, target):
        """A check may go with code that nothing needs. Either way, no access may stray."""
        self.doing = f"compiling for {target}"
        compiled = CompiledFunction(call.module, target=target)
        state, fetch = compiled._stage(call.parameters), compiled._machine.fetch
        try:
            compiled.run(call.inputs, tuple(state.values()))
            self.counts["programs with a bad index that nothing needs"] += 1
        except (BadIndexError, ShapeError):
            kept = (
                fetch(state[n]).tobytes() == call.parameters[n].tobytes() for n in compiled.reads
            )
            self.require("bad index", not all(kept) and "a failed call has changed a parameter")

    def _watch(self, patch):
        build, fall_back = Artifact.build, CompiledFunction._interpret

        def note_kernels(module, target):
            found = {x for op in module.walk() if isinstance(op, LaunchOp) for x in _features(op)}
            found |= {"packed weights" for name in functions_of(module) if name.endswith("_pack")}
            self.has_tasks |= "tasks" in found
            self.counts.update(f"compilations with {name}" for name in found)
            return build(module, target)

        def note_fallback(*arguments):
            self.counts["calls left to the interpreter"] += 1
            return fall_back(*arguments)

        def note_split(*arguments):
            self.counts["split reductions"] += (parts := split(*arguments)) is not None
            return parts

        split = _Splitter.rewrite
        patch.setattr(_Splitter, "rewrite", note_split)
        patch.setattr(Artifact, "build", note_kernels)
        patch.setattr(CompiledFunction, "_interpret", note_fallback)


def _features(launch):
    attrs = launch.attrs
    yield from (x for x in ("tile", "depth", "pack", "winograd", "inherits", "cores") if attrs[x])
    if attrs["block"] and product(map(ceildiv, attrs["space"], attrs["block"])) not in (0, 1):
        yield "tasks"
    if "parameter" in attrs["places"]:
        yield "a parameter in place"


def _holds_float16(call):
    values = (x for op in call.module.walk() for x in (*op.operands, *op.results))
    return any(spec_of(x.type).dtype == FLOAT16 for x in values)
