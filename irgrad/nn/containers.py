"""Layers that only hold other layers, or parameters."""

import builtins
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import count
from typing import Any, ClassVar, Self

from irgrad.frontend.tensor import Parameter
from irgrad.nn.layer import Layer, require_instance

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]


class _Container(Layer):
    """Its entries read as attributes, but are kept apart, so that a key cannot hide a method."""

    _kind: ClassVar[builtins.type] = Layer

    def __init__(self) -> None:
        self._entries: dict[str, Any] = {}
        super().__init__()

    def _put(self, key: str, entry: Any) -> None:
        require_instance(entry, self._kind, self._kind.__name__)
        require_instance(key, str, "string as a key")
        self._entries[key] = entry

    def _members(self, kind: builtins.type) -> dict[str, Any]:
        entries = {key: x for key, x in self._entries.items() if isinstance(x, kind)}
        return entries | super()._members(kind)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_entries", ()):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return self._entries[name]

    def __setattr__(self, name: str, value: Any) -> None:
        is_entry = name in vars(self).get("_entries", ()) and name not in vars(self)
        if is_entry and value is None:
            del self._entries[name]
        elif is_entry or isinstance(value, self._kind):
            self._entries[name] = value
            if vars(self).get(name) is None:
                vars(self).pop(name, None)
        else:
            super().__setattr__(name, value)

    def _swap(self, name: str, member: Any) -> None:
        (self._entries if name in self._entries else vars(self))[name] = member

    def __delattr__(self, name: str) -> None:
        if self._entries.pop(name, None) is None:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, self._entries)]

    def __len__(self) -> int:
        return len(self._entries)


class _List(_Container):
    """An entry that has no name of its own is named after its position."""

    def append(self, entry: Any) -> Self:
        """Adds an entry at the end."""
        keys = map(str, count(len(self)))
        self._put(next(key for key in keys if key not in self._entries), entry)
        return self

    def extend(self, entries: Iterable[Any]) -> Self:
        """Adds entries at the end."""
        for entry in list(entries):
            self.append(entry)
        return self

    def insert(self, index: int, entry: Any) -> Self:
        """Adds an entry before the one at `index`."""
        require_instance(entry, self._kind, self._kind.__name__)
        pairs = list(self._entries.items())
        pairs.insert(index, ("0", entry))
        self._renumber(pairs)
        return self

    def pop(self, key: int | slice | str = -1) -> Any:
        """Removes what is at `key`, and returns it."""
        removed = self[key]
        del self[key]
        return removed

    def _renumber(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self._entries = {str(at) if key.isdigit() else key: x for at, (key, x) in enumerate(pairs)}

    def _key(self, key: int | str) -> str:
        return key if isinstance(key, str) else list(self._entries)[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(tuple(self._entries.values()))

    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, slice):
            kind = next(each for each in type(self).__mro__ if each.__module__ == __name__)
            return kind().extend(list(self)[key])
        return self._entries[self._key(key)]

    def __setitem__(self, key: int | str, entry: Any) -> None:
        self._put(self._key(key), entry)

    def __delitem__(self, key: int | slice | str) -> None:
        for name in list(self._entries)[key] if isinstance(key, slice) else [self._key(key)]:
            del self._entries[name]
        if not isinstance(self, Sequential):  # in which, as in Paddle, the state keeps its keys
            self._renumber(self._entries.items())

    def __add__(self, others: Iterable[Any]) -> Any:
        return self[:].extend(others)

    __iadd__ = extend


class LayerList(_List):
    """A list of layers."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())


class ParameterList(_List):
    """A list of parameters."""

    _kind = Parameter

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self.extend(parameters or ())


class Sequential(_List):
    """Calls layers one after another. They may come as `(name, layer)` pairs, or in one dict."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for entry in layers[0].items() if layers and isinstance(layers[0], Mapping) else layers:
            if isinstance(entry, tuple | list):
                if not entry or not isinstance(entry[0], str):
                    raise TypeError("Sequential takes layers one by one: write Sequential(*layers)")
                self._put(*entry)
            else:
                self.append(entry)

    def forward(self, input: Any) -> Any:
        for layer in self._entries.values():
            input = layer(input)
        return input


class _Dict(_Container):
    def update(self, entries: Any) -> None:
        """Adds the items of a dict, or `(key, entry)` pairs."""
        for key, entry in dict(entries).items():
            self._put(key, entry)

    def keys(self) -> KeysView[str]:
        return self._entries.keys()

    def values(self) -> ValuesView[Any]:
        return self._entries.values()

    def items(self) -> ItemsView[str, Any]:
        return self._entries.items()

    def pop(self, key: str) -> Any:
        """Removes the entry at `key`, and returns it."""
        return self._entries.pop(key)

    def clear(self) -> None:
        self._entries.clear()

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, entry: Any) -> None:
        self._put(key, entry)

    def __delitem__(self, key: str) -> None:
        del self._entries[key]


class LayerDict(_Dict):
    """Layers by name, in the order in which they were added."""

    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(sublayers or ())


class ParameterDict(_Dict):
    """Parameters by name, in the order in which they were added."""

    _kind = Parameter

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())
