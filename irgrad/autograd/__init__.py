"""Derivatives as functions, and hand-written gradients."""

from irgrad.autograd import backward_utils
from irgrad.autograd.functional import hessian, jacobian, jvp, vjp
from irgrad.autograd.py_layer import PyLayer, PyLayerContext, saved_tensors_hooks
from irgrad.frontend.gradcheck import gradcheck
from irgrad.frontend.gradients import backward

Function = PyLayer

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "backward",
    "backward_utils",
    "gradcheck",
    "hessian",
    "jacobian",
    "jvp",
    "saved_tensors_hooks",
    "vjp",
]
