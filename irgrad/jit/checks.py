"""`assert` on a tensor, and `if tensor: raise`.

The program only notes whether they all pass. If one does not, the call is made again eagerly, and
so raises just as Python would.
"""

from typing import Any

from irgrad.frontend.tensor import Tensor
from irgrad.jit import scalars
from irgrad.jit.tracer import current, refuse
from irgrad.tensor.indexing import gather
from irgrad.tensor.logic import logical_and, logical_not


class CheckFailed(AssertionError):
    def __init__(self, may_retry: bool) -> None:
        super().__init__(
            "an `assert` or a `raise` on a tensor has stopped a converted function, which has "
            "changed tensors in place: call jit.enable_to_static(False) to see which it is"
        )
        self.may_retry = may_retry


def passes(flag: Any) -> bool:
    """What Python is to take for the condition of a check."""
    if not isinstance(flag, Tensor):
        return bool(flag)
    if not (tracer := current()).is_replayed:
        refuse("a static program cannot raise because of a tensor")
    tracer.all_pass[0] = unless_failed(flag)
    return True


def unless_failed(flag: Tensor) -> Tensor:
    """`flag`, or False once a check has failed."""
    (so_far,) = current().all_pass
    return flag if so_far is True else scalars.apply(logical_and, so_far, flag)


def gated(tensor: Tensor, flag: Tensor) -> Tensor:
    """A copy of `tensor`, which fails the run with an index out of range unless `flag` holds."""
    return gather(tensor.unsqueeze(0), logical_not(flag).astype("int64"))
