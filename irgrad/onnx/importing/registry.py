"""The table of converters, each of which records one ONNX op.

A converter's parameters are the op's inputs in order, and then its attributes by name. An input
arrives as a `Value`, unless its annotation is one of these:

| `Sizes` | Integers, of which those that only a run can tell are values |
| `Axes` | Integers that must be known now |
| `np.ndarray` | An array that must be known now |

It may also take `opset`, the version of ONNX; `outputs`, how many the node has; and `scope`.
"""

import inspect
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, TypeVar, get_args

import numpy as np

from irgrad.dialects.specs import Axes
from irgrad.dialects.value import Sizes

F = TypeVar("F", bound=Callable[..., Any])


class Converter:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.signature = function, inspect.signature(function)
        self.options: dict[int, Any] = {}
        """The annotation of each input that is not taken as a value, by its position."""
        for at, parameter in enumerate(self.signature.parameters.values()):
            kind = parameter.annotation
            kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
            if parameter.kind is not parameter.KEYWORD_ONLY and kind in (Sizes, Axes, np.ndarray):
                self.options[at] = kind

    def takes(self, attribute: str) -> bool:
        parameters = self.signature.parameters
        return attribute in parameters or any(x.kind is x.VAR_KEYWORD for x in parameters.values())


CONVERTERS: dict[str, Converter] = {}


def converts(*ops: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        CONVERTERS.update(dict.fromkeys(ops, Converter(function)))
        return function

    return register


def convert_each(table: Mapping[str, Callable[..., Any]]) -> None:
    for op, function in table.items():
        converts(op)(function)
