"""Reshapes a kernel's loops so that its indices are simple and its inner loops long.

An axis is split where that removes a division, and neighbours are merged where every access runs
straight through them. Axes then get canonical names, so that equal kernels read the same.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from irgrad.dialects import extents
from irgrad.dialects.extents import Size, axis, stride, substitute
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.kernel.loops import index_attributes
from irgrad.dialects.op import Op

Nest = list[tuple[str, Size]]
"""The names and extents of some nested loops, outermost first."""


def simplify_axes(launch: LaunchOp, keep_last: bool) -> None:
    """`keep_last` leaves the last axis of the space whole, as a register tile needs."""
    holders = [
        (op, name)
        for op in launch.body.walk()
        if isinstance(op, Op)
        for name in index_attributes(op)
    ]
    originals = list(dict.fromkeys(op.attrs[name] for op, name in holders))
    loops = launch.loops
    nests = [[pair for pair in op.axes.items() if pair[1] != 1] for op in (launch, *loops)]
    kernel = _Indices(originals, nests)
    whole = {nests[0][-1][0]} if keep_last else set()
    while kernel.split_one(whole):
        pass
    for nest in kernel.nests:
        for at in range(len(nest) - 1, 0, -1):
            kernel.merge(nest, at - 1)
    kernel.rename()

    simplified = dict(zip(originals, kernel.indices, strict=True))
    for op, name in holders:
        op.attrs[name] = simplified[op.attrs[name]]
    launch.attrs["space"] = tuple(extent for _, extent in kernel.nests[0])
    for loop, nest in zip(loops, kernel.nests[1:], strict=True):
        loop.attrs["axes"] = tuple(name for name, _ in nest)
        loop.attrs["over"] = tuple(extent for _, extent in nest)


class _Indices:
    def __init__(self, indices: Sequence[Size], nests: list[Nest]) -> None:
        self.indices, self.nests = list(indices), nests
        self._fresh = (f"t{number}" for number in count())

    def _all(self) -> list[Size]:
        return [*self.indices, *(extent for nest in self.nests for _, extent in nest)]

    def _apply(self, values: Mapping[str, Size]) -> None:
        self.indices = [substitute(index, values) for index in self.indices]
        for nest in self.nests:
            nest[:] = [(name, substitute(extent, values)) for name, extent in nest]

    def split_one(self, whole: set[str]) -> bool:
        places = {name: (nest, at) for nest in self.nests for at, (name, _) in enumerate(nest)}
        divisions = _divisions(self._all())
        for name, factor in _split_candidates(divisions):
            if name not in places or name in whole:
                continue
            nest, at = places[name]
            coarse = nest[at][1] // factor
            if coarse == 1 or coarse * factor != nest[at][1]:
                continue
            parts = [(next(self._fresh), coarse), (next(self._fresh), factor)]
            values = {name: axis(*parts[0]) * factor + axis(*parts[1])}
            if len(_divisions([substitute(index, values) for index in self._all()])) < len(
                divisions
            ):
                nest[at : at + 1] = parts
                self._apply(values)
                return True
        return False

    def merge(self, nest: Nest, at: int) -> None:
        (outer, outer_extent), (inner, inner_extent) = nest[at : at + 2]
        if extents.axes_in(inner_extent):
            return
        for index in self._all():
            step = stride(index, inner)
            if step is None or stride(index, outer) != step * inner_extent:
                return
        nest[at : at + 2] = [(inner, outer_extent * inner_extent)]
        self._apply({outer: 0, inner: axis(*nest[at])})

    def rename(self) -> None:
        inner_names = (f"k{number}" for number in count())
        values: dict[str, Size] = {}
        for nest in self.nests:
            for at, (name, extent) in enumerate(nest):
                new = f"i{at}" if nest is self.nests[0] else next(inner_names)
                values[name], nest[at] = extents.symbol(new), (new, extent)
        self._apply(values)


def _divisions(indices: Sequence[Size]) -> list[tuple[str, Size, Size]]:
    calls = {atom: extents.call_of(atom) for index in indices for atom in extents.atoms(index)}
    return [call for call in calls.values() if call and call[0] == "floordiv"]


def _split_candidates(divisions: Sequence[tuple[str, Size, Size]]) -> Iterator[tuple[str, Size]]:
    for _, dividend, divisor in divisions:
        for name in sorted(extents.symbols(dividend)):
            step = stride(dividend, name)
            if isinstance(step, int) and isinstance(divisor, int):
                yield name, divisor // math.gcd(step, divisor)
            elif step == 1:
                yield name, divisor
