"""Optimizers, and schedules for their rates."""

from irgrad.optimizer import lr
from irgrad.optimizer.adam import Adam, Adamax, AdamW, Lamb
from irgrad.optimizer.adaptive import Adadelta, Adagrad, RMSProp
from irgrad.optimizer.counting import ASGD, NAdam, RAdam
from irgrad.optimizer.lbfgs import LBFGS
from irgrad.optimizer.optimizer import Optimizer
from irgrad.optimizer.rprop import Rprop
from irgrad.optimizer.sgd import SGD, Momentum

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
    "lr",
]
