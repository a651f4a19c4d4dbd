"""`Layer`, the base class of models."""

from __future__ import annotations

import builtins
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from irgrad.frontend import names
from irgrad.frontend.arguments import as_list, reject
from irgrad.frontend.contents import convert_all, set_all
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.mode import thread
from irgrad.frontend.places import place_of, require_gpu, to_place
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.frontend.transfers import transfer_all
from irgrad.nn.hooks import Hook, HookHandle, Hooks
from irgrad.nn.initializer import Initializer
from irgrad.nn.members import Members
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


@contextmanager
def evaluating(layers: Sequence[Layer]) -> Iterator[None]:
    """Clears `training` in each layer inside the block."""
    modes = [layer.training for layer in layers]
    for layer in layers:
        layer.training = False
    try:
        yield
    finally:
        for layer, mode in zip(layers, modes, strict=True):
            layer.training = mode


def titled(layer_class: type[Layer], title: str, summary: str) -> Any:
    """Gives a class that a function has made its public name and docstring."""
    layer_class.__name__ = layer_class.__qualname__ = title
    layer_class.__doc__ = summary
    return layer_class


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def require_instance(given: Any, kind: Any, what: str) -> None:
    if not isinstance(given, kind):
        if isinstance(given, type):
            raise TypeError(f"expected a {what}, but got a class: write {given.__name__}()")
        raise TypeError(f"expected a {what}, but got {type(given).__name__}")


class UnmatchedKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    @staticmethod
    def of(own: Mapping[str, Tensor], given: Mapping[str, Any]) -> UnmatchedKeys:
        return UnmatchedKeys(
            [key for key in own if key not in given], [key for key in given if key not in own]
        )


def _copy_state(own: Mapping[str, Tensor], given: Mapping[str, Any]) -> UnmatchedKeys:
    require_instance(given, Mapping, "dict")
    set_all((key, tensor, given[key]) for key, tensor in own.items() if key in given)
    return UnmatchedKeys.of(own, given)


