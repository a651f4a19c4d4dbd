"""Averages of parameters over the steps of training, which can be swapped in for evaluation."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT64, TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend import names
from irgrad.frontend.backward import require_tensors
from irgrad.frontend.executor import Executor
from irgrad.frontend.program import Program, default_main_program, program_guard
from irgrad.frontend.recording import recording
from irgrad.frontend.scope import global_scope, write_all
from irgrad.frontend.state import declare
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.nn.initializer import Constant
from irgrad.optimizer.optimizer import SCALAR, listed_parameters
from irgrad.optimizer.rule import repeated, require_fractions, require_nonnegative


class _Average:
    """An average is a weighted sum of a parameter's values, over the sum of the weights."""

    def __init__(self, parameters: Iterable[Tensor] | None, name: str | None) -> None:
        given = listed_parameters(parameters)
        self._parameters = [
            each
            for each in require_tensors(
                "parameters", default_main_program().all_parameters() if given is None else given
            )
            if each.spec.is_float and (not isinstance(each, Parameter) or each.do_model_average)
        ]
        if not self._parameters:
            raise ValueError("there is no parameter to average: build the model first")
        self._prefix = name or ""
        self._reader = Program()
        self._averages: list[Tensor] = []
        self._trained: dict[str, np.ndarray] | None = None

    @contextmanager
    def apply(self, executor: Executor | None = None, need_restore: bool = True) -> Iterator[None]:
        """Gives the parameters their averages inside the block, in the global scope."""
        averages = (executor or Executor()).run(self._reader, fetch_list=self._averages)
        trained = {each.name: global_scope().read(each.name) for each in self._parameters}
        self._write(dict(zip(trained, averages, strict=True)))
        outer, self._trained = self._trained, trained
        try:
            yield
        finally:
            if need_restore:
                self._write(trained)
                self._trained = outer

    def restore(self, executor: Executor | None = None) -> None:
        """Gives the parameters the values that they had before `apply(need_restore=False)`."""
        if self._trained is None:
            raise RuntimeError("there is nothing to restore: no average is applied")
        self._write(self._trained)
        self._trained = None

    def _write(self, values: dict[str, np.ndarray]) -> None:
        write_all({each.name: each.spec for each in self._parameters}, values)

    def _slot(self, key: str, spec: TensorSpec = SCALAR) -> Tensor:
        slot = Tensor(names.generate(self._prefix + key), spec, persistable=True)
        return declare(slot, Constant(0).sample, "update")

    def _read_as(self, sums_of: Callable[[Tensor], list[Tensor]], weights: list[Tensor]) -> None:
        """Writes the program that gives the averages. With no step yet, it gives the parameters."""
        with program_guard(self._reader), recording(type(self).__name__) as recorder:

            def total(slots: list[Tensor]) -> Value:
                return sum(map(recorder.read, slots[1:]), recorder.read(slots[0]))

            for parameter in self._parameters:
                value, summed = recorder.read(parameter), total(sums_of(parameter))
                weight = repeated(total(weights), summed)
                mean = (weight > 0).where((summed / weight).astype(value.dtype), value)
                self._averages.append(recorder.wrap(mean, True, "average"))


class ExponentialMovingAverage(_Average):
    """Averages the default main program's parameters, with weights that shrink by `decay` a step.

    With `thres_steps`, a tensor that counts steps, the decay is at most `(1 + t) / (10 + t)`.
    """

    def __init__(
        self, decay: float = 0.999, thres_steps: Tensor | None = None, name: str | None = None
    ) -> None:
        require_fractions(decay=decay)
        if any(each.size != 1 for each in require_tensors("thres_steps", thres_steps)):
            raise ShapeError(f"thres_steps must have one element, but is {thres_steps}")
        super().__init__(None, name)
        self._decay, self._steps = decay, thres_steps
        self._weight = self._slot("ema_weight")
        self._sums = {each: self._slot(f"{each.name}_ema", each.spec) for each in self._parameters}
        self._read_as(lambda parameter: [self._sums[parameter]], [self._weight])

    def update(self) -> None:
        """Appends one step of the averages. Call it after `minimize`."""
        with recording(type(self).__name__, "update") as recorder:
            weight = recorder.read(self._weight)
            decay = weight.full_like(self._decay)
            if self._steps is not None:
                steps = recorder.read(self._steps).reshape(()).astype(FLOAT64)
                decay = decay.minimum((steps + 1) / (steps + 10))
            recorder.rebind(self._weight, weight * decay + (1 - decay))
            for parameter, slot in self._sums.items():
                old, new = recorder.read(slot), recorder.read(parameter)
                recorder.rebind(slot, old * repeated(decay, old) + new * repeated(1 - decay, new))


class ModelAverage(_Average):
    """The plain mean over the current window of steps and the one before. Make it after `minimize`.

    A window ends once it has `average_window_rate` of all steps so far, within the two limits.
    """

    def __init__(
        self,
        average_window_rate: float,
        parameters: Iterable[Tensor] | None = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        require_nonnegative(average_window_rate=average_window_rate)
        if not 0 <= min_average_window <= max_average_window:
            raise ValueError(
                "needs 0 <= min_average_window <= max_average_window, "
                f"but gets {min_average_window} and {max_average_window}"
            )
        super().__init__(parameters, name)
        with recording(type(self).__name__, "update") as recorder:
            steps = self._slot("num_updates")
            counts = [self._slot("num_accumulates"), self._slot("old_num_accumulates")]
            recorder.rebind(steps, taken := recorder.read(steps) + 1)
            wanted = (taken * average_window_rate).floor().minimum(max_average_window)
            is_full = recorder.read(counts[0]) + 1 >= wanted.maximum(min_average_window)

            def add(term: Value, current: Tensor, previous: Tensor) -> None:
                total, ends = recorder.read(current) + term, is_full.broadcast_like(term)
                recorder.rebind(previous, ends.where(total, recorder.read(previous)))
                recorder.rebind(current, ends.where(0, total))

            add(taken.full_like(1), *counts)
            sums = {}
            for each in self._parameters:
                term = recorder.read(each).astype(FLOAT64)  # a window may have millions of terms
                sums[each] = [self._slot(f"{each.name}_{x}", term.spec) for x in ("sum", "old_sum")]
                add(term, *sums[each])
        self._read_as(sums.__getitem__, counts)
