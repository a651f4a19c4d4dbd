"""Records the nodes of a graph, one converter or function after another."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.dialects.names import set_name
from irgrad.dialects.op import Precision
from irgrad.dialects.specs import FLOAT32
from irgrad.dialects.value import Sizes, Value
from irgrad.frontend.mode import thread
from irgrad.frontend.static_recorder import StaticRecorder
from irgrad.onnx.importing import schemas
from irgrad.onnx.importing.errors import ModelError, UnsupportedError
from irgrad.onnx.importing.facts import Facts
from irgrad.onnx.importing.graph import Graph, Node, Reference, Weight
from irgrad.onnx.importing.reading import Reader
from irgrad.onnx.importing.registry import CONVERTERS

_PRODUCTS = {"Conv": "conv2d", "ConvTranspose": "conv2d_transpose", "Einsum": "einsum"}
_PRODUCTS |= {"Gemm": "linear", "MatMul": "matmul"}
"""The ops that `auto_cast` acts on, each with its name in the lists of that."""


@dataclass(frozen=True)
class Scope:
    """The values that a graph can name. A sequence of tensors is a list."""

    recorder: StaticRecorder
    facts: Facts
    weights: Mapping[Weight, Value]
    values: ChainMap[str, Any] = field(default_factory=ChainMap)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Those of the function that is being called."""

    def run(self, graph: Graph, inputs: Sequence[Any]) -> list[Any]:
        """Records a graph that sees the values of this scope, and gives its outputs."""
        if len(inputs) != len(graph.inputs):
            raise ModelError(f"a graph of {len(graph.inputs)} inputs is given {len(inputs)}")
        own = {
            name: self.weights[x] if isinstance(x, Weight) else self.facts.constant(x)
            for name, x in graph.stored.items()
        }
        own.update(zip(graph.inputs, inputs, strict=True))
        inner = replace(self, values=self.values.new_child(own))
        for node in graph.nodes:
            for name, value in inner._outputs_of(node):
                own.setdefault(name, value)  # an inner value that is fed stays as it is
        return list(map(inner._find, graph.outputs))

    def _find(self, name: str) -> Any:
        if name and name not in self.values:
            raise ModelError(f"nothing gives {name!r} before it is used")
        return self.values[name] if name else None

    def _outputs_of(self, node: Node) -> list[tuple[str, Any]]:
        try:
            results = self._record(node)
            if any(node.outputs[len(results) :]):
                raise UnsupportedError(f"only its first {len(results)} outputs are supported")
        except IRError as error:
            error.message = f"{node}: {error.message}"
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"{node}: its inputs or attributes are not valid ({error})") from error
        named = [pair for pair in zip(node.outputs, results, strict=False) if pair[0]]
        for name, value in named:
            if isinstance(value, Value) and value.ref.name_hint is None:
                set_name(value.ref, name)
        return named

    def _record(self, node: Node) -> list[Any]:
        inputs = list(map(self._find, node.inputs))
        attributes = {
            name: self.attributes[value.name] if isinstance(value, Reference) else value
            for name, value in node.attributes.items()
            if not isinstance(value, Reference) or value.name in self.attributes
        }
        if node.function is not None:
            return self._call(node.function, inputs, attributes)
        if schemas.has_converter(node.op, node.opset):
            mark = self.recorder.last_op
            results = self._convert(node, inputs, attributes)
            self.facts.learn(self.recorder.ops_after(mark))
            return [self.facts.simplest(y) if isinstance(y, Value) else y for y in results]
        specs = [None if x is None else x.spec for x in inputs]
        reader, definition = Reader(), schemas.definition_of(node, attributes, specs)
        if not definition.node:
            raise UnsupportedError("ONNX does not define it for these inputs and attributes")
        body = reader.function(definition, {"": node.opset})
        reader.require_supported()
        body.outputs = [
            y if wanted else "" for y, wanted in zip(body.outputs, node.outputs, strict=False)
        ]
        body.defaults = schemas.default_attributes(node.op, node.opset)
        weights = {weight: self.facts.constant(array) for weight, array in reader.arrays.items()}
        return replace(self, weights=weights)._call(body, inputs, attributes)

    def _call(self, function: Graph, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        inner = replace(self, values=ChainMap(), attributes=function.defaults | attributes)
        return inner.run(function, inputs + [None] * (len(function.inputs) - len(inputs)))

    def _convert(self, node: Node, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        converter = CONVERTERS[node.op]
        parameters = converter.signature.parameters
        defaults = schemas.default_attributes(node.op, node.opset)
        given = {name: x for name, x in (defaults | attributes).items() if converter.takes(name)}
        for name, value in attributes.items():
            if name not in given and value != defaults.get(name):
                raise UnsupportedError(f"its attribute {name!r} is not supported")
        context = {"opset": node.opset, "outputs": len(node.outputs), "scope": self}
        given |= {name: x for name, x in context.items() if name in parameters}
        for at, (name, value) in enumerate(zip(parameters, inputs, strict=False)):
            if value is not None and at in converter.options:
                inputs[at] = self._option(value, name, converter.options[at])
        if (half := _half_precision(node.op, inputs)) is not None:
            narrow = (None if x is None else x.astype(half) for x in inputs)
            return [converter.function(*narrow, **given).astype(FLOAT32)]
        results = converter.function(*inputs, **given)
        return list(results) if isinstance(results, tuple) else [results]

    def _option(self, value: Value, name: str, kind: Any) -> Any:
        if kind == Sizes:
            return self.facts.sizes(value)
        if value.spec.count == 0:
            array = np.empty(0, value.dtype)
        else:
            array = self.facts.require_known(value, f"its input {name!r}")
        return array if kind is np.ndarray else tuple(map(int, array.flat))


def _half_precision(op: str, inputs: Sequence[Any]) -> np.dtype | None:
    """The dtype that `auto_cast` wants a node computed in, if that is not its own."""
    if (policy := thread.autocast) is None or op not in _PRODUCTS or inputs[0].dtype != FLOAT32:
        return None
    return policy.dtype if policy.precision_of(_PRODUCTS[op]) is Precision.HALF else None
