"""Reads the graphs of an ONNX message, and finds all in them that irgrad lacks."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    TensorProto,
    external_data_helper,
    numpy_helper,
)

from irgrad.dialects.specs import TensorSpec
from irgrad.onnx.importing import schemas
from irgrad.onnx.importing.errors import ModelError, UnsupportedError
from irgrad.onnx.importing.facts import MAX_KNOWN
from irgrad.onnx.importing.graph import DTYPES, Graph, Node, Reference, Weight
from irgrad.onnx.importing.registry import CONVERTERS

MAX_DEPTH = 24
MAX_COST = 1_000_000
MAX_GROWTH = 16
"""The tensors of a model may take so many times the bytes of its files."""
TRACES_OF_A_LOOP = 3

_UNTRAINED = {
    "BatchNormalization": (3, 4),
    "Clip": (1, 2),
    "DequantizeLinear": (1,),
    "Pow": (1,),
    "QLinearConv": (1, 4, 6),
    "QLinearMatMul": (1, 4, 6),
    "QuantizeLinear": (1,),
}
"""The float inputs that are measured or chosen."""

Opsets = Mapping[str, int]


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nested_nodes(attribute.g.node)


def opsets_of(imports: Iterable[Any]) -> Opsets:
    return {_domain(each.domain): each.version for each in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


class Reader:
    """`folder` holds any external data, and `size` is the bytes of the message."""

    def __init__(
        self,
        functions: Iterable[FunctionProto] = (),
        folder: str | None = None,
        size: int = 1 << 30,
    ) -> None:
        self._protos = {(_domain(x.domain), x.name, x.overload): x for x in functions}
        self._functions: dict[tuple[str, str, str], Graph | None] = {}
        self._folder, self._files, self._bytes_left = folder, set[int](), MAX_GROWTH * size
        self._depth = 0
        self._missing: set[str] = set()
        self.arrays: dict[Weight, np.ndarray] = {}

    def require_supported(self) -> None:
        if self._missing:
            raise UnsupportedError(f"irgrad lacks {', '.join(sorted(self._missing))}")

    def dtype(self, code: int) -> np.dtype | None:
        if code not in DTYPES:
            self.lacks(f"the element type {TensorProto.DataType.Name(code)}")
        return DTYPES.get(code)

    def lacks(self, what: str) -> None:
        self._missing.add(what)

    def graph(self, proto: GraphProto, opsets: Opsets) -> Graph:
        if proto.sparse_initializer:
            self.lacks("sparse tensors")
        inputs, outputs = ([x.name for x in values] for values in (proto.input, proto.output))
        return self.body(inputs, outputs, proto.node, opsets, proto.initializer)

    def function(self, proto: FunctionProto, opsets: Opsets) -> Graph:
        opsets = {**opsets, **opsets_of(proto.opset_import)}
        graph = self.body(list(proto.input), list(proto.output), proto.node, opsets)
        graph.defaults = {x.name: self._attribute(x, opsets) for x in proto.attribute_proto}
        return graph

    def body(
        self,
        inputs: list[str],
        outputs: list[str],
        nodes: Sequence[NodeProto],
        opsets: Opsets,
        initializers: Iterable[TensorProto] = (),
    ) -> Graph:
        self._depth += 1
        _require_depth(self._depth)
        graph = Graph(inputs, outputs, [self._node(node, opsets) for node in nodes])
        self._depth -= 1
        self._store(graph, {x.name: self._array(x) for x in initializers}, nodes)
        for node in graph.nodes:
            inner = [x for x in (node.function, *node.attributes.values()) if isinstance(x, Graph)]
            traces = TRACES_OF_A_LOOP if node.op in ("Loop", "Scan") else 1
            graph.cost += 1 + traces * sum(each.cost for each in inner)
            graph.depth = max([graph.depth, *(each.depth + 1 for each in inner)])
        _require_depth(graph.depth)
        if graph.cost > MAX_COST:
            raise ModelError(f"its functions and loops expand to more than {MAX_COST} nodes")
        return graph

    def _store(
        self, graph: Graph, arrays: dict[str, np.ndarray], nodes: Sequence[NodeProto]
    ) -> None:
        """Decides which tensors are weights. The others are constants in the IR."""
        literals, remaining = set(), []
        for node in graph.nodes:
            value = node.attributes.get("value")
            if node.op == "Constant" and isinstance(value, np.ndarray) and value.size > MAX_KNOWN:
                arrays[node.outputs[0]] = value
                literals.add(node.outputs[0])
            elif (
                node.op == "Identity"
                and node.inputs[0] in arrays
                and node.inputs[0] not in literals
            ):
                # Exporters store weights that happen to be equal only once.
                arrays[node.outputs[0]] = self._counted(arrays[node.inputs[0]])
            else:
                remaining.append(node)
        graph.nodes = remaining
        uses = _special_uses(nodes) if arrays else {}
        for name, array in arrays.items():
            spec, kinds = TensorSpec.of(array), uses.get(name, ())
            is_small = array.size <= MAX_KNOWN and not spec.is_float
            if is_small or not array.ndim or not array.size or "option" in kinds:
                graph.stored[name] = array
                continue
            is_fixed = "untrained" in kinds or not spec.is_float
            kind: Any = "buffer" if is_fixed else "frozen" if name in literals else "trained"
            graph.stored[name] = weight = Weight(name, spec, kind)
            self.arrays[weight] = array

    def _node(self, proto: NodeProto, opsets: Opsets) -> Node:
        op, domain = proto.op_type, _domain(proto.domain)
        attributes = {x.name: self._attribute(x, opsets) for x in proto.attribute}
        opset = opsets.get(domain, 0)
        node = Node(op, proto.name, opset, list(proto.input), list(proto.output), attributes)
        if (key := (domain, op, proto.overload)) in self._protos:
            node.op, node.function = f"{domain}.{op}", self._local_function(key, opsets)
            if any(isinstance(value, Graph) for value in attributes.values()):
                self.lacks("graphs as attributes of functions")
        elif domain:
            self.lacks(f"the op {f'{domain}.{op}'!r}")
        elif not schemas.is_supported(op, opset):
            self.lacks(f"the op {op!r}" + f" of opset {opset}" * (op in CONVERTERS))
        else:
            types = schemas.attribute_types(op, opset)
            if wrong := [x.name for x in proto.attribute if types.get(x.name) != x.type]:
                raise ModelError(
                    f"in opset {opset}, the {node} can have no such attributes {wrong}"
                )
            if op.startswith("Cast") and isinstance(attributes.get("to"), int):
                self.dtype(attributes["to"])
        return node

    def _local_function(self, key: tuple[str, str, str], opsets: Opsets) -> Graph:
        if key not in self._functions:
            self._functions[key] = None
            self._functions[key] = self.function(self._protos[key], opsets)
        if (graph := self._functions[key]) is None:
            raise ModelError(f"the function {key[1]!r} calls itself")
        return graph

    def _attribute(self, proto: AttributeProto, opsets: Opsets) -> Any:
        if proto.ref_attr_name:
            return Reference(proto.ref_attr_name)
        if proto.type == AttributeProto.GRAPH:
            return self.graph(proto.g, opsets)
        if proto.type == AttributeProto.TENSOR:
            return self._array(proto.t)
        return schemas.plain_value(proto)

    def _array(self, proto: TensorProto) -> np.ndarray:
        if self.dtype(proto.data_type) is None:
            return np.empty(0)
        if min(proto.dims, default=0) < 0:
            raise ModelError(f"the tensor {proto.name!r} has the shape {list(proto.dims)}")
        if not external_data_helper.uses_external_data(proto):
            return self._counted(numpy_helper.to_array(proto))
        if self._folder is None:
            raise ModelError(f"the tensor {proto.name!r} is external, so give the model's path")
        # ONNX refuses links, paths that leave the folder, and ranges that leave the file.
        array = numpy_helper.to_array(proto, self._folder)
        location = external_data_helper.ExternalDataInfo(proto).location
        if (file := os.stat(os.path.join(self._folder, location))).st_ino not in self._files:
            self._files.add(file.st_ino)
            self._bytes_left += MAX_GROWTH * file.st_size
        return self._counted(array)

    def _counted(self, array: np.ndarray) -> np.ndarray:
        self._bytes_left -= array.nbytes
        if self._bytes_left < 0:
            raise ModelError(f"its tensors take more than {MAX_GROWTH} times the size of its files")
        return array


def _require_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ModelError(f"its branches, loops and functions nest more than {MAX_DEPTH} deep")


def _special_uses(nodes: Iterable[NodeProto]) -> dict[str, set[str]]:
    uses = defaultdict(set)
    for node in nested_nodes(nodes):
        options = CONVERTERS[node.op_type].options if node.op_type in CONVERTERS else ()
        for at, name in enumerate(node.input):
            if at in options:
                uses[name].add("option")
            elif at in _UNTRAINED.get(node.op_type, ()):
                uses[name].add("untrained")
    return uses
