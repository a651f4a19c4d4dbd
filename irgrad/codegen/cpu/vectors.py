"""A kernel's task as vector loops.

At most one axis runs in vector lanes at a time. A value that does not depend on it stays a scalar.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from irgrad.codegen.body import BodyWriter, memory_element, write_index
from irgrad.codegen.instructions import any_lane
from irgrad.codegen.llvm import (
    Function,
    Integer,
    Ref,
    as_ref,
    constant,
    constants,
    overload,
    vector_type,
)
from irgrad.dialects.extents import Size, ceildiv, product, stride
from irgrad.dialects.kernel import AccessOp, LaunchOp, LoopOp, ScalarOp, StoreOp
from irgrad.dialects.specs import spec_of
from irgrad.dialects.value import Value
from irgrad.passes.targets import Target

Body = Callable[[Sequence[Ref]], Sequence[Ref]]
UNROLLED_TRIPS = 4
MOST_MASKED = 16384
"""Larger buffers need the processor's prefetcher, which masked accesses may not set off."""

LINE_BYTES = 64


@dataclass(frozen=True)
class Span:
    """The part of an axis that one task runs over. `extent` is that of the whole axis."""

    name: str
    start: Integer
    stop: Integer
    extent: Size
    may_be_empty: bool = False


class VectorWriter(BodyWriter):
    def __init__(
        self,
        function: Function,
        launch: LaunchOp,
        buffers: Sequence[Ref],
        sizes: Mapping[str, Integer],
        failure: Ref,
        target: Target,
    ) -> None:
        super().__init__(function, launch, buffers, sizes, failure)
        self.target, self.lanes = target, launch.attrs["lanes"]
        self.vector_axes: tuple[str, ...] = launch.attrs["vector"]
        self.vector_axis: str | None = None
        """The one of them whose loop is being written."""
        self.mask: Ref | None = None
        """The lanes that are inside the vector axis, unless all are."""
        self.live_lanes: Integer = self.lanes
        """Where there is a mask, how much of the vector axis is left."""
        counts = (spec_of(buffer.type).count for buffer in launch.body.args)
        is_small = all(isinstance(count, int) and count <= MOST_MASKED for count in counts)
        self.masks_throughout = target.cheap_masks and is_small
        """Whether one masked loop serves for whole vectors too, which halves the code."""

    def write_task(self, task: Ref) -> None:
        self.nest(self.spans_of(task), [], lambda _: self.write_point())

    def write_point(self) -> Sequence[Ref]:
        self.write_ops(self.launch.body.ops)
        return []

    def spans_of(self, task: Integer) -> list[Span]:
        """Tasks are numbered in row-major order of their blocks."""
        function, spans = self.function, []
        blocks = list(zip(self.launch.axes.items(), self.launch.attrs["block"], strict=True))
        counts = [ceildiv(extent, size) for (_, extent), size in blocks]
        for at, ((name, extent), size) in reversed(list(enumerate(blocks))):
            if counts[at] == 1:
                spans.append(Span(name, 0, self.index(extent), extent))
                continue
            count, own = self.index(counts[at]), task
            if any(earlier != 1 for earlier in counts[:at]):
                task = function.binary("udiv", task, count)
                own = function.subtract(own, function.multiply(task, count))
            start = function.multiply(own, self.index(size))
            stop = function.add(start, self.index(size))
            is_even = counts[at] * size == extent
            spans.append(
                Span(
                    name,
                    start,
                    stop if is_even else function.minimum(stop, self.index(extent)),
                    extent,
                )
            )
        return spans[::-1]

    def nest(self, spans: Sequence[Span], carried: Sequence[Ref], body: Body) -> Sequence[Ref]:
        if not spans:
            return body(carried)
        span, inner = spans[0], partial(self.nest, spans[1:], body=body)

        def at(index: Integer, carried: Sequence[Ref]) -> Sequence[Ref]:
            self.symbols[span.name] = index
            return inner(carried)

        if span.name in self.vector_axes and self.lanes > 1 and self.vector_axis is None:
            return self._vector_loop(span, carried, at)
        return self.function.loop(span.start, span.stop, 1, carried, at, span.may_be_empty)

    def _vector_loop(
        self,
        span: Span,
        carried: Sequence[Ref],
        body: Callable[[Integer, Sequence[Ref]], Sequence[Ref]],
    ) -> Sequence[Ref]:
        function, lanes = self.function, self.lanes

        def masked(index: Integer, carried: Sequence[Ref]) -> Sequence[Ref]:
            self.live_lanes = function.subtract(span.stop, index)
            self.mask = self.lanes_below(self.live_lanes)
            results = body(index, carried)
            self.mask = None
            return results

        self.vector_axis = span.name
        if span.extent % lanes == 0:
            carried = function.loop(span.start, span.stop, lanes, carried, body, span.may_be_empty)
        elif self.masks_throughout or (isinstance(span.extent, int) and span.extent < lanes):
            carried = function.loop(
                span.start, span.stop, lanes, carried, masked, span.may_be_empty
            )
        else:
            length = function.subtract(span.stop, span.start)
            length = function.maximum(length, 0) if span.may_be_empty else length
            whole = function.add(
                span.start, function.multiply(function.floordiv(length, lanes), lanes)
            )
            carried = function.loop(span.start, whole, lanes, carried, body)
            carried = function.loop(whole, span.stop, lanes, carried, masked)
        self.vector_axis = None
        return carried

    def lanes_below(self, count: Integer) -> Ref | None:
        """The mask of the first `count` lanes, or None if that is surely all of them."""
        if isinstance(count, int):
            return (
                None
                if count >= self.lanes
                else constants([lane < count for lane in range(self.lanes)], "i1")
            )
        narrow = self.function.convert(
            "trunc", as_ref(self.function.minimum(count, self.lanes)), "i32"
        )
        return self.function.binary("icmp slt", constants(range(self.lanes), "i32"), narrow)

    def write_loop(self, loop: LoopOp) -> Sequence[Value]:
        is_across = self.vector_axis is None and any(name in self.vector_axes for name in loop.axes)
        initial = self.initial_totals(loop, self.lanes if is_across or self.vector_axis else 1)

        def step(totals: Sequence[Ref]) -> Sequence[Ref]:
            if is_across and self.launch.attrs["prefetch"] and self.launch.loops.index(loop) == 1:
                self._prefetch_next_row(loop)
            following = self.fold_step(loop, totals)
            if not is_across or self.mask is None:
                return following
            return [
                self.function.select(self.mask, *pair)
                for pair in zip(following, totals, strict=True)
            ]

        if _is_short(loop) and not is_across:
            totals: Sequence[Ref] = initial
            for point in itertools.product(*map(range, loop.attrs["over"])):
                self.symbols.update(zip(loop.axes, point, strict=True))
                totals = step(totals)
        else:
            totals = self.nest(self.loop_spans(loop), initial, step)
        values = [
            self.instructions.wrap(total, spec_of(result.type).dtype)
            for total, result in zip(totals, loop.results, strict=True)
        ]
        return list(map(self._fold_lanes, loop.attrs["combine"], values)) if is_across else values

    def _prefetch_next_row(self, loop: LoopOp) -> None:
        last, chosen = list(self.launch.axes)[-1], self.launch.attrs["prefetch"]
        symbols = self.symbols | {last: self.function.add(self.symbols[last], 1)}
        for op in loop.body.ops:
            if isinstance(op, AccessOp) and op.row is None and op.buffer.index in chosen:
                self.prefetch(self.address(op, symbols), 2, op.is_of_result)

    def loop_spans(self, loop: LoopOp) -> list[Span]:
        return [Span(name, 0, self.index(size), size, True) for name, size in loop.axes.items()]

    def _fold_lanes(self, how: str, total: Value) -> Value:
        while (ref := total.ref).lanes > 1:
            half = ref.lanes // 2
            low, high = (
                self.instructions.wrap(self._take(ref, start, half), total.dtype)
                for start in (0, half)
            )
            total = self.instructions.combine("sum" if how == "dot" else how, low, high)
        return total

    def _take(self, vector: Ref, start: int, count: int) -> Ref:
        if count == 1:
            return self.function.pure(
                f"extractelement {vector}, i32 {start}", vector.element, 1, vector
            )
        return self.shuffle(vector, range(start, start + count))

    def shuffle(self, vector: Ref, lanes: Sequence[int]) -> Ref:
        text = f"shufflevector {vector}, {vector.type} poison, {constants(lanes, 'i32')}"
        return self.function.pure(text, vector.element, len(lanes), vector)

    def _lane_symbols(self) -> Mapping[str, Integer]:
        """The symbols, with each lane's own index along the vector axis."""
        assert self.vector_axis is not None
        indices = self.function.add(
            self.symbols[self.vector_axis], constants(range(self.lanes), "i64")
        )
        return self.symbols | {self.vector_axis: indices}

    def _step(self, index: Size) -> Size | None:
        return 0 if self.vector_axis is None else stride(index, self.vector_axis)

    def index_value(self, index: Size) -> Ref:
        symbols = self.symbols if self._step(index) == 0 else self._lane_symbols()
        return as_ref(write_index(self.function, index, symbols))

    def _locate(self, op: AccessOp, element: str) -> tuple[Ref, bool]:
        """A pointer or a vector of them, and whether one pointer stands for consecutive lanes."""
        step = self._step(op.attrs["at"])
        if not isinstance(step, int) or abs(step) * self.lanes >= 2**31:
            return self.address(op, self._lane_symbols()), False
        pointer = self.address(op)
        if step == 0 or (step == 1 and pointer.lanes == 1):
            return pointer, step == 1
        return self.function.offset(
            pointer, element, constants([lane * step for lane in range(self.lanes)], "i32")
        ), False

    def read(self, op: AccessOp, guard: Ref | None) -> Ref:
        function, element = self.function, memory_element(spec_of(op.buffer.type).dtype)
        if (
            self._step(op.attrs["at"]) == -1
            and guard is None
            and op.row is None
            and not op.is_of_result
        ):
            return self._read_backwards(op, element)
        pointer, is_run = self._locate(op, element)
        if not is_run and pointer.lanes == 1 and (guard is None or guard.lanes == 1):
            if guard is None:
                return self.load(pointer, element, 1, None, op.is_of_result)
            pointer = function.select(guard, pointer, self.failure)  # any address that can be read
            return function.select(
                guard, self.load(pointer, element, 1, None), constant(0, element)
            )
        masks = [
            function.splat(mask, self.lanes) for mask in (guard, self.mask) if mask is not None
        ]
        mask = function.binary("and", *masks) if len(masks) == 2 else next(iter(masks), None)
        pointer = pointer if is_run else function.splat(pointer, self.lanes)
        return self.load(pointer, element, self.lanes, mask, op.is_of_result)

    def _read_backwards(self, op: AccessOp, element: str) -> Ref:
        lowest, mask = self._locate_backwards(op, element)
        return self._reverse(self.load(lowest, element, self.lanes, mask))

    def _locate_backwards(self, op: AccessOp, element: str) -> tuple[Ref, Ref | None]:
        """The address of the last lane, and the mask in the order of memory."""
        lowest = self.function.offset(self.address(op), element, 1 - self.lanes)
        return lowest, self.mask and self._reverse(self.mask)

    def _reverse(self, vector: Ref) -> Ref:
        return self.shuffle(self.function.splat(vector, self.lanes), range(self.lanes)[::-1])

    def write(self, op: StoreOp, value: Ref) -> None:
        if self._step(op.attrs["at"]) == -1 and op.row is None:
            lowest, mask = self._locate_backwards(op, value.element)
            self.store(lowest, self._reverse(value), mask)
            return
        pointer, is_run = self._locate(op, value.element)
        if self.vector_axis is not None:
            value = self.function.splat(value, self.lanes)
            pointer = pointer if is_run else self.function.splat(pointer, self.lanes)
        self.store(pointer, value, self.mask)

    def load(
        self, pointer: Ref, element: str, lanes: int, mask: Ref | None, changes: bool = False
    ) -> Ref:
        """Lanes that `mask` leaves out are zero. `changes` marks memory that the kernel writes."""
        function, operands = self.function, [pointer]
        if mask is None and pointer.lanes == 1:
            text = f"load {vector_type(element, lanes)}, {pointer}, align 1"
        else:
            operands += [mask or constant(1, "i1", lanes), constant(0, element, lanes)]
            name = _masked("load" if pointer.lanes == 1 else "gather", operands[-1], pointer)
            text = function.call(name, vector_type(element, lanes), *operands)
        return (
            function.pinned(text, element, lanes)
            if changes
            else function.pure(text, element, lanes, *operands)
        )

    def store(self, pointer: Ref, value: Ref, mask: Ref | None) -> None:
        # With one lane of a narrowed value, LLVM would store the wider number that it came from.
        if mask is not None and pointer.lanes == 1 and mask == self.lanes_below(1):
            value, mask = self._take(value, 0, 1), None
        if mask is None and pointer.lanes == 1:
            self.function.effect(f"store {value}, {pointer}, align 1")
            return
        name = _masked("store" if pointer.lanes == 1 else "scatter", value, pointer)
        self.function.effect(
            self.function.call(name, "void", value, pointer, mask or constant(1, "i1", value.lanes))
        )

    def prefetch(self, pointer: Ref, level: int = 1, to_write: bool = False) -> None:
        """Asks for a line in a level of the cache. Any address will do."""
        options = (constant(number, "i32") for number in (to_write, 4 - level, 1))
        self.function.effect(self.function.call("llvm.prefetch.p0", "void", pointer, *options))

    def report(self, check: int, is_bad: Ref, index: Ref, limit: Ref) -> None:
        function = self.function
        if is_bad.lanes == 1:
            super().report(check, is_bad, index, limit)
            return
        is_bad = is_bad if self.mask is None else function.binary("and", is_bad, self.mask)

        def report_lane(lane: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            vectors = function.level(is_bad, index, limit)
            BodyWriter.report(
                self,
                check,
                *(
                    function.pinned(f"extractelement {v}, {as_ref(lane)}", v.element)
                    for v in vectors
                ),
            )
            return []

        with function.when(any_lane(function, is_bad)):
            function.loop(0, self.lanes, 1, [], report_lane)


def _masked(kind: str, data: Ref, pointer: Ref) -> str:
    types = (overload(each.element, each.lanes) for each in (data, pointer))
    return ".".join(["llvm.masked", kind, *types])


def _is_short(loop: LoopOp) -> bool:
    """A few more trips pay where the body computes on its own index, which becomes a constant."""
    trips, ops = product(loop.attrs["over"]), list(loop.body.ops)
    counts = len(ops) <= 16 and any(isinstance(op, ScalarOp) for op in ops)
    return isinstance(trips, int) and 0 < trips <= UNROLLED_TRIPS * (4 if counts else 1)
