"""Makes a layer compute one of its weights from others, before each call."""

from dataclasses import dataclass
from typing import Any

from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend import names
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.state import declare, fixed_spec
from irgrad.frontend.tensor import NoValueError, Tensor
from irgrad.nn.convolution import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from irgrad.nn.functional.normalization import normalize
from irgrad.nn.functional.weight_norms import (
    over_singular_value,
    refine_in_place,
    with_lengths,
)
from irgrad.nn.layer import Layer
from irgrad.nn.parameters import ParamAttr, lengths_parameter
from irgrad.nn.weighted import Linear
from irgrad.tensor.random import randn

_OUTPUTS_ON_AXIS_1 = (Linear, Conv1DTranspose, Conv2DTranspose, Conv3DTranspose)


def _own_parameter(layer: Layer, name: str) -> Tensor:
    if name not in dict(layer.named_parameters(include_sublayers=False, remove_duplicate=False)):
        raise ValueError(f"{type(layer).__name__} has no parameter '{name}' left to normalise")
    return getattr(layer, name)


@dataclass
class _WeightNorm:
    name: str
    dim: int | None

    def __call__(self, layer: Layer, inputs: Any = None) -> None:
        direction, lengths = (getattr(layer, f"{self.name}_{part}") for part in "vg")
        setattr(layer, self.name, with_lengths(direction, lengths, self.dim))


def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Replaces a parameter by a direction `weight_v` and lengths `weight_g`, with no change yet.

    There is a length for each slice along `dim`, or a single one if that is None or -1.
    """
    weight = _own_parameter(layer, name)
    attr = ParamAttr(trainable=not weight.stop_gradient)
    lengths = lengths_parameter(names.generate(f"{layer.full_name()}.w"), weight, dim, attr)
    layer._swap(name, weight.detach())
    setattr(layer, f"{name}_v", weight)
    setattr(layer, f"{name}_g", lengths)
    layer.register_forward_pre_hook(hook := _WeightNorm(name, dim))
    hook(layer)
    return layer


def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    """Makes a weight one parameter again, with the value that it has now."""
    if not in_dynamic_mode():
        raise NoValueError("remove_weight_norm needs eager mode")
    hooks = layer._own_hooks().before
    for hook in hooks:
        if isinstance(hook.function, _WeightNorm) and hook.function.name == name:
            hooks.remove(hook)
            hook.function(layer)
            weight = vars(layer).pop(f"{name}_v")
            weight.set_value(getattr(layer, name))
            setattr(layer, name, weight)
            delattr(layer, f"{name}_g")
            return layer
    raise ValueError(f"'{name}' of {type(layer).__name__} has no weight_norm")


@dataclass
class _SpectralNorm:
    name: str
    dim: int
    steps: int
    eps: float

    def __call__(self, layer: Layer, inputs: Any = None) -> None:
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        if layer.training and inputs is not None:
            refine_in_place(weight, u, v, self.dim, self.steps, self.eps)
        # Copies, since another call may change the two before the backward pass of this one.
        setattr(layer, self.name, over_singular_value(weight, u.clone(), v.clone(), self.dim))


def _unit_vector(spec: TensorSpec) -> Value:
    return normalize(randn(spec.shape, spec.dtype))


def spectral_norm(
    layer: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divides a parameter, which becomes `weight_orig`, by its largest singular value.

    Each call in training refines the estimate, which the buffers `weight_u` and `weight_v` hold.
    `dim` is the axis of the outputs.
    """
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be positive, but is {n_power_iterations}")
    weight = _own_parameter(layer, name)
    dim = int(isinstance(layer, _OUTPUTS_ON_AXIS_1)) if dim is None else dim
    rows = weight.shape[dim]
    layer._swap(name, weight.detach())
    setattr(layer, f"{name}_orig", weight)
    for part, size in (("u", rows), ("v", weight.size // rows)):
        spec = fixed_spec([size], weight.dtype)
        vector = Tensor.named(names.generate(f"{weight.name}_{part}"), spec, persistable=True)
        layer.register_buffer(f"{name}_{part}", declare(vector, _unit_vector))
    layer.register_forward_pre_hook(hook := _SpectralNorm(name, dim, n_power_iterations, eps))
    hook(layer)
    return layer
