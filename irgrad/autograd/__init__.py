"""Derivatives as functions."""

from irgrad.autograd import backward_utils
from irgrad.frontend.gradcheck import gradcheck
from irgrad.frontend.gradients import backward
from irgrad.frontend.jacobians import hessian, jacobian, jvp, vjp

__all__ = ["backward", "backward_utils", "gradcheck", "hessian", "jacobian", "jvp", "vjp"]
