"""Collectives on tensors. Each is an op, so it serves in eager mode, `to_static` and programs.

`src` and `dst` are ranks of the job. A rank outside `group` does nothing. No gradient passes.
"""

from collections.abc import Sequence
from enum import IntEnum

from irgrad.dialects.dist import AllGatherOp, AllReduceOp, BroadcastFromOp
from irgrad.dialects.specs import BOOL, INT32, require_kind, widened
from irgrad.dialects.value import Value
from irgrad.distributed.environment import Group, group_or_world
from irgrad.frontend.collectives import emit_collective, run_pending
from irgrad.frontend.mode import no_grad
from irgrad.frontend.recording import operation
from irgrad.frontend.tensor import Tensor
from irgrad.tensor import assign, stack, unbind

__all__ = ["ReduceOp", "all_gather", "all_reduce", "broadcast", "reduce", "scatter"]


class ReduceOp(IntEnum):
    """How the ranks' values are combined."""

    SUM, MAX, MIN, PROD, AVG = range(5)


_COMBINE = dict(zip(ReduceOp, ("sum", "max", "min", "product", "sum"), strict=True))


class Task:
    """What a collective returns. Reading its result waits for it, whatever `sync_op` was."""

    def wait(self) -> None:
        """Returns once it is done."""
        run_pending()


def position_of(name: str, rank: int, group: Group) -> int:
    if rank not in group.ranks:
        raise ValueError(f"{name} must be one of the ranks {group.ranks}, but is {rank!r}")
    return group.get_group_rank(rank)


# `int` refuses a number that eager mode has made an operand, which no attribute can hold.
def _combine(tensor: Value, op: int, group: int, ranks: int) -> Value:
    op, wide = ReduceOp(int(op)), INT32 if tensor.dtype == BOOL else widened(tensor.dtype)
    total = emit_collective(
        AllReduceOp, tensor.astype(wide), combine=_COMBINE[op], group=int(group)
    )
    if op is ReduceOp.AVG:
        require_kind(tensor.spec, "f")
        total = total / ranks
    return total.astype(tensor.dtype)


def _take_from(tensor: Value, root: int, group: int) -> Value:
    return emit_collective(BroadcastFromOp, tensor, root=int(root), group=int(group))


def _stack_all(tensor: Value, group: int, ranks: int) -> Value:
    return emit_collective(AllGatherOp, tensor, group=int(group), ranks=int(ranks))


_combined = operation(_combine, "all_reduce", differentiable=False)
_taken_from = operation(_take_from, "broadcast", differentiable=False)
_stacked = operation(_stack_all, "all_gather", differentiable=False)


@no_grad
def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Replaces `tensor` by the combination of those of all ranks."""
    if (group := group_or_world(group)).is_member():
        assign(_combined(tensor, int(op), group.id, group.nranks), tensor)
    return Task()


@no_grad
def reduce(
    tensor: Tensor,
    dst: int,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """As `all_reduce`, but only the tensor of rank `dst` changes."""
    if (group := group_or_world(group)).is_member():
        is_target = position_of("dst", dst, group) == group.rank
        total = _combined(tensor, int(op), group.id, group.nranks)
        if is_target:
            assign(total, tensor)
    return Task()


@no_grad
def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Replaces `tensor` by that of rank `src`."""
    if (group := group_or_world(group)).is_member():
        assign(_taken_from(tensor, position_of("src", src, group), group.id), tensor)
    return Task()


@no_grad
def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Fills `tensor_list` with the tensor of each rank. They must have one shape."""
    if (group := group_or_world(group)).is_member():
        tensor_list[:] = unbind(_stacked(tensor, group.id, group.nranks))
    return Task()


@no_grad
def scatter(
    tensor: Tensor,
    tensor_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Replaces each rank's `tensor` by its own item of the `tensor_list` of rank `src`."""
    if (group := group_or_world(group)).is_member():
        root = position_of("src", src, group)
        items = list(tensor_list or ()) if root == group.rank else [tensor] * group.nranks
        if len(items) != group.nranks:
            raise ValueError(f"scatter needs {group.nranks} tensors, but gets {len(items)}")
        assign(_taken_from(stack(items), root, group.id)[group.rank], tensor)
    return Task()
