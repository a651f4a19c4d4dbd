"""`_parameters`, `_sub_layers` and `_buffers`, through which Paddle scripts often edit a layer."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import Any

from irgrad.frontend.tensor import Parameter, Tensor


class _MemberDict(MutableMapping[str, Any]):
    """A live view of a layer's own members of one kind."""

    def __init__(self, layer: Any, kind: type) -> None:
        self._layer, self._kind = layer, kind

    def _now(self) -> dict[str, Any]:
        members = self._layer._members(self._kind)
        others = self._layer._members(Parameter) if self._kind is Tensor else ()
        return {name: member for name, member in members.items() if name not in others}

    def __getitem__(self, name: str) -> Any:
        return self._now()[name]

    def __setitem__(self, name: str, member: Any) -> None:
        setattr(self._layer, name, member)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self._layer, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._now())

    def __len__(self) -> int:
        return len(self._now())

    def __repr__(self) -> str:
        return repr(self._now())


class Members:
    """A class attribute that gives such a view. Unlike a property, it lets a layer have its own."""

    def __init__(self, kind: type | None = None) -> None:
        """With no `kind`, the members are of the class that has the attribute."""
        self._kind = kind

    def __set_name__(self, owner: type, name: str) -> None:
        self._kind = self._kind or owner

    def __get__(self, layer: Any, owner: type) -> Any:
        assert self._kind is not None
        return self if layer is None else _MemberDict(layer, self._kind)
