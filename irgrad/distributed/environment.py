"""This process's place in its job. The launcher sets it, so it is known before MPI starts."""

import os


def _launcher_number(mpich: str, open_mpi: str, default: int) -> int:
    return int(os.environ.get(mpich) or os.environ.get(open_mpi) or default)


def get_rank() -> int:
    """The number of this process in its job, from 0."""
    return _launcher_number("PMI_RANK", "OMPI_COMM_WORLD_RANK", 0)


def get_world_size() -> int:
    """How many processes the job has."""
    return _launcher_number("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", 1)
