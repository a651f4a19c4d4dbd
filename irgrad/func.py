"""Transforms of functions over nested tensors, and layers as functions of their weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from irgrad.autograd.functional import jvp, pull, variable_like, vjp
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.frontend.arguments import require_callable
from irgrad.frontend.backward import require_tensors
from irgrad.frontend.batching import vmap
from irgrad.frontend.eager.graph import depends_on_others
from irgrad.frontend.mode import enable_grad, in_dynamic_mode, is_grad_enabled
from irgrad.frontend.nests import leaves, refilled
from irgrad.frontend.recording import locating
from irgrad.frontend.tensor import Tensor
from irgrad.nn.layer import Layer

__all__ = ["functional_call", "grad", "jvp", "value_and_grad", "vjp", "vmap"]


def functional_call(
    layer: Layer,
    parameters: Mapping[str, Tensor],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """`layer(*args, **kwargs)`, with these tensors for its parameters and buffers of those names.

    The others stay its own. A tied weight is replaced wherever it is used. No other thread may use
    the layer meanwhile.
    """
    own = dict(layer.named_parameters(remove_duplicate=False)) | dict(layer.named_buffers())
    if unknown := [name for name in parameters if name not in own]:
        raise KeyError(f"the layer has no parameter or buffer {unknown}: it has {list(own)}")
    given: dict[Tensor, Tensor] = {}
    with locating("functional_call"):
        for name, tensor in parameters.items():
            if require_tensors("parameters", [tensor])[0].shape != own[name].shape:
                raise ShapeError(f"'{name}' is {own[name].spec}, but is given as {tensor.spec}")
            if given.setdefault(own[name], tensor) is not tensor:
                raise ShapeError(f"'{name}' is tied to a weight that is given another value")
    with _replaced(layer, given):
        return layer(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))


@contextmanager
def _replaced(layer: Layer, given: Mapping[Tensor, Tensor]) -> Iterator[None]:
    places = [
        (each, name, member)
        for each in layer.sublayers(include_self=True)
        for name, member in each._members(Tensor).items()
        if member in given
    ]
    try:
        for owner, name, member in places:
            owner._swap(name, given[member])
        yield
    finally:
        for owner, name, member in places:
            owner._swap(name, member)


def value_and_grad(
    func: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the result of `func`, which is one number, and its gradient.

    That is taken by the arguments at `argnums`, and nests as they do. With `has_aux`, `func` gives
    `(number, anything)`. The results have a graph only if something that went into them has one.
    """
    require_callable(func=func)
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @wraps(func)
    def call(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not all(-len(args) <= at < len(args) for at in positions):
            raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
        outer_wants_graph, arguments = is_grad_enabled(), list(args)
        with enable_grad():
            for at in positions:
                arguments[at] = refilled(args[at], map(_variable, leaves(args[at])))
            variables = leaves(chosen := [arguments[at] for at in positions])
            value = func(*arguments, **kwargs)
            number = _number_in(value, has_aux)
            tensors = [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]
            keeps = outer_wants_graph and (
                not in_dynamic_mode() or depends_on_others(tensors, variables)
            )
            gradients = refilled(chosen, pull([number], variables, None, keeps))
        if not keeps:
            value = refilled(
                value, (x.detach() if isinstance(x, Tensor) else x for x in leaves(value))
            )
        return value, gradients[0] if isinstance(argnums, int) else tuple(gradients)

    return call


def grad(
    func: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `value_and_grad`, but gives the gradient alone, or `(gradient, anything)` if `has_aux`."""
    both = value_and_grad(func, argnums, has_aux)

    @wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return call


def _variable(leaf: Any) -> Tensor:
    if not isinstance(leaf, Tensor) or not leaf.spec.is_float:
        given = leaf.spec if isinstance(leaf, Tensor) else type(leaf).__name__
        with locating("grad"):
            raise DTypeError(f"differentiates by tensors of floats, but gets {given}")
    return variable_like(leaf)


def _number_in(value: Any, has_aux: bool) -> Tensor:
    with locating("grad"):
        if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
            raise ShapeError("with has_aux, the function must give a pair")
        number = value[0] if has_aux else value
        if not isinstance(number, Tensor) or number.size != 1:
            given = number.spec if isinstance(number, Tensor) else type(number).__name__
            raise ShapeError(f"needs a function that gives a tensor of one number, not {given}")
    return number
