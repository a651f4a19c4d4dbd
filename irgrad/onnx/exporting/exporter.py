"""Turns a function into an ONNX model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import TypeAlias, cast

import numpy as np
import onnx
from onnx import helper
from xdsl.ir import Operation, OpResult

from irgrad import ir
from irgrad.dialects.control import IfOp, LoopOp
from irgrad.dialects.core import BroadcastSizeOp, FullOp
from irgrad.dialects.extents import Size
from irgrad.dialects.functions import find_function
from irgrad.dialects.kernel import SizeOp
from irgrad.dialects.specs import BOOL, FLOAT32, FLOAT64, INT64, TensorSpec, spec_of
from irgrad.dialects.state import ParameterOp
from irgrad.dialects.translation import Made, Untranslatable
from irgrad.dialects.value import Value
from irgrad.frontend.static_recorder import RANDOM_SPEC, RANDOM_STATE
from irgrad.onnx.exporting import idioms, pointwise, shaping, sums
from irgrad.onnx.exporting.graph import Scope, Serializer, Wire, element_type
from irgrad.onnx.exporting.recurrent import Recurrence
from irgrad.onnx.exporting.writer import Writer

Body: TypeAlias = Callable[[], Sequence[Value]]


def to_model(
    module: ir.Module,
    inputs: Sequence[str],
    outputs: Sequence[str],
    weights: Mapping[str, np.ndarray],
    opset: int,
) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """A model that still lacks its initializers, and those. `inputs` names the function's."""
    module = module.apply(f"inline,decompose{{keep={','.join(_Exporter.rules)}}},name-sizes")
    function, exporter = find_function(module.op), _Exporter(opset, weights)
    block, scope = function.body.block, exporter.graph.scope
    arguments = [
        exporter.input(spec_of(x.type), n) for x, n in zip(block.args, inputs, strict=True)
    ]
    exporter.finish(lambda: exporter.run(block, arguments))
    exporter.raise_faults("export to ONNX")

    serializer = Serializer([*inputs, *weights])
    for (wire, _), name in zip(scope.outputs, outputs, strict=True):
        wire.name = serializer.unique(name)
    dimensions: dict[Size, str] = {}
    for wire, shape in (*scope.inputs, *scope.outputs):
        for axis, size in enumerate(shape):
            dimensions.setdefault(size, f"{wire.name}_dim{axis}")
    graph = serializer.graph(scope, function.sym_name.data, dimensions.get)
    opsets = [helper.make_opsetid("", opset)]
    producer = {"producer_name": "irgrad", "producer_version": version("irgrad")}
    return helper.make_model_gen_version(
        graph, opset_imports=opsets, **producer
    ), serializer.constants


