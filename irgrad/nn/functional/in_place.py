"""Activations that put their result in their argument."""

from irgrad.nn.functional import activations
from irgrad.tensor.in_place import in_place

__all__ = ["elu_", "hardtanh_", "leaky_relu_", "relu_", "softmax_", "tanh_", "thresholded_relu_"]

elu_ = in_place(activations.elu)
hardtanh_ = in_place(activations.hardtanh)
leaky_relu_ = in_place(activations.leaky_relu)
relu_ = in_place(activations.relu)
softmax_ = in_place(activations.softmax)
tanh_ = in_place(activations.tanh)
thresholded_relu_ = in_place(activations.thresholded_relu)
