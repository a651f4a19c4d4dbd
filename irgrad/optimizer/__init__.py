"""Optimizers."""

from irgrad.optimizer.adam import Adam, AdamW
from irgrad.optimizer.optimizer import Optimizer
from irgrad.optimizer.sgd import SGD, Momentum

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer"]
