"""Gives an eager tensor a new value, and passes that on to its views.

Values never change: a write only points handles at new ones. So a graph keeps what it saved.
"""

from __future__ import annotations

from typing import Protocol
from weakref import ref

from irgrad.dialects.errors import ShapeError
from irgrad.frontend.eager import primitives
from irgrad.frontend.eager.devices import beside
from irgrad.frontend.eager.graph import edge_of, tensor_of
from irgrad.frontend.eager.trace import Slot
from irgrad.frontend.mode import no_grad, process, thread
from irgrad.frontend.tensor import Tensor
from irgrad_runtime.interruptions import uninterrupted


class Step(Protocol):
    """How a view comes from its source."""

    def take(self, source: Tensor) -> Tensor: ...

    def put(self, source: Tensor, part: Tensor) -> Tensor:
        """A copy of `source`, with `part` in the place of what `take` gives."""


Path = tuple[Step, ...]


class Storage:
    """What a tensor and all its views share. `whole` has their value, and no graph."""

    __slots__ = ("crowd", "members", "version", "whole")

    def __init__(self, root: Tensor) -> None:
        self.whole = root if thread.capture else tensor_of(root._slot)
        self.members, self.version, self.crowd = [ref(root)], root._version, 16

    def live(self) -> list[Tensor]:
        found = [tensor for member in self.members if (tensor := member()) is not None]
        if thread.capture:
            found = [tensor for tensor in found if thread.capture.has(tensor)]
        self.members, self.crowd = list(map(ref, found)), 2 * len(found) + 16
        return found


View = tuple[Storage, Path, Tensor | None]
"""Its storage, the way from the whole to it, and the view that its gradient goes through."""


def has_views() -> bool:
    """False in a static program, where each tensor is a value of its own."""
    return thread.capture is not None or not process.is_static


def add_view(source: Tensor, view: Tensor, step: Step | None) -> None:
    """Without a `step`, `view` is all of `source`, but has no share in its graph."""
    if thread.capture is not None:
        source = thread.capture.own(source)
    if source._view is None:
        source._view = Storage(source), (), None
    storage, path, base = source._view
    if step is None:
        view._view = storage, path, None
    elif not thread.grad_enabled:
        view._view = storage, (*path, step), None
    else:
        view._view = storage, (*path, step), source if base is None else base
    storage.members.append(ref(view))
    if len(storage.members) > storage.crowd:
        storage.live()


def version_of(tensor: Tensor) -> int:
    return tensor._version if tensor._view is None else tensor._view[0].version


def base_of(tensor: Tensor) -> Tensor:
    """The tensor whose graph a write to `tensor` changes."""
    base = tensor._view and tensor._view[2]
    return tensor if base is None else base


def is_trained(tensor: Tensor) -> bool:
    """Whether it is a leaf that gathers a gradient."""
    outer = _outer(tensor)
    return outer is not None and outer._origin is None and not outer.stop_gradient


def _outer(tensor: Tensor) -> Tensor | None:
    return tensor if tensor.is_eager or thread.capture is None else thread.capture.outer(tensor)


def set_slot(tensor: Tensor, slot: Slot) -> None:
    """Changes the value of an eager tensor, and leaves its place in the graph as it is."""
    if tensor._view is None:
        tensor._slot = slot
        tensor._version += 1
        return
    outer, thread.grad_enabled = thread.grad_enabled, False  # Ctrl-C can skip a `with`'s exit
    try:
        write(tensor, tensor_of(slot))
    finally:
        thread.grad_enabled = outer


def write(tensor: Tensor, new: Tensor) -> None:
    """Makes `tensor` equal to `new`. Under `no_grad`, only its value changes."""
    if capture := thread.capture:
        tensor = capture.own(tensor)
    if tensor._view is not None and len(members := tensor._view[0].live()) > 1:
        _write_through(tensor, new, members)
        return
    tensor._version, tensor._view = version_of(tensor) + 1, None
    _become(tensor, new)


@uninterrupted()
def _write_through(tensor: Tensor, new: Tensor, members: list[Tensor]) -> None:
    storage, path, _ = tensor._view
    base = base_of(tensor)
    depth = len(base._view[1])
    _become(base, _put(base, path[depth:], new))
    if storage.whole is not base:
        with no_grad():
            _become(storage.whole, _put(storage.whole, path[:depth], base))
    storage.version += 1
    for other in members:
        if other is not base and base_of(other) is base:
            _become(other, _take(base, other._view[1][depth:]))
        elif other is not base and other is not storage.whole:
            with no_grad():
                _become(other, _take(storage.whole, other._view[1]))


def _take(whole: Tensor, path: Path) -> Tensor:
    for step in path:
        whole = step.take(whole)
    return whole


def _put(whole: Tensor, path: Path, part: Tensor) -> Tensor:
    """`whole`, with `part` in the place of the elements that `path` takes."""
    if not path:
        return part
    return path[0].put(whole, _put(path[0].take(whole), path[1:], part) if path[1:] else part)


def _become(tensor: Tensor, new: Tensor) -> None:
    is_lasting = (outer := _outer(tensor)) is not None and outer.persistable
    keeps_graph = not thread.grad_enabled or is_lasting or is_trained(tensor)
    if capture := thread.capture:
        capture.assign(tensor, new, keeps_graph)
        return
    if tensor.spec.shape == (0,) and new.dtype == tensor.dtype:  # as `create_tensor` makes it
        tensor._slot, tensor.spec = new._slot, new.spec
    if new.spec != tensor.spec:
        raise ShapeError(f"cannot assign {new.spec} to a tensor that is {tensor.spec}")
    old, slot = tensor._slot, new._slot
    if process.has_detours:
        slot = beside(slot, old)
    is_sound = old.array is not None or old.trace is not None
    tensor._slot = primitives.replace(old, slot) if slot.trace and is_sound else slot
    if not keeps_graph:
        origin = None if new.stop_gradient else edge_of(new)
        tensor._origin, tensor.stop_gradient = origin, new.stop_gradient
