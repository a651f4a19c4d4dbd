"""A function under `gradcheck`. It runs with fixed random draws, so that its runs compare."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irgrad.dialects.functions import parameters_of
from irgrad.dialects.specs import TensorSpec
from irgrad.engine.interpreter import interpret
from irgrad.frontend.backward import gradients, require_tensors
from irgrad.frontend.copying import export, input_names
from irgrad.frontend.eager.devices import on_current_device
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.trace import holding
from irgrad.frontend.generator import process_generator, state_array
from irgrad.frontend.gradients import grad
from irgrad.frontend.mode import enable_grad
from irgrad.frontend.program import Program
from irgrad.frontend.scope import global_scope
from irgrad.frontend.state import data
from irgrad.frontend.static_recorder import RANDOM_STATE, module_of
from irgrad.frontend.tensor import Tensor

Arrays = dict[str, np.ndarray]
Runner = Callable[..., list[np.ndarray]]
"""Gives the outputs, with any arrays that it gets by name in the place of the model's own."""


class Model:
    arrays: Arrays
    labels: list[str]
    """What messages call the outputs."""

    @property
    def variables(self) -> list[str]:
        return [name for name, array in self.arrays.items() if TensorSpec.of(array).is_float]

    def runner(self) -> Runner:
        """For the outputs as they are now."""
        raise NotImplementedError

    def differentiate(self, seeds: Arrays) -> list[str]:
        """Makes the outputs their gradients, and gives the names of the variables that have one.

        The seeds become variables in turn.
        """
        raise NotImplementedError

    def _floats(self, results: Any) -> list[Tensor]:
        tensors = require_tensors("the results of func", results)
        self.labels = [f"output {at}" for at, y in enumerate(tensors) if y.spec.is_float]
        return [y for y in tensors if y.spec.is_float]


class InProgram(Model):
    """It is interpreted, and keeps no parameter write."""

    def __init__(
        self, func: Callable[..., Any], arrays: Arrays, main: Program, startup: Program
    ) -> None:
        self.arrays, self._main, self._startup = {RANDOM_STATE: state_array(0)}, main, startup
        self._tensors: dict[str, Tensor] = {}
        self._outputs = self._floats(func(*self._fed(arrays)))

    def _fed(self, arrays: Arrays) -> list[Tensor]:
        self.arrays |= arrays
        for name, array in arrays.items():
            self._tensors[name] = tensor = data(name, array.shape, array.dtype)
            tensor.stop_gradient = not tensor.spec.is_float
        return [self._tensors[name] for name in arrays]

    def differentiate(self, seeds: Arrays) -> list[str]:
        names, weights = self.variables, self._fed(seeds)
        inputs = [self._tensors[name] for name in names]
        found = gradients(self._outputs, inputs, weights) if seeds else []
        self._outputs = [gradient for gradient in found if gradient is not None]
        return [name for name, each in zip(names, found, strict=False) if each is not None]

    def runner(self) -> Runner:
        """Parameters that `func` creates have their first values, and others those of the scope."""
        startup = export(self._startup.recorder, [])
        function = export(self._main.recorder, self._outputs)
        state: Arrays = {}
        interpret(module_of(startup), [self.arrays[name] for name in input_names(startup)], state)
        scope, names = global_scope(), input_names(function)
        state |= {name: scope.read(name) for name in parameters_of(function) if name not in state}

        def run(**changed: np.ndarray) -> list[np.ndarray]:
            arrays = self.arrays | changed
            return interpret(module_of(function), [arrays[name] for name in names], dict(state))

        return run


class Eager(Model):
    """For a function that reads values, or that uses eager parameters."""

    def __init__(self, func: Callable[..., Any], arrays: Arrays) -> None:
        def floats(tensors: dict[str, Tensor]) -> list[Tensor]:
            results = require_tensors("the results of func", func(*map(tensors.get, arrays)))
            return [y for y in results if y.spec.is_float]

        self.arrays, self._compute = dict(arrays), floats
        self._floats(self._call(lambda tensors: func(*tensors.values()), {}))

    def _call(self, compute: Callable[[dict[str, Tensor]], Any], changed: Arrays) -> Any:
        arrays = (self.arrays | changed).items()
        slots = {name: on_current_device(holding(np.array(x, order="C"))) for name, x in arrays}
        tensors = {name: tensor_of(slot) for name, slot in slots.items()}
        for name in self.variables:
            tensors[name].stop_gradient = False
        state = process_generator.get_state()
        try:
            with enable_grad():
                return compute(tensors)
        finally:
            process_generator.set_state(state)

    def differentiate(self, seeds: Arrays) -> list[str]:
        inner, names = self._compute, self.variables
        self.arrays |= seeds

        def pull(tensors: dict[str, Tensor]) -> Sequence[Any]:
            inputs, weights = ([tensors[name] for name in each] for each in (names, seeds))
            options: dict[str, Any] = {"create_graph": True, "allow_unused": True}
            return grad(inner(tensors), inputs, weights, **options) if seeds else []

        self._compute = lambda tensors: [each for each in pull(tensors) if each is not None]
        found = self._call(pull, {})
        return [name for name, each in zip(names, found, strict=False) if each is not None]

    def runner(self) -> Runner:
        compute = self._compute
        return lambda **changed: [y.numpy() for y in self._call(compute, changed)]
