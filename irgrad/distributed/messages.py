"""Exchanges that happen at once, and so are no part of a program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.distributed.collectives import Task, position_of
from irgrad.distributed.environment import Group, get_rank, group_or_world
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.collectives import exchange, gather_objects, join, run_pending, user_place
from irgrad.frontend.mode import in_dynamic_mode, thread
from irgrad.frontend.tensor import NoValueError, Tensor

__all__ = [
    "all_gather_object",
    "barrier",
    "broadcast_object_list",
    "recv",
    "scatter_object_list",
    "send",
]


def _group_now(what: str, group: Group | None) -> Group:
    if thread.capture is not None:
        raise NoValueError(f"{what} happens at once, so it cannot be part of a recorded function")
    return group_or_world(group)


def barrier(group: Group | None = None) -> None:
    """Returns once every rank has called it."""
    if (group := _group_now("barrier", group)).is_member():
        exchange(np.zeros((), np.uint8), "max", group.id, label="a barrier")


def _transfer(what: str, tensor: Tensor, peer: int, group: Group | None) -> np.ndarray:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{what} needs a Tensor, but gets {type(tensor).__name__}")
    if not in_dynamic_mode():
        raise NoValueError(f"{what} needs eager mode: in a program, use broadcast")
    for name, rank in (("this rank", get_rank()), ("the other rank", peer)):
        position_of(name, rank, group_or_world(group))
    if peer == get_rank() or (job := join()) is None:
        raise ValueError(f"{what} needs another rank, but gets this one, {peer}")
    array = tensor.numpy()
    run_pending()
    source, target = (get_rank(), peer) if what == "send" else (peer, get_rank())
    job.transfer(array, source, target, user_place())
    return array


def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Sends `tensor` to rank `dst`, and waits until that calls `recv`."""
    require_choice("sync_op", sync_op, (True,))
    _transfer("send", tensor, dst, group)
    return Task()


def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Replaces `tensor` by the one that rank `src` sends, which must be like it."""
    require_choice("sync_op", sync_op, (True,))
    array = _transfer("recv", tensor, src, group)
    tensor.set_value(array)
    return Task()


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Adds the `obj` of each rank to `object_list`. It may hold plain data and NumPy arrays."""
    if (group := _group_now("all_gather_object", group)).is_member():
        object_list += gather_objects(obj, group.id)


def _list_from(items: Sequence[Any], src: int, group: Group) -> list[Any]:
    root = position_of("src", src, group)
    own = list(items) if root == group.rank else None
    return gather_objects(own, group.id, f"Python objects from rank {src}")[root]


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Fills `object_list` with the items of that of rank `src`."""
    if (group := _group_now("broadcast_object_list", group)).is_member():
        object_list[:] = _list_from(object_list, src, group)


def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: Sequence[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Leaves in `out_object_list` this rank's item of the `in_object_list` of rank `src`."""
    if (group := _group_now("scatter_object_list", group)).is_member():
        if len(items := _list_from(in_object_list or (), src, group)) != group.nranks:
            raise ValueError(f"scatter needs {group.nranks} objects, but gets {len(items)}")
        out_object_list[:] = [items[group.rank]]
