"""`PyLayer`: a piece of Python with a gradient that is written by hand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import ShapeError
from irgrad.frontend.arguments import require_callable
from irgrad.frontend.custom_gradients import require_tensors, with_gradient
from irgrad.frontend.eager.graph import Edge, Node, Packed, edge_of, tensor_of
from irgrad.frontend.eager.pullback import Flags
from irgrad.frontend.mode import in_dynamic_mode, no_grad, thread
from irgrad.frontend.nests import leaves, refilled
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.creation import zeros

_HOLE = object.__new__(Tensor)


class PyLayerContext:
    """Carries tensors, and any attributes, from `forward` to `backward`."""

    def __init__(self) -> None:
        self._saved: Sequence[Any] = ()
        self._constant: list[Tensor] = []
        self._gives_zeros = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensor`. Inputs and outputs among them keep their gradients."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return tuple(self._saved)

    saved_tensors = property(saved_tensor)

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """These outputs get `stop_gradient` set."""
        self._constant += outputs

    def mark_not_inplace(self, *inputs: Tensor) -> None:
        """Has nothing to do: an input that `forward` returns always comes back as a new tensor."""

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None and not zeros for an output that nothing has used."""
        self._gives_zeros = bool(value)


def _tensors_in(nest: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(nest) if isinstance(leaf, Tensor)]


def _with_tensors(nest: Any, tensors: Sequence[Tensor]) -> Any:
    remaining = iter(tensors)
    return refilled(nest, (next(remaining) if isinstance(x, Tensor) else x for x in leaves(nest)))


def _flattened(returned: Any) -> list[Any]:
    """Unlike `leaves`, it keeps each None."""
    if isinstance(returned, list | tuple):
        return [gradient for item in returned for gradient in _flattened(item)]
    return [returned]


class PyLayer:
    """A subclass gives the static methods `forward(ctx, ...)` and `backward(ctx, *gradients)`.

    `backward` takes a gradient for each output tensor, and gives one, or None, for each input
    tensor. If it is written in tensor functions, it can be differentiated in turn.
    """

    @staticmethod
    def forward(ctx: PyLayerContext, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a PyLayer must define forward")

    @staticmethod
    def backward(ctx: PyLayerContext, *gradients: Any) -> Any:
        raise NotImplementedError("a PyLayer must define backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Calls `forward`, and records that `backward` is its gradient."""
        ctx, inputs = PyLayerContext(), _tensors_in([args, list(kwargs.values())])
        if not in_dynamic_mode():
            return _in_program(cls, ctx, inputs, args, kwargs)
        with no_grad():
            returned = cls.forward(ctx, *args, **kwargs)
        outputs = _tensors_in(returned)
        wanted = [at for at, x in enumerate(inputs) if x.spec.is_float and not x.stop_gradient]
        node = None
        if wanted and thread.grad_enabled:
            node = _PyLayerNode(cls, ctx, inputs, wanted, outputs)
        results = [
            tensor_of(y._slot, node.edge(at) if node else None) for at, y in enumerate(outputs)
        ]
        return _with_tensors(returned, results)


def _in_program(
    layer: type[PyLayer], ctx: PyLayerContext, inputs: list[Tensor], args: tuple, kwargs: dict
) -> Any:
    returned: Any = None
    constant: list[bool] = []

    def forward(*given: Tensor) -> list[Tensor]:
        nonlocal returned
        positional, named = _with_tensors([args, list(kwargs.values())], given)
        returned = layer.forward(ctx, *positional, **dict(zip(kwargs, named, strict=True)))
        constant.extend(y in set(ctx._constant) for y in _tensors_in(returned))
        return _tensors_in(returned)

    def backward(_: Any, __: Any, gradients: list[Tensor | None]) -> list[Any]:
        return _flattened(layer.backward(ctx, *gradients))

    outputs = with_gradient(layer.__name__, forward, backward, inputs)
    for output, is_constant in zip(outputs, constant, strict=True):
        output.stop_gradient |= is_constant
    return _with_tensors(returned, outputs)


class _PyLayerNode(Node):
    def __init__(
        self,
        layer: type[PyLayer],
        ctx: PyLayerContext,
        inputs: list[Tensor],
        wanted: list[int],
        outputs: list[Tensor],
    ) -> None:
        super().__init__([edge_of(inputs[at]) for at in wanted], len(outputs))
        self._layer, self._ctx, self._wanted = layer, ctx, wanted
        self._location = caller_location()
        self._inputs, self._outputs = [x.spec for x in inputs], [y.spec for y in outputs]
        self._passing = [y.spec.is_float and y not in set(ctx._constant) for y in outputs]

        # Slots are saved and not handles, which could be written to, or would lead back here.
        saved, positions = _tensors_in(ctx._saved), {y: at for at, y in enumerate(outputs)}
        self._nest = _with_tensors(ctx._saved, [_HOLE] * len(saved))
        self._origins: list[Edge | int | None] = [
            positions.get(x) if x.stop_gradient else edge_of(x) for x in saved
        ]
        slots = [x._slot for x in saved]
        self._slots: Any = slots if thread.saving_hooks is None else Packed(slots)
        ctx._saved, ctx._constant = (), []

    def edge(self, output: int) -> Edge | None:
        return (self, output) if self._passing[output] else None

    def pull_tensors(self, cotangents: list[Any], wanted: Flags | None) -> list[Any]:
        ctx = self._ctx
        saved = [
            tensor_of(self._slots[at], self.edge(origin) if isinstance(origin, int) else origin)
            for at, origin in enumerate(self._origins)
        ]
        given = [
            zeros(spec.shape, spec.dtype) if x is None and ctx._gives_zeros else x
            for x, spec in zip(cotangents, self._outputs, strict=True)
        ]
        ctx._saved = _with_tensors(self._nest, saved)
        try:
            found = _flattened(self._layer.backward(ctx, *given))
        finally:
            ctx._saved = ()
        self._check(found)
        return [found[at] for at in self._wanted]

    def _check(self, gradients: list[Any]) -> None:
        what = f"{self._layer.__name__}.backward"
        if len(gradients) != len(self._inputs):
            raise ShapeError(
                f"must give a gradient for each of {len(self._inputs)} input tensors, "
                f"but gives {len(gradients)}"
            ).at(self._location, what)
        require_tensors(f"the results of {what}", [x for x in gradients if x is not None])
        for at in self._wanted:
            if gradients[at] is not None and gradients[at].spec != self._inputs[at]:
                message = f"gives {gradients[at].spec} as the gradient of {self._inputs[at]}"
                raise ShapeError(message).at(self._location, what)

    def free(self) -> None:
        super().free()
        self._ctx, self._slots, self._origins = PyLayerContext(), [], []


@contextmanager
def saved_tensors_hooks(
    pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
) -> Iterator[None]:
    """A graph built meanwhile keeps `pack_hook(x)` for each tensor that it saves.

    `unpack_hook` gives the tensor back when the backward pass needs it.
    """
    require_callable(pack_hook=pack_hook, unpack_hook=unpack_hook)
    outer, thread.saving_hooks = thread.saving_hooks, (pack_hook, unpack_hook)
    try:
        yield
    finally:
        thread.saving_hooks = outer
