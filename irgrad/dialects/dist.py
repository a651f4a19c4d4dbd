"""Collectives: ops that every rank of a group runs together.

No pass drops, shares or reorders them, and they cannot stand in a region. So ranks stay in step
whether they compile or interpret. In a job of one process, each gives back its operand.
"""

import json
from typing import Any

from xdsl.ir import Operation

from irgrad.dialects.control import HostCallOp, RegionOp
from irgrad.dialects.errors import DTypeError, IRError, describe_location
from irgrad.dialects.families import ConstantOp, LinearOp
from irgrad.dialects.op import Attrs, TensorOp
from irgrad.dialects.specs import BOOL, HALVES, SIZE_SPEC, TensorSpec, spec_of
from irgrad.dialects.value import Value

REDUCTIONS = ("sum", "product", "max", "min")
IN_REGION = "cannot be inside a branch, a loop or a custom gradient: ranks could fall out of step"


class CollectiveOp(TensorOp):
    """`group` is the number of a group, of which 0 is the whole job."""

    removable = shareable = False
    takes_halves = True

    @property
    def exchange(self) -> Attrs:
        """The attributes of the `dist.begin` that carries it out."""
        raise NotImplementedError

    def check(self, *operands: Any, **attrs: Any) -> None:
        if isinstance(self.parent_op(), RegionOp):
            raise IRError(IN_REGION)
        super().check(*operands, **attrs)

    @classmethod
    def vectorize(cls, size: Any, /, x: Value, **attrs: Any) -> Value:
        return x.emitter.emit(cls, x, **attrs)


class AllReduceOp(CollectiveOp, LinearOp):
    """Combines the operands of all ranks, element by element. A `label` must agree on all.

    The gradient of a sum is that of the total of all ranks' losses.
    """

    name = "dist.all_reduce"

    @staticmethod
    def infer(
        x: TensorSpec, *, combine: str = "sum", group: int = 0, label: str = ""
    ) -> TensorSpec:
        if combine not in REDUCTIONS:
            raise IRError(f"needs one of {list(REDUCTIONS)} as 'combine', but gets '{combine}'")
        if x.dtype in (BOOL, *HALVES):
            raise DTypeError(f"needs integers, float32 or float64, but gets {x}")
        return x

    @property
    def exchange(self) -> Attrs:
        attrs = self.attrs
        return {"kind": attrs["combine"], "group": attrs["group"], "label": attrs["label"]}

    @staticmethod
    def transpose(cotangent: Value, x: Any, **attrs: Any) -> Value:
        if attrs["combine"] != "sum":
            raise IRError(f"has no derivative for '{attrs['combine']}', only for 'sum'")
        return cotangent.emitter.emit(AllReduceOp, cotangent, **attrs)

    @classmethod
    def push_forward(cls, tangents: Any, operands: Any, attrs: Attrs) -> Value:
        return cls.transpose(*tangents, *operands, **attrs)


class BroadcastFromOp(CollectiveOp, ConstantOp):
    """The operand of the group's member number `root`."""

    name = "dist.broadcast"

    @staticmethod
    def infer(x: TensorSpec, *, root: int, group: int = 0) -> TensorSpec:
        if root < 0:
            raise IRError(f"needs a root from 0 up, but gets {root}")
        return x

    @property
    def exchange(self) -> Attrs:
        return {"kind": "broadcast", **self.attrs}


class AllGatherOp(CollectiveOp, ConstantOp):
    """Stacks the operands of the group's members, of which there are `ranks`."""

    name = "dist.all_gather"

    @staticmethod
    def infer(x: TensorSpec, *, ranks: int, group: int = 0) -> TensorSpec:
        if ranks < 1:
            raise IRError(f"needs at least one rank, but gets {ranks}")
        return x.with_shape((ranks, *x.shape))

    @property
    def exchange(self) -> Attrs:
        return {"kind": "gather", "group": self.attrs["group"]}

    @classmethod
    def vectorize(cls, size: Any, /, x: Value, **attrs: Any) -> Value:
        return x.emitter.emit(cls, x, **attrs).transpose((1, 0, *range(2, x.rank + 1)))


class ExchangeOp(HostCallOp):
    """Half of a lowered collective. It calls the host function that has the op's name."""

    removable = False
    why_no_derivative = "run autodiff before lowering"

    @property
    def host_call(self) -> tuple[str, str]:
        return self.name, json.dumps(self.attrs | {"place": describe_location(self.location)})


class BeginOp(ExchangeOp):
    """Begins a collective on a copy of its operand, and gives a ticket for `dist.finish`."""

    name = "dist.begin"

    def check(  # type: ignore[override]
        self, x: TensorSpec, *, kind: str, group: int = 0, root: int = 0, label: str = ""
    ) -> None:
        if kind not in (kinds := [*REDUCTIONS, "broadcast", "gather"]):
            raise IRError(f"needs one of {kinds} as its kind, but gets '{kind}'")
        if [spec_of(each) for each in self.result_types] != [SIZE_SPEC]:
            raise IRError("must give one ticket, of type tensor<i64>")


class FinishOp(ExchangeOp):
    """Waits for a collective, and gives its result."""

    name = "dist.finish"

    def check(self, ticket: TensorSpec) -> None:  # type: ignore[override]
        if not isinstance(self.operands[0].owner, BeginOp) or len(self.results) != 1:
            raise IRError("needs the ticket of a dist.begin, and one result")


def communicates(root: Operation) -> bool:
    """Whether an op is a collective, or holds one."""
    return any(isinstance(op, CollectiveOp | ExchangeOp) for op in root.walk())
