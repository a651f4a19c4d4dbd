"""ONNX's backend interface, through which its test suite and other tools run models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend import base

from irgrad.frontend.arguments import as_list, reject, require_choice
from irgrad.frontend.mode import no_grad
from irgrad.onnx.importing.errors import UnsupportedError
from irgrad.onnx.importing.layer import ImportedLayer, load


class BackendRep(base.BackendRep):
    def __init__(self, layer: ImportedLayer) -> None:
        self.layer = layer
        self._outputs = base.namedtupledict("Outputs", layer.output_names)

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Takes arrays in a list or by name, and gives a tuple that also takes names as indices."""
        reject(**options)
        with no_grad():
            given = (
                self.layer(**inputs)
                if isinstance(inputs, Mapping)
                else self.layer(*_listed(inputs))
            )
        return self._outputs(*(y.numpy() for y in as_list(given)))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """ONNX's test runner passes its tolerances as options, and they mean nothing here."""
        reject(**{name: x for name, x in options.items() if name not in ("rtol", "atol")})
        require_choice("device", device, ("CPU",))
        return BackendRep(load(model))

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **options: Any) -> bool:
        try:
            return cls.supports_device(device) and bool(cls.prepare(model, device, **options))
        except UnsupportedError:
            return False

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """The option `opset_version` is by default the newest. Results need no `outputs_info`."""
        opset = helper.make_opsetid("", options.pop("opset_version", defs.onnx_opset_version()))
        names = [name for name in node.input if name]
        feeds = (
            inputs
            if isinstance(inputs, Mapping)
            else dict(zip(names, _listed(inputs), strict=True))
        )
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [ValueInfoProto(name=name) for name in node.output if name]
        graph = helper.make_graph([node], "node", declared, outputs)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), feeds, device, **options
        )


def _listed(inputs: Any) -> Sequence[Any]:
    return [inputs] if isinstance(inputs, np.ndarray) else inputs


is_compatible, prepare, supports_device = (
    Backend.is_compatible,
    Backend.prepare,
    Backend.supports_device,
)
run_model, run_node = Backend.run_model, Backend.run_node
