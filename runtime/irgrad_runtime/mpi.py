"""The processes of a job, and the arrays that they exchange through `mpi4py`.

MPI hangs, or mixes up data, when ranks disagree. So each exchange also carries a header that says
what it is, a rank that finishes says so in the same way, and any disagreement ends the job.
"""

import faulthandler
import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from irgrad_runtime.extras import missing_extra
from irgrad_runtime.ranks import world_rank, world_size

MAX_TIMEOUT = 10**8
BUSY_WAIT = 0.1
"""After so many seconds, a waiting rank sleeps between its polls."""

_HEADER = np.dtype([("what", "S256"), ("place", "S256")])
_STDERR = 2
_FINISHED = "has finished"
_REDUCTIONS = {"sum": "SUM", "product": "PROD", "max": "MAX", "min": "MIN"}


def usual_timeout() -> float:
    """The seconds that a rank waits for the others, unless its group has a limit of its own."""
    given = os.environ.get("IRGRAD_RANK_TIMEOUT") or "1800"
    if not given.isdecimal() or not 1 <= int(given) <= MAX_TIMEOUT:
        raise ValueError(f"IRGRAD_RANK_TIMEOUT must be from 1 to {MAX_TIMEOUT}, but is {given!r}")
    return float(given)


def load_mpi() -> Any:
    """The module `mpi4py.MPI`. Its first import waits for every rank."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the latter if it finds no MPI library
        raise missing_extra("MPI", "mpi") from error
    return MPI


def end_job(reason: str) -> NoReturn:
    """Stops every rank, since the others would wait for this one."""
    sys.stdout.flush()
    sys.stderr.write(f"irgrad: rank {world_rank()} ends the job: {reason}\n")
    sys.stderr.flush()
    if mpi := sys.modules.get("mpi4py.MPI"):
        time.sleep(0.1)  # the launcher drops the output that it has not yet passed on
        mpi.COMM_WORLD.Abort(1)
    signal.raise_signal(signal.SIGKILL)  # before MPI starts, the launcher overlooks a mere exit
    raise SystemExit(1)


def _header(what: str, place: str = "") -> np.ndarray:
    return np.array([(what.encode(), place.encode(errors="replace")[-256:])], _HEADER)


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _reordered(bits: np.ndarray) -> np.ndarray:
    """Turns the bits of floats into integers in the same order, and back."""
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _tell(rank: int, header: np.void) -> str:
    what, place = (header[key].decode(errors="replace") for key in ("what", "place"))
    return f"\n  rank {rank} {what}" + (f", at {place}" if place else "")


def _wait(request: Any, timeout: float, header: np.ndarray) -> None:
    """Polls, so that Ctrl-C works and ranks can share a core."""
    start = time.monotonic()
    while not request.Test():
        if (waited := time.monotonic() - start) > timeout:
            end_job(f"no answer came within {timeout:g} s{_tell(world_rank(), header[0])}")
        if waited > BUSY_WAIT:
            time.sleep(1e-4)
        else:
            os.sched_yield()


@dataclass
class Exchange:
    """One that is under way. It keeps the buffers that MPI is using alive."""

    own: np.ndarray
    """This rank's header."""
    ranks: Sequence[int]
    headers: np.ndarray
    """Those of `ranks`, each of which must say what is `expected`."""
    expected: np.ndarray
    requests: list[Any]
    """The first one brings the headers."""
    timeout: float
    sent: np.ndarray | None = None
    received: Any = None
    floats: np.dtype | None = None
    """What `received` stands for, if it holds `_reordered` bits."""

    def finish(self) -> np.ndarray:
        agreement, *transfers = self.requests
        _wait(agreement, self.timeout, self.own)
        for rank, header in zip(self.ranks, self.headers, strict=True):
            if header["what"] != self.expected[0]["what"]:
                both = sorted([(world_rank(), self.own[0]), (rank, header)], key=lambda x: x[0])
                end_job("the ranks are out of step" + "".join(_tell(*each) for each in both))
        for request in transfers:
            _wait(request, self.timeout, self.own)
        return self.received if self.floats is None else _reordered(self.received).view(self.floats)


