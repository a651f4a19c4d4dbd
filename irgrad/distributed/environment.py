"""The job that this process is part of, and groups of its ranks."""

import operator
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from types import TracebackType
from typing import Any

from irgrad.frontend.arguments import reject, require_choice
from irgrad.frontend.collectives import gather_objects, join
from irgrad_runtime.mpi import end_job, usual_timeout
from irgrad_runtime.ranks import local_rank, world_rank, world_size

__all__ = [
    "Group",
    "ParallelEnv",
    "get_group",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "is_initialized",
    "new_group",
]


@dataclass(frozen=True)
class Group:
    """Some ranks of the job, in rising order. `new_group` makes one."""

    id: int
    ranks: list[int]

    @property
    def nranks(self) -> int:
        """How many members it has."""
        return len(self.ranks)

    world_size = nranks

    @property
    def rank(self) -> int:
        """This process's position among the members, or -1."""
        return self.get_group_rank(world_rank())

    def is_member(self) -> bool:
        """Whether this process is."""
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """The position of a rank of the job among the members, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1


_groups: list[Group] = []


def init_parallel_env(nccl_config: Any = None) -> Group:
    """Waits for every rank of the job, and returns the group of them all."""
    reject(nccl_config=nccl_config)
    if not _groups:
        join()
        _groups.append(Group(0, list(range(world_size()))))
    return _groups[0]


def is_initialized() -> bool:
    """Whether this process has joined its job, as it does with its first collective."""
    return bool(_groups)


def group_or_world(group: Group | None) -> Group:
    if not isinstance(group, Group | None):
        raise TypeError(f"expected a group from new_group, but got {type(group).__name__}")
    return init_parallel_env() if group is None else group


def new_group(
    ranks: Iterable[int] | None = None,
    backend: str | None = None,
    timeout: timedelta | None = None,
) -> Group:
    """A group of some ranks, by default all. Every rank must call it, member or not.

    A member that waits longer than `timeout` for the others ends the job.
    """
    require_choice("backend", backend, (None, "mpi"))
    if not isinstance(timeout, timedelta | None):
        raise TypeError(f"timeout must be a timedelta, but is {timeout!r}")
    world = init_parallel_env()
    seconds = usual_timeout() if timeout is None else timeout.total_seconds()
    chosen = world.ranks if ranks is None else sorted(map(operator.index, ranks))
    if not chosen or chosen != sorted(set(chosen) & set(world.ranks)):
        raise ValueError(f"a group needs distinct ranks below {world.nranks}, but gets {chosen}")
    if (asked := gather_objects(chosen, 0, "a new group")) != [chosen] * world.nranks:
        raise ValueError(f"each rank must ask for the same group, but they ask for {asked}")
    if job := join():
        job.add_channel(len(_groups), chosen, seconds)
    _groups.append(Group(len(_groups), chosen))
    return _groups[-1]


def get_group(id: int = 0) -> Group:
    """The group with that `id`. That of the whole job is 0."""
    init_parallel_env()
    require_choice("id", id, range(len(_groups)))
    return _groups[id]


def get_rank(group: Group | None = None) -> int:
    """The number of this process in its job, from 0, or its position in `group`."""
    return world_rank() if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    """How many processes the job has, or `group`."""
    return world_size() if group is None else group.nranks


class ParallelEnv:
    """The process's `rank` and `world_size`, and as `device_id` its rank on this machine."""

    def __init__(self) -> None:
        self.rank = self.local_rank = world_rank()
        self.world_size = self.nranks = world_size()
        self.device_id = self.dev_id = local_rank()


def _end_job_on_errors() -> None:
    show = sys.excepthook

    def show_and_end(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        show(kind, error, traceback)
        end_job(f"it raised {kind.__name__}")

    sys.excepthook = show_and_end


# At import, since the others wait for a rank that raises before it has joined them.
if world_size() > 1:
    _end_job_on_errors()
