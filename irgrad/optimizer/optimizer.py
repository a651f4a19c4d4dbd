"""What all optimizers share: the backward pass, the learning rate, weight decay and slots."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from irgrad.dialects.specs import FLOAT64, TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend import names
from irgrad.frontend.arguments import reject
from irgrad.frontend.backward import append_backward
from irgrad.frontend.operation import Operation
from irgrad.frontend.program import (
    Program,
    default_startup_program,
    program_guard,
    program_of,
)
from irgrad.frontend.recording import current_recorder, recording
from irgrad.frontend.scope import global_scope
from irgrad.frontend.state import declare
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.nn.initializer import Constant
from irgrad.regularizer import L2Decay, WeightDecayRegularizer

SCALAR = TensorSpec((), FLOAT64)
"""The spec of the learning rate and of other numbers that a step computes only once."""


def repeated(scalar: Value, x: Value) -> Value:
    """A 0-d value as an operand to go with `x`."""
    return scalar.astype(x.dtype).broadcast_like(x)


class Optimizer:
    """Appends parameter updates to a program. A subclass gives `_updated`."""

    def __init__(
        self,
        learning_rate: float,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        reject(grad_clip=grad_clip)
        if isinstance(parameters, Tensor):
            raise TypeError("parameters must be a list of Tensors, not one Tensor")
        self._parameters = None if parameters is None else list(parameters)
        self._learning_rate, self._name = _checked_rate(learning_rate), name
        self._regularizer = (
            weight_decay
            if isinstance(weight_decay, WeightDecayRegularizer | None)
            else L2Decay(float(weight_decay))
        )
        self._slots: dict[str, Tensor] = {}
        self._startups: set[Program] = set()

    def get_lr(self) -> float:
        """The learning rate that the next step in the global scope uses."""
        rate, scope = self._slots.get("learning_rate"), global_scope()
        if rate is None or rate.name not in scope:
            return self._learning_rate
        return scope.read(rate.name).item()

    def set_lr(self, value: float) -> None:
        """Changes the rate in the global scope and the startup program. Nothing is compiled."""
        self._learning_rate = _checked_rate(value)
        if (rate := self._slots.get("learning_rate")) is not None:
            global_scope().write(rate.name, np.array(self._learning_rate))
            for startup in self._startups:
                if rate.name in startup.recorder.writes:
                    startup.recorder.refill(rate, self._learning_rate)

    def backward(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: Any = None,
    ) -> list[tuple[Tensor, Tensor]]:
        """Appends the backward pass of `loss`, and pairs each parameter with its gradient."""
        chosen = self._parameters if parameters is None else parameters
        return append_backward(loss, chosen, no_grad_set, callbacks)

    def apply_gradients(
        self, params_grads: Sequence[tuple[Tensor, Tensor | None]]
    ) -> list[Operation]:
        """Appends one update of each parameter that has a gradient, and returns the new ops."""
        pairs = [(p, g) for p, g in params_grads if g is not None and not p.stop_gradient]
        if not pairs:
            raise ValueError(
                "no parameter has a gradient: the loss must depend on a trainable parameter, "
                "through no tensor with stop_gradient set"
            )
        program = program_of(pairs[0][1])
        earlier = set(program.global_block().ops)
        with program_guard(program), recording(type(self).__name__, "update") as recorder:
            self._startups.add(default_startup_program())
            rate = recorder.read(self._slot("learning_rate", SCALAR, self._learning_rate))
            self._begin_step([parameter for parameter, _ in pairs])
            for parameter, gradient in pairs:
                value, slope = recorder.read(parameter), recorder.read(gradient)
                is_parameter = isinstance(parameter, Parameter)
                factor = parameter.optimize_attr["learning_rate"] if is_parameter else 1
                regularizer = (is_parameter and parameter.regularizer) or self._regularizer
                slope = self._rescaled(slope)
                if regularizer is not None and regularizer.coeff:
                    slope = slope + regularizer.gradient(value)
                own_rate = rate if factor == 1 else rate * factor
                recorder.rebind(parameter, self._updated(parameter, value, slope, own_rate))
        return [op for op in program.global_block().ops if op not in earlier]

    def minimize(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Operation], list[tuple[Tensor, Tensor]]]:
        """`backward` and then `apply_gradients`. It returns the results of both, the ops first."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        with program_guard(program_of(loss), startup_program):
            return self.apply_gradients(pairs), pairs

    def _slot(self, key: str, spec: TensorSpec, first: float = 0.0) -> Tensor:
        """This optimizer's persistable tensor for `key`, declared in the default programs."""
        if key not in self._slots:
            name = names.generate(f"{self._name}_{key}" if self._name else key)
            self._slots[key] = Tensor(name, spec, persistable=True)
        return declare(self._slots[key], Constant(first).sample, "update")

    def _accumulate(self, kind: str, parameter: Tensor, step: Any) -> Value:
        """Replaces a parameter's slot, which starts as zeros, by `step` of it."""
        slot, recorder = self._slot(f"{parameter.name}_{kind}", parameter.spec), current_recorder()
        recorder.rebind(slot, value := step(recorder.read(slot)))
        return value

    def _begin_step(self, parameters: Sequence[Tensor]) -> None:
        """Computes what the updates of `parameters` share."""

    def _rescaled(self, gradient: Value) -> Value:
        """The gradient before weight decay is added."""
        return gradient

    def _updated(self, parameter: Tensor, value: Value, gradient: Value, rate: Value) -> Value:
        """The parameter's next value. `rate` is a `SCALAR`."""
        raise NotImplementedError


def _checked_rate(rate: Any) -> float:
    if not isinstance(rate, Real):
        raise TypeError(f"the learning rate must be a number, but is a {type(rate).__name__}")
    return float(rate)
