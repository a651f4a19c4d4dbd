"""Optimizers, and schedules for their rates."""

from irgrad.optimizer import lr
from irgrad.optimizer.adam import Adam, Adamax, AdamW, Lamb
from irgrad.optimizer.adaptive import Adadelta, Adagrad, RMSProp
from irgrad.optimizer.optimizer import Optimizer
from irgrad.optimizer.sgd import SGD, Momentum

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "Optimizer",
    "RMSProp",
    "lr",
]
