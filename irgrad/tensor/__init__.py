"""Functions of tensors. Each module's `__all__` lists those that are public."""

import sys as _sys
from types import ModuleType as _ModuleType

from irgrad.tensor.aliases import ALIASES as _ALIASES
from irgrad.tensor.arithmetic import *
from irgrad.tensor.arrangements import *
from irgrad.tensor.arrays import *
from irgrad.tensor.binning import *
from irgrad.tensor.contractions import *
from irgrad.tensor.conversions import *
from irgrad.tensor.creation import *
from irgrad.tensor.diagonals import *
from irgrad.tensor.distances import *
from irgrad.tensor.distributions import *
from irgrad.tensor.elementary import *
from irgrad.tensor.exchange import *
from irgrad.tensor.factorizations import *
from irgrad.tensor.floats import *
from irgrad.tensor.in_place import derive as _derive_in_place
from irgrad.tensor.incomplete_gamma import *
from irgrad.tensor.indexing import *
from irgrad.tensor.inspection import *
from irgrad.tensor.linalg import *
from irgrad.tensor.logic import *
from irgrad.tensor.manipulation import *
from irgrad.tensor.matrix_functions import *
from irgrad.tensor.methods import add_methods as _add_methods
from irgrad.tensor.norms import *
from irgrad.tensor.ordering import *
from irgrad.tensor.random import *
from irgrad.tensor.random_state import *
from irgrad.tensor.ranking import *
from irgrad.tensor.real_parts import *
from irgrad.tensor.reductions import *
from irgrad.tensor.scans import *
from irgrad.tensor.scattering import *
from irgrad.tensor.search import *
from irgrad.tensor.solving import *
from irgrad.tensor.special import *
from irgrad.tensor.stacking import *
from irgrad.tensor.trigonometry import *
from irgrad.tensor.windows import *

# The functions, but not the submodules, whose names would hide those of other packages.
_functions = {name: item for name, item in globals().items() if callable(item) and name[0] != "_"}
_functions |= {alias: _functions[name] for alias, name in _ALIASES.items()}
_functions |= _derive_in_place(_functions)
globals().update(_functions)
_add_methods(_functions)

__all__ = list(_functions)


class _CallableModule(_ModuleType):
    """`paddle.tensor(data)` makes a tensor, as in PyTorch."""

    __call__ = staticmethod(_functions["as_tensor"])


_sys.modules[__name__].__class__ = _CallableModule
