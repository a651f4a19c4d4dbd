"""What all optimizers share: the backward pass, the rate, clipping, weight decay and slots."""

import copy
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from irgrad.dialects.specs import FLOAT64, TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend import names
from irgrad.frontend.arguments import reject, require_callable
from irgrad.frontend.backward import append_backward, require_tensors
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.eager.trace import end_step, holding
from irgrad.frontend.eager.updates import parts_of, record_update, takes
from irgrad.frontend.gradients import clear_gradient
from irgrad.frontend.mode import in_dynamic_mode, no_grad
from irgrad.frontend.operation import Operation
from irgrad.frontend.program import (
    Block,
    Program,
    default_main_program,
    default_startup_program,
    program_guard,
    program_of,
)
from irgrad.frontend.recording import recording
from irgrad.frontend.scope import global_scope
from irgrad.frontend.state import declare, fixed_spec
from irgrad.frontend.tensor import NoValueError, Parameter, Setting, Tensor
from irgrad.nn.initializer import Constant
from irgrad.optimizer.groups import Group, read_parameters
from irgrad.optimizer.lr import LRScheduler
from irgrad.optimizer.state import (
    SCHEDULE,
    Accumulators,
    fill_accumulators,
    from_state,
    to_state,
)
from irgrad.regularizer import L2Decay, WeightDecayRegularizer
from irgrad_runtime.interruptions import uninterrupted

SCALAR = TensorSpec((), FLOAT64)
"""The spec of the learning rate and of other numbers that a step computes only once."""

MAX_RECORDED = 64
_HOOKS = ("_create_accumulators", "_append_optimize_op", "_finish_update")

Pair = tuple[Tensor, Tensor]
"""A parameter and its gradient."""


