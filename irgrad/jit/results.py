"""Makes, on each call, the Python objects that a function gave out while it was recorded."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irgrad.frontend.tensor import Tensor
from irgrad.jit import lists, nests, scalars
from irgrad.jit.layouts import Lost, Maybe
from irgrad.jit.places import MISSING, PLAIN
from irgrad.jit.tracer import current, refuse

Builder = Callable[[Sequence[Tensor], Sequence[Tensor]], Any]
"""Takes the inputs and the outputs of a call."""


class Results:
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._inputs = {tensor: position for position, tensor in enumerate(inputs)}
        self.outputs: dict[Tensor, int] = {}
        """The tensors that the program has to give, with their positions."""

    def builder(self, value: Any) -> Builder:
        if isinstance(value, Tensor):
            return (lambda *_: value) if value.is_eager else self._tensor_builder(value)
        if value is MISSING or isinstance(value, PLAIN) or current().is_outer(value):
            return lambda *_: value
        if isinstance(value, np.ndarray):
            return lambda *_: value.copy()
        if lists.is_open(value):
            rows = self.builder(lists.rows_of(value))
            split: Any = Tensor.tolist if lists.holds_numbers(value) else list
            return lambda *given: split(rows(*given))
        if isinstance(value, Lost | Maybe):
            refuse("an outer variable gets values of different kinds, depending on a tensor")
        if (parts := nests.taken_apart(value)) is None:
            refuse(f"the function gives out a new {type(value).__name__}")
        form, items = parts[0], list(map(self.builder, parts[1]))
        return lambda *given: nests.put_together(form, [item(*given) for item in items])

    def position(self, tensor: Tensor) -> int:
        """Makes `tensor` an output, unless it is one."""
        return self.outputs.setdefault(tensor, len(self.outputs))

    def _tensor_builder(self, tensor: Tensor) -> Builder:
        if (position := self._inputs.get(tensor)) is not None:
            return lambda inputs, _: inputs[position]
        at = self.position(tensor)
        if scalars.is_traced(tensor):
            return lambda _, outputs: outputs[at].item()
        return lambda _, outputs: outputs[at]


def copied_tensors(result: Any) -> list[Tensor]:
    """A new tensor for each in a result. An open list is stacked."""
    if lists.is_open(result):
        return [lists.rows_of(result).clone()]
    if parts := nests.taken_apart(result):
        return [tensor for item in parts[1] for tensor in copied_tensors(item)]
    return [result.clone()] if isinstance(result, Tensor) else []
