"""Pieces of a program with a hand-written gradient, or that run in Python."""

from collections.abc import Callable, Sequence
from typing import Any

from irgrad.frontend.arguments import as_list, require_callable
from irgrad.frontend.callbacks import Callback
from irgrad.frontend.custom_gradients import HostGradient, require_tensors, with_gradient
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.creation import assign


def static_pylayer(
    forward_fn: Callable[..., Any],
    inputs: Sequence[Tensor],
    backward_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """`forward_fn(*inputs)`, whose gradient is `backward_fn(*gradients of the outputs)`.

    Both are written in irgrad ops. Without `backward_fn`, asking for the gradient raises.
    """
    require_callable(forward_fn=forward_fn)
    require_callable(optional=True, backward_fn=backward_fn)
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"inputs must be a list of Tensors, but is a {type(inputs).__name__}")
    backward = None if backward_fn is None else lambda _, __, seeds: backward_fn(*seeds)
    return with_gradient("static_pylayer", forward_fn, backward, inputs)


def _name(function: Callable[..., Any]) -> str:
    return f"py_func.{getattr(function, '__name__', type(function).__name__)}"


def py_func(
    func: Callable[..., Any],
    x: Tensor | Sequence[Tensor] | None,
    out: Tensor | Sequence[Tensor],
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Tensor | Sequence[Tensor] | None = None,
) -> Any:
    """Assigns `func(*x)`, computed on NumPy arrays in each run, to `out`, and returns `out`.

    `backward_func` takes `x` and `out`, less the skipped ones, and then the gradients of `out`.
    It gives the gradients of `x`.
    """
    require_callable(func=func)
    require_callable(optional=True, backward_func=backward_func)
    inputs, outputs, skip = map(as_list, (x, out, skip_vars_in_backward_input))
    if not outputs:
        raise NotImplementedError("py_func needs an 'out': a call that gives nothing never runs")
    require_tensors("x, out and the skipped variables", [*inputs, *outputs, *skip])
    names, skipped = [each.name for each in (*inputs, *outputs)], {each.name for each in skip}
    if strays := sorted(skipped.difference(names)):
        raise ValueError(f"skip_vars_in_backward_input has {strays}, which are not in x or out")
    callback = Callback(_name(func), func)

    def forward(*given: Tensor) -> list[Tensor]:
        return callback.record(given, [each.spec for each in outputs], {})

    if backward_func is None:
        results = forward(*inputs)
    else:
        positions = [at for at, name in enumerate(names) if name in skipped]
        backward = HostGradient(_name(backward_func), backward_func, positions)
        results = with_gradient("py_func", forward, backward.with_attributes({}), inputs)
    for result, output in zip(results, outputs, strict=True):
        assign(result, output)
    return out
