"""A trace as one compiled function, which writes updated tensors in place."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from sys import getrefcount
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from irgrad.dialects.builder import Builder
from irgrad.dialects.control.branch import either_spec
from irgrad.dialects.specs import BOOL, TensorSpec, type_of
from irgrad.dialects.state import ParameterOp, SetParameterOp
from irgrad.dialects.value import Value
from irgrad.engine.compiler import CompiledFunction
from irgrad.engine.kernel_info import LaunchLog
from irgrad.frontend.eager.interpreting import Call, needed_calls
from irgrad.frontend.static_recorder import main_function, module_of, retyped
from irgrad_runtime.memory import aligned_copy

if TYPE_CHECKING:
    from irgrad.frontend.eager.trace import Slot


PAYING_RUNS = 30
"""So many runs make up for compiling a trace."""


def _replaced_arrays(calls: Sequence[Call], is_dead: Sequence[bool]) -> dict[int, int]:
    """For each array that a chain of updates starts from, the live result that ends it."""
    starts: dict[int, int] = {}
    for callee, places, indices in calls:
        for old, new in callee.updates:
            starts[indices[new]] = starts.get(places[old], places[old])
    return {~start: end for end, start in starts.items() if start < 0 and not is_dead[end]}


class Steps:
    """The compiled forms of one trace. It needs several if the shapes of its arrays change."""

    STEADY_RUNS = 4
    """Shapes that stay for so many runs get a step of their own. Each that is wasted doubles it."""
    MAX_EXACT = 8

    def __init__(
        self,
        calls: Sequence[tuple],
        is_dead: Sequence[bool],
        make: Callable[..., Step],
        earlier: Sequence[ref[np.ndarray]] | None = None,
    ) -> None:
        """`earlier` has the arrays of the trace's last run, to tell which ones stay."""
        self._make, self._earlier = make, earlier
        self._calls, self._is_dead = needed_calls(calls, is_dead), is_dead
        used = {place: None for _, places, _ in self._calls for place in places if place < 0}
        for callee, places, _ in self._calls:
            for place in places if callee.fixed_results is not None else ():
                used.pop(place, None)
        self._loose = [~place for place in used]
        """The arrays whose shapes the calls leave open."""
        self._exact: dict[tuple, Step] = {}
        self._general: Step | None = None
        self._declared: list[TensorSpec] = []
        self._last: tuple = ()
        self._streak = self.runs = 0

    def for_arrays(self, arrays: Sequence[np.ndarray]) -> Step:
        self.runs += 1
        shapes = tuple([arrays[at].shape for at in self._loose]) if self._loose else ()
        step = self._exact.get(shapes) or self._for_new(shapes, arrays)
        step.runs += 1
        return step

    def _for_new(self, shapes: tuple, arrays: Sequence[np.ndarray]) -> Step:
        self._last, self._streak = shapes, self._streak + 1 if shapes == self._last else 1
        specs = list(map(TensorSpec.of, arrays))
        loose = [specs[at] for at in self._loose]
        wasted = sum(step.runs < PAYING_RUNS for step in self._exact.values())
        if not self._exact or self._streak > self.STEADY_RUNS * 2**wasted:
            if len(self._exact) >= self.MAX_EXACT:
                self._exact.pop(next(iter(self._exact)), None)
            self._declared = self._declared or loose
            self._exact[shapes] = self._compile(specs, arrays)
            return self._exact[shapes]
        declared = list(map(either_spec, self._declared, loose))
        if self._general is None or declared != self._declared:
            for at, spec in zip(self._loose, declared, strict=True):
                specs[at] = spec
            self._general, self._declared = self._compile(specs, arrays), declared
        return self._general

    def _compile(self, specs: Sequence[TensorSpec], arrays: Sequence[np.ndarray]) -> Step:
        steady = set()
        if self._earlier is not None:
            steady = {at for at, old in enumerate(self._earlier) if old() is arrays[at]}
            self._earlier = list(map(ref, arrays))
        return self._make(self._calls, specs, self._is_dead, steady)


