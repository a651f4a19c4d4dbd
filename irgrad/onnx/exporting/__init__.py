"""`export`, which writes a layer, a function or a program as an ONNX model."""

import re
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from onnx import defs

from irgrad import ir
from irgrad.dialects.functions import find_function
from irgrad.frontend import saving
from irgrad.frontend.arguments import as_list, file_name, reject
from irgrad.frontend.copying import input_names
from irgrad.frontend.program import Program
from irgrad.frontend.static_recorder import RANDOM_STATE
from irgrad.jit.saving import pack_layer
from irgrad.onnx.exporting.exporter import to_model
from irgrad.onnx.exporting.files import write_model
from irgrad.static.io import PathLike

OLDEST_OPSET, DEFAULT_OPSET = 11, 20


def export(
    layer: Any,
    path: PathLike,
    input_spec: Sequence[Any] | None = None,
    opset_version: int = DEFAULT_OPSET,
    **configs: Any,
) -> None:
    """Writes what `layer` computes in evaluation, with its weights, to `path + ".onnx"`.

    A layer or a function is recorded as by `jit.save`. For a `Program`, `input_spec` lists the
    tensors to feed and `output_spec` those to fetch, and the weights come from the global scope.
    """
    outputs = configs.pop("output_spec", None) if isinstance(layer, Program) else None
    reject(**configs)
    newest = defs.onnx_opset_version()
    if not isinstance(opset_version, Integral) or not OLDEST_OPSET <= opset_version <= newest:
        raise ValueError(
            f"opset_version must be from {OLDEST_OPSET} to {newest}, but is {opset_version!r}"
        )
    file = Path(file_name(path).removesuffix(".onnx") + ".onnx")
    if isinstance(layer, Program):
        saved = _pack_program(layer, input_spec, outputs)
    else:
        saved = pack_layer(layer, input_spec, "onnx.export")
    module, interface = saved.require_program()
    # An input that its spec left unnamed is named by its place, like an output.
    fed = {name: re.sub(r"^input\.tmp_(\d+)$", r"input_\1", name) for name in interface.inputs}
    if len({*fed.values(), *saved.tensors}) < len(fed) + len(saved.tensors):
        fed = {name: name for name in fed}
    inputs = [fed.get(name, name) for name in input_names(find_function(module))]
    model, constants = to_model(
        ir.Module(module), inputs, interface.outputs, saved.tensors, int(opset_version)
    )
    order = {name: at for at, name in enumerate(fed.values())}
    model.graph.input.sort(key=lambda each: order.get(each.name, len(order)))
    write_model(file, model, constants)


def _pack_program(program: Program, feeds: Any, fetches: Any) -> saving.Saved:
    if not (fetches := program.outputs if fetches is None else as_list(fetches)):
        raise ValueError("to export a program, list the tensors to fetch in output_spec")
    if feeds is None:
        needed = input_names(find_function(program.clone(for_test=True).to_module(fetches)))
        feeds = [name for name in needed if name != RANDOM_STATE]
    saved, weights = saving.pack_model(program, as_list(feeds), fetches)
    saved.tensors = saving.stored_values(weights)
    return saved
