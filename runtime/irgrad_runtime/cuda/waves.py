"""A step's kernels on a device, from which its graphs are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from irgrad_runtime.cuda.driver import Device
from irgrad_runtime.cuda.graph import Graph, Kernel, Launch
from irgrad_runtime.cuda.memory import DeviceArray
from irgrad_runtime.step import CheckFailed
from irgrad_runtime.timing import now

Member: TypeAlias = list[int]
"""How many blocks a member of a wave takes, and then its arguments."""


@dataclass(frozen=True)
class Wave:
    image: bytes
    """Its kernel, compiled for the device."""
    members: Sequence[int | str]


class Turn(NamedTuple):
    """One launch of a wave. `record` is the address where a failed check is noted."""

    wave: int
    record: int
    sizes: Sequence[int]
    members: Sequence[Member]


class Waves:
    def __init__(
        self, device: Device, waves: Sequence[Wave], checks: Sequence[int], overlaps: bool
    ) -> None:
        """`checks` counts those of each kernel. `overlaps` is as for `Graph`."""
        self.device, self._overlaps = device, overlaps
        loaded = {image: Kernel(device, image) for image in {wave.image for wave in waves}}
        self._kernels = [loaded[wave.image] for wave in waves]
        self.members = [wave.members for wave in waves]
        self.checks = [(launch, at) for launch, count in enumerate(checks) for at in range(count)]

    def graph(self, turns: Sequence[Turn], clocks: DeviceArray | None = None) -> Graph:
        """Each turn notes the time of its start in an element of `clocks`."""
        launches = []
        for at, (wave, record, sizes, members) in enumerate(turns):
            clock = 0 if clocks is None else clocks.address + at * clocks.dtype.itemsize
            words = [clock, record, *sizes, *(word for member in members for word in member)]
            launches.append(Launch(self._kernels[wave], sum(each[0] for each in members), words))
        return Graph(self.device, launches, self._overlaps)

    def require_success(self, record: Sequence[int]) -> None:
        if record[0]:
            check, index, limit = record[:3]
            raise CheckFailed(*self.checks[check - 1], index, limit)


class Stopwatch:
    """Its `graph` does the same as `turns`, but with each member in a launch of its own."""

    def __init__(self, waves: Waves, turns: Sequence[Turn]) -> None:
        alone = [(turn, own) for turn in turns for own in range(len(turn.members))]
        self._members = [(waves.members[turn.wave][own], turn.sizes) for turn, own in alone]
        alone.append((turns[0], -1))  # it only reads the clock
        self._clocks = DeviceArray(waves.device, (len(alone),), np.dtype("int64"))
        self.graph = waves.graph([_only(*each) for each in alone], self._clocks)

    def read(self) -> list[list[int]]:
        """For each kernel its start, end and number, and the sizes. Call it right after the start.

        The GPU has a clock of its own, so the last time is taken to be the host's present.
        """
        times = self._clocks.read()
        spans = pairwise((times + (now() - times[-1])).tolist())
        return [
            [*span, number, *sizes]
            for span, (number, sizes) in zip(spans, self._members, strict=True)
            if isinstance(number, int)
        ]


def _only(turn: Turn, own: int) -> Turn:
    members = [each if at == own else [0, *each[1:]] for at, each in enumerate(turn.members)]
    return turn._replace(members=members)


def as_table(rows: Sequence[Sequence[int]], sizes: int) -> np.ndarray:
    """The rows of stopwatches as one array."""
    return np.array(rows, np.int64).reshape(-1, 3 + sizes)
