"""Derivatives as functions, and hand-written gradients."""

from irgrad.autograd import backward_utils
from irgrad.autograd.functional import hessian, jacobian, jvp, vjp
from irgrad.autograd.py_layer import PyLayer, PyLayerContext, saved_tensors_hooks
from irgrad.frontend.gradcheck import gradcheck
from irgrad.frontend.gradients import backward, grad
from irgrad.frontend.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

Function = PyLayer

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "backward",
    "backward_utils",
    "enable_grad",
    "grad",
    "gradcheck",
    "hessian",
    "is_grad_enabled",
    "jacobian",
    "jvp",
    "no_grad",
    "saved_tensors_hooks",
    "set_grad_enabled",
    "vjp",
]
