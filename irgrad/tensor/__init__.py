"""Functions of tensors. Each module's `__all__` lists those that are public."""

from irgrad.tensor.arithmetic import *
from irgrad.tensor.arrays import *
from irgrad.tensor.creation import *
from irgrad.tensor.elementary import *
from irgrad.tensor.in_place import *
from irgrad.tensor.indexing import *
from irgrad.tensor.linalg import *
from irgrad.tensor.logic import *
from irgrad.tensor.manipulation import *
from irgrad.tensor.methods import add_methods as _add_methods
from irgrad.tensor.norms import *
from irgrad.tensor.ordering import *
from irgrad.tensor.random import *
from irgrad.tensor.reductions import *
from irgrad.tensor.search import *

_add_methods()

# The functions, but not the submodules, whose names would hide those of other packages.
__all__ = [name for name, item in dict(globals()).items() if callable(item) and name[0] != "_"]
