"""Averages of parameters over the steps of training, which can be swapped in for evaluation."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT64, TensorSpec, widened
from irgrad.dialects.value import Value
from irgrad.frontend import names
from irgrad.frontend.backward import require_tensors
from irgrad.frontend.contents import array_of, set_all
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.eager.updates import record_update
from irgrad.frontend.executor import Executor
from irgrad.frontend.mode import in_dynamic_mode, no_grad
from irgrad.frontend.program import Program, default_main_program, program_guard
from irgrad.frontend.recording import operation, recording
from irgrad.frontend.state import declare
from irgrad.frontend.tensor import NoValueError, Parameter, Tensor
from irgrad.nn.initializer import Constant
from irgrad.optimizer.groups import read_parameters, require_fractions, require_nonnegative
from irgrad.optimizer.optimizer import SCALAR
from irgrad.optimizer.rule import repeated


@operation
def _average(value: Value, sums: list[Value], weights: list[Value]) -> Value:
    """With no step yet, it is the parameter's own `value`."""
    total = sum(sums[1:], sums[0])
    weight = repeated(sum(weights[1:], weights[0]), total)
    return (weight > 0).where((total / weight).astype(value.dtype), value)


class _Average:
    """An average is a weighted sum of a parameter's values, over the sum of the weights."""

    def __init__(self, parameters: Iterable[Tensor] | None, name: str | None) -> None:
        given, _ = read_parameters(parameters)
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
        self._sums: dict[Tensor, list[Tensor]] = {}
        self._weights: list[Tensor] = []
        self._trained: list[np.ndarray] | None = None

    def _averages(self) -> list[Tensor]:
        with no_grad():
            return [_average(each, sums, self._weights) for each, sums in self._sums.items()]

    def _build_reader(self) -> None:
        """Writes the program that gives the averages in static mode."""
        with program_guard(program := Program()):
            self._reader = program, self._averages()

    @contextmanager
    def apply(self, executor: Executor | None = None, need_restore: bool = True) -> Iterator[None]:
        """Gives the parameters their averages inside the block."""
        trained = list(map(array_of, self._parameters))
        if self._parameters[0].is_eager:
            self._write(self._averages())
        else:
            program, averages = self._reader
            self._write((executor or Executor()).run(program, fetch_list=averages))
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

    def _write(self, values: Iterable[Any]) -> None:
        set_all((x.name, x, value) for x, value in zip(self._parameters, values, strict=True))

    def _slot(self, key: str, spec: TensorSpec = SCALAR) -> Tensor:
        slot = Tensor.named(names.generate(self._prefix + key), spec, persistable=True)
        return declare(slot, Constant(0).sample, "update")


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
        self._weights = [self._slot("ema_weight")]
        for each in self._parameters:
            spec = each.spec.with_dtype(widened(each.dtype))
            self._sums[each] = [self._slot(f"{each.name}_ema", spec)]
        self._build_reader()

    def update(self) -> None:
        """Appends one step of the averages. Call it after `minimize`."""
        with recording(type(self).__name__, "update") as recorder:
            weight = recorder.read(self._weights[0])
            decay = weight.full_like(self._decay)
            if self._steps is not None:
                steps = recorder.read(self._steps).reshape(()).astype(FLOAT64)
                decay = decay.minimum((steps + 1) / (steps + 10))
            recorder.rebind(self._weights[0], weight * decay + (1 - decay))
            for parameter, (slot,) in self._sums.items():
                old, new = recorder.read(slot), recorder.read(parameter).astype(slot.dtype)
                recorder.rebind(slot, old * repeated(decay, old) + new * repeated(1 - decay, new))


class ModelAverage(_Average):
    """The plain mean over the current window of steps and the one before.

    In static mode, make it after `minimize`. In eager mode, call `step` after the optimizer's.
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
        if parameters is None and in_dynamic_mode():
            raise ValueError("in eager mode an average needs parameters=, such as a layer's")
        super().__init__(parameters, name)
        self._window = average_window_rate, min_average_window, max_average_window
        self._steps = self._slot("num_updates")
        self._weights = [self._slot("num_accumulates"), self._slot("old_num_accumulates")]
        for each in self._parameters:
            spec = each.spec.with_dtype(FLOAT64)  # a window may have millions of terms
            self._sums[each] = [self._slot(f"{each.name}_{x}", spec) for x in ("sum", "old_sum")]
        self._recorded: Captured | None = None
        if not in_dynamic_mode():
            self._update()
            self._build_reader()

    def step(self) -> None:
        """Adds the parameters as they are now."""
        if not in_dynamic_mode():
            raise NoValueError("step needs eager mode: in a program, each run is a step")
        if self._recorded is None or not self._recorded.is_current():
            self._recorded = record_update(lambda _: self._update(), [], False)
        self._recorded([])

    def minimize(self, loss: Tensor) -> None:
        """As `step`, for a loop that treats it as an optimizer. No average depends on `loss`."""
        self.step()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Sets the gradient of each parameter to zeros, or else drops it."""
        for parameter in self._parameters:
            parameter.clear_gradient(set_to_zero)

    def _update(self) -> None:
        rate, shortest, longest = self._window
        with recording(type(self).__name__, "update") as recorder:
            recorder.rebind(self._steps, taken := recorder.read(self._steps) + 1)
            wanted = (taken * rate).floor().minimum(longest).maximum(shortest)
            is_full = recorder.read(self._weights[0]) + 1 >= wanted

            def add(term: Value, current: Tensor, previous: Tensor) -> None:
                total, ends = recorder.read(current) + term, is_full.broadcast_like(term)
                recorder.rebind(previous, ends.where(total, recorder.read(previous)))
                recorder.rebind(current, ends.where(0, total))

            add(taken.full_like(1), *self._weights)
            for parameter, sums in self._sums.items():
                add(recorder.read(parameter).astype(FLOAT64), *sums)
