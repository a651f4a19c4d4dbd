"""A contraction in which each block of threads computes one panel of the result.

While the threads multiply the slabs in shared memory, the next ones are on their way to registers.
The sums then pass through shared memory, so that neighbouring threads finish neighbouring results.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from irgrad.codegen.llvm import Integer, Ref, constant, element_of
from irgrad.codegen.ptx.function import Mask
from irgrad.codegen.ptx.threads import ThreadWriter
from irgrad.dialects.extents import Size, ceildiv
from irgrad.dialects.kernel import LoadOp, LoopOp, StoreOp
from irgrad.dialects.kernel.loops import ops_behind
from irgrad.dialects.specs import spec_of
from irgrad.dialects.value import Value
from irgrad.passes.schedule.panels import PADDING, panel_of, product_of
from irgrad.passes.schedule.teams import RUN
from irgrad_runtime.abi import BLOCK_THREADS

UNROLLED_RESULTS = 8
UNROLLED_PRODUCTS = 256


@dataclass(frozen=True)
class _Window:
    """The `size` consecutive positions of some flattened axes that are the `number`-th such."""

    axes: Mapping[str, Size]
    number: Integer
    size: int
    length: Integer
    """That of all the axes."""
    is_wanted: Mask = None


@dataclass(frozen=True)
class Sheet:
    """Two windows as lines in memory. Neighbouring threads take neighbouring runs of a line."""

    lines: _Window
    within: _Window
    padding: int = PADDING

    @property
    def axis(self) -> str:
        return list(self.within.axes)[-1]

    @property
    def lanes(self) -> int:
        share = self.lines.size * self.within.size // BLOCK_THREADS
        fits = (n for n in (RUN, 2) if n <= share and self.within.axes[self.axis] % n == 0)
        return next(fits, 1)

    @property
    def lines_per_pass(self) -> int:
        return BLOCK_THREADS * self.lanes // self.within.size

    @property
    def passes(self) -> int:
        return -(-self.lines.size // self.lines_per_pass)

    @property
    def pitch(self) -> int:
        return self.within.size + self.padding


@dataclass(frozen=True)
class Factor:
    value: SSAValue
    side: _Window
    tile: int
    place: Integer
    """Which of the tiles along `side` is this thread's."""
    runs_along_terms: bool
    slab: Ref
    padding: int

    def sheet(self, terms: _Window) -> Sheet:
        windows = (self.side, terms) if self.runs_along_terms else (terms, self.side)
        return Sheet(*windows, self.padding)

    @property
    def lanes(self) -> int:
        """How many of a tile's indices are consecutive. The rest interleave, to share no bank."""
        return 1 if self.runs_along_terms else min(self.tile, RUN)

    def offset(self, at: int) -> int:
        """How far the index `at` of a tile lies from its first."""
        return at // self.lanes * (self.side.size // self.tile * self.lanes) + at % self.lanes


