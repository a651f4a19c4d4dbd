"""Jacobians and Hessians, whole or as products with a vector.

A program gets them from `frontend.jacobians`. An eager graph has only reverse mode to give them.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from irgrad.frontend import jacobians
from irgrad.frontend.backward import require_tensors
from irgrad.frontend.batching import vmap
from irgrad.frontend.gradients import grad
from irgrad.frontend.jacobians import Tensors, like
from irgrad.frontend.mode import enable_grad, in_dynamic_mode
from irgrad.frontend.recording import locating
from irgrad.frontend.tensor import NoValueError, Tensor
from irgrad.tensor.creation import clone, eye, zeros_like
from irgrad.tensor.manipulation import expand, moveaxis, reshape, stack


def variable_like(x: Tensor) -> Tensor:
    """A copy to differentiate by, so that repeats, closures and `stop_gradient` play no part."""
    return clone(x).requires_grad_(x.spec.is_float)


def pull(
    ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Any, keeps: bool = True
) -> list[Tensor]:
    """The gradients, with zeros for those that are missing. They have a graph if it `keeps` one."""
    found = grad(ys, xs, seeds, retain_graph=True, create_graph=keeps, allow_unused=True)
    return [zeros_like(x) if each is None else each for each, x in zip(found, xs, strict=True)]


def vjp(func: Callable[..., Tensors], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of `v` (ones if None) with its Jacobian by each of `xs`."""
    if not in_dynamic_mode():
        return jacobians.vjp(func, xs, v)
    with enable_grad():
        ys = func(*(inputs := list(map(variable_like, require_tensors("xs", xs)))))
        return ys, like(xs, pull(require_tensors("the results of func", ys), inputs, v))


def jvp(func: Callable[..., Tensors], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the slope of each result as `xs` move along `v`, which is ones if None."""
    if not in_dynamic_mode():
        return jacobians.jvp(func, xs, v)
    with enable_grad():
        ys = func(*(inputs := list(map(variable_like, require_tensors("xs", xs)))))
        outputs = require_tensors("the results of func", ys)
        # A gradient is linear in its seed, so its own gradient by the seed is the slope.
        seeds = [variable_like(zeros_like(y)) for y in outputs]
        return ys, like(ys, pull(pull(outputs, inputs, seeds), seeds, v))


def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The derivative of each element of `ys` by each of `xs`, as a tensor `[outputs, inputs]`.

    A sequence of `ys` gives a tuple, and one of `xs` a tuple in each entry. A tensor of several
    axes counts as flat, and one of none has no axis in the result. With `batch_axis=0` there is
    a matrix for each row, and a row of `ys` must depend only on the same row of `xs`.
    """
    outputs, inputs = require_tensors("ys", ys), require_tensors("xs", xs)
    if not outputs[0].is_eager:
        return jacobians.jacobian(ys, xs, batch_axis)
    with locating("jacobian"):
        lead = jacobians.checked_lead(outputs, inputs, batch_axis)
        return like(ys, [like(xs, _blocks(y, inputs, lead)) for y in outputs])


def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The `jacobian` of the gradient of `ys`: one number, or one a row with `batch_axis=0`."""
    outputs, inputs = require_tensors("ys", [ys]), require_tensors("xs", xs)
    if not ys.is_eager:
        return jacobians.hessian(ys, xs, batch_axis)
    with locating("hessian"):
        lead = jacobians.checked_lead(outputs, inputs, batch_axis)
        jacobians.require_one_number(ys.spec, lead)
        return like(xs, [like(xs, _blocks(y, inputs, lead)) for y in pull(outputs, inputs, None)])


def _blocks(y: Tensor, xs: list[Tensor], lead: int) -> list[Tensor]:
    batch, own = y.shape[:lead], y.shape[lead:]
    count = math.prod(own)
    basis = expand(
        reshape(eye(count, dtype=y.dtype), [count, *[1] * lead, *own]), [count, *y.shape]
    )
    row = partial(pull, [y], xs)
    try:
        rows = vmap(row)(basis)
    except NoValueError:  # a hook or a PyLayer reads values
        rows = list(map(stack, zip(*map(row, basis), strict=True)))
    return [
        reshape(moveaxis(block, 0, lead), [*batch, *_flat(own), *_flat(x.shape[lead:])])
        for block, x in zip(rows, xs, strict=True)
    ]


def _flat(shape: list[int]) -> list[int]:
    return [math.prod(shape)] if shape else []
