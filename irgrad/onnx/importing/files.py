"""From a file or a message to a `Model`, cut down to what some outputs need."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import TensorSpec, type_of
from irgrad.io.files import PathLike
from irgrad.onnx.importing import ops  # noqa: F401 - it fills the table of converters
from irgrad.onnx.importing.errors import ModelError
from irgrad.onnx.importing.graph import Input, Model, Weight
from irgrad.onnx.importing.reading import Reader, nested_nodes, opsets_of

Names = Sequence[str] | None


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Errors meanwhile name the file. Protobuf and ONNX tell of damage by many kinds of them."""
    try:
        yield
    except IRError as error:
        error.message = f"{file}: {error.message}"
        raise
    except (OSError, MemoryError):
        raise
    except Exception as error:  # noqa: BLE001
        reason = f"{type(error).__name__}: {error}"[:300]
        raise ModelError(f"{file} is damaged, or is not an ONNX model ({reason})") from None


def read_model(
    source: PathLike | ModelProto, inputs: Names = None, outputs: Names = None
) -> tuple[Model, dict[Weight, np.ndarray]]:
    """A model, and the values of its weights."""
    file = "<model>" if isinstance(source, ModelProto) else os.fspath(source)
    with naming(file):
        if isinstance(source, ModelProto):
            proto, reader = source, Reader(source.functions, None, source.ByteSize())
        else:
            proto = ModelProto()
            size = proto.ParseFromString(Path(file).read_bytes())
            reader = Reader(proto.functions, os.path.dirname(os.path.abspath(file)), size)
        if not proto.graph.output or not proto.opset_import:
            raise ValueError("it has no outputs, or no opset")
        return _read(file, proto, reader, inputs, outputs), reader.arrays


def _read(file: str, proto: ModelProto, reader: Reader, cuts: Names, wanted: Names) -> Model:
    graph, is_whole, cuts = proto.graph, cuts is None and wanted is None, list(cuts or ())
    outputs = [y.name for y in graph.output] if wanted is None else list(wanted)
    stored = {x.name: x for x in graph.initializer}
    declared = {x.name: x for x in graph.input}
    names = {*stored, *declared, *(name for node in graph.node for name in node.output if name)}
    if unknown := [name for name in (*cuts, *outputs) if name not in names]:
        raise ModelError(f"it has no values named {unknown}")
    nodes, needed = _needed(graph, set(cuts), outputs)
    fed = [name for name in declared if name not in stored and (is_whole or name in needed)]
    fed = list(dict.fromkeys([*cuts, *fed]))
    inputs = [_input(declared[x], reader) if x in declared else Input(x) for x in fed]
    for output in graph.output:
        if output.name in outputs and output.type.WhichOneof("value"):
            _input(output, reader)
    if graph.sparse_initializer:
        reader.lacks("sparse tensors")
    initializers = (x for name, x in stored.items() if name in needed and name not in cuts)
    body = reader.body(fed, outputs, nodes, opsets_of(proto.opset_import), initializers)
    reader.require_supported()
    return Model(file, body, inputs, list(reader.arrays))


def _needed(
    graph: GraphProto, cuts: set[str], outputs: Sequence[str]
) -> tuple[list[NodeProto], set[str]]:
    """The nodes that lead from `cuts` and the inputs to `outputs`, and the names that they use."""
    nodes, needed = [], set(outputs)
    for node in reversed(graph.node):
        if any(name and name in needed and name not in cuts for name in node.output):
            nodes.append(node)
            for each in nested_nodes([node]):
                needed.update(each.input, (y.name for x in each.attribute for y in x.g.output))
    return nodes[::-1], needed


def _input(info: ValueInfoProto, reader: Reader) -> Input:
    if not info.type.HasField("tensor_type"):
        reader.lacks("inputs and outputs that are not tensors")
        return Input(info.name)
    declared = info.type.tensor_type
    dtype = reader.dtype(declared.elem_type) if declared.elem_type else None
    if dtype is None or not declared.HasField("shape"):
        return Input(info.name, None, dtype)
    sizes = (x.dim_value if x.HasField("dim_value") else -1 for x in declared.shape.dim)
    spec = TensorSpec(tuple(OPEN if size < 0 else size for size in sizes), dtype)
    type_of(spec)  # applies the limits on size
    return Input(info.name, spec.shape, dtype)
