"""Functions of tensors. Each module's `__all__` lists those that are public."""

from irgrad.tensor.arithmetic import *  # noqa: F403
from irgrad.tensor.creation import *  # noqa: F403
from irgrad.tensor.elementary import *  # noqa: F403
from irgrad.tensor.indexing import *  # noqa: F403
from irgrad.tensor.linalg import *  # noqa: F403
from irgrad.tensor.logic import *  # noqa: F403
from irgrad.tensor.manipulation import *  # noqa: F403
from irgrad.tensor.methods import add_methods as _add_methods
from irgrad.tensor.random import *  # noqa: F403
from irgrad.tensor.reductions import *  # noqa: F403

_add_methods()
