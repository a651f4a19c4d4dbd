"""What ONNX itself says of its ops: their versions, their attributes and their definitions."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from onnx import AttributeProto, FunctionProto, defs, helper

from irgrad.dialects.specs import TensorSpec
from irgrad.onnx.importing.graph import Node
from irgrad.onnx.importing.registry import CONVERTERS

OLDEST_OPSET, NEWEST_OPSET = 11, 29
"""The converters follow each definition of an op that holds in one of these opsets."""


@cache
def schema_of(op: str, opset: int) -> Any:
    """None if there is no such op. ONNX's type hints for a schema lack most of its members."""
    is_known = 1 <= opset <= defs.onnx_opset_version() and defs.has(op, opset)
    return defs.get_schema(op, opset) if is_known else None


def has_converter(op: str, opset: int) -> bool:
    schema = schema_of(op, opset)
    if schema is None or schema.deprecated or op not in CONVERTERS:
        return False
    return defs.get_schema(op, max(opset, OLDEST_OPSET)).since_version <= min(opset, NEWEST_OPSET)


def is_supported(op: str, opset: int) -> bool:
    schema = schema_of(op, opset)
    if schema is None or schema.deprecated:
        return False
    is_defined = schema.has_function or schema.has_context_dependent_function
    takes_graph = AttributeProto.GRAPH in attribute_types(op, opset).values()
    return has_converter(op, opset) or (is_defined and not takes_graph)


@cache
def attribute_types(op: str, opset: int) -> dict[str, int]:
    schema = schema_of(op, opset)
    return {name: int(each.type) for name, each in schema.attributes.items()} if schema else {}


@cache
def default_attributes(op: str, opset: int) -> dict[str, Any]:
    attributes = defs.get_schema(op, opset).attributes.items()
    return {name: plain_value(x.default_value) for name, x in attributes if x.default_value.type}


def plain_value(attribute: AttributeProto) -> Any:
    """The value of an attribute that holds numbers or text."""
    if attribute.type == AttributeProto.STRING:
        return attribute.s.decode()
    if attribute.type == AttributeProto.STRINGS:
        return tuple(text.decode() for text in attribute.strings)
    value = helper.get_attribute_value(attribute)
    return tuple(value) if isinstance(value, list) else value


def definition_of(
    node: Node, attributes: Mapping[str, Any], inputs: Sequence[TensorSpec | None]
) -> FunctionProto:
    """The function of other ops that ONNX gives for a node."""
    schema = schema_of(node.op, node.opset)
    if schema.has_function:
        version = _nearest(schema.function_opset_versions, node.opset)
        return FunctionProto.FromString(schema.get_function_with_opset_version(version))
    proto, types = (
        helper.make_node(node.op, node.inputs, node.outputs),
        attribute_types(node.op, node.opset),
    )
    proto.attribute.extend(
        helper.make_attribute(name, value, attr_type=types[name])
        for name, value in attributes.items()
    )
    version = _nearest(schema.context_dependent_function_opset_versions, node.opset)
    return FunctionProto.FromString(
        schema.get_context_dependent_function_with_opset_version(
            version, proto.SerializeToString(), list(map(_type_bytes, inputs))
        )
    )


def _nearest(versions: Sequence[int], opset: int) -> int:
    """ONNX may have defined an op by a function only some opsets after the op came."""
    return max((each for each in versions if each <= opset), default=min(versions))


def _type_bytes(spec: TensorSpec | None) -> bytes:
    if spec is None:
        return b""
    shape = [size if isinstance(size, int) else None for size in spec.shape]
    code = helper.np_dtype_to_tensor_dtype(spec.dtype)
    return helper.make_tensor_type_proto(code, shape).SerializeToString()