class Layer:
    """A function with parameters. Those of its attributes that are layers are its sublayers."""

    _hooks: Hooks | None = None
    _persistent: frozenset[str] = frozenset()
    """The names of the buffers that belong in `state_dict`."""
    _parameters, _buffers, _sub_layers = Members(Parameter), Members(Tensor), Members()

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
        if thread.call_layer is not None:
            return thread.call_layer(self, *inputs, **kwargs)
        if self._hooks is None:
            return self.forward(*inputs, **kwargs)
        return self._hooks.call(self, self.forward, inputs, kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        held = vars(self).get(name)
        if isinstance(held, Parameter) and held.is_eager and type(value) is Tensor:
            raise TypeError(
                f"'{name}' is a parameter, and its optimizer would go on training the old one: "
                "use set_value, or func.functional_call"
            )
        super().__setattr__(name, value)

    def _swap(self, name: str, member: Tensor) -> None:
        """Puts any tensor in the place of a parameter or a buffer."""
        vars(self)[name] = member

    def _own_hooks(self) -> Hooks:
        self._hooks = self._hooks or Hooks()
        return self._hooks

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Calls `hook(layer, inputs)` before `forward`. A result replaces the inputs.

        With `with_kwargs` it is `hook(layer, inputs, kwargs)`, and a result replaces both.
        """
        return HookHandle(self._own_hooks().before, Hook(hook, with_kwargs), prepend)

    def register_forward_post_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Calls `hook(layer, inputs, output)` after `forward`. A result replaces the output.

        `with_kwargs` adds `kwargs` after `inputs`. With `always_call` it runs after an error too.
        """
        return HookHandle(self._own_hooks().after, Hook(hook, with_kwargs, always_call), prepend)

    register_forward_hook = register_forward_post_hook

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Calls `hook(state)` at the end of `state_dict`. A result replaces the state."""
        return HookHandle(self._own_hooks().state, Hook(hook))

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
        device: Any = None,
    ) -> Any:
        """A new parameter, to be kept in an attribute. It is None if `attr` is False."""
        to_place(device)
        dtype = self._dtype if dtype is None else dtype
        return parameter_of(self._full_name, shape, dtype, attr, is_bias, default_initializer)

    def add_parameter(self, name: str, parameter: Parameter | None) -> Parameter | None:
        """Keeps `parameter` as the attribute `name`."""
        require_instance(parameter, Parameter | None, "Parameter")
        setattr(self, name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: Layer) -> Layer:
        """Keeps `sublayer` as the attribute `name`."""
        require_instance(sublayer, Layer, "Layer")
        setattr(self, name, sublayer)
        return sublayer

    register_parameter = add_parameter
    add_module = register_module = add_sublayer

    def register_buffer(
        self,
        name: str,
        tensor: Tensor | None,
        persistable: bool = True,
        *,
        persistent: bool = True,
    ) -> None:
        """Keeps `tensor` as the attribute `name`, and in `state_dict` unless an option is False."""
        require_instance(tensor, Tensor | None, "Tensor")
        if not name or "." in name:
            raise KeyError(f"a buffer needs a name with no dot, but gets {name!r}")
        held = getattr(self, name, None)
        if isinstance(held, Parameter) or not isinstance(held, Tensor | None):
            raise KeyError(f"the attribute '{name}' exists already, and is not a buffer")
        setattr(self, name, tensor)
        others = self._persistent - {name}
        self._persistent = others | {name} if persistable and persistent else others

    def _members(self, kind: builtins.type) -> dict[str, Any]:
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

    def modules(self) -> Iterator[Layer]:
        """This layer and its sublayers at every depth."""
        return iter(self.sublayers(include_self=True))

    def named_modules(
        self, memo: set[Layer] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        """As `named_sublayers`, with this layer first."""
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def _named_tensors(
        self, of_parameters: bool, prefix: str, include_sublayers: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        layers = self.named_sublayers(prefix, True, None, remove_duplicate)
        seen: set[int] = set()
        for path, layer in layers if include_sublayers else [(prefix, self)]:
            for name, tensor in layer._members(Tensor).items():
                is_repeat = remove_duplicate and id(tensor) in seen
                if isinstance(tensor, Parameter) == of_parameters and not is_repeat:
                    seen.add(id(tensor))
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with dotted names such as `encoder.0.weight`."""
        return self._named_tensors(True, prefix, include_sublayers, remove_duplicate)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Each parameter once."""
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The attributes that are tensors and not parameters, with dotted names."""
        return self._named_tensors(False, prefix, include_sublayers, remove_duplicate)

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """Each buffer once."""
        return [buffer for _, buffer in self.named_buffers("", include_sublayers)]

    def _find(self, target: str, kind: builtins.type) -> Any:
        path, _, name = target.rpartition(".")
        members = self.get_sublayer(path)._members(kind)
        if name not in members or (kind is Tensor and isinstance(members[name], Parameter)):
            what = "buffer" if kind is Tensor else kind.__name__.lower()
            raise AttributeError(f"{type(self).__name__} has no {what} '{target}'")
        return members[name]

    def get_sublayer(self, target: str) -> Layer:
        """The sublayer of a dotted name."""
        return self._find(target, Layer) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """The parameter of a dotted name."""
        return self._find(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer of a dotted name."""
        return self._find(target, Tensor)

    def set_sublayer(self, target: str, layer: Layer, strict: bool = False) -> None:
        """Puts `layer` at a dotted name. With `strict`, one must be there already."""
        path, _, name = target.rpartition(".")
        parent = self.get_sublayer(path)
        if strict or not name or getattr(parent, name, None) is not None:
            self._find(target, Layer)
        parent.add_sublayer(name, layer)

    get_submodule, set_submodule = get_sublayer, set_sublayer

    def state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> dict[str, Tensor]:
        """The parameters and the persistable buffers by their dotted names.

        They are added to `destination`, if given, and are detached unless `keep_vars`.
        """
        state = OrderedDict() if destination is None else destination
        prefix += structured_name_prefix
        buffers = {name: x for name, x in self._members(Tensor).items() if name in self._persistent}
        for name, tensor in (self._members(Parameter) | buffers).items():
            state[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in self._members(Layer).items() if include_sublayers else ():
            state = Layer.state_dict(child, state, True, f"{prefix}{name}.", use_hook, keep_vars)
        return self._hooks.on_state(state) if use_hook and self._hooks else state

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copies values in, all or none, and returns the missing and the unexpected keys.

        The keys are dotted names, or the tensors' own if not `use_structured_name`.
        """
        own = Layer.state_dict(self, use_hook=False)
        if not use_structured_name:
            own = {tensor.name: tensor for tensor in own.values()}
        unmatched = _copy_state(own, state_dict)
        if unmatched.missing_keys:
            warnings.warn(f"the state has no value for {unmatched.missing_keys}", stacklevel=2)
        return unmatched

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> UnmatchedKeys:
        """As `set_state_dict`. With `strict`, the keys must be exactly the layer's."""
        reject(assign=assign)
        own = Layer.state_dict(self, use_hook=False)
        if strict and own.keys() != state_dict.keys():
            raise RuntimeError(f"the state does not fit: {UnmatchedKeys.of(own, state_dict)}")
        return _copy_state(own, state_dict)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Makes each parameter's gradient zero, or else None."""
        for parameter in self.parameters():
            parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """As `clear_gradients`, with the other default."""
        self.clear_gradients(not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Thaws or freezes each parameter."""
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    def _convert(self, dtype: Any, excluded: Any = None, floats_only: bool = True) -> Self:
        dtype, kinds = to_dtype(dtype), tuple(as_list(excluded))
        layers = [layer for layer in self.modules() if not isinstance(layer, kinds)]
        tensors = (x for layer in layers for x in layer._members(Tensor).values())
        convert_all((x for x in tensors if x.spec.is_float or not floats_only), dtype)
        for layer in layers:
            layer._dtype = dtype
        return self

    def to(
        self,
        device: Any = None,
        dtype: Any = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Moves the parameters and buffers, and converts those that are floats, in place."""
        if device is not None:
            tensors = (x for layer in self.modules() for x in layer._members(Tensor).values())
            transfer_all(tensors, to_place(device), blocking is not False and not non_blocking)
        return self if dtype is None else self._convert(dtype)

    def cpu(self) -> Self:
        """Moves to the host."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        """Moves to a GPU."""
        return self.to(place_of(require_gpu(device)))

    def astype(self, dtype: Any = None) -> Self:
        """As `to(dtype=dtype)`."""
        return self._convert(dtype)

    def type(self, dst_type: Any) -> Self:
        """As `astype`, but for every parameter and buffer."""
        return self._convert(dst_type, floats_only=False)

    def double(self) -> Self:
        """Converts to float64."""
        return self._convert("float64")

    def half(self) -> Self:
        """Converts to float16."""
        return self._convert("float16")

    def float(self, excluded_layers: Any = None) -> Self:
        """Converts to float32, but for the layers of the given classes."""
        return self._convert("float32", excluded_layers)

    def apply(self, fn: Callable[[Layer], Any]) -> Self:
        """Calls `fn` on each sublayer, children first, and then on this layer."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Sets `training` here and in each sublayer."""
        return self.apply(lambda layer: setattr(layer, "training", bool(mode)))

    def eval(self) -> Self:
        """Clears `training` here and in each sublayer."""
        return Layer.train(self, False)

    def extra_repr(self) -> str:
        """The layer's options, as `repr` shows them."""
        return ""

    def __repr__(self) -> str:
        children = [f"\n({name}): {child!r}" for name, child in self._members(Layer).items()]
        body = "".join(children).replace("\n", "\n  ") + "\n" * bool(children)
        return f"{type(self).__name__}({self.extra_repr()}{body})"
