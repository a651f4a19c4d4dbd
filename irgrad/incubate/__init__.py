"""Where Paddle keeps `ModelAverage`, `autotune`, `autograd.jvp` and `autograd.vjp`."""

from irgrad import autograd
from irgrad.incubate import autotune
from irgrad.optimizer.averaging import ModelAverage

__all__ = ["ModelAverage", "autograd", "autotune"]