class _Exporter(Writer):
    rules = pointwise.RULES | shaping.RULES | sums.RULES

    def __init__(self, opset: int, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__(opset)
        self._weights = weights

    def input(self, spec: TensorSpec, name: str | None = None) -> Value:
        """A new input of the current body. The random state is drawn anew in each run instead."""
        if name == RANDOM_STATE:
            attrs = {"shape": RANDOM_SPEC.shape, "high": 2.0**53, "dtype": element_type(FLOAT64)}
            drawn = self.graph.add("RandomUniform", [], [FLOAT64], None, attrs).outputs[0]
            return Value(self, self.cast(drawn, spec.dtype), spec)
        self.graph.scope.inputs.append((wire := Wire(spec.dtype, name=name), spec.shape))
        return Value(self, wire, spec)

    def finish(self, body: Body) -> None:
        """Ends the current graph with the nodes that `body` adds, and outputs what it gives."""
        outer, self.margins = self.margins, []
        with self.in_region():
            first, *others = results = body()
            wires = [self.checked(first), *map(self.dense, others)]
        self.graph.set_outputs(zip(wires, (y.shape for y in results), strict=True))
        self.margins = outer

    def visit(self, op: Operation, operands: list[Value]) -> list[Value]:
        if isinstance(op, ParameterOp):
            array = self._weights[name := op.attrs["parameter_name"]]
            return [Value(self, Wire(array.dtype, array=array, name=name), op.spec)]
        if isinstance(op, SizeOp):
            if isinstance(source := op.operands[0].owner, BroadcastSizeOp):
                sizes = (cast(FullOp, x.owner).attrs["value"] for x in source.operands)
                self.joined[frozenset(sizes)] = op.attrs["symbol"]
            else:
                self.from_data.add(str(op.attrs["symbol"]))
        results = super().visit(op, operands)
        match results:
            case [Made() as y] if y.dtype == FLOAT32 and operands and y not in operands:
                is_own = op.operands[0].has_one_use() and isinstance(op.operands[0], OpResult)
                y.ref = idioms.recognize(self, y, is_own) or y.ref
        return results

    def define(self, name: str, size: Value) -> None:
        self.symbols[name] = self.value(self.dense(size), ())

    def measure(self, name: str, x: Value, axis: int) -> None:
        shape = self.node("Shape", x, dtype=INT64)
        self.symbols[name] = self.value(self.node("Gather", shape, self.size(axis)), ())

    def require(self, margin: Size) -> None:
        """ONNX's own ops check their shapes. The rules of those that do not call `check_later`."""
        if isinstance(margin, int):
            raise Untranslatable("stands for a branch or a loop whose shapes never fit")

    def unknown(self, spec: TensorSpec) -> Value:
        return Value(self, Wire(spec.dtype), spec)

    def _results(
        self, op: Operation, op_type: str, inputs: Sequence[Value | None], **bodies: Scope
    ) -> list[Value]:
        specs = [spec_of(y.type) for y in op.results]
        wires = self.nodes(op_type, inputs, [spec.dtype for spec in specs], **bodies)
        return [Value(self, wire, spec) for wire, spec in zip(wires, specs, strict=True)]

    def branch(self, op: IfOp, condition: Value, *captures: Value) -> list[Value]:
        return self._choose(op, condition, *(partial(self.run, x, captures) for x in op.blocks))

    def _choose(self, op: Operation, condition: Value, *ways: Body) -> list[Value]:
        bodies = {}
        for key, way in zip(("then_branch", "else_branch"), ways, strict=True):
            with self.graph.nested(shares=False) as bodies[key]:
                self.finish(way)
        return self._results(op, "If", [condition], **bodies)

    def loop(
        self, op: LoopOp, state: Sequence[Value], sliced: Sequence[Value], captures: Sequence[Value]
    ) -> list[Value]:
        cell = Recurrence.find(self, op, state, sliced[0], captures) if len(sliced) == 1 else None
        if cell is None:
            return self._loop(op, state, sliced, captures)
        return self._choose(
            op,
            cell.is_ordinary(),
            lambda: cell.as_one_node(op),
            lambda: self._loop(op, state, [cell.rows()], captures),
        )

    def _loop(
        self, op: LoopOp, state: Sequence[Value], sliced: Sequence[Value], captures: Sequence[Value]
    ) -> list[Value]:
        """A scan becomes a `Loop` too, since ONNX's `Scan` keeps the shapes of its state."""
        count = self.size(sliced[0].shape[0]) if sliced else None
        with self.graph.nested() as body:
            trip, goes_on = (self.input(TensorSpec((), dtype)) for dtype in (INT64, BOOL))
            own = [self.input(spec_of(x.type)) for x in op.body.args[: op.carried]]
            if count is not None and op.reverse:
                trip = count - 1 - trip
            own += (self.value(self.node("Gather", x, trip), x.shape[1:]) for x in sliced)
            ahead = [goes_on] if sliced else []
            self.finish(lambda: [*ahead, *self.run(op.body, [*own, *captures])])
            if not sliced:  # the flag is both the condition and a part of the state
                outputs, body.outputs = body.outputs, []
                self.graph.set_outputs([outputs[0], *outputs])
        flag = self.full((), True, BOOL) if sliced else state[0]
        results = self._results(op, "Loop", [count, flag, *state], body=body)
        self.find_sizes(results)
        for at, stack in enumerate(results[op.carried :], op.carried):
            if not all(isinstance(size, int) for size in stack.shape[1:]):
                # With no trip, a stack cannot know the sizes of its rows.
                stack = self.value(self.reshaped(stack, stack.shape), stack.shape)
            results[at] = self.call("core.flip", stack, axes=(0,)) if op.reverse else stack
        return results
