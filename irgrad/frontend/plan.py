"""What an executor makes of a program for one list of fetches."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from irgrad.dialects.functions import parameters_of
from irgrad.dialects.state import ParameterOp
from irgrad.engine.compiler import CompiledFunction
from irgrad.engine.interpreter import interpret
from irgrad.engine.kernel_info import KernelInfo, LaunchLog
from irgrad.frontend.arguments import as_list
from irgrad.frontend.copying import export, input_names
from irgrad.frontend.scope import Scope
from irgrad.frontend.static_recorder import RANDOM_STATE, StaticRecorder, module_of
from irgrad.frontend.tensor import Setting, Tensor
from irgrad.passes.recompute import recompute_marked
from irgrad_runtime.cuda.driver import Device


class Plan:
    """A program cut down to one list of fetches, and ready to run on `gpu` or on the host."""

    def __init__(
        self,
        recorder: StaticRecorder,
        fetches: Sequence[Tensor | str],
        gpu: Device | None,
        fuses: bool,
    ) -> None:
        self.gpu, self.fuses = gpu, fuses
        self.fetched = [recorder.find(fetch).name for fetch in fetches]
        self.writes = list(recorder.writes)
        function = export(recorder, fetches)
        recompute_marked(function.body.block)
        if recorder.mixed_precision is not None:
            recorder.mixed_precision.apply_to(function)
        names = input_names(function)
        self.feeds = {name: recorder.find(name).spec for name in names if name != RANDOM_STATE}
        self.declared = dict.fromkeys(
            n for n in input_names(recorder.function) if n != RANDOM_STATE
        )
        self.inputs = list(map(recorder.find, self.declared))
        self.lasting = {x.name: x.spec for x in self.inputs if x.persistable}
        """The inputs that the scope keeps."""
        self.draws = recorder.draws
        self.random_position = names.index(RANDOM_STATE) if RANDOM_STATE in names else None
        self.parameters = parameters_of(function)
        ops = function.body.block.ops
        self.reads = {
            op.attrs["parameter_name"]: op.spec for op in ops if isinstance(op, ParameterOp)
        }
        read = map(recorder.tensors.get, self.reads)
        self.settings = [tensor for tensor in read if isinstance(tensor, Setting)]
        self.binding: tuple[object, tuple] = (None, ())
        """The version of the scope that was last used, and its buffers."""

        # Initializers run once, and must give the same weights on every target.
        self.module = module = module_of(function)
        self.is_interpreted = recorder.is_startup or not (fetches or self.parameters)
        self.run_by_name: Any = partial(interpret, module)
        if not self.is_interpreted:
            where = ("cuda", gpu.number) if gpu else ("host", 0)
            self.run_by_name = compiled = CompiledFunction(module, None, *where, fuses, packs=True)
            self.run, self.parameters = compiled.run, compiled.parameters

    @property
    def kernels(self) -> list[KernelInfo]:
        return [] if self.is_interpreted else self.run_by_name.kernels

    def run_unbound(
        self, inputs: list[np.ndarray], scope: Scope, log: list[LaunchLog] | None = None
    ) -> list[np.ndarray]:
        """Runs in a scope whose buffers are not at hand, and keeps them for the next run."""
        if not self.is_interpreted and all(name in scope for name in self.parameters):
            state = scope.storage(self.parameters, self.gpu)
            self.binding = scope.version, state
            return self.run(inputs, state, log)
        values = dict(zip(self.reads, scope.storage(self.reads), strict=True))
        timing = () if self.is_interpreted else (log,)
        results = self.run_by_name(inputs, values, *timing)
        scope.write_each(values)
        return results


def fetches_of(recorder: StaticRecorder, fetch_list: Any) -> tuple[Tensor | str, ...]:
    """A flat list, checked."""
    fetches = tuple(_flattened(fetch_list))
    for fetch in fetches:
        recorder.find(fetch)
    return fetches


def _flattened(fetch_list: Any) -> Iterator[Tensor | str]:
    for item in as_list(fetch_list):
        if isinstance(item, list | tuple):
            yield from _flattened(item)
        else:
            yield item
