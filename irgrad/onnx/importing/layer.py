"""`ImportedLayer`, which holds the weights of a model and records its graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto

from irgrad.frontend import names
from irgrad.frontend.arguments import as_list
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.state import declare
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.io.files import PathLike
from irgrad.jit.arguments import require_fit
from irgrad.nn.initializer import Assign
from irgrad.nn.layer import Layer
from irgrad.onnx.importing.errors import UnsupportedError
from irgrad.onnx.importing.files import Names, read_model
from irgrad.onnx.importing.graph import Model, Weight
from irgrad.onnx.importing.recordings import Recordings, record
from irgrad.static.input_spec import InputSpec
from irgrad.tensor.creation import to_tensor

_MAX_DOTS = 16


class Group(Layer):
    """The weights whose names start alike."""


class ImportedLayer(Layer):
    """An ONNX model. It computes what its graph says, whether or not it is in training.

    Its weights keep their names, and each dot in a name makes a sublayer.
    """

    def __init__(self, model: Model, arrays: Mapping[Weight, np.ndarray]) -> None:
        super().__init__("onnx")
        self._recordings = Recordings(model)
        self._places = tuple(self._add(weight, arrays[weight]) for weight in model.weights)

    @property
    def input_names(self) -> list[str]:
        return list(self._recordings.model.graph.inputs)

    @property
    def output_names(self) -> list[str]:
        return list(self._recordings.model.graph.outputs)

    @property
    def input_spec(self) -> list[InputSpec]:
        """The inputs as the model declares them, for `to_static` and `jit.save`."""
        specs = []
        for each in self._recordings.model.inputs:
            if each.shape is None:
                raise UnsupportedError(f"the model declares no shape for {each.name!r}")
            shape = [size if isinstance(size, int) else None for size in each.shape]
            specs.append(InputSpec(shape, each.dtype, each.name))
        return specs

    def forward(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes tensors or arrays, in order or by name. Several outputs come in a list."""
        recordings = self._recordings
        tensors = _bound(recordings.model, inputs, named)
        weights = [getattr(owner, name) for owner, name in self._places]
        if in_dynamic_mode():
            outputs = recordings.call(tensors, weights)
        else:
            outputs = record(recordings.model, tensors, weights)
        return outputs[0] if len(outputs) == 1 else outputs

    def extra_repr(self) -> str:
        return f"{self.input_names} -> {self.output_names}"

    def _add(self, weight: Weight, array: np.ndarray) -> tuple[Layer, str]:
        *path, last = weight.name.split(".", _MAX_DOTS)
        owner: Layer = self
        for part in path:
            key = _free_key(owner, part, Group)
            owner = getattr(owner, key) if key in vars(owner) else owner.add_sublayer(key, Group())
        key = _free_key(owner, last.replace(".", "_"))
        name, first = names.generate(weight.name), Assign(array).sample
        if weight.kind == "buffer":
            owner.register_buffer(
                key, declare(Tensor.named(name, weight.spec, persistable=True), first)
            )
        else:
            parameter = Parameter(name, weight.spec, weight.kind == "trained")
            owner.add_parameter(key, declare(parameter, first))
        return owner, key


def _free_key(owner: Layer, key: str, shared: Any = ()) -> str:
    """`key`, with underscores added until `owner` has nothing of that name but a `shared`."""
    if not key or key.startswith("_"):  # such a name may mean something to Python or to irgrad
        key = f"x{key}"
    members = vars(owner)
    while hasattr(type(owner), key) or (key in members and not isinstance(members[key], shared)):
        key += "_"
    return key


def _bound(model: Model, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Tensor]:
    wanted = model.graph.inputs
    if len(inputs) > len(wanted) or named.keys() != set(wanted[len(inputs) :]):
        raise TypeError(
            f"the model takes {wanted}, but gets {len(inputs)} inputs in order and {list(named)}"
        )
    tensors = []
    for given, each in zip(
        (*inputs, *map(named.get, wanted[len(inputs) :])), model.inputs, strict=True
    ):
        if not isinstance(given, Tensor):
            given = to_tensor(given, None if hasattr(given, "dtype") else each.dtype)
        require_fit(f"the input {each.name!r}", given.spec, each.spec_for(given.spec))
        tensors.append(given)
    return tensors


def load(path: PathLike | ModelProto, inputs: Names = None, outputs: Names = None) -> ImportedLayer:
    """A layer for an ONNX model, with its weights as parameters.

    `outputs` may name any values of the graph, and `inputs` inner ones that are to be fed. Only
    what lies between them is kept.
    """
    cuts, wanted = (None if x is None else as_list(x) for x in (inputs, outputs))
    return ImportedLayer(*read_model(path, cuts, wanted))
