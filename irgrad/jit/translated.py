"""`TranslatedLayer`, a saved model that is a layer again."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from irgrad.dialects.op import copy_op
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.dialects.value import Value
from irgrad.frontend import names
from irgrad.frontend.copying import input_names
from irgrad.frontend.program import Program
from irgrad.frontend.recording import operation, static_recording
from irgrad.frontend.state import declare
from irgrad.frontend.static_recorder import RANDOM_SPEC, RANDOM_STATE, retyped
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.jit.arguments import require_fit
from irgrad.nn.initializer import Assign
from irgrad.nn.layer import Layer
from irgrad.tensor.creation import to_tensor


class TranslatedLayer(Layer):
    """Its weights are `param_0`, `param_1` and so on. It always computes as in evaluation."""

    def __init__(
        self, program: Program, inputs: Sequence[str], weights: Mapping[str, np.ndarray]
    ) -> None:
        super().__init__()
        if others := set(input_names(program.recorder.function)) - {*inputs, RANDOM_STATE}:
            raise NotImplementedError(f"a layer cannot take the ragged inputs {sorted(others)}")
        self._inputs, self._weight_count = tuple(inputs), len(weights)
        self.program = lambda: program
        self._run = _as_operation(program, (*inputs, *weights))
        for at, (name, array) in enumerate(weights.items()):
            saved = program.recorder.find(name)
            weight = Parameter(names.generate(name), saved.spec, not saved.stop_gradient)
            self.add_parameter(f"param_{at}", declare(weight, Assign(array).sample))
        self.training = False

    def forward(self, *inputs: Any) -> Any:
        """One tensor if the model has one output, and otherwise a list."""
        if len(inputs) != len(self._inputs):
            raise TypeError(f"the model takes {list(self._inputs)}, but gets {len(inputs)} inputs")
        tensors = [x if isinstance(x, Tensor) else to_tensor(x) for x in inputs]
        weights = [getattr(self, f"param_{at}") for at in range(self._weight_count)]
        outputs = self._run([*tensors, *weights])
        return outputs[0] if len(outputs) == 1 else outputs


def _as_operation(program: Program, operand_names: Sequence[str]) -> Any:
    source = program.recorder

    def loaded_model(operands: list[Value]) -> list[Value]:
        given = dict(zip(operand_names, operands, strict=True))
        values: dict[Any, Any] = {}
        with static_recording("loaded_model") as recorder:
            if RANDOM_STATE in source.tensors:
                given[RANDOM_STATE] = recorder.random_bits(RANDOM_SPEC.shape)
            for op in source.ops:
                if isinstance(op, DataOp | ParameterOp):
                    name = op.attrs["name" if isinstance(op, DataOp) else "parameter_name"]
                    require_fit(f"'{name}'", given[name].spec, op.spec)
                    values[op.results[0]] = retyped(given[name], op.spec).ref
                elif not isinstance(op, SetParameterOp):
                    recorder.insert(copy_op(op, values))
            return [recorder.value(values[source.current(y)]) for y in program.outputs]

    return operation(loaded_model)
