"""A kernel that reads some operands across its vectors, in square tiles that it transposes.

That reads each cache line once, with a few shuffles a vector instead of a load a lane.
"""

from collections.abc import Sequence
from dataclasses import replace

from irgrad.codegen.body import memory_element
from irgrad.codegen.cpu.vectors import Span, VectorWriter
from irgrad.codegen.llvm import Integer, Ref, constants
from irgrad.dialects.extents import stride
from irgrad.dialects.kernel import AccessOp, LoadOp, StoreOp
from irgrad.dialects.kernel.loops import ops_behind
from irgrad.dialects.specs import spec_of
from irgrad.passes.schedule.vectors import crosswise_loads

PREFETCH_DISTANCE = 128
"""In bytes."""


class TransposeWriter(VectorWriter):
    """The tile's axes are the vector axis, `along`, and the one that those operands run on."""

    def write_task(self, task: Ref) -> None:
        spans, sizes = self.spans_of(task), self.launch.attrs["tile"]
        (name,) = self.launch.attrs["vector"]
        (along,) = (span for span in spans if span.name == name)
        (across,) = (
            span for span, size in zip(spans, sizes, strict=True) if size > 1 and span is not along
        )
        self.staged: dict[AccessOp, Ref] = {}
        self.across = across.name
        function, lanes = self.function, self.lanes

        def tile_of(span: Span, first: Integer) -> Span:
            stop = function.add(first, lanes)
            is_whole = span.extent % lanes == 0
            return replace(
                span, start=first, stop=stop if is_whole else function.minimum(stop, span.stop)
            )

        def write_row(row: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            def write_tile(column: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
                rows, columns = tile_of(across, row), tile_of(along, column)
                loads = crosswise_loads(self.launch, along.name, across.name)
                self.staged, self.first_row = (
                    {op: self._stage(op, rows, columns) for op in loads},
                    row,
                )
                return self.nest([rows, columns], [], lambda _: self._write_element())

            return function.loop(along.start, along.stop, lanes, [], write_tile, False)

        others = [span for span in spans if span not in (along, across)]
        self.nest(
            others,
            [],
            lambda _: function.loop(across.start, across.stop, lanes, [], write_row, False),
        )

    def _write_element(self) -> Sequence[Ref]:
        for op in self.launch.accesses():
            if op not in self.staged and stride(op.attrs["at"], self.vector_axes[0]) == 1:
                self._look_ahead(op)
        return self.write_point()

    def _look_ahead(self, op: AccessOp) -> None:
        """A tile crosses too many rows for the processor to foresee where each goes on."""
        if op.row is None:
            ahead = self.function.offset(self.address(op), "i8", PREFETCH_DISTANCE)
            self.prefetch(ahead, level=2, to_write=isinstance(op, StoreOp))

    def _stage(self, op: LoadOp, rows: Span, columns: Span) -> Ref:
        """Scratch that holds the tile's elements of one load, a row in each vector."""
        function, lanes = self.function, self.lanes
        element = memory_element(spec_of(op.buffer.type).dtype)
        scratch = function.stack(element, lanes * lanes)

        def copy_column(_: Sequence[Ref]) -> Sequence[Ref]:
            self.write_ops(ops_behind(*op.operands))
            self._look_ahead(op)
            vector = self.read(op, None if op.guard is None else self.values[op.guard].ref)
            column = function.subtract(self.symbols[columns.name], columns.start)
            self.store(
                function.offset(scratch, element, function.multiply(column, lanes)), vector, None
            )
            return []

        wanted, self.vector_axes = self.vector_axes, (rows.name,)
        self.nest([columns, rows], [], copy_column)
        self.vector_axes = wanted
        places = [function.offset(scratch, element, row * lanes) for row in range(lanes)]
        vectors = [self.load(place, element, lanes, None, True) for place in places]
        for place, vector in zip(places, self._transpose(vectors), strict=True):
            self.store(place, vector, None)
        return scratch

    def _transpose(self, vectors: list[Ref]) -> list[Ref]:
        """Each round interleaves the first half of the vectors with the second."""
        lanes, half = self.lanes, self.lanes // 2
        orders = [
            constants([start + lane // 2 + lane % 2 * lanes for lane in range(lanes)], "i32")
            for start in (0, half)
        ]
        for _ in range(lanes.bit_length() - 1):
            vectors = [
                self.function.pure(f"shufflevector {a}, {b}, {order}", a.element, lanes, a, b)
                for a, b in zip(vectors[:half], vectors[half:], strict=True)
                for order in orders
            ]
        return vectors

    def read(self, op: AccessOp, guard: Ref | None) -> Ref:
        if op not in self.staged:
            return super().read(op, guard)
        function, element = self.function, memory_element(spec_of(op.buffer.type).dtype)
        row = function.subtract(self.symbols[self.across], self.first_row)
        place = function.offset(self.staged[op], element, function.multiply(row, self.lanes))
        return self.load(place, element, self.lanes, None, True)
