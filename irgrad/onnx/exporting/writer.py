"""The emitter that rules write ONNX nodes with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.errors import describe_location
from irgrad.dialects.extents import OPEN, Size
from irgrad.dialects.specs import BFLOAT16, BOOL, FLOAT32, HALVES, INT32, INT64, Shape, TensorSpec
from irgrad.dialects.translation import Translator
from irgrad.dialects.value import Value
from irgrad.onnx.exporting.graph import Graph, Wire, element_type

Input: TypeAlias = Value | Wire | Shape | None
"""A tuple of sizes stands for an int64 vector."""


@dataclass
class Spread:
    """The `ref` of a value that is `wire` broadcast. Most ONNX ops do that by themselves."""

    wire: Wire
    shape: Shape
    """That of `wire`."""


def unspread(x: Value) -> Spread:
    return x.ref if isinstance(x.ref, Spread) else Spread(x.ref, x.shape)


class Writer(Translator):
    """A value's `ref` is a `Wire` or a `Spread`."""

    def __init__(self, opset: int) -> None:
        super().__init__()
        self.graph, self.symbols = Graph(opset), {}
        self.joined: dict[frozenset[Size], Size] = {}
        """The size that two others broadcast to."""
        self.from_data: set[str] = set()
        """The symbols that are taken to be sizes, but that bad data could make negative."""
        self.margins: list[Size] = []
        """What must not be negative in the current body, though no node there checks it."""

    def wire(self, x: Input) -> Wire | None:
        if isinstance(x, tuple):
            return self._vector(x)
        return self.dense(x) if isinstance(x, Value) else x

    def dense(self, x: Value) -> Wire:
        """The whole of a value."""
        if (source := unspread(x)).shape == x.shape:
            return source.wire
        if x.dtype == BFLOAT16:
            return self.widely("Expand", source.wire, x.shape)
        return self.node("Expand", source.wire, x.shape)

    def _vector(self, sizes: Shape) -> Wire:
        pieces = []
        for is_known, run in groupby(sizes, lambda size: isinstance(size, int)):
            if is_known:
                pieces.append(self.graph.constant(np.array(list(run), INT64)))
            else:
                pieces += (self.node("Unsqueeze", self.size(size), axes=(0,)) for size in run)
        if len(pieces) > 1:
            return self.node("Concat", *pieces, axis=0)
        return pieces[0] if pieces else self.graph.constant(np.zeros(0, INT64))

    def nodes(
        self, op_type: str, inputs: Sequence[Input], dtypes: Sequence[np.dtype], **attrs: Any
    ) -> list[Wire]:
        """Adds a node with an output for each of `dtypes`. It names its line, but no folder."""
        place = describe_location(self.location)
        place = place and PurePath(place).name.encode(errors="replace").decode()
        return self.graph.add(op_type, list(map(self.wire, inputs)), dtypes, place, attrs).outputs

    def node(
        self, op_type: str, *inputs: Input, dtype: np.dtype | None = None, **attrs: Any
    ) -> Wire:
        """Adds a node whose one output has `dtype`, by default that of its first input."""
        wires = list(map(self.wire, inputs))
        if dtype is None:
            assert wires[0] is not None
            dtype = wires[0].dtype
        return self.nodes(op_type, wires, [dtype], **attrs)[0]

    def cast(self, x: Wire, dtype: np.dtype) -> Wire:
        if x.dtype == dtype:
            return x
        if BFLOAT16 in (x.dtype, dtype):
            self.graph.require_opset(13, "bfloat16")
        return self.node("Cast", x, dtype=dtype, to=element_type(dtype))

    def widely(
        self, op_type: str, *inputs: Input, dtype: np.dtype | None = None, **attrs: Any
    ) -> Wire:
        """As `node`, in at least 32 bits: ONNX Runtime lacks many kernels for narrower types."""
        wires, first = list(map(self.wire, inputs)), op_type == "Where"
        own = wires[first].dtype  # type: ignore[union-attr]
        wide = wide_dtype(own)
        wires[first:] = (self.cast(x, wide) if x and x.dtype == own else x for x in wires[first:])
        result = self.node(op_type, *wires, dtype=wide if dtype is None else dtype, **attrs)
        return self.cast(result, own) if dtype is None else result

    def pointwise(
        self, op_type: str, *operands: Value, dtype: np.dtype | None = None, **attrs: Any
    ) -> Value:
        """Adds a node that broadcasts its inputs."""
        wires = (unspread(x).wire for x in operands)
        add = self.node if op_type in ("And", "Or", "Xor", "Not") else self.widely
        return self.spread_like(add(op_type, *wires, dtype=dtype, **attrs), *operands)

    def spread_like(self, wire: Wire, *operands: Value) -> Value:
        """The value for a wire that has the shape to which those of `operands` broadcast."""
        shape = operands[0].shape
        rank = max(len(unspread(x).shape) for x in operands)
        reached = tuple(self.reach(operands, axis) for axis in range(-rank, 0))
        return Value(self, Spread(wire, reached), TensorSpec(shape, wire.dtype))

    def reach(self, operands: Sequence[Value], axis: int) -> Size:
        """The size that the operands' wires broadcast to, on an axis counted from the end."""
        sizes = set()
        for x in operands:
            size = shape[axis] if len(shape := unspread(x).shape) >= -axis else 1
            if size == x.shape[axis]:
                return operands[0].shape[axis]
            sizes.add(size)
        sizes.discard(1)
        return self.joined.get(frozenset(sizes), OPEN) if len(sizes) > 1 else [*sizes, 1][0]

    def value(self, wire: Wire, shape: Shape) -> Value:
        return Value(self, wire, TensorSpec(shape, wire.dtype))

    def reshaped(self, x: Input, shape: Input) -> Wire:
        """`x` at a shape that may hold a 0."""
        if self.graph.opset >= 14:
            return self.node("Reshape", x, shape, allowzero=1)
        # Here a 0 keeps the input's size. Where that is wrong, `Expand` fails the run.
        return self.node("Expand", self.node("Reshape", x, shape), shape)

    def zeros_unless(self, is_bad: Value) -> Value:
        """int64 zeros, or an error. ONNX cannot assert, but an index out of range stops a run."""
        table, index = self.graph.constant(np.zeros(1, INT64)), self.dense(is_bad.astype(INT64))
        return self.value(self.node("Gather", table, index), is_bad.shape)

    def check_later(self, *margins: Size) -> None:
        for margin in margins:
            if not extents.is_nonnegative(margin) or extents.symbols(margin) & self.from_data:
                self.margins.append(margin)

    def checked(self, y: Value) -> Wire:
        """`y`, once the `margins` are seen to hold."""
        if not self.margins:
            return self.dense(y)
        is_bad = self.full((), False, BOOL)
        for margin in dict.fromkeys(self.margins):
            is_bad = (self.size(margin) < 0) | is_bad
        shape = self.node("Add", self.node("Shape", y, dtype=INT64), self.zeros_unless(is_bad))
        return self.reshaped(y, shape)


def wide_dtype(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.itemsize >= 4 else FLOAT32 if dtype in HALVES else INT32
