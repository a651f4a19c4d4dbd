"""Checks derivatives of any order against finite differences."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from irgrad.dialects.functions import parameters_of
from irgrad.dialects.specs import widened
from irgrad.engine.interpreter import interpret
from irgrad.frontend import mode
from irgrad.frontend.arguments import as_list
from irgrad.frontend.backward import gradients, require_tensors
from irgrad.frontend.copying import export, input_names
from irgrad.frontend.generator import state_array
from irgrad.frontend.program import Program, program_guard
from irgrad.frontend.scope import global_scope
from irgrad.frontend.state import data
from irgrad.frontend.static_recorder import RANDOM_STATE, module_of
from irgrad.frontend.tensor import Tensor


class GradcheckError(AssertionError):
    """A derivative disagrees with finite differences."""


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    order: int = 1,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether each derivative of `func` at `inputs`, up to `order`, matches central differences.

    `inputs` is an array or a list of them, best in float64. Each order differentiates the gradients
    of the one before, both by the inputs and by the output gradients, which are random. A mismatch
    raises an `AssertionError` that names the element, unless `raise_exception` is False.
    """
    if order < 1 or not eps > 0:
        raise ValueError(f"order and eps must be positive, but are {order} and {eps}")
    with _scratch_programs() as (main, startup):
        checker = _Checker(main, startup, eps, atol, rtol)
        arguments = [
            checker.feed(f"input {at}", np.array(x)) for at, x in enumerate(as_list(inputs))
        ]
        results = require_tensors("the results of func", func(*arguments))
        outputs = {f"output {at}": y for at, y in enumerate(results) if y.spec.is_float}
        if not outputs or not any(x.spec.is_float for x in arguments):
            raise ValueError("gradcheck needs a float among the inputs, and one among the results")
        try:
            for level in range(1, order + 1):
                outputs = checker.check(level, outputs)
        except GradcheckError:
            if raise_exception:
                raise
            return False
    return True


@contextmanager
def _scratch_programs() -> Iterator[tuple[Program, Program]]:
    was_dynamic = mode.in_dynamic_mode()
    mode.enable_static()
    try:
        with program_guard(main := Program(), startup := Program()):
            yield main, startup
    finally:
        if was_dynamic:
            mode.disable_static()


class _Checker:
    """Interprets with fixed random draws, and keeps no parameter write, so that runs compare."""

    def __init__(
        self, main: Program, startup: Program, eps: float, atol: float, rtol: float
    ) -> None:
        self.main, self.startup, self.eps, self.atol, self.rtol = main, startup, eps, atol, rtol
        self.arrays = {RANDOM_STATE: state_array(0)}
        self.variables: list[Tensor] = []
        self.rng = np.random.default_rng(0)

    def feed(self, name: str, array: np.ndarray) -> Tensor:
        tensor, self.arrays[name] = data(name, array.shape, array.dtype), array
        if tensor.spec.is_float:
            tensor.stop_gradient = False
            self.variables.append(tensor)
        return tensor

    def check(self, level: int, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Compares the Jacobian of `outputs`, and gives their gradients by what it was taken by."""
        variables, run = list(self.variables), self._runner(list(outputs.values()))
        seeds = [
            self.feed(
                f"the output gradient of {label}",
                np.asarray(self.rng.uniform(-1, 1, y.shape), y.dtype),
            )
            for label, y in zip(outputs, run(), strict=True)
        ]
        found = gradients(list(outputs.values()), variables, seeds) if seeds else []
        reached = {x.name: g for x, g in zip(variables, found, strict=False) if g is not None}
        pull = self._runner(list(reached.values()))
        zeros = {seed.name: np.zeros_like(self.arrays[seed.name]) for seed in seeds}
        columns = {x.name: self._differences(run, x.name) for x in variables}
        for at, (label, seed) in enumerate(zip(outputs, seeds, strict=True)):
            for index in np.ndindex(*seed.shape):
                unit = zeros[seed.name].copy()
                unit[index] = 1
                rows = dict(zip(reached, pull(**zeros | {seed.name: unit}), strict=True))
                for name, slopes in columns.items():
                    shape = self.arrays[name].shape
                    expected = np.reshape([slope[at][index] for slope in slopes], shape)
                    what = f"order {level}: the derivative of {label} at {list(index)} by {name}"
                    self._compare(what, rows.get(name, np.zeros(shape)), expected)
        return {f"gradient {level} of {name}": g for name, g in reached.items()}

    def _differences(self, run: Callable[..., list[np.ndarray]], name: str) -> list[list[Any]]:
        """The slope of each output along each element of a variable."""
        slopes = []
        for index in np.ndindex(self.arrays[name].shape):
            ahead, behind = self.arrays[name].copy(), self.arrays[name].copy()
            ahead[index] += self.eps
            behind[index] -= self.eps
            pairs = zip(run(**{name: ahead}), run(**{name: behind}), strict=True)
            slopes.append([(up - down) / (2 * self.eps) for up, down in pairs])
        return slopes

    def _compare(self, what: str, got: np.ndarray, expected: np.ndarray) -> None:
        if len(bad := np.argwhere(~np.isclose(got, expected, self.rtol, self.atol))):
            index = tuple(bad[0])
            is_narrow = any(widened(x.dtype) == np.float32 for x in self.arrays.values())
            raise GradcheckError(
                f"{what} at {bad[0].tolist()} is {got[index]:.8g}, but finite differences give "
                f"{expected[index]:.8g}{'; they need float64, or a larger eps' * is_narrow}"
            )

    def _runner(self, fetches: Sequence[Tensor]) -> Callable[..., list[np.ndarray]]:
        """Parameters that `func` creates have their first values, and others those of the scope."""
        startup, function = export(self.startup.recorder, []), export(self.main.recorder, fetches)
        state: dict[str, np.ndarray] = {}
        interpret(module_of(startup), [self.arrays[name] for name in input_names(startup)], state)
        scope, names = global_scope(), input_names(function)
        state |= {name: scope.read(name) for name in parameters_of(function) if name not in state}

        def run(**changed: np.ndarray) -> list[np.ndarray]:
            arrays = self.arrays | changed
            return interpret(module_of(function), [arrays[name] for name in names], dict(state))

        return run
