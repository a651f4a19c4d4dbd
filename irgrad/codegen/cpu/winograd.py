"""A convolution's task by Winograd's method, which `passes.schedule.winograd` describes.

The two factors are computed and transformed chunk by chunk, so padding is never stored, and the
transformed tiles live only in the task's scratch. Each transform takes one row of tiles at a time:
first down its columns into a strip, and then along the strip.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.ir import Operation, SSAValue

from irgrad.codegen.cpu import toom_cook
from irgrad.codegen.cpu.chunks import ChunkWriter
from irgrad.codegen.cpu.toom_cook import Steps, write_transform
from irgrad.codegen.cpu.vectors import LINE_BYTES
from irgrad.codegen.llvm import Integer, Ref, constant
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import stride
from irgrad.dialects.kernel import AccessOp, LoopOp, StoreOp
from irgrad.dialects.kernel.loops import ops_behind
from irgrad.dialects.value import Value
from irgrad.passes.estimates import even_part
from irgrad.passes.schedule.winograd import LONGEST_SUM, Convolution


@dataclass(frozen=True)
class _Matrices:
    """One of the three tensors in scratch, as a matrix at each point.

    A row is one tile at one index of the axis `lead`, and the columns run along the axis `vector`.
    """

    lead: str | None
    plane: Sequence[str]
    """The two axes that are cut into tiles."""
    vector: str
    scratch: Ref
    most_rows: int
    row_size: int
    point_size: int


class WinogradWriter(ChunkWriter):
    def write_task(self, task: Ref) -> None:
        if (convolution := Convolution.in_kernel(self.launch)) is None:
            raise IRError("is scheduled for Winograd's method, but is no convolution")
        self.open_task(task)
        self._lay_out(convolution)
        self.has_one_sum = all(
            isinstance(extent, int) and extent <= self.chunk.get(name, 1)
            for name, extent in self.loop.axes.items()
        )

        def add_product() -> None:
            if not self.has_one_sum:
                self._transform_other()
            self._transform_image()
            self._multiply()

        def write_result() -> None:
            self.for_each_chunk(list(self.loop.axes), add_product)
            self._for_each_strip(self.result, self._finish_strip)

        if self.has_one_sum:  # so the chunks share their filter
            self.symbols.update(dict.fromkeys(self.loop.axes, 0))
            self._transform_other()
        self.for_each_chunk(list(self.launch.axes), write_result)

    def _lay_out(self, convolution: Convolution) -> None:
        attrs, places, taps = self.launch.attrs, convolution.places, convolution.taps
        sample, channel, column = convolution.sample, convolution.channel, convolution.column
        self.taps, self.is_gradient = taps, convolution.is_gradient
        window = {tap: convolution.size(tap) for tap in taps}
        self.tile = dict(zip(places, attrs["winograd"], strict=True)) | window
        self.points = [self.tile[a] + self.tile[b] - 1 for a, b in zip(places, taps, strict=True)]
        self.chunk = dict(zip((sample, *places, channel), attrs["chunk"], strict=True))
        self.chunk.update((name, self.blocks.get(name) or window[name]) for name in (*taps, column))

        units: dict[str | None, int] = {channel: self.lanes, column: attrs["tile"][-1]}
        units.update(self.tile.items())
        sizes = [*self.chunk.items(), *self.blocks.items()]
        if units[column] % self.lanes or any(n < 1 or n % units.get(name, 1) for name, n in sizes):
            raise IRError("needs chunks and blocks of whole tiles and vectors for winograd")

        self.image = self._matrices(sample, places, channel)
        response = self._matrices(sample, places, column)
        weights = self._matrices(channel, taps, column)
        self.other, self.result = (response, weights) if self.is_gradient else (weights, response)
        self.strip_length = self.chunk[places[1]] + self.points[1]
        self.strip = self.scratch(self.points[0] * self.strip_length * self.lanes)

    def _matrices(self, lead: str | None, plane: Sequence[str], vector: str) -> _Matrices:
        rows = self.chunk[lead] * math.prod(self.chunk[x] // self.tile[x] for x in plane)
        overhang = self.launch.attrs["tile"][-2]  # that of the last register tile
        vectors = (rows + -rows % overhang) * self.chunk[vector] // self.lanes
        point_size = (vectors | 1) * self.lanes  # an odd count spreads over a cache's sets
        scratch = self.scratch(math.prod(self.points) * point_size + overhang)
        return _Matrices(lead, plane, vector, scratch, rows, self.chunk[vector], point_size)

    def _count_tiles(self, name: str) -> Integer:
        function, size = self.function, self.tile[name]
        return function.floordiv(function.add(self.length(name), size - 1), size)

    def _count_rows(self, matrices: _Matrices) -> Integer:
        counts = map(self._count_tiles, matrices.plane)
        return reduce(self.function.multiply, counts, self.length(matrices.lead))

    def _in_strip(self, line: Integer, column: Integer) -> Ref:
        terms = [(line, self.strip_length * self.lanes), (column, self.lanes)]
        return self.moved(self.strip, *sorted(terms, key=lambda term: isinstance(term[0], int)))

    def _for_each_strip(self, matrices: _Matrices, write: Callable[[Integer, Ref], None]) -> None:
        """Gives `write` the top of each row of tiles, and where its first tile is in scratch."""
        function, vector = self.function, self.spans[matrices.vector]
        down, across = map(self._count_tiles, matrices.plane)
        height = matrices.plane[0]

        def write_lead(lead: Integer) -> None:
            if matrices.lead is not None:
                self.symbols[matrices.lead] = function.add(self.spans[matrices.lead].start, lead)
            self.repeat(0, down, 1, partial(write_row, lead))

        def write_row(lead: Integer, row: Integer) -> None:
            top = function.add(self.spans[height].start, function.multiply(row, self.tile[height]))
            first = function.multiply(function.add(function.multiply(lead, down), row), across)

            def write_vector(_: Sequence[Ref]) -> Sequence[Ref]:
                lane = function.subtract(self.symbols[vector.name], vector.start)
                write(top, self.moved(matrices.scratch, (first, matrices.row_size), (lane, 1)))
                return []

            self.nest([vector], [], write_vector)

        self.repeat(0, self.length(matrices.lead), 1, write_lead)

    def _for_each_line(
        self, matrices: _Matrices, first: Ref, write: Callable[[list[Ref], list[Ref]], None]
    ) -> None:
        """Gives `write` each line of each tile in a strip: in the strip, and at its points."""
        width, count, apart = matrices.plane[1], self.points[1], matrices.point_size

        def write_tile(line: Integer, tile: Integer) -> None:
            left = self._in_strip(line, self.function.multiply(tile, self.tile[width]))
            point = self.moved(first, (line, count * apart), (tile, matrices.row_size))
            write(
                [self.moved(left, (at, self.lanes)) for at in range(count)],
                [self.moved(point, (at, apart)) for at in range(count)],
            )

        def write_line(line: Integer) -> None:
            self.repeat(0, self._count_tiles(width), 1, partial(write_tile, line))

        self.repeat(0, self.points[0], 1, write_line)

    def _mix(self, steps: Steps, vectors: Iterable[Ref], targets: Sequence[Ref]) -> None:
        """Transforms the first few vectors into the first few targets."""
        taken = list(itertools.islice(vectors, steps[0].shape[1]))
        for target, vector in zip(
            targets, write_transform(self.function, steps, taken), strict=False
        ):
            self.store(target, vector, None)

    def _transform_image(self) -> None:
        self.symbols.update(dict.fromkeys(self.taps, 0))  # so the places run over their sums
        steps = list(map(toom_cook.patch_transform, self.points))
        self._transform(self.loop.yielded[0], self.image, *steps)

    def _transform_other(self) -> None:
        sizes = (self.tile[name] for name in self.other.plane)
        steps = list(map(toom_cook.filter_transform, self.points, sizes))
        self._transform(self.loop.yielded[1], self.other, *steps)

    def _transform(self, factor: SSAValue, matrices: _Matrices, down: Steps, across: Steps) -> None:
        """Computes a factor over the current chunk, and leaves it transformed in scratch."""
        function, (height, width) = self.function, matrices.plane
        overlaps = {
            name: steps[0].shape[1] - self.tile[name]
            for name, steps in zip(matrices.plane, (down, across), strict=True)
        }

        def write_column(top: Integer, column: Integer) -> None:
            left, lines = function.add(self.spans[width].start, column), range(self.points[0])
            positions = ({height: function.add(top, line), width: left} for line in lines)
            vectors = (self._compute(factor, position, overlaps) for position in positions)
            self._mix(down, vectors, [self._in_strip(line, column) for line in lines])

        def write_line(in_strip: list[Ref], at_points: list[Ref]) -> None:
            self._mix(across, map(self.fetch, in_strip), at_points)

        def write_strip(top: Integer, first: Ref) -> None:
            whole = function.multiply(self._count_tiles(width), self.tile[width])
            self.repeat(0, function.add(whole, overlaps[width]), 1, partial(write_column, top))
            self._for_each_line(matrices, first, write_line)

        self._for_each_strip(matrices, write_strip)

    def _compute(
        self, factor: SSAValue, position: Mapping[str, Integer], overlaps: Mapping[str, int]
    ) -> Ref:
        """A factor's vector at a position, or zero where the last tile overhangs."""
        function, tests = self.function, []
        for name, index in position.items():
            if (extent := self.spans[name].extent) % self.tile[name] != 0:
                last = self.index(extent + overlaps[name] - 1)
                tests.append(function.binary("icmp sle", index, last))
                index = function.minimum(index, last)
            self.symbols[name] = index
        self.write_ops(ops_behind(factor))
        vector = function.splat(self.values[factor].ref, self.lanes)
        if not tests:
            return vector
        is_inside = reduce(partial(function.binary, "and"), tests)
        return function.select(is_inside, vector, constant(0, self.element))

    def _multiply(self) -> None:
        """Adds the product of the matrices at each point to the result's."""
        function, (height, width) = self.function, self.launch.attrs["tile"][-2:]
        terms = self._count_rows(self.other)
        part = even_part(self.other.most_rows, LONGEST_SUM)
        is_even = isinstance(terms, int) and terms % part == 0
        earlier = reduce(function.add, (self.spans[name].start for name in self.loop.axes))

        def write_part(point: Integer, column: Integer, first: Integer) -> None:
            count = part if is_even else function.minimum(function.subtract(terms, first), part)
            before = function.add(earlier, first)
            adds = None if before == 0 else function.binary("icmp ne", before, 0)
            write = partial(self._multiply_tile, point, column, first, count, adds)
            self.repeat(0, self._count_rows(self.result), height, write)

        def write_panel(point: Integer, column: Integer) -> None:
            stop = terms if part < self.other.most_rows else 1
            self.repeat(0, stop, part, partial(write_part, point, column))

        def write_point(point: Integer) -> None:
            self._prefetch_share(point)
            self.repeat(0, self.length(self.result.vector), width, partial(write_panel, point))

        self.free_registers()
        self.repeat(0, math.prod(self.points), 1, write_point)

    def _multiply_tile(
        self,
        point: Integer,
        column: Integer,
        first: Integer,
        count: Integer,
        adds: Ref | None,
        row: Integer,
    ) -> None:
        """One register tile's sum of `count` terms, which is added to the result's if `adds`."""
        function, (height, width) = self.function, self.launch.attrs["tile"][-2:]
        image, other, result = self.image, self.other, self.result
        row_step, term_step = (1, image.row_size) if self.is_gradient else (image.row_size, 1)
        left, right, corner = (
            self.moved(each.scratch, (point, each.point_size)) for each in (image, other, result)
        )
        left = self.moved(left, (first, term_step), (row, row_step))
        right = self.moved(right, (column, 1), (first, other.row_size))
        corner = self.moved(corner, (column, 1), (row, result.row_size))
        rows, columns = range(height), range(0, width, self.lanes)

        def step(term: Integer, sums: Sequence[Ref]) -> Sequence[Ref]:
            vectors = [
                self.fetch(self.moved(right, (term, other.row_size), (x, 1))) for x in columns
            ]
            places = (self.moved(left, (term, term_step), (y, row_step)) for y in rows)
            factors = (self.load(place, self.element, 1, None, True) for place in places)
            return self.add_products(factors, vectors, sums)

        cells = [self.moved(corner, (y * result.row_size + x, 1)) for y in rows for x in columns]
        zeros = [constant(0, self.element, self.lanes)] * len(cells)
        self.keep_sums(cells, function.loop(0, count, 1, zeros, step, False), adds)

    def _prefetch_share(self, point: Integer) -> None:
        """Memory is idle during the products, so each asks for some of what is needed next."""
        image, other = map(ops_behind, self.loop.yielded)
        channel, (height, width) = self.image.vector, self.image.plane
        if not self.is_gradient and not self.has_one_sum:  # the next chunk has the next channels
            for ops, matrices in ((other, self.other), (image, self.image)):
                self._prefetch(ops, matrices, point, {channel: self.chunk[channel]}, level=2)
            return
        ahead = {height: 0, width: self.chunk[width]}
        if isinstance(extent := self.spans[width].extent, int) and extent <= self.chunk[width]:
            ahead = {height: self.chunk[self.image.lead] * self.chunk[height]}
        overlap = self.points[0] - self.tile[height]
        self._prefetch(image, self.image, point, ahead | {height: ahead[height] + overlap})
        if self.is_gradient:
            self._prefetch(other, self.other, point, ahead)
        else:
            self._prefetch(self.launch.body.ops, self.result, point, {})

    def _prefetch(
        self,
        ops: Iterable[Operation],
        matrices: _Matrices,
        point: Integer,
        shift: Mapping[str, int],
        level: int = 1,
    ) -> None:
        """One point's share of what `ops` touch in the chunk that is `shift` on from this one."""
        function, (height, width) = self.function, matrices.plane
        accesses = [op for op in ops if isinstance(op, AccessOp) and op.row is None]
        streams = [op for op in accesses if stride(op.attrs["at"], width) not in (0, None)]
        symbols = self.symbols | {
            name: function.add(span.start, shift.get(name, 0)) for name, span in self.spans.items()
        }
        # Each line of the chunk is cut into runs, so that most addresses cost one addition.
        points, lines = math.prod(self.points), self.chunk[matrices.lead] * self.chunk[height]
        runs = max(points // lines, 1)
        length, share = -(-self.chunk[width] // runs), -(-lines * runs // points)

        def write_run(number: Integer) -> None:
            line, run = self.divided(number, runs)
            offsets = zip(
                (matrices.lead, height), self.divided(line, self.chunk[height]), strict=True
            )
            symbols.update((name, function.add(symbols[name], at)) for name, at in offsets if name)
            left = function.add(symbols[width], function.multiply(run, length))
            self.repeat(0, length, 1, lambda place: write_place(function.add(left, place)))

        def write_place(column: Integer) -> None:
            for op in streams:
                first = self.address(op, symbols | {width: column})
                for at in range(0, matrices.row_size, LINE_BYTES // self.dtype.itemsize):
                    self.prefetch(self.moved(first, (at, 1)), level, isinstance(op, StoreOp))

        first = function.multiply(point, share)
        self.repeat(0, share, 1, lambda own: write_run(function.add(first, own)))

    def _finish_strip(self, top: Integer, first: Ref) -> None:
        """Transforms a row of the result's tiles back, and applies the rest of the kernel."""
        function, (height, width) = self.function, self.result.plane
        sizes = (self.tile[name] for name in self.result.plane)
        down, across = map(toom_cook.result_transform, self.points, sizes)

        def write_line(in_strip: list[Ref], at_points: list[Ref]) -> None:
            self._mix(across, map(self.fetch, at_points), in_strip)

        def write_column(column: Integer) -> None:
            places = [self._in_strip(line, column) for line in range(self.points[0])]
            self._mix(down, map(self.fetch, places), places)

        def write_element(line: Integer, column: Integer) -> None:
            self.symbols[height] = function.add(top, line)
            self.symbols[width] = function.add(self.spans[width].start, column)
            self.total = self.fetch(self._in_strip(line, column))
            self.write_point()

        def write_row(line: Integer) -> None:
            self.repeat(0, self.length(width), 1, partial(write_element, line))

        self._for_each_line(self.result, first, write_line)
        self.repeat(0, self.length(width), 1, write_column)
        lines: Integer = self.tile[height]
        if self.spans[height].extent % self.tile[height] != 0:
            lines = function.minimum(lines, function.subtract(self.spans[height].stop, top))
        self.repeat(0, lines, 1, write_row)

    def write_loop(self, loop: LoopOp) -> Sequence[Value]:
        """The sum is already in the strip."""
        return [self.instructions.wrap(self.total, self.dtype)]
