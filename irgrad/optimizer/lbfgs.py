"""Limited-memory BFGS. Its decisions depend on the numbers, so it works on arrays."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from irgrad.frontend.arguments import reject, require_choice, require_count
from irgrad.frontend.contents import array_of
from irgrad.frontend.mode import enable_grad
from irgrad.frontend.tensor import Tensor
from irgrad.nn.utils import vector_to_parameters
from irgrad.optimizer.line_search import Trial, strong_wolfe
from irgrad.optimizer.lr import LRScheduler
from irgrad.optimizer.optimizer import Optimizer
from irgrad.tensor.creation import to_tensor

_LEAST_CURVATURE = 1e-10

Change = tuple[np.ndarray, np.ndarray]
"""A move of the parameters, and how the gradient changed over it."""


def _direction(gradient: np.ndarray, history: Sequence[Change]) -> np.ndarray:
    """Minus the gradient times the inverse Hessian that the history implies."""
    direction, shares = -gradient, []
    for move, change in reversed(history):
        shares.append(move @ direction / (move @ change))
        direction -= shares[-1] * change
    for move, change in list(history)[-1:]:
        direction *= move @ change / (change @ change)
    for (move, change), share in zip(history, reversed(shares), strict=True):
        direction += (share - change @ direction / (move @ change)) * move
    return direction


def _flat(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.ravel().astype(np.float64) for array in arrays])


class LBFGS(Optimizer):
    """A quasi-Newton method for eager mode, whose `step` takes up to `max_iter` moves.

    It stops sooner after `max_eval` evaluations, when no gradient is above `tolerance_grad`, or
    when the parameters or the loss change by less than `tolerance_change`. `line_search_fn` may be
    "strong_wolfe".
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, name=name)
        reject(weight_decay=weight_decay, grad_clip=grad_clip)
        if any(group.keys() - {"params", "name"} for group in self._param_groups):
            raise NotImplementedError("LBFGS moves all parameters as one: groups take no options")
        require_choice("line_search_fn", line_search_fn, (None, "strong_wolfe"))
        require_count(max_iter=max_iter, history_size=history_size)
        self.max_iter, self.max_eval = max_iter, max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.line_search_fn = line_search_fn
        self._history: deque[Change] = deque(maxlen=history_size)
        self._last: Sequence[np.ndarray] = ()
        """The latest move, and the gradient before it."""
        self._evaluations = 0

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        """Returns the first loss. `closure` clears gradients, runs `backward` and gives a loss."""
        parameters = [each for each in self._eager_parameters("step") if not each.stop_gradient]
        self._evaluations = 0
        first_loss, gradient = self._evaluate(closure, parameters)
        loss, position = float(first_loss), _flat(map(array_of, parameters))
        for remaining in reversed(range(self.max_iter)):
            if abs(gradient).max() <= self.tolerance_grad:
                break
            step = self.get_lr() * (1 if self._last else min(1, 1 / abs(gradient).sum()))
            direction = self._next_direction(gradient)
            start = Trial(0, loss, float(gradient @ direction), gradient)
            if start.slope > -self.tolerance_change:
                break
            measure = partial(self._measure, closure, parameters, position, direction)
            if self.line_search_fn:
                end = strong_wolfe(
                    measure, start, step, self.tolerance_change / abs(direction).max()
                )
            else:
                end = measure(step) if remaining else start._replace(step=step)
            self._last = (move := direction * end.step), gradient
            position, loss, gradient = position + move, end.loss, end.gradient
            is_stuck = min(abs(move).max(), abs(loss - start.loss)) <= self.tolerance_change
            if is_stuck or self._evaluations >= self.max_eval:
                break
        vector_to_parameters(to_tensor(position), parameters)
        return first_loss

    def _evaluate(
        self, closure: Callable[[], Tensor], parameters: list[Tensor]
    ) -> tuple[Tensor, np.ndarray]:
        with enable_grad():
            loss = closure()
        self._evaluations += 1
        return loss, _flat(
            np.zeros(x.size) if x.grad is None else array_of(x.grad) for x in parameters
        )

    def _measure(
        self,
        closure: Callable[[], Tensor],
        parameters: list[Tensor],
        position: np.ndarray,
        direction: np.ndarray,
        step: float,
    ) -> Trial:
        vector_to_parameters(to_tensor(position + direction * step), parameters)
        loss, gradient = self._evaluate(closure, parameters)
        return Trial(step, float(loss), float(gradient @ direction), gradient)

    def _next_direction(self, gradient: np.ndarray) -> np.ndarray:
        if self._last:
            move, change = self._last[0], gradient - self._last[1]
            if move @ change > _LEAST_CURVATURE:
                self._history.append((move, change))
            self._last = np.zeros_like(move), gradient  # so that no move is added twice
        return _direction(gradient, self._history)

    def state_dict(self) -> dict[str, Any]:
        """The history, the latest move, and the state of the schedule if there is one."""
        history = [[x.copy() for x in change] for change in self._history]
        return super().state_dict() | {"history": history, "last": [x.copy() for x in self._last]}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes over all of a `state_dict`, or raises and changes nothing."""
        others = dict(state_dict)
        if not others.keys() >= {"history", "last"}:
            raise ValueError(f"the state is not that of an LBFGS: it has {list(others)}")
        history = [(_flat([array_of(a)]), _flat([array_of(b)])) for a, b in others.pop("history")]
        last = [_flat([array_of(x)]) for x in others.pop("last")]
        size = sum(x.size for x in self._eager_parameters("set_state_dict") if not x.stop_gradient)
        if any(x.size != size for pair in (*history, last) for x in pair):
            raise ValueError(f"the state is not for parameters of {size} elements")
        super().set_state_dict(others)
        self._history, self._last = deque(history, self._history.maxlen), last

    load_state_dict = set_state_dict

    def apply_gradients(self, params_grads: Any) -> NoReturn:
        """Raises, as `minimize` does: one gradient is not enough."""
        raise NotImplementedError("LBFGS evaluates the loss many times: call step(closure)")
