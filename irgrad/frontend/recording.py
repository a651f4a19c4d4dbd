"""Chooses the recorder, and lifts functions of values to API functions of tensors."""

import inspect
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import IRError
from irgrad.dialects.value import Value
from irgrad.frontend.eager.calls import eagerly
from irgrad.frontend.eager.capture import Capture
from irgrad.frontend.mode import in_dynamic_mode, process, thread
from irgrad.frontend.program import default_main_program
from irgrad.frontend.recorder import Recorder
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.tensor_array import TensorArray

KEYWORD_ALIASES = (
    ("input", "x"),
    ("tensors", "x"),
    ("other", "y"),
    ("dim", "axis"),
    ("dims", "axis"),
    ("size", "shape"),
    ("target", "label"),
    ("eps", "epsilon"),
    ("lambd", "threshold"),
    ("return_indices", "return_mask"),
    ("start_dim", "start_axis"),
    ("end_dim", "stop_axis"),
)
"""PyTorch's names for parameters, which Paddle accepts beside its own."""


KINDS: set[str] = set()
"""The name of every `operation`."""


def current_recorder() -> Recorder:
    if thread.capture is None and not process.is_static:
        raise RuntimeError("this needs static mode: call enable_static() first")
    return default_main_program().recorder


@contextmanager
def locating(what: str) -> Iterator[None]:
    """Errors meanwhile carry the line of the user's call."""
    try:
        yield
    except IRError as error:
        raise error.at(caller_location(), what) from None


@contextmanager
def recording(what: str, role: str = "forward") -> Iterator[Recorder]:
    """Spans one API call. Its ops, and its errors, carry the line of the user's call.

    All that is called during an update is part of that update. In eager mode the ops become one
    call when the block ends. That is slow: what runs often is an `operation` or a `composite`.
    """
    if in_dynamic_mode():
        with Capture(what) as capture, recording(what, role) as recorder:
            yield recorder
        capture.call_once()
        return
    recorder = current_recorder()
    outer = recorder.location, recorder.role, recorder.busy
    role = "update" if recorder.role == "update" else role
    recorder.location, recorder.role, recorder.busy = caller_location(), role, True
    try:
        yield recorder
    except IRError as error:
        raise error.in_call(recorder.location, what) from None
    finally:
        recorder.location, recorder.role, recorder.busy = outer


@contextmanager
def static_recording(what: str) -> Iterator[StaticRecorder]:
    """As `recording`, for a call that works with the regions of a static program."""
    with recording(what) as recorder:
        assert isinstance(recorder, StaticRecorder)
        yield recorder


def operation(
    body: Callable[..., Any], kind: str | None = None, differentiable: bool = True
) -> Callable[..., Any]:
    """Makes an API function of `body`, which takes and returns values, alone or in lists.

    Users call it with tensors, and may add a last argument `name` for the result. Other API
    functions call it with values. An argument that is annotated `Value` must be a tensor.
    """
    KINDS.add(kind := kind or body.__name__)
    signature = inspect.signature(body)
    parameters = list(signature.parameters.values())
    count = sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
    required = [(at, each.name) for at, each in enumerate(parameters) if each.annotation is Value]

    @wraps(body)
    def call(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        if thread.capture is None and not process.is_static:
            return call_eagerly(args, kwargs)
        if current_recorder().busy:
            return body(*args, **kwargs)
        kwargs = _under_own_names(kwargs, signature.parameters)
        args = _with_sizes_joined(args, list(signature.parameters))
        if len(args) == count + 1 and isinstance(args[-1], str | None):
            args, name = args[:-1], args[-1]
        for at, key in required:
            given = args[at] if at < len(args) else kwargs.get(key)
            if not isinstance(given, Tensor):
                raise TypeError(
                    f"{kind} needs a Tensor as '{key}', but gets {type(given).__name__}"
                    + _how_to_make_a_tensor(given)
                )
        with recording(kind) as recorder:
            inputs: list[Tensor] = []
            args = _read(recorder, args, inputs)
            kwargs = {key: _read(recorder, each, inputs) for key, each in kwargs.items()}
            if thread.autocast is not None and recorder.role == "forward":
                args, kwargs = thread.autocast.cast(kind, signature.bind(*args, **kwargs))
            result = body(*args, **kwargs)
            stopped = not differentiable or all(x.stop_gradient for x in inputs)
            return _wrap(recorder, result, stopped, kind, name)

    parameters.insert(
        count, inspect.Parameter("name", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
    )
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__name__ = call.__qualname__ = kind
    call_eagerly = eagerly(call)
    return call


def _how_to_make_a_tensor(given: Any) -> str:
    if isinstance(given, list | tuple) and given and isinstance(given[0], Tensor):
        return ": pick one of its items, as of a recurrent layer's (outputs, state), or stack them"
    return ": use to_tensor" if isinstance(given, list | tuple | int | float) else ""


def _under_own_names(kwargs: dict[str, Any], known: Container[str]) -> dict[str, Any]:
    renamed = dict(kwargs)
    for given, own in KEYWORD_ALIASES:
        if given in renamed and given not in known and own in known and own not in renamed:
            renamed[own] = renamed.pop(given)
    return renamed


def _with_sizes_joined(args: tuple, names: list[str]) -> tuple:
    """The sizes of a last parameter `shape` may come one by one, as in `zeros(2, 3)`."""
    at = len(names) - 1 - (names[-1:] == ["dtype"])
    is_spread = names[at : at + 1] == ["shape"] and len(args) > at + 1
    return (*args[:at], args[at:]) if is_spread and all(type(x) is int for x in args[at:]) else args


def composite(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of tensors one call in eager mode, traced once for each kind of arguments.

    It must depend on nothing but its arguments. It may assign to them.
    """

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return call_eagerly(args, kwargs) if in_dynamic_mode() else function(*args, **kwargs)

    call_eagerly = eagerly(function)
    return call


def constant_operation(body: Callable[..., Any]) -> Callable[..., Any]:
    """As `operation`, for a result that has `stop_gradient` set whatever the arguments have."""
    return operation(body, differentiable=False)


def _read(recorder: Recorder, argument: Any, inputs: list[Tensor]) -> Any:
    """`argument` with a value in the place of each tensor, which is added to `inputs`."""
    if isinstance(argument, Tensor):
        inputs.append(argument)
        return recorder.read(argument)
    if isinstance(argument, TensorArray):
        _read(recorder, argument.rows, inputs)
    if isinstance(argument, list | tuple):
        items = [_read(recorder, item, inputs) for item in argument]
        return items if isinstance(argument, list) else tuple(items)
    if isinstance(argument, slice):
        return slice(*_read(recorder, (argument.start, argument.stop, argument.step), inputs))
    return argument


def _wrap(recorder: Recorder, result: Any, stopped: bool, kind: str, name: str | None) -> Any:
    if isinstance(result, list | tuple):
        items = [_wrap(recorder, item, stopped, kind, name) for item in result]
        return getattr(result, "_make", type(result))(items)
    return recorder.wrap(result, stopped or not result.spec.is_float, kind, name)
