"""Finds the scans that are ONNX's `GRU` or `LSTM`, which runtimes have quick kernels for."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

from irgrad.dialects.control import LoopOp
from irgrad.dialects.control.loops import row_of
from irgrad.dialects.specs import FLOAT32, TensorSpec, spec_of
from irgrad.dialects.translation import Made
from irgrad.dialects.value import Value
from irgrad.onnx.exporting.idioms import is_same
from irgrad.onnx.exporting.writer import Writer


def _gates(x: Value, count: int, axis: int) -> list[Value]:
    shape = tuple(size // count if at == axis else size for at, size in enumerate(x.shape))
    starts = (tuple(n * shape[axis] * (at == axis) for at in range(x.rank)) for n in range(count))
    return [x.slice(start, shape) for start in starts]


def _sigmoid(x: Value) -> Value:
    return x.emitter.call("nn.sigmoid", x)


def _gru(row: Value, hidden: Value, weight: Value, bias: Value) -> list[Value]:
    x_reset, x_update, x_new = _gates(row, 3, 1)
    product = hidden @ weight.mT
    h_reset, h_update, h_new = _gates(product + bias.broadcast_like(product), 3, 1)
    new = (x_new + _sigmoid(x_reset + h_reset) * h_new).tanh()
    return [(hidden - new) * _sigmoid(x_update + h_update) + new]


def _lstm(row: Value, hidden: Value, memory: Value, weight: Value) -> list[Value]:
    admit, keep, new, show = _gates(row + hidden @ weight.mT, 4, 1)
    memory = _sigmoid(keep) * memory + _sigmoid(admit) * new.tanh()
    return [_sigmoid(show) * memory.tanh(), memory]


# By the number of states: the node, its step, the order in which it wants our gates, its options.
_CELLS: dict[int, tuple] = {
    1: ("GRU", _gru, (1, 0, 2), {"linear_before_reset": 1}),
    2: ("LSTM", _lstm, (0, 3, 1, 2), {}),
}


def _projection(rows: Value) -> tuple[Value, Value, Value] | None:
    """The `x`, `weight` and `bias` of which `rows` is `x @ weight + bias`."""
    match rows:
        case Made("core.add", [Made("core.reshape", [product]), Made("core.broadcast", [bias])]):
            match product:
                case Made("core.matmul", [x, weight]) if weight.rank == 2 and rows.rank == 3:
                    if bias.shape == rows.shape[2:] == weight.shape[1:] and weight.spec.is_static:
                        return x.reshape((*rows.shape[:2], weight.shape[0])), weight, bias
    return None


@dataclass
class Recurrence:
    """A scan over the rows of `x @ weight + bias`, whose body is exactly one of the two steps."""

    writer: Writer
    x: Value
    weight: Value
    bias: Value
    state: Sequence[Value]
    captures: Sequence[Value]

    @classmethod
    def find(
        cls,
        writer: Writer,
        op: LoopOp,
        state: Sequence[Value],
        rows: Value,
        captures: Sequence[Value],
    ) -> Self | None:
        if len(state) not in _CELLS or rows.dtype != FLOAT32 or not (source := _projection(rows)):
            return None
        _, step, order, _ = _CELLS[len(state)]
        size = (width := rows.shape[2]) // len(order)
        shapes = [(*x.shape[:1], size) for x in state] + [(width, size), (width,)][: 3 - len(state)]
        if [x.spec for x in (*state, *captures)] != [TensorSpec(each, FLOAT32) for each in shapes]:
            return None
        if [x.spec for x in state] != [spec_of(y.type) for y in op.results[: op.carried]]:
            return None
        with writer.graph.nested(), writer.in_region():  # a body that is only looked at
            held, row = [writer.unknown(x.spec) for x in state], writer.unknown(row_of(rows.spec))
            found = writer.run(op.body, [*held, row, *captures])
            wanted = step(row, *held, *captures)
        is_step = all(map(is_same, found, wanted + wanted[:1] * len(found)))
        return cls(writer, *source, state, captures) if is_step else None

    def is_ordinary(self) -> Value:
        """ONNX Runtime's kernels turn NaN into numbers, and abort the process on an empty input."""
        given = (self.x, *(x for x in self.state if x.splat != 0))
        sums = (self.writer.value(self.writer.node("ReduceL1", x, keepdims=0), ()) for x in given)
        total = reduce(operator.add, sums)
        return total.equal(total) & (self.writer.size(self.x.spec.count) > 0)

    def rows(self) -> Value:
        product = self.x @ self.weight.broadcast((self.x.shape[0], *self.weight.shape))
        return product + self.bias.broadcast_like(product)

    def as_one_node(self, op: LoopOp) -> list[Value]:
        writer, (op_type, _, order, options) = self.writer, _CELLS[len(self.state)]

        def arranged(x: Value) -> Value:
            gates = _gates(x, len(order), 0)
            return writer.call("core.concat", *(gates[at] for at in order), axis=0).unsqueeze((0,))

        recurrent, second_bias, *_ = *self.captures, self.bias.full_like(0)
        biases = writer.call("core.concat", arranged(self.bias), arranged(second_bias), axis=1)
        inputs = [self.x, arranged(self.weight.mT), arranged(recurrent), biases, None]
        inputs += (first.unsqueeze((0,)) for first in self.state)
        direction = "reverse" if op.reverse else "forward"
        attrs = options | {"hidden_size": recurrent.shape[1], "direction": direction}
        every, *last = writer.nodes(op_type, inputs, [FLOAT32] * (1 + len(self.state)), **attrs)
        wires = [writer.node("Squeeze", wire, axes=(0,)) for wire in last]
        wires += [writer.node("Squeeze", every, axes=(1,))] * (len(op.results) - len(last))
        return [Value(writer, x, spec_of(y.type)) for x, y in zip(wires, op.results, strict=True)]
