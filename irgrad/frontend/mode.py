"""Whether API calls build a program or run eagerly, and whether they record gradients."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import wraps
from inspect import isgeneratorfunction
from typing import TYPE_CHECKING, Any, Self

from irgrad.frontend.places import Place, set_device

if TYPE_CHECKING:
    from irgrad.frontend.eager.capture import Capture
    from irgrad.frontend.eager.segments import Segment
    from irgrad.frontend.precision import Policy


class _Process:
    is_static = False
    checks_finite = False
    """Whether each eager op runs at once, and raises if it gives NaN or infinity."""
    place_call: Callable[..., Any] | None = None
    """Chooses the device of each eager call, once a GPU is in use."""
    has_detours = False
    """Whether either of those applies. It saves the usual call a test."""
    has_cast = False
    """Whether any `auto_cast` was ever made. It is quicker to read than a thread's own state."""
    has_peers = False
    """Whether it has joined a job of several processes."""
    after_backward: Callable[[Any], None] | None = None
    """Gets the gradient of each leaf, once some are shared with other processes."""


class _Thread(threading.local):
    capture: Capture | None = None
    """While there is one, this thread's calls build its program."""
    call_layer: Callable[..., Any] | None = None
    """While `to_static` records, it calls each layer in the place of `Layer.__call__`."""
    grad_enabled = True
    autocast: Policy | None = None
    segment: Segment | None = None
    """While there is one, the nodes of this thread's calls save nothing."""
    saving_hooks: tuple[Callable[[Any], Any], Callable[[Any], Any]] | None = None
    """What packs each tensor that a graph saves, and what unpacks it."""


process, thread = _Process(), _Thread()


def enable_static() -> None:
    """Makes API calls add ops to the default main program."""
    process.is_static = True


def disable_static(place: Place | str | None = None) -> None:
    """Goes back to eager mode, on `place` if given. Programs that are already built still run."""
    if place is not None:
        set_device(place)
    process.is_static = False


def in_dynamic_mode() -> bool:
    """True unless `enable_static` is in force, or a function is being recorded whole."""
    return not process.is_static and thread.capture is None


def is_grad_enabled() -> bool:
    """Whether the results of this thread's calls can have gradients."""
    return thread.grad_enabled


class _GradMode:
    """Serves as a context manager, and as a decorator with or without parentheses."""

    enabled: bool

    def __new__(cls, func: Any = None, *_: Any, **__: Any) -> Any:
        self = super().__new__(cls)
        self._outer = []
        return self(func) if callable(func) else self

    _outer: list[bool]

    def __enter__(self) -> Self:
        self._outer.append(thread.grad_enabled)
        thread.grad_enabled = self.enabled
        return self

    def __exit__(self, *_: object) -> None:
        thread.grad_enabled = self._outer.pop()

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        mode = enable_grad if self.enabled else no_grad

        @wraps(func)
        def call(*args: Any, **kwargs: Any) -> Any:
            with mode():
                return func(*args, **kwargs)

        @wraps(func)
        def generate(*args: Any, **kwargs: Any) -> Any:
            """The caller's own mode is back in force at each `yield`."""
            generator, sent = func(*args, **kwargs), None
            while True:
                try:
                    with mode():
                        item = generator.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        return generate if isgeneratorfunction(func) else call


class no_grad(_GradMode):
    """Results have `stop_gradient` set, and no graph is kept for them."""

    enabled = False


class enable_grad(_GradMode):
    """Undoes an enclosing `no_grad`."""

    enabled = True


class set_grad_enabled(_GradMode):
    """Takes effect at once, and lasts for good unless it is used as a context or a decorator."""

    def __init__(self, mode: bool) -> None:
        self.enabled = bool(mode)
        super().__enter__()

    def __enter__(self) -> Self:
        return self if self._outer else super().__enter__()

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(func)