class PanelWriter(ThreadWriter):
    def write_block(self) -> None:
        function, shape = self.function, product_of(self.launch)
        (self.loop,), self.panel = self.launch.loops, panel_of(self.launch)
        panel, (_, height, width) = self.panel, shape.sizes
        self.dtype = spec_of(self.loop.results[0].type).dtype
        self.element = element_of(self.dtype)
        self.shared = function.shared(self.element, panel.shared_size)

        counts = (*shape.batch.values(), ceildiv(height, panel.rows), ceildiv(width, panel.columns))
        *batch, row, column = function.split(function.block, list(map(self.index, counts)))
        self.symbols.update(zip(shape.batch, batch, strict=True))
        rows = _Window(shape.rows, row, panel.rows, self.index(height))
        columns = _Window(shape.columns, column, panel.columns, self.index(width))
        tiles = [panel.team, panel.rows // panel.tile_rows, panel.columns // panel.tile_columns]
        self.member, *places = function.split(
            function.floordiv(function.thread, panel.workers), tiles
        )
        along_terms = [name in self.loop.axes for name in self.launch.attrs["along"]]
        self.factors = [
            Factor(*each)
            for each in zip(
                map(self.stored_factor, self.loop.yielded),
                (rows, columns),
                (panel.tile_rows, panel.tile_columns),
                places,
                along_terms,
                (
                    self.shared,
                    self._at(self.shared, self.slab_element, panel.slab_size(panel.rows)),
                ),
                map(panel.padding, along_terms),
                strict=True,
            )
        ]
        results = Sheet(rows, columns)
        self.spill(self._sum_tile(), results)
        function.barrier()
        self._finish(results)

    @property
    def slab_element(self) -> str:
        return self.element

    def stored_factor(self, factor: SSAValue) -> SSAValue:
        """What stands for a factor in its slab."""
        return factor

    def rounded(self, value: Ref) -> Ref:
        return value

    def _at(self, pointer: Ref, element: str, *terms: Integer) -> Ref:
        position: Integer = 0
        for term in terms:
            position = self.function.add(position, term)
        return self.function.offset(pointer, element, position)

    def in_slab(self, factor: Factor, *terms: Integer) -> Ref:
        return self._at(factor.slab, self.slab_element, *terms)

    def in_sums(self, *terms: Integer) -> Ref:
        return self._at(self.shared, self.element, *terms)

    def _place(self, sheet: Sheet, number: Integer) -> tuple[Integer, Integer, Mask]:
        """This thread's line and run in one pass over a sheet, and whether it has one."""
        function = self.function
        runs = sheet.within.size // sheet.lanes
        line, run = function.split(function.thread, [sheet.lines_per_pass, runs])
        has_line = None
        if sheet.lines_per_pass > sheet.lines.size:
            has_line = function.below(line, sheet.lines.size)
        return function.add(line, function.multiply(number, sheet.lines_per_pass)), run, has_line

    def _visit(self, sheet: Sheet, number: Integer) -> Iterator[int]:
        """Steps through this thread's run in one pass over a sheet."""
        function = self.function
        line, run, self.mask = self._place(sheet, number)
        for window, at, lanes in ((sheet.lines, line, 1), (sheet.within, run, sheet.lanes)):
            position = function.add(function.multiply(window.number, window.size // lanes), at)
            self.locate(position, window.axes, lanes)
            inside = window.is_wanted
            if not isinstance(window.length, int) or window.length % window.size:
                inside = function.below(position, function.floordiv(window.length, lanes))
            self.mask = function.both(self.mask, inside)
        return self.run(sheet.axis, sheet.lanes)

    def _position(self, sheet: Sheet, number: Integer) -> tuple[Integer, Mask]:
        """Where this thread's run lies in a sheet, and whether it has one."""
        line, run, has_line = self._place(sheet, number)
        add, multiply = self.function.add, self.function.multiply
        return add(multiply(line, sheet.pitch), multiply(run, sheet.lanes)), has_line

    def _sum_tile(self) -> Sequence[Ref]:
        function, panel = self.function, self.panel
        length = self.length_of(self.loop)
        steps = function.ceildiv(length, panel.depth)
        totals = [constant(0, self.element)] * panel.sums

        def terms(step: Integer) -> _Window:
            return _Window(self.loop.axes, step, panel.depth, length, function.below(step, steps))

        def write_step(step: Integer, carried: Sequence[Ref]) -> Sequence[Ref]:
            self._stash(terms(step), carried[len(totals) :])
            function.barrier()
            fetched = [] if steps == 1 else self._fetch(terms(function.add(step, 1)))
            sums = self.multiply(carried[: len(totals)])
            function.barrier()
            return [*sums, *fetched]

        return function.repeat(steps, [*totals, *self._fetch(terms(0))], write_step)[: len(totals)]

    def _fetch(self, terms: _Window) -> list[Ref]:
        """This thread's share of both slabs, which is zero outside the factors."""
        fetched = []
        for factor in self.factors:
            sheet, ops = factor.sheet(terms), ops_behind(factor.value)
            for number in range(sheet.passes):
                for _ in self._visit(sheet, number):
                    self.write_ops(ops)
                    value = self.values[factor.value].ref
                    if self.mask is not None and not isinstance(factor.value.owner, LoadOp):
                        value = self.function.select(self.mask, value, constant(0, value.element))
                    fetched.append(value)
        return fetched

    def _stash(self, terms: _Window, fetched: Sequence[Ref]) -> None:
        values = iter(fetched)
        for factor in self.factors:
            sheet = factor.sheet(terms)
            for number in range(sheet.passes):
                position, has_line = self._position(sheet, number)
                run = [self.rounded(next(values)) for _ in range(sheet.lanes)]
                with self.function.where(has_line):
                    self.function.store(self.in_slab(factor, position), run)

    def multiply(self, totals: Sequence[Ref]) -> Sequence[Ref]:
        """Adds this member's slice of the slabs' products. Members interleave runs of terms."""
        function, panel = self.function, self.panel
        runs = panel.depth // (panel.team * RUN)
        unroll = max(min(runs, UNROLLED_PRODUCTS // (RUN * len(totals))), 1)

        def trip(number: Integer, totals: Sequence[Ref]) -> Sequence[Ref]:
            for at in range(unroll):
                run = function.add(function.multiply(number, unroll), at)
                first = function.add(function.multiply(run, panel.team), self.member)
                left, right = (self._take(f, function.multiply(first, RUN)) for f in self.factors)
                for column, row in zip(left, right, strict=True):
                    pairs = zip(((a, b) for a in column for b in row), totals, strict=True)
                    totals = [function.intrinsic("fma", a, b, total) for (a, b), total in pairs]
            return totals

        return function.repeat(runs // unroll, totals, trip)

    def _take(self, factor: Factor, first: Integer) -> Sequence[Sequence[Ref]]:
        """For each of a run of terms, the factor's elements along this thread's tile."""
        function, start = self.function, self.function.multiply(factor.place, factor.lanes)
        if factor.runs_along_terms:
            pitch = self.panel.depth + PADDING
            lines = (function.add(start, factor.offset(at)) for at in range(factor.tile))
            pointers = [self.in_slab(factor, function.multiply(n, pitch), first) for n in lines]
            return list(zip(*(function.load(p, self.element, RUN) for p in pointers), strict=True))
        pitch = factor.side.size + PADDING
        return [
            [
                value
                for at in range(0, factor.tile, factor.lanes)
                for value in function.load(
                    self.in_slab(
                        factor,
                        start,
                        function.multiply(first, pitch),
                        term * pitch + factor.offset(at),
                    ),
                    self.element,
                    factor.lanes,
                )
            ]
            for term in range(RUN)
        ]

    def spill(self, totals: Sequence[Ref], results: Sheet) -> None:
        """Puts each member's sums in a sheet of its own."""
        function, (rows, columns) = self.function, self.factors
        corner = (
            function.multiply(self.member, results.lines.size * results.pitch),
            function.multiply(rows.place, rows.lanes * results.pitch),
            function.multiply(columns.place, columns.lanes),
        )
        for row in range(rows.tile):
            for column in range(0, columns.tile, columns.lanes):
                offset = rows.offset(row) * results.pitch + columns.offset(column)
                values = totals[row * columns.tile + column :][: columns.lanes]
                function.store(self.in_sums(*corner, offset), values)

    def _finish(self, results: Sheet) -> None:
        """Runs the rest of the kernel's body on each sum."""
        function, launch = self.function, self.launch
        effects = [op for op in launch.body.ops if isinstance(op, StoreOp) or op in launch.checks]
        needed = {*effects, *ops_behind(*(x for op in effects for x in op.operands))}
        ops = [op for op in launch.body.ops if op in needed]
        unroll = min(results.passes, UNROLLED_RESULTS // results.lanes)

        def trip(number: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            for at in range(unroll):
                own = function.add(function.multiply(number, unroll), at)
                sums = self._gather(results, own)
                for lane in self._visit(results, own):
                    self._sum = self.instructions.wrap(sums[lane], self.dtype)
                    self.write_ops(ops)
            self.flush()
            return []

        with function.where(self._place(results, 0)[2]):
            function.repeat(results.passes // unroll, [], trip)

    def _gather(self, results: Sheet, number: Integer) -> list[Ref]:
        """The totals of a run, over the members in pairs."""
        function, (position, _) = self.function, self._position(results, number)
        apart = results.lines.size * results.pitch
        parts = [
            function.load(self.in_sums(position, member * apart), self.element, results.lanes)
            for member in range(self.panel.team)
        ]
        while len(parts) > 1:
            parts = [
                [function.binary("fadd", *pair) for pair in zip(left, right, strict=True)]
                for left, right in zip(parts[::2], parts[1::2], strict=True)
            ]
        return parts[0]

    def write_loop(self, loop: LoopOp) -> Sequence[Value]:
        return [self._sum]
