"""Limits on the gradients that `backward` has left, in place."""

import math
from collections.abc import Iterable

from irgrad.dialects.specs import widened
from irgrad.frontend.mode import in_dynamic_mode, no_grad
from irgrad.frontend.recording import composite
from irgrad.frontend.tensor import NoValueError, Tensor
from irgrad.tensor.arithmetic import add, clip, divide, multiply
from irgrad.tensor.creation import assign, cast, zeros
from irgrad.tensor.manipulation import stack
from irgrad.tensor.norms import vector_norm


def _gradients_of(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    if not in_dynamic_mode():
        raise NoValueError("this needs eager mode: in a program, give the optimizer a grad_clip")
    listed = [parameters] if isinstance(parameters, Tensor) else dict.fromkeys(parameters)
    return [each.grad for each in listed if each.grad is not None]


@composite
def _joint_norm(gradients: list[Tensor], norm_type: float) -> Tensor:
    norms = [vector_norm(cast(x, widened(x.dtype)), norm_type) for x in gradients]
    return vector_norm(stack([cast(norm, norms[0].dtype) for norm in norms]), norm_type)


@composite
def _scale_down(gradients: list[Tensor], norm: Tensor, max_norm: float) -> None:
    factor = clip(divide(max_norm, add(norm, 1e-6)), max=1)
    for gradient in gradients:
        assign(multiply(gradient, factor), gradient)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales all gradients down to a joint norm of at most `max_norm`, and returns the old norm."""
    if not (gradients := _gradients_of(parameters)):
        return zeros([])
    with no_grad():
        norm = _joint_norm(gradients, float(norm_type))
        if error_if_nonfinite and not math.isfinite(norm):
            raise RuntimeError(f"the gradients cannot be clipped, as their norm is {norm}")
        _scale_down(gradients, norm, float(max_norm))
    return norm


@composite
def _clip_each(gradients: list[Tensor], limit: float) -> None:
    for gradient in gradients:
        assign(clip(gradient, -limit, limit), gradient)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Holds each element of the gradients between `-clip_value` and `clip_value`."""
    with no_grad():
        _clip_each(_gradients_of(parameters), float(clip_value))
