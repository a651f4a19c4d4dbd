"""An ONNX graph under construction. Equal nodes are shared, and unused ones are left out."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper

from irgrad.dialects.specs import INT64, Shape
from irgrad.dialects.translation import Untranslatable


@dataclass(eq=False)
class Wire:
    """A tensor of the graph: a node's output, a constant `array`, or else an input."""

    dtype: np.dtype
    node: Node | None = None
    array: np.ndarray | None = None
    name: str | None = None


@dataclass(eq=False)
class Node:
    op_type: str
    inputs: Sequence[Wire | None]
    attrs: dict[str, Any]
    place: str | None
    outputs: list[Wire] = field(default_factory=list)


@dataclass(eq=False)
class Scope:
    """The main graph, or the body of an `If` or a `Loop`."""

    nodes: list[Node] = field(default_factory=list)
    inputs: list[tuple[Wire, Shape]] = field(default_factory=list)
    outputs: list[tuple[Wire, Shape]] = field(default_factory=list)


def element_type(dtype: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


@cache
def _schema(op_type: str, opset: int) -> defs.OpSchema | None:
    return defs.get_schema(op_type, opset) if defs.has(op_type, opset) else None


@cache
def _takes(op_type: str, opset: int, names: tuple[str, ...], dtype: np.dtype | None) -> bool:
    """Whether the op has these attributes or inputs, and takes `dtype` as its main type."""
    if (schema := _schema(op_type, opset)) is None:
        return False
    types = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    if dtype is not None and "T" in types:
        spelled = onnx.TensorProto.DataType.Name(element_type(dtype)).lower()
        if f"tensor({spelled})" not in types["T"]:
            return False
    return {*schema.attributes, *(each.name for each in schema.inputs)} >= set(names)


class Graph:
    def __init__(self, opset: int) -> None:
        self.opset, self.scope = opset, Scope()
        self._shared: MutableMapping[Hashable, Node] = {}
        self._constants: dict[Hashable, Wire] = {}

    def constant(self, array: np.ndarray) -> Wire:
        key = array.dtype, array.shape, array.tobytes()
        return self._constants.setdefault(key, Wire(array.dtype, array=array))

    def require_opset(self, least: int, what: str) -> None:
        if self.opset < least:
            raise Untranslatable(f"needs ONNX's {what}, from opset {least} on")

    def add(
        self,
        op_type: str,
        inputs: Sequence[Wire | None],
        dtypes: Sequence[np.dtype],
        place: str | None,
        attrs: dict[str, Any],
    ) -> Node:
        """Of `attrs`, those that this opset has made inputs become int64 constants."""
        typed = inputs[op_type == "Where"] if inputs else None
        signature = tuple(attrs), typed and typed.dtype
        if not _takes(op_type, self.opset, *signature):
            later = range(self.opset, defs.onnx_opset_version() + 1)
            least = next((at for at in later if _takes(op_type, at, *signature)), None)
            self.require_opset(least or 0, op_type)
            raise Untranslatable(f"needs ONNX's {op_type}, which does not take {signature[1]}")
        schema, inputs, attrs = _schema(op_type, self.opset), list(inputs), dict(attrs)
        assert schema is not None
        for formal in schema.inputs[len(inputs) :]:
            if formal.name in attrs:
                inputs.append(self.constant(np.array(attrs.pop(formal.name), INT64)))
        key = op_type, *inputs, *attrs.items()
        if key not in self._shared:
            self._shared[key] = node = Node(op_type, inputs, attrs, place)
            node.outputs += (Wire(dtype, node) for dtype in dtypes)
            self.scope.nodes.append(node)
        return self._shared[key]

    @contextmanager
    def nested(self, shares: bool = True) -> Iterator[Scope]:
        """Adds nodes to a new body meanwhile, from which the outer wires can be seen.

        A branch `shares` no node, or what only it needs would be computed outside, every time.
        """
        outer = self.scope, self._shared
        self.scope, self._shared = Scope(), ChainMap({}, self._shared if shares else {})
        try:
            yield self.scope
        finally:
            self.scope, self._shared = outer

    def set_outputs(self, outputs: Iterable[tuple[Wire, Shape]]) -> None:
        """ONNX wants each output of a body to come from a node of its own in that body."""
        unused = {wire for node in self.scope.nodes for wire in node.outputs}
        for wire, shape in outputs:
            if wire not in unused:
                self.scope.nodes.append(node := Node("Identity", [wire], {}, None))
                node.outputs.append(wire := Wire(wire.dtype, node))
            unused.discard(wire)
            self.scope.outputs.append((wire, shape))


class Serializer:
    """Names the wires, and makes protos. `constants` gets the arrays that they use, by name."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self._taken, self._numbers = {*reserved, ""}, count()

    def unique(self, name: str) -> str:
        """`name` itself if it is free, and otherwise with a number."""
        free = name
        while free in self._taken:
            free = f"{name}_{next(self._numbers)}"
        self._taken.add(free)
        return free

    def _name(self, wire: Wire | None) -> str:
        if wire is None:
            return ""
        if not wire.name:
            kind = wire.node.op_type if wire.node else "state" if wire.array is None else "constant"
            wire.name = self.unique(f"{kind}_{next(self._numbers)}")
        if wire.array is not None:
            self.constants[wire.name] = wire.array
        return wire.name

    def graph(
        self, scope: Scope, name: str, dimension: Callable[[Any], str | None] = lambda _: None
    ) -> onnx.GraphProto:
        """`dimension` names the open sizes of the inputs and outputs."""

        def declare(wire: Wire, shape: Shape) -> onnx.ValueInfoProto:
            sizes = [size if isinstance(size, int) else dimension(size) for size in shape]
            return helper.make_tensor_value_info(self._name(wire), element_type(wire.dtype), sizes)

        nodes = list(map(self._node, _needed(scope)[0]))
        inputs, outputs = ([declare(*x) for x in side] for side in (scope.inputs, scope.outputs))
        return helper.make_graph(nodes, name, inputs, outputs)

    def _node(self, node: Node) -> onnx.NodeProto:
        attrs = {
            key: self.graph(value, key) if isinstance(value, Scope) else value
            for key, value in node.attrs.items()
        }
        inputs, outputs = (list(map(self._name, side)) for side in (node.inputs, node.outputs))
        return helper.make_node(node.op_type, inputs, outputs, outputs[0], node.place, **attrs)


def _needed(scope: Scope) -> tuple[list[Node], set[Wire | None]]:
    """The nodes that the outputs need, and the wires that those read."""
    nodes: list[Node] = []
    read: set[Wire | None] = {wire for wire, _ in scope.outputs}
    for node in reversed(scope.nodes):
        if not read.isdisjoint(node.outputs):
            nodes.append(node)
            bodies = (value for value in node.attrs.values() if isinstance(value, Scope))
            read.update(node.inputs, *(_needed(body)[1] for body in bodies))
    return nodes[::-1], read
