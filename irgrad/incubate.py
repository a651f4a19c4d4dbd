"""Where Paddle keeps `ModelAverage`, `autograd.jvp` and `autograd.vjp`."""

from irgrad import autograd
from irgrad.optimizer.averaging import ModelAverage

__all__ = ["ModelAverage", "autograd"]
