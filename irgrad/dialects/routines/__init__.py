"""NumPy functions that irgrad's own API calls on the host. Importing this registers them all."""

from irgrad.dialects.routines import lapack, sampling
from irgrad.dialects.routines.routine import ROUTINES, Routine

__all__ = ["ROUTINES", "Routine", "lapack", "sampling"]
