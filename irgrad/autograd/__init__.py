"""Derivatives as functions."""

from irgrad.frontend.gradcheck import gradcheck
from irgrad.frontend.jacobians import hessian, jacobian, jvp, vjp

__all__ = ["gradcheck", "hessian", "jacobian", "jvp", "vjp"]