class Step:
    runs = 0

    def __init__(
        self,
        needed: Sequence[Call],
        specs: Sequence[TensorSpec],
        is_dead: Sequence[bool],
        steady: Collection[int],
    ) -> None:
        """The `steady` arrays were the same on the last run, as weights are in inference."""
        ends = _replaced_arrays(needed, is_dead)
        replaced = {at: end for at, end in ends.items() if specs[at].is_static}
        used = sorted({~place for _, places, _ in needed for place in places if place < 0})
        kept = () if replaced else steady
        self.weights = [at for at in used if at in kept and _is_weight(specs[at])]
        self.inputs = sorted({*used} - {*replaced, *self.weights})
        self.overwritten, self.updated = list(replaced), list(replaced.values())
        updated = set(self.updated)
        self.results = [at for at, flag in enumerate(is_dead) if not flag and at not in updated]

        builder = Builder(Block(arg_types=[type_of(specs[at]) for at in self.inputs]))
        arguments = map(builder.value, builder.block.args)
        values = {~at: value for at, value in zip(self.inputs, arguments, strict=True)}
        for at in (*replaced, *self.weights):
            shape, dtype = specs[at].shape, specs[at].dtype
            values[~at] = builder.emit(
                ParameterOp, parameter_name=f"tensor{at}", shape=shape, dtype=dtype
            )
        for callee, places, indices in needed:
            results = callee.emit(builder, [values[place] for place in places])
            values.update(zip(indices, results, strict=True))
        for at, index in replaced.items():
            _set(builder, f"tensor{at}", retyped(values[index], specs[at]))
        if replaced:
            _set(builder, "is_done", builder.full((), True, BOOL))
        function = main_function(builder.block, [values[index].ref for index in self.results])
        self.compiled = self.compile(module_of(function))
        self.compiled.sizes_vary = not all(spec.is_static for spec in specs)

    def compile(self, module: ModuleOp) -> CompiledFunction:
        return CompiledFunction(module, packs=True)

    def unshared(self, arrays: list[Any], copy: Callable[[Any], Any]) -> list[Any]:
        """The arrays that it overwrites, or a copy of each that more than the list refers to."""
        return [
            arrays[at] if getrefcount(arrays[at]) <= 2 else copy(arrays[at])
            for at in self.overwritten
        ]

    def writable(self, arrays: list[Any]) -> tuple[list[Any], Any]:
        """The arrays for it to overwrite, and a flag that it sets along with them."""
        return self.unshared(arrays, aligned_copy), np.zeros((), BOOL)

    def run(
        self,
        calls: list[tuple],
        arrays: list[np.ndarray],
        slots: list,
        log: list[LaunchLog] | None = None,
    ) -> None:
        """As `running.run`. An error leaves all as it was."""
        state, is_done = self.writable(arrays)
        weights = map(np.ascontiguousarray, map(arrays.__getitem__, self.weights))
        held = (*state, *weights, is_done)
        made: list[Any] = []
        results = None
        try:
            results = self.compiled.run([*map(arrays.__getitem__, self.inputs)], held, log, made)
            self._settle(calls, arrays, slots, state, results)
        except BaseException:
            if results is not None:
                self._settle(calls, arrays, slots, state, results)
            elif np.asarray(is_done):  # Ctrl-C came after the writes, so the old values are gone
                self._settle(calls, arrays, slots, state, made or None)
            raise

    def _settle(
        self,
        calls: list[tuple],
        arrays: list[np.ndarray],
        slots: list[Slot],
        state: list[np.ndarray],
        results: list[np.ndarray] | None,
    ) -> None:
        calls.clear()
        for index, array in zip(self.updated, state, strict=True):
            slot = slots[index]
            slot.array, slot.trace = array, None
        for at, index in enumerate(self.results):
            slot = slots[index]
            if results is None:
                slot.error = RuntimeError("this tensor was lost when its step was interrupted")
            else:
                slot.array = results[at]
            slot.trace = None
        arrays.clear()


def _is_weight(spec: TensorSpec) -> bool:
    return spec.is_static and spec.is_float and spec.rank > 1


def _set(builder: Builder, name: str, value: Value) -> None:
    builder.insert(SetParameterOp.make([value.ref], {"parameter_name": name}))
