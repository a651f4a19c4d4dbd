"""A contraction's task: one register-tiled inner kernel, for matrix products and convolutions.

The tile's sums go to a small scratch buffer, from which one rolled loop applies the rest of the
kernel. So the code stays small whatever is fused. A tile that would cross the end of a row axis is
moved back inside, and the rows that it repeats are not written again.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from irgrad.codegen.body import write_index
from irgrad.codegen.cpu.products import ProductWriter
from irgrad.codegen.cpu.vectors import LINE_BYTES, Span
from irgrad.codegen.llvm import Integer, Ref, constant
from irgrad.dialects import extents
from irgrad.dialects.extents import Size, product, stride
from irgrad.dialects.kernel import AccessOp, LoadOp, LoopOp, StoreOp
from irgrad.dialects.value import Value
from irgrad.passes.estimates import typical

PREFETCH_DISTANCE = 128
"""In bytes along the rows of a transposed factor, which is where the coming tiles read."""


class TileWriter(ProductWriter):
    def write_task(self, task: Ref) -> None:
        launch, function = self.launch, self.function
        self.reused, self.streamed = (
            op for factor in self.loop.yielded if isinstance(op := factor.owner, LoadOp)
        )
        self.tile = dict(zip(launch.axes, launch.attrs["tile"], strict=True))
        *spans, self.columns = self.spans_of(task)
        self.width = self.tile[self.columns.name]
        moving = extents.symbols(self.streamed.attrs["at"], *self.loop.attrs["over"])
        self.rows = [span for span in spans if span.name not in moving]
        self.height = math.prod(self.tile[span.name] for span in self.rows)

        # Summing in blocks keeps the sums of all the task's tiles; otherwise one tile at a time.
        blocks = dict(zip(launch.axes, launch.attrs["block"], strict=True))
        self.tile_counts = [blocks[span.name] // self.tile[span.name] for span in self.rows]
        depth, over = launch.attrs["depth"], self.loop.attrs["over"]
        self.sums = self.scratch(
            self.width * self.height * (product(self.tile_counts) if depth else 1)
        )
        self.is_streamed = self.streamed.buffer.index in launch.attrs["prefetch"] and (
            self.streamed.buffer is not self.reused.buffer
        )
        self.panel_shape = (depth or over[0], *over[1:])
        self.panel = (
            self.scratch(self.width * product(self.panel_shape)) if launch.attrs["pack"] else None
        )

        def panels(_: Sequence[Ref]) -> Sequence[Ref]:
            columns = self.columns
            if blocks[columns.name] == self.width:
                return self._write_panel(columns.start, [])
            return function.loop(
                columns.start, columns.stop, self.width, [], self._write_panel, False
            )

        self.nest([span for span in spans if span.name in moving], [], panels)

    def _write_panel(self, first_column: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
        """All the task's rows, for one tile's width of columns."""
        function, depth = self.function, self.launch.attrs["depth"]
        self.first_column = first_column
        summed = [
            Span(name, 0, self.index(extent), extent, True)
            for name, extent in self.loop.axes.items()
        ]
        length = summed[0].stop

        def write_block(start: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            stop = function.minimum(function.add(start, depth), length) if depth else length
            self.summed = [
                replace(
                    summed[0],
                    start=start,
                    stop=stop,
                    may_be_empty=not depth or not isinstance(length, int),
                ),
                *summed[1:],
            ]
            if self.panel is not None:
                self._for_each_width(self._pack)
            self._write_tiles(self.rows, 0, partial(self._write_tile, start, stop, length))
            return []

        return (
            function.loop(0, length, depth, [], write_block, False) if depth else write_block(0, [])
        )

    def _for_each_width(self, write: Callable[[list[Ref | None]], None]) -> None:
        """Calls `write` with a mask for each vector: once for whole panels, once for the last."""
        function, extent, lanes = self.function, self.columns.extent, self.lanes
        whole: list[Ref | None] = [None] * (self.width // lanes)
        left = function.subtract(self.index(extent), self.first_column)
        rest = extent % self.width
        if isinstance(rest, int):
            last = [self.lanes_below(rest - start) for start in range(0, rest, lanes)]
        else:
            last = [
                self.lanes_below(function.subtract(left, start))
                for start in range(0, self.width, lanes)
            ]
        if not last or isinstance(left, int):
            write(whole if not last or (isinstance(left, int) and left >= self.width) else last)
            return
        for comparison, masks in (("icmp sge", whole), ("icmp slt", last)):
            with function.when(function.binary(comparison, left, self.width)):
                write(masks)

    def _vector_at(self, pointer: Ref, number: int) -> Ref:
        return self.function.offset(pointer, self.element, number * self.lanes)

    def _streamed_row(self) -> Ref:
        return self.address(self.streamed, self.symbols | {self.columns.name: self.first_column})

    def _terms_so_far(self, times: int) -> Integer:
        """How many steps of the current block of the sum are done, times a factor."""
        symbols = self.symbols | {"first": self.summed[0].start}
        first, *others = (extents.symbol(name) for name in self.loop.axes)
        position = extents.flatten((first - extents.symbol("first"), *others), self.panel_shape)
        return write_index(self.function, position * times, symbols)

    def _panel_row(self) -> Ref:
        assert self.panel is not None
        return self.function.offset(self.panel, self.element, self._terms_so_far(self.width))

    def _prefetch_next_panel(self) -> None:
        """Each tile asks for a share of it, so that memory is busy all the while that they sum."""
        function, row_bytes = self.function, self.width * self.dtype.itemsize
        share = -(-row_bytes // typical(product(self.tile_counts)))
        terms = self.index(product(self.panel_shape))
        first = {span.name: span.start for span in self.summed}
        start = self.address(self.streamed, self.symbols | first | {self.columns.name: 0})
        if self.launch.attrs["depth"]:
            distance = function.multiply(terms, self.width)
        else:
            distance = self.index(stride(self.streamed.attrs["at"], list(self.tile)[-2]) or 0)
        own = function.multiply(function.multiply(self.number, terms), share)
        place = function.offset(function.offset(start, self.element, distance), "i8", own)
        place = function.offset(place, "i8", self._terms_so_far(share))
        for at in range(0, share, LINE_BYTES):
            self.prefetch(function.offset(place, "i8", at), level=2)

    def _pack(self, masks: Sequence[Ref | None]) -> None:
        def copy_row(_: Sequence[Ref]) -> Sequence[Ref]:
            source, row = self._streamed_row(), self._panel_row()
            for number, mask in enumerate(masks):
                vector = self.load(
                    self._vector_at(source, number), self.element, self.lanes, mask, True
                )
                self.store(self._vector_at(row, number), vector, None)
            return []

        self.nest(self.summed, [], copy_row)

    def _write_tiles(
        self, rows: Sequence[Span], number: Integer, write: Callable[[Integer], None]
    ) -> None:
        """Loops over tiles, which `number` counts. `symbols` holds each one's first new row."""
        if not rows:
            write(number)
            return
        function, span = self.function, rows[0]

        def step(first: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            self.symbols[span.name], own = first, number
            if self.launch.attrs["depth"] or self.is_streamed:
                passed = function.floordiv(
                    function.subtract(first, span.start), self.tile[span.name]
                )
                own = function.add(
                    function.multiply(number, self.index(self.tile_counts[-len(rows)])), passed
                )
            self._write_tiles(rows[1:], own, write)
            return []

        function.loop(span.start, span.stop, self.tile[span.name], [], step, False)

    def _write_tile(self, start: Integer, stop: Integer, length: Integer, number: Integer) -> None:
        function, firsts = self.function, {span.name: self.symbols[span.name] for span in self.rows}
        self.origins = {span.name: self._origin(span) for span in self.rows}
        self.number, kept = number, number if self.launch.attrs["depth"] else 0
        self.tile_sums = function.offset(
            self.sums, self.element, function.multiply(kept, self.height * self.width)
        )
        self._prefetch_epilogue()
        self._for_each_width(partial(self._multiply, start))
        self.symbols.update(firsts)
        if not self.launch.attrs["depth"]:
            self._finish_tile()
            return
        with function.when(function.binary("icmp eq", stop, length)):
            self._finish_tile()

    def _prefetch_epilogue(self) -> None:
        """What the rest of the kernel reads and writes then arrives while the tile is summed."""
        wanted = [
            op
            for op in reversed(
                self.launch.body.ops
            )  # a line that is to be written is owned at once
            if isinstance(op, AccessOp)
            and op.buffer.index in self.launch.attrs["prefetch"]
            and op.row is None
        ]

        def fetch(_: Sequence[Ref]) -> Sequence[Ref]:
            for op in wanted:
                self.prefetch(self.address(op), to_write=isinstance(op, StoreOp))
            return []

        if wanted:
            symbols = dict(self.symbols)
            self.nest(self._tile_spans(), [], fetch)
            self.symbols.update(symbols)

    def _origin(self, span: Span) -> Integer:
        """The tile's first row along an axis, moved back if the tile would cross a known end."""
        first, size = self.symbols[span.name], self.tile[span.name]
        if isinstance(span.extent, int) and span.extent % size and span.extent >= size:
            return self.function.minimum(first, span.extent - size)
        return first

    def _row_reads(self) -> list[tuple[dict[str, Integer], Size]]:
        """For each row of the tile, where its first factor is: some indices, and a distance on."""
        function, choices = self.function, []
        for span in self.rows:
            name, origin, size = span.name, self.origins[span.name], self.tile[span.name]
            step = stride(self.reused.attrs["at"], name)
            if step is not None and (
                size == 1 or (isinstance(span.extent, int) and span.extent >= size)
            ):
                choices.append([(name, origin, step * row) for row in range(size)])
            else:  # rows past the end repeat the last one
                last = function.subtract(self.index(span.extent), 1)
                choices.append(
                    [
                        (name, function.minimum(function.add(origin, row), last), 0)
                        for row in range(size)
                    ]
                )
        return [
            ({name: index for name, index, _ in row}, sum(distance for _, _, distance in row))
            for row in itertools.product(*choices)
        ]

    def _multiply(self, start: Integer, masks: Sequence[Ref | None]) -> None:
        function, element, lanes = self.function, self.element, self.lanes
        reads = self._row_reads()

        def factor_of(indices: dict[str, Integer], distance: Size) -> Ref:
            pointer = self.address(self.reused, self.symbols | indices)
            return self.load(
                function.offset(pointer, element, self.index(distance)), element, 1, None
            )

        def step(sums: Sequence[Ref]) -> Sequence[Ref]:
            is_packed = self.panel is not None
            row = self._panel_row() if is_packed else self._streamed_row()
            vectors = [
                self.load(
                    self._vector_at(row, number), element, lanes, None if is_packed else mask, True
                )
                for number, mask in enumerate(masks)
            ]
            if self.reused.buffer.index in self.launch.attrs["prefetch"]:
                first = self.address(self.reused, self.symbols | reads[0][0])
                self.prefetch(function.offset(first, "i8", PREFETCH_DISTANCE), level=2)
            if self.is_streamed:
                self._prefetch_next_panel()
            return self.add_products(itertools.starmap(factor_of, reads), vectors, sums)

        self.free_registers()
        sums = self.nest(
            self.summed, [constant(0, element, lanes)] * (len(reads) * len(masks)), step
        )
        numbers = itertools.product(range(len(reads)), range(len(masks)))
        places = [
            self._vector_at(self.tile_sums, row * self.width // lanes + number)
            for row, number in numbers
        ]
        self.keep_sums(places, sums, None if start == 0 else function.binary("icmp ne", start, 0))

    def _tile_spans(self) -> list[Span]:
        """The part of the tile that is new, and inside the space."""
        function, spans = self.function, []
        for span in (*self.rows, self.columns):
            first = self.first_column if span is self.columns else self.symbols[span.name]
            stop = function.add(first, self.tile[span.name])
            if span.extent % self.tile[span.name] != 0:
                stop = function.minimum(stop, self.index(span.extent))
            if self.tile[span.name] > 1:
                spans.append(replace(span, start=first, stop=stop))
        return spans

    def _finish_tile(self) -> None:
        self.nest(self._tile_spans(), [], lambda _: self.write_point())

    def write_loop(self, loop: LoopOp) -> Sequence[Value]:
        """The sum is already in scratch."""
        function = self.function
        row: Integer = 0
        for span in self.rows:
            if self.tile[span.name] > 1:
                within = function.subtract(self.symbols[span.name], self.origins[span.name])
                row = function.add(function.multiply(row, self.tile[span.name]), within)
        pointer = function.offset(self.tile_sums, self.element, function.multiply(row, self.width))
        pointer = function.offset(
            pointer,
            self.element,
            function.subtract(self.symbols[self.columns.name], self.first_column),
        )
        return [self.instructions.wrap(self.fetch(pointer), self.dtype)]
