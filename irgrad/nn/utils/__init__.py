"""Functions on the parameters of layers, and on their gradients."""

from irgrad.nn.utils.clipping import clip_grad_norm_, clip_grad_value_
from irgrad.nn.utils.vectors import parameters_to_vector, vector_to_parameters
from irgrad.nn.utils.weight_hooks import remove_weight_norm, spectral_norm, weight_norm

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
