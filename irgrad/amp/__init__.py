"""Automatic mixed precision."""

from irgrad.amp.casting import *
from irgrad.amp.decorating import decorate as decorate
from irgrad.amp.scaler import GradScaler as GradScaler
