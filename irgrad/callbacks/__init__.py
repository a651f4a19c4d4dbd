"""What `Model.fit`, `evaluate` and `predict` call as they go."""

from irgrad.callbacks.base import Callback
from irgrad.callbacks.plateaus import EarlyStopping, ReduceLROnPlateau
from irgrad.callbacks.progress import ProgBarLogger
from irgrad.callbacks.routine import LRScheduler, ModelCheckpoint

__all__ = [
    "Callback",
    "EarlyStopping",
    "LRScheduler",
    "ModelCheckpoint",
    "ProgBarLogger",
    "ReduceLROnPlateau",
]
