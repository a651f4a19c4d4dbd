"""A task of a scatter.

One that owns only some rows of the table sifts the indices, a batch at a time, and then visits its
own. The sifting has no branch, which random indices would defeat.
"""

from collections.abc import Callable, Sequence

from irgrad.codegen.body import memory_element
from irgrad.codegen.cpu.vectors import Span, VectorWriter
from irgrad.codegen.llvm import Integer, Ref, as_ref, constant
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import stride
from irgrad.dialects.kernel import AccessOp, LoopOp, StoreOp
from irgrad.dialects.kernel.loops import axes_read_by, ops_behind
from irgrad.dialects.specs import spec_of
from irgrad.dialects.value import Value

BATCH = 256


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

        def write_row() -> None:
            self.nest(spans[last + 1 :], [], lambda _: self.fold_step(loop, []))

        self.nest(spans[:last], [], lambda _: self._sift(spans[last], store, write_row))
        return []

    def _sift(self, span: Span, store: StoreOp, visit: Callable[[], None]) -> Sequence[Ref]:
        function = self.function
        chosen = function.stack("i64", BATCH)

        def note(index: Integer, carried: Sequence[Ref]) -> Sequence[Ref]:
            self.symbols[span.name] = index
            function.effect(f"store {as_ref(index)}, {function.offset(chosen, 'i64', carried[0])}")
            taken = function.convert("zext", self._owns(store), "i64")
            return [function.binary("add", carried[0], taken)]

        def recall(at: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            place = function.offset(chosen, "i64", at)
            self.symbols[span.name] = function.pinned(f"load i64, {place}", "i64")
            visit()
            return []

        def write_batch(start: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            stop = function.minimum(function.add(start, BATCH), span.stop)
            (count,) = function.loop(start, stop, 1, [constant(0)], note, False)
            return function.loop(0, count, 1, [], recall)

        return function.loop(span.start, span.stop, BATCH, [], write_batch)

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
