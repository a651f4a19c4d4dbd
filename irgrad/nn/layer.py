"""`Layer`, the base class of models, and the layers that only hold others."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from irgrad.frontend import names
from irgrad.frontend.scope import write_all
from irgrad.frontend.tensor import Parameter
from irgrad.nn.initializer import Initializer
from irgrad.nn.parameters import parameter_of

_given_name: str | None = None


@contextmanager
def layers_named(name: str | None) -> Iterator[None]:
    """Layers that are made inside the block take `name`, if given, for their automatic one."""
    global _given_name
    outer, _given_name = _given_name, name
    try:
        yield
    finally:
        _given_name = outer


def titled(layer_class: type[Layer], title: str, summary: str) -> Any:
    """Gives a class that a function has made its public name and docstring."""
    layer_class.__name__ = layer_class.__qualname__ = title
    layer_class.__doc__ = summary
    return layer_class


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Layer:
    """A function with parameters. Those of its attributes that are layers are its sublayers."""

    def __init__(self, name_scope: str | None = None, dtype: Any = None) -> None:
        snake_case = re.sub(
            r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__
        ).lower()
        self._full_name = _given_name or names.generate(name_scope or snake_case)
        self._dtype = dtype
        self.training = True

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """What calling the layer computes."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.forward(*inputs, **kwargs)

    def full_name(self) -> str:
        """The layer's automatic name, which its parameters' names start with."""
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Any:
        """A new parameter, to be kept in an attribute. It is None if `attr` is False."""
        dtype = self._dtype if dtype is None else dtype
        return parameter_of(self._full_name, shape, dtype, attr, is_bias, default_initializer)

    def add_parameter(self, name: str, parameter: Parameter | None) -> Parameter | None:
        """Keeps `parameter` as the attribute `name`."""
        if not isinstance(parameter, Parameter | None):
            raise TypeError(f"expected a Parameter, but got {type(parameter).__name__}")
        setattr(self, name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: Layer) -> Layer:
        """Keeps `sublayer` as the attribute `name`."""
        if not isinstance(sublayer, Layer):
            raise TypeError(f"expected a Layer, but got {type(sublayer).__name__}")
        setattr(self, name, sublayer)
        return sublayer

    def _members(self, kind: type) -> dict[str, Any]:
        return {name: member for name, member in vars(self).items() if isinstance(member, kind)}

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """Each direct sublayer once, with its attribute name."""
        first_names: dict[Layer, str] = {}
        for name, child in self._members(Layer).items():
            first_names.setdefault(child, name)
        return ((name, child) for child, name in first_names.items())

    def children(self) -> Iterator[Layer]:
        """Each direct sublayer once."""
        return (child for _, child in self.named_children())

    def _walk(self, prefix: str, seen: set[Layer] | None) -> Iterator[tuple[str, Layer]]:
        if seen is not None:
            if self in seen:
                return
            seen.add(self)
        yield prefix, self
        for name, child in self._members(Layer).items():
            yield from child._walk(_joined(prefix, name), seen)

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Layer] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Layer]]:
        """The sublayers at every depth, with dotted names, less those in `layers_set`."""
        seen = set() if layers_set is None and remove_duplicate else layers_set
        return (pair for pair in self._walk(prefix, seen) if include_self or pair[1] is not self)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        """The sublayers at every depth."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with dotted names such as `encoder.0.weight`."""
        layers = self.named_sublayers(prefix, True, None, remove_duplicate)
        seen: set[Parameter] = set()
        for path, layer in layers if include_sublayers else [(prefix, self)]:
            for name, parameter in layer._members(Parameter).items():
                if not (remove_duplicate and parameter in seen):
                    seen.add(parameter)
                    yield _joined(path, name), parameter

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Each parameter once."""
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    def state_dict(self) -> dict[str, Parameter]:
        """The parameters by their dotted names."""
        return dict(self.named_parameters(remove_duplicate=False))

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Puts arrays in the global scope, and returns the missing and the unexpected keys.

        The keys are dotted names, or the parameters' own if not `use_structured_name`.
        """
        own = {key if use_structured_name else p.name: p for key, p in self.state_dict().items()}
        values = {own[key].name: value for key, value in state_dict.items() if key in own}
        write_all({p.name: p.spec for p in own.values()}, values)
        missing = [key for key in own if key not in state_dict]
        if missing:
            warnings.warn(f"the state has no value for {missing}", stacklevel=2)
        return missing, [key for key in state_dict if key not in own]

    def apply(self, fn: Callable[[Layer], Any]) -> Self:
        """Calls `fn` on each sublayer, children first, and then on this layer."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self) -> Self:
        """Sets `training` here and in each sublayer."""
        return self.apply(lambda layer: setattr(layer, "training", True))

    def eval(self) -> Self:
        """Clears `training` here and in each sublayer."""
        return self.apply(lambda layer: setattr(layer, "training", False))

    def extra_repr(self) -> str:
        """The layer's options, as `repr` shows them."""
        return ""

    def __repr__(self) -> str:
        children = [f"\n({name}): {child!r}" for name, child in self._members(Layer).items()]
        body = "".join(children).replace("\n", "\n  ") + "\n" * bool(children)
        return f"{type(self).__name__}({self.extra_repr()}{body})"


class _Container(Layer):
    def append(self, sublayer: Layer) -> Self:
        """Adds a layer at the end."""
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        """Adds layers at the end."""
        for sublayer in sublayers:
            self.append(sublayer)
        return self

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._members(Layer).values())

    def __len__(self) -> int:
        return len(self._members(Layer))

    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, slice):
            return type(self)().extend(list(self)[key])
        return self._members(Layer)[key] if isinstance(key, str) else list(self)[key]


class LayerList(_Container):
    """A list of layers."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())


class Sequential(_Container):
    """Calls layers one after another. They may come as `(name, layer)` pairs, or in one dict."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for entry in layers[0].items() if layers and isinstance(layers[0], Mapping) else layers:
            if isinstance(entry, tuple | list):
                self.add_sublayer(*entry)
            else:
                self.append(entry)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input
