"""`GradScaler`, which keeps small gradients from vanishing in float16."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from irgrad.amp.casting import auto_cast
from irgrad.amp.scaling import LIMITS, adapted, between, scaled, unscaled
from irgrad.dialects.specs import FLOAT32, INT64
from irgrad.frontend.arguments import require_count
from irgrad.frontend.eager.updates import parts_of, set_parts
from irgrad.frontend.mode import in_dynamic_mode, no_grad
from irgrad.frontend.tensor import NoValueError, Tensor
from irgrad.optimizer import Optimizer
from irgrad.optimizer.optimizer import Pair
from irgrad.tensor.creation import to_tensor
from irgrad.tensor.logic import logical_and

_RULE = ("incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf")


class GradScaler:
    """Multiplies the loss by a scale, divides the gradients by it, and skips steps that overflow.

    The scale grows by `incr_ratio` after `incr_every_n_steps` finite steps in a row, and shrinks by
    `decr_ratio` after `decr_every_n_nan_or_inf` others. All that is part of the compiled step.
    """

    _scale: Tensor

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 65536.0,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        if enable and not in_dynamic_mode():
            raise NoValueError("GradScaler needs eager mode: in a program, use static.amp.decorate")
        self._is_enabled, self._is_dynamic = bool(enable), bool(use_dynamic_loss_scaling)
        self.set_init_loss_scaling(init_loss_scaling)
        self.set_incr_ratio(incr_ratio)
        self.set_decr_ratio(decr_ratio)
        self.set_incr_every_n_steps(incr_every_n_steps)
        self.set_decr_every_n_nan_or_inf(decr_every_n_nan_or_inf)
        self._good, self._bad = to_tensor(0, INT64), to_tensor(0, INT64)
        self._is_finite: dict[Optimizer, Tensor] = {}
        """For each optimizer whose gradients have been unscaled since the last `update`."""
        self._stepped: set[Optimizer] = set()

    @auto_cast(False)
    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, in at least float32."""
        return scaled(var, self._scale) if self._is_enabled else var

    @no_grad
    @auto_cast(False)
    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale, for code that needs true values before `step`."""
        if not self._is_enabled:
            return
        if optimizer in self._is_finite:
            raise RuntimeError(
                "these gradients are already unscaled: call update() after each step"
            )
        parameters = optimizer._eager_parameters("unscale_")
        gradients = {x._grad: parts_of(x._grad) for x in parameters if x._grad is not None}
        floats = [part for parts in gradients.values() for part in parts if part.spec.is_float]
        *results, self._is_finite[optimizer] = unscaled(floats, self._scale)
        new = dict(zip(floats, results, strict=True))
        for gradient, parts in gradients.items():
            set_parts(gradient, [new.get(part, part) for part in parts])

    def step(self, optimizer: Optimizer) -> None:
        """`optimizer.step()` on the unscaled gradients, unless any of them is infinite or NaN."""
        if not self._is_enabled:
            optimizer.step()
            return
        if optimizer in self._stepped:
            raise RuntimeError("this optimizer has already stepped: call update() after each step")
        if optimizer not in self._is_finite:
            self.unscale_(optimizer)
        optimizer._step_if(self._is_finite[optimizer])
        self._stepped.add(optimizer)
        if not self._is_dynamic:  # there is no need for `update`
            self._stepped.remove(optimizer)
            del self._is_finite[optimizer]

    def update(self) -> None:
        """Adapts the scale to how the steps since the last `update` went."""
        flags = list(self._is_finite.values())
        self._is_finite.clear()
        self._stepped.clear()
        if flags and self._is_dynamic:
            rule = [getattr(self, f"_{name}") for name in _RULE]
            state = self._scale, self._good, self._bad
            with auto_cast(False):
                state = adapted(*state, reduce(logical_and, flags), rule)
            self._scale, self._good, self._bad = state

    def minimize(self, optimizer: Optimizer, loss: Tensor) -> tuple[list[Any], list[Pair]]:
        """`step` and then `update`. It returns what `optimizer.minimize` does."""
        self.step(optimizer)
        self.update()
        return [], optimizer.backward(loss)

    def state_dict(self) -> dict[str, Any]:
        """The scale, its rule and the counts of steps. It is empty if the scaler is off."""
        if not self._is_enabled:
            return {}
        return {
            "scale": self._scale.numpy().reshape(1),
            **{name: getattr(self, f"_{name}") for name in _RULE},
            "incr_count": int(self._good),
            "decr_count": int(self._bad),
            "use_dynamic_loss_scaling": self._is_dynamic,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes over all of a `state_dict`, or raises and changes nothing."""
        if not self._is_enabled:
            return
        if missing := sorted(self.state_dict().keys() - state_dict.keys()):
            raise ValueError(f"the state is not that of an enabled GradScaler: it lacks {missing}")
        options = {name: state_dict[name] for name in (*_RULE, "use_dynamic_loss_scaling")}
        loaded = GradScaler(True, np.asarray(state_dict["scale"]).item(), **options)
        loaded._good = to_tensor(int(state_dict["incr_count"]), INT64)
        loaded._bad = to_tensor(int(state_dict["decr_count"]), INT64)
        vars(self).update(vars(loaded))

    def is_enable(self) -> bool:
        """Whether it scales at all."""
        return self._is_enabled

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Whether `update` adapts the scale."""
        return self._is_dynamic

    def get_init_loss_scaling(self) -> float:
        """The scale that it started from."""
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Starts again from this scale."""
        self._init_loss_scaling = between("the scale", new_init_loss_scaling, 0, LIMITS.max)
        self._scale = to_tensor(self._init_loss_scaling, FLOAT32)

    def get_incr_ratio(self) -> float:
        """The factor by which the scale grows."""
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """It must be above 1."""
        self._incr_ratio = between("incr_ratio", new_incr_ratio, 1, math.inf)

    def get_decr_ratio(self) -> float:
        """The factor by which the scale shrinks."""
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """It must be between 0 and 1."""
        self._decr_ratio = between("decr_ratio", new_decr_ratio, 0, 1)

    def get_incr_every_n_steps(self) -> int:
        """How many finite steps in a row make the scale grow."""
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """It must be at least 1."""
        require_count(incr_every_n_steps=new_incr_every_n_steps)
        self._incr_every_n_steps = new_incr_every_n_steps

    def get_decr_every_n_nan_or_inf(self) -> int:
        """How many skipped steps in a row make the scale shrink."""
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """It must be at least 1."""
        require_count(decr_every_n_nan_or_inf=new_decr_every_n_nan_or_inf)
        self._decr_every_n_nan_or_inf = new_decr_every_n_nan_or_inf