class Optimizer:
    """Updates parameters: by `step` in eager mode, or by ops that it appends to a program.

    A subclass gives `_append_optimize_op`, and may give `_create_accumulators` and
    `_finish_update`. They are written with the API's functions, and `assign` their results.
    """

    _recorded: dict[tuple, Captured]
    _parts: list[Self]
    """An optimizer for each group of parameters, once it is needed."""
    _group_options: tuple[str, ...] = ()
    """The attributes, less their underscore, that a group may set, beside the common ones."""
    _rate_factor: float | None = None

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        require_callable(optional=True, grad_clip=grad_clip)
        options = ("learning_rate", "weight_decay", "grad_clip", *self._group_options)
        self._parameters, self._param_groups = read_parameters(parameters, options)
        self._learning_rate = (
            learning_rate
            if isinstance(learning_rate, LRScheduler)
            else _checked_rate(learning_rate)
        )
        self._grad_clip, self._name = grad_clip, name
        Optimizer._set_weight_decay(self, weight_decay)
        self._accumulators: Accumulators = {}
        self._recorded, self._parts = {}, []
        self._rate: Setting | None = None
        self._startups: set[Program] = set()

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "_learning_rate" and in_dynamic_mode():  # any other may shape the update
            vars(self).update(_recorded={}, _parts=[])
        super().__setattr__(name, value)

    def _set_weight_decay(self, weight_decay: Any) -> None:
        is_number = not isinstance(weight_decay, WeightDecayRegularizer | None)
        self._regularizer = L2Decay(float(weight_decay)) if is_number else weight_decay

    def _part(self, group: Group) -> Self:
        """This optimizer with a group's options. The two share accumulators and a rate."""
        part = copy.copy(self)
        part._parameters, part._param_groups, part._recorded = group["params"], [], {}
        part._rate_factor = group.get("learning_rate")
        if "weight_decay" in group:
            part._set_weight_decay(group["weight_decay"])
        for key in group.keys() & {"grad_clip", *self._group_options}:
            setattr(part, f"_{key}", group[key])
        return part

    def _parts_for(self, pairs: Sequence[Any]) -> list[tuple[Self, Sequence[Any]]]:
        """Shares out pairs of a parameter and its gradient among the optimizers of the groups."""
        if not self._param_groups:
            return [(self, pairs)]
        self._rate_tensor()
        parts = vars(self)["_parts"] = self._parts or list(map(self._part, self._param_groups))
        remaining, shares = dict(pairs), []
        for part in parts:
            part._learning_rate = self._learning_rate
            own = [(p, remaining.pop(p)) for p in part._parameters or () if p in remaining]
            shares.append((part, own))
        if remaining:
            raise ValueError(f"{[each.name for each in remaining]} are in no parameter group")
        return [share for share in shares if share[1]]

    def step(self) -> None:
        """Updates each parameter that has a `grad`."""
        self._update_parts(self._gradient_pairs())

    def _step_if(self, flag: Tensor) -> None:
        """As `if flag: self.step()`. The flag is read only if the step may keep state in Python."""
        if type(self).step is Optimizer.step and "step" not in vars(self) and self._is_fixed():
            self._update_parts(self._gradient_pairs(), flag)
        elif flag:
            self.step()

    def _gradient_pairs(self) -> list[tuple[Tensor, Tensor | None]]:
        return [(p, p._grad) for p in self._eager_parameters("step")]

    def _is_fixed(self) -> bool:
        """Whether none of the user's own code has a part in the update."""
        return all(is_own(getattr(type(self), name)) for name in _HOOKS)

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Sets the gradient of each parameter to zeros, or else drops it."""
        for parameter in self._eager_parameters("clear_grad"):
            clear_gradient(parameter, set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        """As `clear_grad`, with the other default."""
        self.clear_grad(not set_to_none)

    @property
    def _parameter_list(self) -> list[Tensor] | None:
        """Paddle's name, which training scripts often read."""
        return self._parameters

    def _eager_parameters(self, what: str) -> list[Tensor]:
        if not in_dynamic_mode():
            raise NoValueError(f"{what} needs eager mode: in a program, use minimize")
        if self._parameters is None:
            raise ValueError("in eager mode an optimizer needs parameters=, such as a layer's")
        if not self._parameters:
            warnings.warn(
                "the optimizer has no parameters. Layers in a plain list are not found: "
                "keep them in an nn.LayerList",
                stacklevel=4,
            )
        return self._parameters

    def _update_parts(
        self, pairs: Sequence[tuple[Tensor, Tensor | None]], only_if: Tensor | None = None
    ) -> None:
        if not self._param_groups:
            return self._update_now(pairs, only_if)
        with uninterrupted():
            for part, share in self._parts_for(pairs):
                part._update_now(share, only_if)

    def _update_now(
        self, given: Sequence[tuple[Tensor, Tensor | None]], only_if: Tensor | None = None
    ) -> None:
        """The update is recorded once, unless the user's own code has a part in it."""
        pairs = [(p, g) for p, g in given if g is not None and not p.stop_gradient]
        if not pairs:
            return
        key: list[Any] = [only_if is None]
        clip, operands = self._grad_clip, []
        if clip is not None and is_own(type(clip)):
            key += vars(clip).values()
        elif clip is not None:
            with no_grad():
                pairs, clip = [pair for pair in clip(pairs) if pair[1] is not None], None
        for parameter, gradient in pairs:
            operands += parts_of(gradient)
            key += id(parameter), id(gradient.spec), len(operands)
            if isinstance(parameter, Parameter):
                decay = parameter.regularizer and parameter.regularizer.coeff
                key += parameter.optimize_attr["learning_rate"], parameter.need_clip, decay
        update = self._recorded.get(found := tuple(key))
        if update is None or not takes(update, operands):
            _require_distinct_names([parameter for parameter, _ in pairs])
            is_fixed, is_conditional = self._is_fixed(), only_if is not None
            update = record_update(
                partial(self._update, clip), pairs, not is_fixed, update, is_conditional
            )
            if len(self._recorded) >= MAX_RECORDED:
                self._recorded.clear()
            if is_fixed:
                self._recorded[found] = update
        assert self._rate is not None
        if (rate := self.get_lr()) != self._rate._slot.array.item():
            self._rate._slot = holding(np.array(rate, FLOAT64))
        update(operands if only_if is None else [*operands, only_if])
        end_step()

    def state_dict(self) -> dict[str, Any]:
        """The accumulators as they are now, and the state of the schedule if there is one."""
        self._eager_parameters("state_dict")
        state = to_state(self._saved_accumulators(), self._name)
        if isinstance(self._learning_rate, LRScheduler):
            return state | {SCHEDULE: self._learning_rate.state_dict()}
        return state

    @uninterrupted()
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes over all of a `state_dict`, or raises and changes nothing."""
        parameters, state = self._eager_parameters("set_state_dict"), dict(state_dict)
        schedule = state.pop(SCHEDULE, {})
        saved = from_state(state, parameters, self._name)
        owners = {name for name, _ in saved}
        pairs = [(each, each) for each in parameters if each.name in owners]

        # An update that is recorded and never run makes the accumulators, on a copy.
        twin = copy.copy(self)
        twin._start_afresh([parameter for parameter, _ in pairs], saved)
        fresh = dict(vars(twin))
        for part, share in twin._parts_for(pairs) if pairs else ():
            record_update(partial(part._update, None), share, True)
        fill_accumulators(twin._accumulators, saved)
        if isinstance(self._learning_rate, LRScheduler):
            self._learning_rate.set_state_dict(schedule)
        vars(self).update(fresh, _recorded={}, _parts=[])

    load_state_dict = set_state_dict

    def _saved_accumulators(self) -> Accumulators:
        """Those that Paddle would have."""
        return self._accumulators

    def _start_afresh(self, parameters: Sequence[Tensor], saved: Accumulators) -> None:
        """Drops all state, and takes out of `saved` what Paddle keeps and this class does not."""
        self._accumulators = {}

    def get_lr(self) -> float:
        """The learning rate that the next step in the global scope uses."""
        if isinstance(self._learning_rate, LRScheduler):
            return self._learning_rate()
        if self._rate is None or self._rate.is_eager or self._rate.name not in global_scope():
            return self._learning_rate
        return global_scope().read(self._rate.name).item()

    def set_lr(self, value: float) -> None:
        """Changes the rate in the global scope and the startup program. Nothing is compiled."""
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr cannot change a rate that an LRScheduler gives")  # noqa: TRY004
        self._learning_rate = rate = _checked_rate(value)
        if self._rate is not None and not self._rate.is_eager:
            global_scope().write(self._rate.name, np.array(rate))
            for startup in self._startups:
                if self._rate.name in startup.recorder.writes:
                    startup.recorder.refill(self._rate, rate)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Takes the rate from `scheduler` from the next run on. Nothing is compiled."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"expected an LRScheduler, but got {type(scheduler).__name__}")
        self._learning_rate = scheduler
        if self._rate is not None:
            self._rate.source = scheduler

    def backward(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: Any = None,
    ) -> list[Pair]:
        """Appends the backward pass of `loss`, and pairs each parameter with its gradient.

        In eager mode, it only collects the gradients that `loss.backward()` has left.
        """
        chosen = self._parameters if parameters is None else parameters
        if in_dynamic_mode():
            tensors = self._eager_parameters("minimize") if parameters is None else parameters
            skipped = {x if isinstance(x, str) else x.name for x in no_grad_set or ()}
            found = ((p, p._grad) for p in require_tensors("parameters", list(tensors)))
            return [(p, g) for p, g in found if g is not None and p.name not in skipped]
        return append_backward(loss, chosen, no_grad_set, callbacks)

    def apply_gradients(
        self, params_grads: Sequence[tuple[Tensor, Tensor | None]]
    ) -> list[Operation]:
        """Appends one update of each parameter that has a gradient, and returns the new ops."""
        if in_dynamic_mode():
            self._update_parts(params_grads)
            return []
        pairs = [(p, g) for p, g in params_grads if g is not None and not p.stop_gradient]
        if not pairs:
            raise ValueError(
                "no parameter has a gradient: the loss must depend on a trainable parameter, "
                "through no tensor with stop_gradient set"
            )
        program = program_of(pairs[0][1])
        block = program.global_block()
        earlier = set(block.ops)
        with program_guard(program):
            for part, share in self._parts_for(pairs):
                part._update(part._grad_clip, share)
        return [op for op in block.ops if op not in earlier]

    def _update(self, clip: Any, pairs: Sequence[Pair]) -> None:
        block = default_main_program().global_block()
        with recording(type(self).__name__, "update") as recorder:
            recorder.busy = False  # the hooks call the API with tensors, as users do
            self._global_learning_rate()
            pairs = clip(pairs) if clip else pairs
            pairs = list(map(self._regularized, pairs))
            self._create_accumulators(block, [parameter for parameter, _ in pairs])
            for pair in pairs:
                self._append_optimize_op(block, pair)
            self._finish_update(block, pairs)

    def minimize(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Operation], list[Pair]]:
        """`backward` and then `apply_gradients`. It returns the results of both, the ops first."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        with program_guard(program_of(loss), startup_program):
            return self.apply_gradients(pairs), pairs

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        """Comes before the updates of `parameters`."""

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        """Updates one parameter. Its gradient is clipped, and includes the weight decay."""
        raise NotImplementedError(f"{type(self).__name__} must define _append_optimize_op")

    def _finish_update(self, block: Block, parameters_and_grads: Sequence[Pair]) -> None:
        """Comes after the updates."""

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: Any = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: Any = None,
        device: Any = None,
    ) -> Tensor:
        """A persistable tensor of a parameter's own, by default of its shape and dtype."""
        reject(type=type, device=device)
        spec = fixed_spec(
            param.shape if shape is None else shape, param.dtype if dtype is None else dtype
        )
        if (key := (param.name, name)) not in self._accumulators:
            self._accumulators[key] = Tensor.named(
                self._slot_name("_".join(key)), spec, persistable=True
            )
        return declare(self._accumulators[key], Constant(fill_value).sample, "update")

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        """What `_add_accumulator` has made."""
        if (key := (param.name, name)) not in self._accumulators:
            raise ValueError(f"'{param.name}' has no accumulator '{name}' in this optimizer")
        return self._accumulators[key]

    def _rate_tensor(self) -> Setting:
        if self._rate is None:
            self._rate = Setting.named(self._slot_name("learning_rate"), SCALAR, persistable=True)
        return self._rate

    def _global_learning_rate(self) -> Tensor:
        """The `SCALAR` that holds the rate, declared in the default programs."""
        rate = self._rate_tensor()
        if isinstance(first := self._learning_rate, LRScheduler):
            rate.source, first = first, first()
        self._startups.add(default_startup_program())
        return declare(rate, Constant(first).sample, "update")

    def _create_param_lr(self, param_and_grad: Pair) -> Tensor:
        """The rate times the parameter's own factor, as a `SCALAR`."""
        parameter, rate = param_and_grad[0], self._global_learning_rate()
        factor = parameter.optimize_attr["learning_rate"] if isinstance(parameter, Parameter) else 1
        factor = factor if self._rate_factor is None else self._rate_factor
        return rate if factor == 1 else rate.scale(factor)

    def _slot_name(self, key: str) -> str:
        return names.generate(f"{self._name}_{key}" if self._name else key)

    def _regularized(self, pair: Pair) -> Pair:
        parameter, gradient = pair
        own = parameter.regularizer if isinstance(parameter, Parameter) else None
        with recording(type(self).__name__) as recorder:
            slope = self._rescaled(given := recorder.read(gradient))
            if (regularizer := own or self._regularizer) is not None and regularizer.coeff:
                slope = slope + regularizer.gradient(recorder.read(parameter))
            return parameter, gradient if slope is given else recorder.wrap(slope, True, "decay")

    def _rescaled(self, gradient: Value) -> Value:
        """The gradient before weight decay is added."""
        return gradient


def _require_distinct_names(parameters: Sequence[Tensor]) -> None:
    counts = Counter(parameter.name for parameter in parameters)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(
            f"an optimizer keeps its state by name, but gets {repeated} more than once"
        )


def is_own(code: Any) -> bool:
    """Whether a class or function is irgrad's, and so reads no state that is not known."""
    return code.__module__.startswith("irgrad.")


def _checked_rate(rate: Any) -> float:
    if not isinstance(rate, Real):
        raise TypeError(
            f"the learning rate must be a number, but is a {type(rate).__name__}: it comes "
            "first, as in Adam(0.001, parameters=layer.parameters())"
        )
    return float(rate)
