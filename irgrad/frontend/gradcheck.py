"""Checks derivatives of any order against finite differences."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from irgrad.dialects.specs import widened
from irgrad.frontend import mode
from irgrad.frontend.arguments import as_list
from irgrad.frontend.checked_models import Eager, InProgram, Model
from irgrad.frontend.program import Program, program_guard
from irgrad.frontend.tensor import NoValueError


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
    arrays = {f"input {at}": np.array(x) for at, x in enumerate(as_list(inputs))}
    try:
        with _model_of(func, arrays) as model:
            checker = _Checker(model, eps, atol, rtol)
            for level in range(1, order + 1):
                checker.check(level)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


@contextmanager
def _model_of(func: Callable[..., Any], arrays: dict[str, np.ndarray]) -> Iterator[Model]:
    """A program where `func` allows, since that can hold static ops and parameters too."""
    was_dynamic = mode.in_dynamic_mode()
    mode.enable_static()
    try:
        with program_guard(main := Program(), startup := Program()):
            try:
                model = InProgram(func, arrays, main, startup)
            except NoValueError:
                if not was_dynamic:
                    raise
            else:
                yield model
                return
    finally:
        if was_dynamic:
            mode.disable_static()
    yield Eager(func, arrays)


class _Checker:
    def __init__(self, model: Model, eps: float, atol: float, rtol: float) -> None:
        self.model, self.arrays, self.eps, self.atol, self.rtol = (
            model,
            model.arrays,
            eps,
            atol,
            rtol,
        )
        self.rng = np.random.default_rng(0)
        if not model.labels or not model.variables:
            raise ValueError("gradcheck needs a float among the inputs, and one among the results")

    def check(self, level: int) -> None:
        """Compares the Jacobian of the model's outputs, whose gradients then take their place."""
        model = self.model
        labels, variables, run = model.labels, model.variables, model.runner()
        seeds = {
            f"the output gradient of {label}": np.asarray(self.rng.uniform(-1, 1, y.shape), y.dtype)
            for label, y in zip(labels, run(), strict=True)
        }
        reached = model.differentiate(seeds)
        model.labels = [f"gradient {level} of {name}" for name in reached]
        pull = model.runner()
        zeros = {name: np.zeros_like(seed) for name, seed in seeds.items()}
        columns = {name: self._differences(run, name) for name in variables}
        for at, (label, seed) in enumerate(zip(labels, seeds, strict=True)):
            for index in np.ndindex(zeros[seed].shape):
                unit = zeros[seed].copy()
                unit[index] = 1
                rows = dict(zip(reached, pull(**zeros | {seed: unit}), strict=True))
                for name, slopes in columns.items():
                    shape = self.arrays[name].shape
                    expected = np.reshape([slope[at][index] for slope in slopes], shape)
                    what = f"order {level}: the derivative of {label} at {list(index)} by {name}"
                    self._compare(what, rows.get(name, np.zeros(shape)), expected)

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
