"""The gradient of a table that is only looked up, as the few rows in which it is not zero."""

from __future__ import annotations

import math
from dataclasses import dataclass

from irgrad.dialects import core
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Sizes, Value

SMALLEST_SAVING = 4
"""Work by rows pays if the table has this many rows for each lookup."""
ASSUMED_LOOKUPS = 256
"""Stands for a count of lookups that is open."""


@dataclass(frozen=True)
class SparseRows:
    """A table of zeros, to which `totals` are added at `indices`.

    Of the places that share an index, the one in `leaders` has their whole sum, and the others
    have zeros. So `totals` has the table's norm.
    """

    totals: Value
    indices: Value
    leaders: Value
    shape: Sizes

    @staticmethod
    def of(table: Value, only_if_cheaper: bool = True) -> SparseRows | None:
        """The rows of `table`, if it is a sum of scatters."""
        scatters = _scatters(table)
        if not scatters or not table.spec.is_static:
            return None
        counts = (x.spec.count if x.spec.is_static else ASSUMED_LOOKUPS for _, x in scatters)
        if only_if_cheaper and SMALLEST_SAVING * sum(counts) > table.sizes[0]:
            return None
        emit, shape = table.emitter.emit, table.sizes
        indices = _joined([x.astype(INT64).reshape([math.prod(x.sizes)]) for _, x in scatters])
        terms = _joined([rows.reshape([math.prod(x.sizes), *shape[1:]]) for rows, x in scatters])
        last = emit(core.ScatterMaxOp, indices.positions(0), indices, shape=shape[:1])
        leaders = emit(core.GatherOp, last, indices)
        totals = emit(core.ScatterAddOp, terms, leaders, shape=terms.sizes)
        return SparseRows(totals, indices, leaders, shape)

    def rows(self) -> Value:
        """The table's row at each index."""
        return self.totals.emitter.emit(core.GatherOp, self.totals, self.leaders)

    def spread(self, totals: Value) -> Value:
        """The whole table, with other totals."""
        return totals.emitter.emit(core.ScatterAddOp, totals, self.indices, shape=self.shape)

    def take(self, other: Value) -> Value:
        """The same rows of another table."""
        return other.emitter.emit(core.GatherOp, other, self.indices)

    def put(self, other: Value, rows: Value) -> Value:
        """Another table, with those rows replaced."""
        return other.emitter.emit(core.ScatterSetOp, other, rows, self.indices)


def _scatters(table: Value) -> list[tuple[Value, Value]]:
    """The rows and indices of each scatter in a sum, or none if it has any other term."""
    found, pending = [], [table]
    while pending:
        term = pending.pop()
        if made := term.made_by(core.AddOp) or term.made_by(core.IdentityOp):
            pending += made[0]
        elif (made := term.made_by(core.ScatterAddOp)) and made[1]["batch"] == 0:
            found.append((made[0][0], made[0][1]))
        else:
            return []
    return found[::-1]


def _joined(pieces: list[Value]) -> Value:
    first = pieces[0]
    return first.emitter.emit(core.ConcatOp, *pieces, axis=0) if pieces[1:] else first
