"""Mixed precision for a program that is already built."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from irgrad.amp.casting import auto_cast, half_dtype, level_named
from irgrad.amp.scaling import LIMITS, adapted, between, scaled, unscaled
from irgrad.dialects.specs import FLOAT16, FLOAT32, INT64, TensorSpec
from irgrad.frontend import names
from irgrad.frontend.arguments import as_list, require_count
from irgrad.frontend.operation import Operation
from irgrad.frontend.precision import narrow_program
from irgrad.frontend.program import Program, program_guard, program_of
from irgrad.frontend.recording import recording
from irgrad.frontend.state import declare, undo_unless
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad.nn.initializer import Constant
from irgrad.optimizer import Optimizer
from irgrad.optimizer.optimizer import Pair
from irgrad.tensor.creation import assign


@dataclass
class AutoMixedPrecisionLists:
    """Further ops to compute in half precision, and to keep in float32."""

    custom_white_list: Iterable[str] | None = None
    custom_black_list: Iterable[str] | None = None


CustomOpLists = AutoMixedPrecisionLists


class decorate:
    """An optimizer whose `minimize` also makes the program run in mixed precision.

    The program's tensors and parameters stay float32. For float16 it scales the loss, and skips
    updates, as a `GradScaler` with the same options does.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        amp_lists: AutoMixedPrecisionLists | None = None,
        level: str = "O1",
        dtype: Any = "float16",
        *,
        init_loss_scaling: float = 2.0**15,
        incr_every_n_steps: int = 1000,
        decr_every_n_nan_or_inf: int = 2,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.8,
        use_dynamic_loss_scaling: bool | None = None,
    ) -> None:
        require_count(
            incr_every_n_steps=incr_every_n_steps, decr_every_n_nan_or_inf=decr_every_n_nan_or_inf
        )
        self._optimizer, self._lists = optimizer, amp_lists or AutoMixedPrecisionLists()
        self._level, self._dtype = level_named(level), half_dtype(dtype)
        self._first = between("the scale", init_loss_scaling, 0, LIMITS.max)
        ratios = (
            between("incr_ratio", incr_ratio, 1, math.inf),
            between("decr_ratio", decr_ratio, 0, 1),
        )
        self._rule = (*ratios, incr_every_n_steps, decr_every_n_nan_or_inf)
        self._is_dynamic = use_dynamic_loss_scaling is not False
        self._scales = self._dtype == FLOAT16 or bool(use_dynamic_loss_scaling)
        self._scale: Tensor | None = None

    def get_loss_scaling(self) -> Tensor | None:
        """The tensor that holds the scale, once `minimize` has made one."""
        return self._scale

    @auto_cast(False)
    def minimize(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameter_list: Iterable[Tensor | str] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Operation], list[Pair]]:
        """As that of the optimizer. The gradients that it returns are unscaled."""
        if loss.is_eager:
            raise RuntimeError("static.amp.decorate needs a program: use amp.auto_cast instead")
        program, lists = program_of(loss), self._lists
        if self._level != "O0":
            white, black = as_list(lists.custom_white_list), as_list(lists.custom_black_list)
            narrow_program(program.recorder, self._dtype, self._level, white, black)
        if self._level == "O0" or not self._scales:
            return self._optimizer.minimize(loss, startup_program, parameter_list, no_grad_set)
        with program_guard(program, startup_program):
            self._scale = scale = _state("loss_scaling", FLOAT32, self._first)
            pairs = self._optimizer.backward(scaled(loss, scale), None, parameter_list, no_grad_set)
            return self._update(pairs, scale)

    def _update(self, pairs: list[Pair], scale: Tensor) -> tuple[list[Operation], list[Pair]]:
        with recording("GradScaler", "update") as recorder:
            assert isinstance(recorder, StaticRecorder)
            recorder.busy = False  # the calls below take tensors
            *gradients, is_finite = unscaled([gradient for _, gradient in pairs], scale)
            pairs = [(pair[0], x) for pair, x in zip(pairs, gradients, strict=True)]
            counts = {name: len(versions) for name, versions in recorder.versions.items()}
            ops = self._optimizer.apply_gradients(pairs)
            undo_unless(is_finite, recorder, counts)
            if self._is_dynamic:
                state = scale, _state("good_steps", INT64, 0), _state("bad_steps", INT64, 0)
                for tensor, new in zip(state, adapted(*state, is_finite, self._rule), strict=True):
                    assign(new, tensor)
        return ops, pairs


def _state(kind: str, dtype: Any, first: float) -> Tensor:
    tensor = Tensor.named(names.generate(kind), TensorSpec((), dtype), persistable=True)
    return declare(tensor, Constant(first).sample, "update")
