"""A task of a scatter.

One that owns only some rows of the table sifts the indices, a batch at a time, and then visits its
own. The sifting has no branch, which random indices would defeat.
"""

from collections.abc import Sequence
from functools import partial

from irgrad.codegen.body import memory_element
from irgrad.codegen.cpu.vectors import Span, VectorWriter
from irgrad.codegen.llvm import Integer, Ref, as_ref, constant
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import stride
from irgrad.dialects.kernel import AccessOp, LoadOp, LoopOp, StoreOp
from irgrad.dialects.kernel.loops import axes_read_by, ops_behind
from irgrad.dialects.specs import spec_of
from irgrad.dialects.value import Value
from irgrad.passes.estimates import typical

BATCH = 256
AHEAD = 24
"""How many indices before its use a gathered row is asked for."""
LINE = 64
PREFETCHED_BYTES = range(LINE, 8 * LINE + 1)


class ScatterWriter(VectorWriter):
    def write_loop(self, loop: LoopOp) -> Sequence[Value]:
        if (store := loop.owning_store) is None:
            return super().write_loop(loop)
        assert store.row is not None
        spans, picks = self.loop_spans(loop), axes_read_by(store.row)
        last = max((at for at, span in enumerate(spans) if span.name in picks), default=-1)
        if (
            last < 0
            or self.vector_axis
            or any(s.name in self.vector_axes for s in spans[: last + 1])
        ):
            raise IRError("a store that owns rows needs a scalar loop over its indices")

        self.loop, self.store_op, self.row_spans = loop, store, spans[last + 1 :]
        self.nest(spans[:last], [], lambda _: self._sift(spans[last]))
        return []

    def _sift(self, span: Span) -> Sequence[Ref]:
        function = self.function
        chosen = function.stack("i64", BATCH)

        def note(index: Integer, carried: Sequence[Ref]) -> Sequence[Ref]:
            self.symbols[span.name] = index
            function.effect(f"store {as_ref(index)}, {function.offset(chosen, 'i64', carried[0])}")
            taken = function.convert("zext", self._owns(self.store_op), "i64")
            return [function.binary("add", carried[0], taken)]

        def recall(at: Integer) -> None:
            place = function.offset(chosen, "i64", at)
            self.symbols[span.name] = function.pinned(f"load i64, {place}", "i64")

        def visit(count: Ref, at: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            if gathers := self._gathers():
                recall(function.minimum(function.add(at, AHEAD), function.subtract(count, 1)))
                self._prefetch_rows(gathers)
            recall(at)
            return self.nest(self.row_spans, [], lambda _: self.fold_step(self.loop, []))

        def write_batch(start: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            stop = function.minimum(function.add(start, BATCH), span.stop)
            (count,) = function.loop(start, stop, 1, [constant(0)], note, False)
            return function.loop(0, count, 1, [], partial(visit, count))

        return function.loop(span.start, span.stop, BATCH, [], write_batch)

    def _gathers(self) -> list[LoadOp]:
        """The loads that take a row of a few cache lines for each index."""
        columns = {span.name for span in self.row_spans}
        return [
            op
            for op in self.loop.body.ops
            if isinstance(op, LoadOp)
            and op.row is not None
            and _row_bytes(op) in PREFETCHED_BYTES
            and columns.isdisjoint(axes_read_by(op.row))
        ]

    def _prefetch_rows(self, gathers: Sequence[LoadOp]) -> None:
        symbols = self.symbols | {span.name: 0 for span in self.row_spans}
        for op in gathers:
            assert op.row is not None
            self.write_ops(ops_behind(op.row))
            for distance in range(0, _row_bytes(op), LINE):
                self.prefetch(self.function.offset(self.address(op, symbols), "i8", distance))

    def read(self, op: AccessOp, guard: Ref | None) -> Ref:
        if (count := self._short_run(op)) is None:
            return super().read(op, guard)
        element = memory_element(spec_of(op.buffer.type).dtype)
        run = self.load(self.address(op), element, count, None, True)
        return self.shuffle(run, [min(lane, count - 1) for lane in range(self.lanes)])

    def write(self, op: StoreOp, value: Ref) -> None:
        if (count := self._short_run(op)) is None:
            super().write(op, value)
        else:
            run = self.shuffle(self.function.splat(value, self.lanes), range(count))
            self.store(self.address(op), run, None)

    def _short_run(self, op: AccessOp) -> int | None:
        """The length of a row's end that is best taken exactly.

        With masks it would overlap the next row, whose load would then wait for this store.
        """
        if not isinstance(op, StoreOp) or op.row is None or self.mask is None:
            return None
        assert self.vector_axis is not None
        is_run = (
            stride(op.attrs["at"], self.vector_axis) == 1 and self.values[op.row].ref.lanes == 1
        )
        count = self.live_lanes
        return count if is_run and isinstance(count, int) and count > 1 else None

    def _owns(self, store: StoreOp) -> Ref:
        assert store.row is not None
        self.write_ops(ops_behind(store.row))
        place = self.function.subtract(self.values[store.row].ref, self.index(store.attrs["first"]))
        return self.function.binary("icmp ult", place, self.index(store.attrs["count"]))


def _row_bytes(op: LoadOp) -> int:
    return typical(op.attrs["step"]) * spec_of(op.buffer.type).dtype.itemsize
