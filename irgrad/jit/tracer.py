"""What is known while one call of a converted function is being recorded.

An object is *outer* if it is older than the call. Each read of one gets a guard, each assignment
to one is noted, so that it can be undone and done again, and any other change is a side effect.
"""

import threading
import traceback
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import BuiltinMethodType, MethodType
from typing import Any, NoReturn

import numpy as np

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import IRError, describe_location
from irgrad.frontend.mode import thread
from irgrad.frontend.tensor import Tensor
from irgrad.jit import nests
from irgrad.jit.guards import Guards
from irgrad.jit.places import PLAIN, Entry, Member, Place, same
from irgrad.jit.trust import Convertible, has_unseen_methods, is_user_module


class ConversionError(IRError, RuntimeError):
    """Python code that cannot be made part of a program."""


class SideEffectError(ConversionError):
    """Python code that has to run on each call."""


class Restart(BaseException):
    """Ends a run of the user's code that has shown how to record it better."""


class FlagChanged(Restart):
    """The function starts by setting the `stop_gradient` of an input, so it is recorded again."""

    def __init__(self, tensor: Tensor, flag: bool) -> None:
        self.tensor, self.flag = tensor, flag


def _user_place() -> str | None:
    return describe_location(caller_location())


def raising_place(error: Exception) -> str | None:
    """The innermost line of the user's code that an exception passed."""
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_user_module(frame.f_globals.get("__name__", ""))
    ]
    return getattr(error, "place", None) or (places[-1] if places else _user_place())


def refuse(reason: str) -> NoReturn:
    raise ConversionError(f"cannot convert this to a program: {reason}", _user_place())


