"""`StaticFunction`, which keeps the recordings of a function and picks one for each call."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any

from irgrad.dialects.errors import IRError
from irgrad.frontend.dtypes import get_default_dtype
from irgrad.frontend.mode import process, thread
from irgrad.jit import nests
from irgrad.jit.arguments import Description
from irgrad.jit.calls import call_in_program
from irgrad.jit.checks import CheckFailed
from irgrad.jit.guards import Guards
from irgrad.jit.recording import Attempt, ConcreteProgram, Recording
from irgrad.jit.tracer import SideEffectError
from irgrad.jit.trust import Convertible
from irgrad_runtime.forks import fork_safe_lock

MAX_RECORDINGS = 16
"""How many a function keeps, and how many it may make in a row."""
CALLS_FOR_A_RECORDING = 64
"""After those, it earns one more each time that its recordings have served this many calls."""


class Switch:
    is_on = True


class _Failure:
    """In the place of a recording, for as long as the state that made it fail lasts."""

    def __init__(self, guards: Guards) -> None:
        self.is_current = guards.hold


class StaticFunction(Convertible):
    """A function that runs as one program. `dygraph_function` is the original."""

    def __init__(
        self, function: Callable[..., Any], input_spec: list[Any] | None, full_graph: bool
    ) -> None:
        self.__qualname__ = type(function).__name__
        update_wrapper(self, function, updated=())
        self.dygraph_function, self.input_spec, self.full_graph = function, input_spec, full_graph
        self._member_name = f"_static {self.__qualname__}"
        self._known: dict[tuple, tuple[Recording | _Failure, ...]] = {}
        self._order: list[tuple] = []
        """The key of each recording, from the oldest on."""
        self._credit = MAX_RECORDINGS * CALLS_FOR_A_RECORDING
        self._lock = fork_safe_lock()
        self._has_warned = False
        self.latest: Recording | None = None

    def __get__(self, instance: Any, owner: type | None = None) -> StaticFunction:
        """As a method, it has a copy for each object."""
        if instance is None:
            return self
        members, name = vars(instance), self._member_name
        if not members.get(name) or members[name].dygraph_function.__self__ is not instance:
            options = self.input_spec, self.full_graph
            members[name] = _for_method(self.dygraph_function, instance, *options)
        return members[name]

    def __reduce__(self) -> Any:
        """A copy of a layer starts with no recordings. A plain function goes by its name."""
        method = self.dygraph_function
        if not isinstance(method, MethodType):
            return self.__qualname__
        if vars(method.__self__).get(self._member_name) is self:
            return bool, ()  # `__get__` makes another
        return _for_method, (method.__func__, method.__self__, self.input_spec, self.full_graph)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not Switch.is_on:
            return self.dygraph_function(*args, **kwargs)
        if thread.capture is not None or process.is_static:
            return call_in_program(self.dygraph_function, args, kwargs)
        if kwargs and self.input_spec:
            bound = inspect.signature(self.dygraph_function).bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        given = Description()
        given.add_call(args, kwargs, self.input_spec)
        key = (*given.key, thread.grad_enabled, thread.autocast, get_default_dtype())
        for known in self._known.get(key, ()):
            if known.is_current():
                self._credit += self._credit < MAX_RECORDINGS * CALLS_FOR_A_RECORDING
                break
        else:
            return self._first_call(key, (args, kwargs), given)
        if isinstance(known, _Failure):
            return self._run_eagerly((args, kwargs), given)
        return self._replay(known, (args, kwargs), given)

    def _replay(self, recording: Recording, call: tuple, given: Description) -> Any:
        self.latest = recording
        try:
            return recording(given.tensors)
        except CheckFailed as failure:
            if not failure.may_retry:
                raise
        return self._run_eagerly(call, given)

    def _first_call(self, key: tuple, call: tuple, given: Description) -> Any:
        if self._credit < CALLS_FOR_A_RECORDING:
            self._warn("it keeps needing new recordings, as its shapes or its Python state change")
            return self._run_eagerly(call, given)
        with self._lock:
            attempt = Attempt(self.dygraph_function, call, given)
            try:
                recording = attempt.record()
            except Exception as error:
                if self.full_graph and not isinstance(error, SideEffectError):
                    raise
                reason = str(error) if isinstance(error, IRError) else repr(error)
            else:
                self._keep(key, recording)
                return self._replay(recording, call, given)
        result = self._run_eagerly(call, given)  # which raises, if the fault is the user's
        self._keep(key, _Failure(attempt.guards_of_failure()))
        self._warn(reason)
        return result

    def _run_eagerly(self, call: tuple, given: Description) -> Any:
        args, kwargs = nests.mapped(given.tensor_for, call) if given.arrays else call
        return self.dygraph_function(*args, **kwargs)

    def _keep(self, key: tuple, known: Recording | _Failure) -> None:
        with self._lock:
            self._credit -= CALLS_FOR_A_RECORDING
            self._known[key] = (known, *self._known.get(key, ()))
            self._order.append(key)
            if len(self._order) > MAX_RECORDINGS:
                oldest = self._order.pop(0)
                self._known[oldest] = self._known[oldest][:-1]
                if not self._known[oldest]:
                    del self._known[oldest]

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"to_static runs {self.__qualname__} eagerly: {reason}", stacklevel=4)

    @property
    def concrete_program(self) -> ConcreteProgram:
        """The program of the latest call, or else the one for `input_spec`."""
        if self.latest is not None:
            return self.latest.concrete_program
        if self.input_spec is None:
            raise ValueError("there is no program yet: give an input_spec, or call the function")
        return record_for(self.dygraph_function, (tuple(self.input_spec), {})).concrete_program

    @property
    def main_program(self) -> Any:
        return self.concrete_program.main_program

    def get_traced_count(self) -> int:
        """How many recordings it holds."""
        return sum(isinstance(x, Recording) for known in self._known.values() for x in known)

    def rollback(self) -> Callable[..., Any]:
        """The original function. A layer that was converted whole gets its `forward` back."""
        members = getattr(getattr(self.dygraph_function, "__self__", None), "__dict__", {})
        if members.get("forward") is self:
            del members["forward"]
        return self.dygraph_function


def _for_method(function: Any, instance: Any, specs: Any, full_graph: bool) -> StaticFunction:
    return StaticFunction(MethodType(function, instance), specs, full_graph)


def record_for(
    function: Callable[..., Any], call: tuple, copies_results: bool = False
) -> Recording:
    """A recording for arguments that have an `InputSpec` in the place of each tensor."""
    given = Description()
    given.add_call(call[0], call[1], None)
    return Attempt(function, call, given, copies_results).record()
