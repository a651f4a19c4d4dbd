"""What one thread of a GPU does with the elements that it takes.

A thread has no branch around an element: one that lies outside the kernel is masked, so its loads
give zero and its stores do nothing. Stores wait for `flush`, so that the loads of several elements
are in flight together.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from xdsl.ir import Operation

from irgrad.codegen.body import BodyWriter, memory_element, write_index
from irgrad.codegen.llvm import Integer, Ref, constant
from irgrad.codegen.ptx.function import BYTES, WIDEST_ACCESS, Mask, ThreadFunction
from irgrad.dialects.control import RegionOp
from irgrad.dialects.extents import Size, stride, substitute
from irgrad.dialects.kernel import AccessOp, LaunchOp, LoadOp, LoopOp, StoreOp
from irgrad.dialects.kernel.loops import axes_read_by, ops_behind
from irgrad.dialects.specs import BOOL, spec_of


@dataclass(frozen=True)
class Frame:
    """What a kernel is given."""

    buffers: Sequence[Ref]
    sizes: Mapping[str, Integer]
    failure: Ref
    first_check: int
    """How many checks the kernels before this one hold."""
    is_guarded: bool
    """Whether an earlier kernel can fail, which forbids this one to write a parameter."""


@dataclass
class _Store:
    pointer: Ref
    values: list[Ref]
    mask: Mask
    merge: tuple[str, np.dtype] | None = None
    """How the value is combined with the one in memory, and its dtype."""


class ThreadWriter(BodyWriter):
    function: ThreadFunction

    def __init__(self, function: ThreadFunction, launch: LaunchOp, frame: Frame) -> None:
        super().__init__(function, launch, frame.buffers, frame.sizes, frame.failure)
        self.frame = frame
        self.mask: Mask = None
        self.store_mask: Mask = None
        """Which of the threads that compute an element are to store it."""
        self._axis, self._lanes, self._lane = "", 1, 0
        self._pending: list[_Store] = []
        self._read_runs: dict[Operation, Ref] = {}
        self._written_runs: dict[Operation, _Store] = {}
        self._is_contiguous = cache(_is_contiguous)

    def write_block(self) -> None:
        raise NotImplementedError

    def may_add(self, row: Ref) -> Mask:
        """Whether this thread is the one that adds to `row`."""
        return None

    def length_of(self, loop: LoopOp) -> Integer:
        length: Integer = 1
        for extent in loop.attrs["over"]:
            length = self.function.multiply(length, self.function.maximum(self.index(extent), 0))
        return length

    def locate(self, position: Integer, axes: Mapping[str, Size], lanes: int = 1) -> None:
        """Sets `axes` to the start of the run of `lanes` elements that has this number."""
        shape = list(axes.values())
        shape[-1:] = [extent // lanes for extent in shape[-1:]]
        index = self.function.split(position, [self.index(extent) for extent in shape])
        index[-1:] = [self.function.multiply(at, lanes) for at in index[-1:]]
        self.symbols.update(zip(axes, index, strict=True))

    def run(self, axis: str, lanes: int) -> Iterator[int]:
        """Steps through `lanes` elements along `axis`, from a multiple of `lanes`."""
        if lanes == 1:
            yield 0
            return
        self._axis, self._lanes, start = axis, lanes, self.symbols[axis]
        for lane in range(lanes):
            self._lane, self.symbols[axis] = lane, self.function.add(start, lane)
            yield lane
        self._lanes, self._lane, self.symbols[axis] = 1, 0, start

    def index_value(self, index: Size) -> Ref:
        return self.function.widen(self.index(index))

    def address(self, op: AccessOp, symbols: Mapping[str, Integer] | None = None) -> Ref:
        function = self.function
        position = write_index(function, op.attrs["at"], symbols or self.symbols)
        if op.row is not None:
            row = function.to_index(self.values[op.row].ref)
            position = function.add(position, function.multiply(row, self.index(op.attrs["step"])))
        return function.offset(self.buffers[op.buffer], _element(op), position)

    def _width(self, op: AccessOp) -> int:
        """How many elements of the current run one access moves."""
        size = BYTES[_element(op)]
        lanes = min(self._lanes, WIDEST_ACCESS // size)
        return (
            lanes if lanes > 1 and size >= 2 and self._is_contiguous(op, self._axis, lanes) else 1
        )

    def read(self, op: AccessOp, guard: Ref | None) -> Ref:
        function, lanes, element = self.function, self._width(op), _element(op)
        if (lane := self._lane % lanes) == 0:
            mask = function.both(self.mask, guard)
            self._read_runs[op] = function.read(self.address(op), element, lanes, mask)
        return function.lane(self._read_runs[op], lane)

    def write(self, op: StoreOp, value: Ref) -> None:
        if self._lane % self._width(op):
            self._written_runs[op].values.append(value)
            return
        mask = self.function.both(self.mask, self.store_mask, self._may_write(op))
        self._written_runs[op] = _Store(self.address(op), [value], mask)
        self._pending.append(self._written_runs[op])

    def _may_write(self, op: StoreOp) -> Mask:
        place = self.launch.attrs["places"][op.buffer.index - len(self.launch.operands)]
        if place != "parameter" or not self.frame.is_guarded:
            return None
        return self.function.binary("icmp eq", self.function.read(self.failure, "i64"), 0)

    def write_ops(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if isinstance(op, StoreOp) and op.row is not None:
                owns = self.may_add(self.function.to_index(self.values[op.row].ref))
                mask = self.function.both(self.mask, owns, self._may_write(op))
                value, how = self.values[op.operands[1]], op.attrs["combine"]
                ref = (
                    self.function.convert("zext", value.ref, "i8")
                    if value.dtype == BOOL
                    else value.ref
                )
                merge = None if how == "set" else (how, value.dtype)
                self._pending.append(_Store(self.address(op), [ref], mask, merge))
            else:
                super().write_ops([op])

    def flush(self) -> None:
        function = self.function
        for store in self._pending:
            with function.where(store.mask):
                values = store.values
                if store.merge:
                    how, dtype = store.merge
                    refs = (*function.load(store.pointer, values[0].element), *values)
                    both = (self.instructions.wrap(ref, dtype) for ref in refs)
                    values = [self.instructions.combine(how, *both).ref]
                function.store(store.pointer, values)
        self._pending.clear()

    def report(self, check: int, is_bad: Ref, index: Ref, limit: Ref) -> None:
        is_reported = self.function.both(self.mask, is_bad) or constant(1, "i1")
        super().report(self.frame.first_check + check, is_reported, index, limit)


def _element(op: AccessOp) -> str:
    return memory_element(spec_of(op.buffer.type).dtype)


def _is_contiguous(op: AccessOp, axis: str, lanes: int) -> bool:
    """Whether a run along `axis` is one aligned piece of memory, all read or all skipped."""
    at, guard = op.attrs["at"], op.guard if isinstance(op, LoadOp) else None
    for value in (each for each in (op.row, guard) if each is not None):
        if axis in axes_read_by(value) or any(isinstance(x, LoopOp) for x in ops_behind(value)):
            return False
    # In a region a buffer may be one row of a larger one, and start wherever the rows before end.
    launch: Any = op.buffer.block.parent_op()
    if isinstance(launch.parent_op(), RegionOp) and spec_of(op.buffer.type).count % lanes != 0:
        return False
    is_aligned = substitute(at, {axis: 0}) % lanes == 0 and op.attrs["step"] % lanes == 0
    return stride(at, axis) == 1 and is_aligned
