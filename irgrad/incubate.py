"""Where Paddle keeps `autograd.jvp` and `autograd.vjp`."""

from irgrad import autograd

__all__ = ["autograd"]
