"""A model as plain Python objects, which hold nothing of the file."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from onnx import TensorProto, helper

from irgrad.dialects.specs import ELEMENT_TYPES, Shape, TensorSpec
from irgrad.onnx.importing.errors import UnsupportedError

DTYPES: dict[int, np.dtype] = {
    helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in ELEMENT_TYPES
}


def dtype_of(code: int) -> np.dtype:
    """The dtype for one of ONNX's numbers for element types."""
    if code not in DTYPES:
        raise UnsupportedError(
            f"the element type {TensorProto.DataType.Name(code)} is not supported"
        )
    return DTYPES[code]


@dataclass(frozen=True)
class Reference:
    """In the place of an attribute's value, the name of one of the enclosing function's."""

    name: str


@dataclass(eq=False)
class Node:
    op: str
    name: str
    opset: int
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    function: Graph | None = None
    """What defines the op, if it is one of the model's own."""

    def __str__(self) -> str:
        return f"{self.op} node {self.name or next(iter(self.outputs), '')!r}"


@dataclass(eq=False)
class Weight:
    """A stored tensor that a layer keeps. Its name may repeat in another graph."""

    name: str
    spec: TensorSpec
    kind: Literal["trained", "frozen", "buffer"]


@dataclass(eq=False)
class Graph:
    """The body of a model, a branch, a loop or a function."""

    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]
    stored: dict[str, Weight | np.ndarray] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    """Those of a function's attributes."""
    cost: int = 0
    """How many nodes recording it may visit."""
    depth: int = 1
    """How many graphs nest in one another, from this one down."""


@dataclass(frozen=True)
class Input:
    """What a model leaves undeclared is None."""

    name: str
    shape: Shape | None = None
    dtype: np.dtype | None = None

    def spec_for(self, given: TensorSpec) -> TensorSpec:
        shape = given.shape if self.shape is None else self.shape
        return TensorSpec(shape, given.dtype if self.dtype is None else self.dtype)


@dataclass(eq=False)
class Model:
    file: str
    graph: Graph
    inputs: list[Input]
    weights: list[Weight]