class Tracer:
    def __init__(self, is_replayed: bool = True, unrolls: bool = False) -> None:
        self.is_replayed = is_replayed
        """False while a static program is built: Python then runs once, as the user expects."""
        self.unrolls = unrolls
        """Whether loops are to be written out: all their trips if known, and else the first."""
        self.could_unroll = False
        self.has_peeled = False
        """Whether the program counts on some loop to make at least one trip."""
        self.has_open_inputs = not is_replayed
        self.depth = 0
        """How many branches and loops on tensors are open."""
        self.guards = Guards()
        self.written: dict[Hashable, tuple[Place, Any]] = {}
        """The outer places that are assigned to, each with its first value."""
        self.numbers: set[Tensor] = set()
        """The tensors that stand for Python numbers."""
        self.sizes: dict[Hashable, Tensor] = {}
        """Those of them that are open sizes, so that equal ones are one object."""
        self.overrun: list[Iterator[Any]] = []
        """The iterators that a loop has run to their end, though a tensor may stop it sooner."""
        self.all_pass: list[Any] = [True]
        """Whether each `assert` on a tensor has held. As a list, branches and loops carry it."""
        self._outer = self.guards.objects
        self._inputs: set[Tensor] = set()
        self._supplied: set[Hashable] = set()
        self._aliases: dict[Tensor, tuple[int, str | None]] = {}
        self._copies: dict[int, tuple[Any, bool]] = {}
        self._opened: set[int] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        outer, _thread.tracer = _thread.tracer, self
        try:
            yield
        finally:
            _thread.tracer = outer

    def is_outer(self, value: Any) -> bool:
        return id(value) in self._outer

    def read(self, place: Place) -> Any:
        """The value in an outer place."""
        if place.key not in self.written:
            self.depend_on(place, place.read())
        return place.read()

    def depend_on(self, place: Place, value: Any) -> None:
        if place.key not in self._supplied:
            self.guards.watch(place)
            self.adopt(value)

    def add_input(self, stand_in: Tensor) -> None:
        self._inputs.add(stand_in)
        self.has_open_inputs |= not stand_in.spec.is_static

    def supply(self, place: Place, value: Any) -> None:
        """Makes an outer place hold inputs of the program, so that it needs no guard."""
        self.will_write(place)
        self._supplied.add(place.key)
        place.write(value)

    def adopt(self, value: Any) -> None:
        """Notes an outer object. What Python can read of it without our seeing is guarded now."""
        if isinstance(value, PLAIN) or id(value) in self._outer:
            return
        self._outer[id(value)] = value
        if isinstance(value, np.ndarray):
            self.guards.watch_array(value)
        elif isinstance(value, dict):
            self._adopt_items(value)
            self._adopt_items(value.values())
        elif isinstance(value, list | tuple | set | frozenset | deque | bytearray):
            self._adopt_items(value)
        elif isinstance(value, MethodType | BuiltinMethodType):
            self.adopt(value.__self__)
        elif isinstance(value, partial):
            self._adopt_items((value.func, value.args, value.keywords))
        elif isinstance(value, Convertible):
            self.adopt(value.dygraph_function)
        elif isinstance(value, Iterator):
            self.side_effect(f"it uses an outer {type(value).__name__}, which moves on when read")
        if has_unseen_methods(value):
            self.open(value)

    def _adopt_items(self, collection: Any) -> None:
        if not isinstance(collection, tuple | frozenset):
            self.guards.watch_items(collection)
        for item in collection:
            self.adopt(item)

    def open(self, value: Any) -> None:
        """Guards all the attributes of an outer object, which unconverted code is about to get."""
        members = getattr(value, "__dict__", None)
        is_new = self.is_outer(value) and id(value) not in self._opened
        if is_new and isinstance(members, dict) and not isinstance(value, Tensor | Convertible):
            self._opened.add(id(value))
            self.guards.watch_items(members.values())
            for name, member in list(members.items()):
                if Entry(members, name).key not in self.written:
                    self.adopt(member)

    def will_write(self, place: Place) -> None:
        """Comes before an assignment to an outer place."""
        self.written.setdefault(place.key, (place, place.read()))

    def will_set_flag(self, tensor: Tensor, name: str, value: Any) -> None:
        """Comes before an assignment to an attribute of a tensor."""
        if name == "requires_grad":
            name, value = "stop_gradient", not value
        if not (self.is_outer(tensor) or tensor in self._inputs) or name == "data":
            return
        place = Member(tensor, name)
        if same(self.read(place) if self.is_outer(tensor) else place.read(), value):
            return
        if tensor in self._inputs and name == "stop_gradient" and self._is_untouched(tensor):
            raise FlagChanged(tensor, bool(value))
        self.side_effect(f"it sets the {name} of an outer tensor")

    def _is_untouched(self, stand_in: Tensor) -> bool:
        assert stand_in.home is not None
        first, *later = stand_in.home.recorder.versions[stand_in.name]
        return not (self.depth or later or first.first_use)

    def note_aliases(self, tensors: Iterable[Tensor]) -> None:
        """Notes tensors that would be one object in eager mode on some runs, but are not here."""
        for tensor in map(thread.capture.own, tensors) if thread.capture else ():
            self._aliases.setdefault(tensor, (tensor.inplace_version, _user_place()))

    def require_aliases_unchanged(self) -> None:
        for tensor, (version, place) in self._aliases.items():
            if tensor.inplace_version != version:
                raise ConversionError(
                    "cannot convert this to a program: a tensor that passes through this branch or "
                    "loop is changed in place, and other names may share it: clone it first",
                    place,
                )

    def undo(self) -> None:
        for place, first in self.written.values():
            place.write(first)

    def note_copy(self, value: Any, is_argument: bool = False) -> None:
        """Notes a container that stands for another, or that another stands for."""
        self._copies.setdefault(id(value), (value, is_argument))

    def note_copies(self, nest: Any, is_argument: bool = False) -> None:
        for container in filter(nests.taken_apart, nests.walk(nest)):
            self.note_copy(container, is_argument)

    def require_original(self, value: Any) -> None:
        if id(value) in self._copies:
            what = f"it changes a {type(value).__name__} that other names may share"
            (self.side_effect if self._copies[id(value)][1] else refuse)(what)

    def will_change(self, value: Any) -> None:
        """Comes before a change to a container that is not a plain assignment."""
        self.require_original(value)
        if self.is_outer(value) or (isinstance(value, np.ndarray) and value.base is not None):
            self.side_effect(f"it changes an outer {type(value).__name__}")
        if self.depth and not isinstance(value, list | dict):
            self.side_effect(f"it changes a {type(value).__name__}")

    def side_effect(self, what: str) -> None:
        """Comes before something that a program would not do again on each run."""
        if self.depth:
            refuse(f"{what}, inside a branch or a loop on a tensor")
        if self.is_replayed:
            raise SideEffectError(f"a program cannot repeat this: {what}", _user_place())


class _Thread(threading.local):
    tracer: Tracer | None = None


_thread = _Thread()


def active_tracer() -> Tracer | None:
    return _thread.tracer


def current() -> Tracer:
    """A converted function that outlives its recording runs as it would in a static program."""
    return _thread.tracer or Tracer(is_replayed=False)
