"""Loops that take a task's axes, and those of its sum, a chunk at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from irgrad.codegen.cpu.products import ProductWriter
from irgrad.codegen.cpu.vectors import Span
from irgrad.codegen.llvm import Integer, Ref


class ChunkWriter(ProductWriter):
    """`spans` holds the current chunk along each axis."""

    chunk: dict[str | None, int]
    """The most that a chunk takes of each axis. Of an axis that is missing, it takes one index."""

    def open_task(self, task: Ref) -> None:
        self.blocks = dict(zip(self.launch.axes, self.launch.attrs["block"], strict=True))
        self.spans = {span.name: span for span in self.spans_of(task)}
        self.symbols.update((name, span.start) for name, span in self.spans.items())
        for name, extent in self.loop.axes.items():
            self.spans[name] = Span(name, 0, self.index(extent), extent)

    def for_each_chunk(self, names: Sequence[str], write: Callable[[], None]) -> None:
        if not names:
            write()
            return
        function, name = self.function, names[0]
        span, size = self.spans[name], self.chunk.get(name, 1)

        def narrow(start: Integer) -> None:
            stop = function.add(start, size)
            if not self._is_even(name):
                stop = function.minimum(stop, span.stop)
            self.symbols[name], self.spans[name] = start, replace(span, start=start, stop=stop)
            self.for_each_chunk(names[1:], write)

        if self.blocks.get(name) == size:
            narrow(span.start)
        else:
            self.repeat(span.start, span.stop, size, narrow)
        self.spans[name] = span

    def _is_even(self, name: str) -> bool:
        size = self.chunk.get(name, 1)
        return self.spans[name].extent % size == 0 and self.blocks.get(name, size) % size == 0

    def length(self, name: str | None) -> Integer:
        """Of the current chunk along an axis."""
        if name is None or self._is_even(name):
            return self.chunk[name]
        return self.function.subtract(self.spans[name].stop, self.spans[name].start)

    def repeat(
        self, start: Integer, stop: Integer, step: int, write: Callable[[Integer], None]
    ) -> None:
        """A loop of at least one trip."""

        def body(index: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
            write(index)
            return []

        self.function.loop(start, stop, step, [], body, False)

    def divided(self, index: Integer, size: int) -> tuple[Integer, Integer]:
        """The quotient and the remainder."""
        quotient = self.function.floordiv(index, size)
        return quotient, self.function.subtract(index, self.function.multiply(quotient, size))

    def moved(self, pointer: Ref, *terms: tuple[Integer, int]) -> Ref:
        """`pointer` moved on by some indices, each times its step."""
        function = self.function
        for index, step in terms:
            pointer = function.offset(pointer, self.element, function.multiply(index, step))
        return pointer