class Channel:
    """The ranks of one group. They must begin the same collectives in the same order."""

    def __init__(self, communicator: Any, ranks: Sequence[int], timeout: float) -> None:
        self._data, self._headers = communicator, communicator.Dup()
        self.ranks, self._timeout = ranks, timeout

    def announce(self, what: str, place: str = "") -> Exchange:
        own, headers = _header(what, place), np.empty(len(self.ranks), _HEADER)
        request = self._headers.Iallgather(_bytes(own), _bytes(headers))
        return Exchange(own, self.ranks, headers, own, [request], self._timeout)

    def begin(self, kind: str, array: np.ndarray, root: int, label: str, place: str) -> Exchange:
        """`kind` is "gather", "broadcast" or a reduction. It takes over the contiguous `array`."""
        source = f" from rank {self.ranks[root]}" if kind == "broadcast" else ""
        what = f"asks for the {kind} of {_describe(array)}{source}{label and ', for '}{label}"
        exchange = self.announce(what, place)
        if kind in ("max", "min") and array.dtype.kind == "f":
            # MPI leaves NaN and the sign of zero open, and MPICH gives ranks different answers.
            array[np.isnan(array)] = np.copysign(np.nan, 1 if kind == "max" else -1)
            exchange.floats, array = array.dtype, _reordered(array.view(f"i{array.itemsize}"))
        exchange.sent = exchange.received = array
        if kind == "gather":
            exchange.received = np.empty((len(self.ranks), *array.shape), array.dtype)
            request = self._data.Iallgather(_bytes(array), _bytes(exchange.received))
        elif kind == "broadcast":
            request = self._data.Ibcast(_bytes(array), root)
        else:
            mpi = load_mpi()
            reduction = getattr(mpi, _REDUCTIONS[kind])
            request = self._data.Iallreduce(mpi.IN_PLACE, array.reshape(-1), reduction)
        exchange.requests.append(request)
        return exchange


class Job:
    """Making one waits for every rank."""

    def __init__(self) -> None:
        self._timeout = timeout = usual_timeout()
        # A rank may have left already, and no Python runs while MPI starts.
        faulthandler.dump_traceback_later(timeout, exit=True, file=_STDERR)
        try:
            self._world = load_mpi().COMM_WORLD
        finally:
            faulthandler.cancel_dump_traceback_later()
        if self._world.size != world_size():
            raise RuntimeError(
                f"mpiexec has started {world_size()} ranks, but MPI sees {self._world.size}: "
                "use the mpiexec of the MPI that mpi4py loads, as irgrad.distributed.launch does"
            )
        self.channels = {0: Channel(self._world.Dup(), range(self._world.size), timeout)}
        """Those of the groups that this rank is in, by number."""
        self._pairs = self._world.Dup()

    def add_channel(self, number: int, ranks: Sequence[int], timeout: float) -> None:
        """Every rank of the job must call it."""
        is_member = self._world.rank in ranks
        communicator = self._world.Split(is_member, self._world.rank)
        if is_member:
            self.channels[number] = Channel(communicator, ranks, timeout)

    def _meet(self, peer: int, own: np.ndarray, expected: np.ndarray) -> Exchange:
        """Swaps headers with one rank."""
        theirs = np.empty(1, _HEADER)
        requests = [
            self._pairs.Irecv(_bytes(theirs), peer, 0),
            self._pairs.Isend(_bytes(own), peer, 0),
        ]
        return Exchange(own, [peer], theirs, expected, requests, self._timeout)

    def transfer(self, array: np.ndarray, source: int, target: int, place: str) -> None:
        """Both ranks call it, and the target's contiguous `array` becomes as the source's."""
        sends = _header(f"sends {_describe(array)} to rank {target}", place)
        receives = _header(f"receives {_describe(array)} from rank {source}", place)
        if self._world.rank == source:
            self._meet(target, sends, receives).finish()
            _wait(self._pairs.Isend(_bytes(array), target, 1), self._timeout, sends)
        else:
            self._meet(source, receives, sends).finish()
            _wait(self._pairs.Irecv(_bytes(array), source, 1), self._timeout, receives)

    def leave(self) -> None:
        """Tells any rank that still waits for this one, and waits for all to finish."""
        header = _header(_FINISHED)
        peers = (rank for rank in range(self._world.size) if rank != self._world.rank)
        farewells = [channel.announce(_FINISHED) for channel in self.channels.values()]
        farewells += [self._meet(peer, header, header) for peer in peers]
        for farewell in farewells:
            farewell.timeout = float("inf")
            farewell.finish()
