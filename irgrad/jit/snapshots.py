"""Finds what a block of Python code changes, so that the changes can be undone or merged."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from irgrad.dialects.value import Value
from irgrad.frontend.tensor import Tensor
from irgrad.jit import layouts
from irgrad.jit.layouts import Layout, Lost, Maybe, Reader, frozen
from irgrad.jit.places import PLAIN, Cell, Contents, Place, is_unchanged
from irgrad.jit.source import is_converted
from irgrad.jit.tracer import ConversionError, current, raising_place, refuse

State = dict[Hashable, Any]
"""Frozen values by the keys of their places. A place that is left out has its first value."""


class Snapshot:
    """All the state that can be reached from some objects. Outer places join once written."""

    def __init__(self, *roots: Any) -> None:
        self._tracer = current()
        self._places: dict[Hashable, tuple[Place, Any]] = {}
        self._visited: set[int] = set()
        for place, _ in self._tracer.written.values():
            self._add(place)
        for root in (*roots, self._tracer.all_pass):
            self._visit(root)
        self._first = {key: frozen(value) for key, (_, value) in self._places.items()}

    def _add(self, place: Place) -> None:
        if place.key not in self._places:
            self._places[place.key] = place, (value := place.read())
            self._visit(value)

    def _visit(self, value: Any) -> None:
        is_opaque = isinstance(value, (*PLAIN, Tensor, type, ModuleType, Lost))
        if is_opaque or id(value) in self._visited or self._tracer.is_outer(value):
            return
        self._visited.add(id(value))
        if isinstance(value, Iterator):
            refuse(f"a branch or a loop on a tensor uses a {type(value).__name__} from before it")
        if isinstance(value, list | dict):
            self._places[id(value)] = (place := Contents(value)), place.read()
        if isinstance(value, FunctionType):
            for cell in (is_converted(value) and value.__closure__) or ():
                self._add(Cell(cell))
        for item in _held_by(value):
            self._visit(item)

    def changes(self) -> State:
        for key, (place, first) in self._tracer.written.items():
            if key not in self._places:
                self._places[key], self._first[key] = (place, first), frozen(first)
        now = ((key, place, place.read(), first) for key, (place, first) in self._places.items())
        return {
            key: frozen(value)
            for key, place, value, first in now
            if not is_unchanged(place, first, value)
        }

    def restore(self) -> None:
        for key in self.changes():
            place, first = self._places[key]
            place.write(first)

    def value(self, state: State, key: Hashable) -> Any:
        if key in state:
            return state[key]
        place, first = self._places[key]
        if key in self._tracer.written and first is self._tracer.written[key][1]:
            self._tracer.depend_on(place, first)
        return self._first[key]

    def join(self, states: Sequence[State]) -> dict[Hashable, Layout]:
        """A layout for each place that any of the states has changed."""
        plan = {}
        for key in dict.fromkeys(key for state in states for key in state):
            plan[key] = layout = layouts.join([self.value(state, key) for state in states])
            is_container = isinstance(self._places[key][0], Contents)
            if is_container and isinstance(layout, Lost):
                refuse(f"a branch or a loop on a tensor changes a container, and {layout.reason}")
        return plan

    def tensors(self, state: State, plan: Mapping[Hashable, Layout]) -> list[Tensor]:
        carried = (key for key, layout in plan.items() if layout.specs)
        return [x for key in carried for x in layouts.tensors_in(self.value(state, key))]

    def pack(self, state: State, plan: Mapping[Hashable, Layout], read: Reader) -> list[Value]:
        return [x for key in plan for x in plan[key].pack(self.value(state, key), read)]

    def unpack(
        self, plan: Mapping[Hashable, Layout], tensors: Sequence[Tensor], states: Sequence[State]
    ) -> None:
        """Gives each place of the plan, which `states` led to, its value from `tensors`."""
        remaining = iter(tensors)
        for key, layout in plan.items():
            self._places[key][0].write(value := layout.unpack(remaining))
            sources = (x for state in states for x in self.tensors(state, {key: layout}))
            if older := [tensor for tensor in sources if _still_exists(tensor)]:
                self._tracer.note_aliases([*older, *layouts.tensors_in(frozen(value))])

    @contextmanager
    def region(self) -> Iterator[None]:
        """Spans code that the program may not run. Nothing that it does to Python lasts."""
        self._tracer.depth += 1
        try:
            yield
        except ConversionError:
            raise
        except Exception as error:
            raise _from_region(error) from error
        finally:
            self._tracer.depth -= 1
            self.restore()


def _still_exists(tensor: Tensor) -> bool:
    """False for one that a closed region made."""
    return tensor.home is None or tensor.home.recorder.tensors.get(tensor.name) is tensor


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, FunctionType):
        return [value.__defaults__]
    if isinstance(value, MethodType):
        return [value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, *value.keywords.values()]
    if isinstance(value, Maybe):
        return [value.value]
    with suppress(TypeError):
        return [vars(value)]
    return []


def _from_region(error: Exception) -> ConversionError:
    """No `except` of the user's may see it, since the program might never have got there."""
    message = getattr(error, "message", error)
    what = f"cannot convert a branch or a loop on a tensor, which raises {type(error).__name__}"
    return ConversionError(f"{what}: {message}", raising_place(error))
