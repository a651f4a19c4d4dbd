"""Records one call of a function: its program, its guards, and how to build its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from irgrad.dialects.errors import IRError
from irgrad.frontend.eager.capture import Capture
from irgrad.frontend.eager.captured import Captured
from irgrad.frontend.mode import set_grad_enabled, thread
from irgrad.frontend.program import Program
from irgrad.frontend.tensor import NoValueError, Parameter, Tensor
from irgrad.jit import nests
from irgrad.jit.arguments import Description
from irgrad.jit.calls import callee, converting
from irgrad.jit.checks import CheckFailed, gated
from irgrad.jit.guards import Guards
from irgrad.jit.places import Place
from irgrad.jit.results import Builder, Results, copied_tensors
from irgrad.jit.tracer import (
    ConversionError,
    FlagChanged,
    SideEffectError,
    Tracer,
    raising_place,
    refuse,
)
from irgrad.static.input_spec import InputSpec


@dataclass
class ConcreteProgram:
    """`inputs` and `outputs` are tensors of `main_program`, which also takes `parameters`."""

    main_program: Program
    inputs: list[Tensor]
    outputs: list[Tensor]
    parameters: list[Tensor]


@dataclass
class Recording:
    captured: Captured
    concrete_program: ConcreteProgram
    signature: tuple
    """The positional and the keyword arguments, with an `InputSpec` for each tensor."""
    guards: Guards
    state: list[Place]
    """The outer places whose tensors the function replaces by new ones. They are inputs too."""
    state_key: list[Any]
    flags: dict[int, bool]
    """The `stop_gradient` that the function gives to some of its inputs, by their positions."""
    writes: list[tuple[Place, Builder]]
    result: Builder
    check: int | None
    """The output that tells whether each `assert` on a tensor has held, if there is any."""

    def is_current(self) -> bool:
        if not (self.guards.hold() and self.captured.is_current()):
            return False
        return not self.state or _describe(self.state).key == self.state_key

    def state_tensors(self) -> list[Tensor]:
        return _describe(self.state).tensors

    def __call__(self, tensors: list[Tensor]) -> Any:
        if self.state:
            tensors = tensors + self.state_tensors()
        for position, flag in self.flags.items():
            tensors[position].stop_gradient = flag
        outputs = (
            self.captured(tensors) if self.check is None else self._checked(tensors, self.check)
        )
        for place, build in self.writes:
            place.write(build(tensors, outputs))
        return self.result(tensors, outputs)

    def _checked(self, tensors: list[Tensor], check: int) -> list[Tensor]:
        """The program goes on after a failed check, so it may well meet another error."""
        may_retry = not self.captured.template.updates
        try:
            if (outputs := self.captured(tensors))[check]:
                return outputs
        except IRError:
            if not may_retry:
                raise
        raise CheckFailed(may_retry)


def _describe(places: Sequence[Place]) -> Description:
    description = Description()
    description.add([place.read() for place in places])
    return description


class Attempt:
    """Some facts show only while the function runs, so it may have to run more than once."""

    def __init__(
        self,
        function: Callable[..., Any],
        call: tuple,
        given: Description,
        copies_results: bool = False,
    ) -> None:
        """`call` holds the positional and the keyword arguments, and `given` describes it.

        With `copies_results`, each tensor of the result is an output, even one that is an input.
        """
        self._copies_results = copies_results
        self._function, self._call, self._given = function, call, given
        self._state: list[Place] = []
        self._flags: dict[int, bool] = {}
        self._tracer = Tracer()
        self._inputs: list[Tensor] = []

    def record(self) -> Recording:
        first_error: Exception | None = None
        while True:
            try:
                recording = self._run()
            except FlagChanged as change:
                position = [x is change.tensor for x in self._inputs].index(True)
                if position in self._flags:
                    self._tracer.side_effect("it sets the stop_gradient of an input twice")
                self._flags[position] = change.flag
            except SideEffectError:
                raise
            except Exception as error:  # noqa: BLE001 - it is raised unless a retry succeeds
                if first_error or not self._tracer.could_unroll:
                    raise first_error or error from error.__cause__
                first_error = error
            else:
                if not (state := [x for x, first in self._updated() if _holds_tensors(first)]):
                    return recording
                self._state += state
            self._tracer = Tracer(unrolls=first_error is not None)

    def guards_of_failure(self) -> Guards:
        """Call it after the function has run eagerly. What that changed does not count."""
        return self._tracer.guards.still_holding()

    def _run(self) -> Recording:
        name, mode = getattr(self._function, "__name__", "function"), thread.grad_enabled
        try:
            with set_grad_enabled(mode), Capture(name) as capture, converting(self._tracer):
                return self._trace(capture, mode)
        finally:
            self._tracer.undo()
            self._tracer.guards.seal()

    def _trace(self, capture: Capture, grad_mode: bool) -> Recording:
        tracer, state = self._tracer, _describe(self._state)
        self._inputs = []
        args, kwargs = self._with_stand_ins(capture, self._call, self._given)
        inputs = list(self._inputs)
        signature = nests.mapped(_spec_for, (args, kwargs))
        values = self._with_stand_ins(capture, [place.read() for place in self._state], state)
        for place, value in zip(self._state, values, strict=True):
            tracer.supply(place, value)
        tracer.adopt(self._function)

        try:
            result = callee(self._function)(*args, **kwargs)
        except NoValueError as error:
            message = "cannot convert this to a program: it needs a tensor's value, or eager mode"
            raise ConversionError(message, raising_place(error)) from error

        if thread.grad_enabled != grad_mode:
            tracer.side_effect("it leaves the gradient mode changed")
        for place, first in self._updated():
            if isinstance(first, Real) and not isinstance(first, bool) and first != place.read():
                tracer.side_effect("it updates an outer number")
        tracer.require_aliases_unchanged()
        if self._copies_results:
            result = copied_tensors(result)
            if isinstance(flag := tracer.all_pass[0], Tensor):
                result = [gated(tensor, flag) for tensor in result]
        results = Results(self._inputs)
        build = results.builder(result)
        outputs = list(results.outputs)
        writes = [(place, results.builder(place.read())) for place, _ in tracer.written.values()]
        check = None if tracer.all_pass[0] is True else results.position(tracer.all_pass[0])
        captured = capture.finish(list(results.outputs))
        if tracer.has_peeled and captured.template.updates:
            refuse("a call with no trips could not be made again, after its changes in place")
        weights: list[Tensor] = [x for x in captured.implicit if isinstance(x, Parameter)]
        program = ConcreteProgram(capture.program, inputs, outputs, weights)
        return Recording(
            captured,
            program,
            signature,
            tracer.guards,
            self._state,
            state.key,
            self._flags,
            writes,
            build,
            check,
        )

    def _updated(self) -> list[tuple[Place, Any]]:
        """The outer places that are both read and assigned to, with their first values."""
        tracer = self._tracer
        return [pair for key, pair in tracer.written.items() if key in tracer.guards.readers]

    def _with_stand_ins(self, capture: Capture, value: Any, given: Description) -> Any:
        """A copy of `value` whose tensors are inputs of the program."""
        tracer, start = self._tracer, len(self._inputs)
        for tensor, declared in zip(given.tensors, given.specs, strict=True):
            flag = self._flags.get(len(self._inputs), tensor.stop_gradient)
            spec, name = (declared.spec, declared.name) if declared else (tensor.spec, None)
            self._inputs.append(stand_in := capture.stand_in(spec, flag, name))
            tracer.add_input(stand_in)

        def replaced(item: Any) -> Any:
            if id(item) in given.positions:
                return self._inputs[start + given.positions[id(item)]]
            tracer.adopt(item)
            return item

        copy = nests.mapped(replaced, value)
        tracer.note_copies(copy, is_argument=True)
        return copy


def _spec_for(item: Any) -> Any:
    return InputSpec.from_tensor(item) if isinstance(item, Tensor) else item


def _holds_tensors(value: Any) -> bool:
    return any(isinstance(item, Tensor) for item in nests.walk(value))
