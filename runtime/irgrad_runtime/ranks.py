"""This process's place in its job. The launcher sets it, so it is known before MPI starts."""

import os


def _given(by_mpich: str, by_open_mpi: str, default: int) -> int:
    return int(os.environ.get(by_mpich) or os.environ.get(by_open_mpi) or default)


def world_rank() -> int:
    return _given("PMI_RANK", "OMPI_COMM_WORLD_RANK", 0)


def world_size() -> int:
    return _given("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", 1)


def local_rank() -> int:
    """Among the ranks on this machine."""
    return _given("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", 0)


def local_size() -> int:
    return _given("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", 1)
