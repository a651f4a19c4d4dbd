"""`jit.save` and `jit.load`, in the format of `static.save_inference_model`."""

from collections.abc import Sequence
from typing import Any

from irgrad.frontend import saving
from irgrad.frontend.arguments import reject, require_callable
from irgrad.frontend.mode import enable_grad
from irgrad.frontend.program import Program
from irgrad.frontend.tensor import Parameter
from irgrad.jit.arguments import checked_specs
from irgrad.jit.function import StaticFunction, record_for
from irgrad.jit.recording import Recording
from irgrad.jit.translated import TranslatedLayer
from irgrad.nn.layer import Layer, evaluating
from irgrad.static.io import PathLike, file_for


def save(
    layer: Any, path: PathLike, input_spec: Sequence[Any] | None = None, **configs: Any
) -> None:
    """Saves what a layer or a function computes in evaluation, with its weights.

    Without `input_spec`, it must be converted, and have a spec of its own or have been called.
    """
    reject(**configs)
    saving.write_file(file_for(path, "inference"), pack_layer(layer, input_spec, "jit.save"))


def pack_layer(layer: Any, input_spec: Sequence[Any] | None, caller: str) -> saving.Saved:
    """The model that `save` writes. Errors name `caller`."""
    require_callable(layer=layer)
    if (call := _signature(layer, checked_specs(input_spec))) is None:
        raise ValueError(f"{caller} needs an input_spec, or a converted function that has run")
    with evaluating(_layers_of(layer)), enable_grad():
        recording = record_for(layer, call, copies_results=True)
    if not recording.concrete_program.outputs:
        raise ValueError(f"{caller} needs a function that returns at least one tensor")
    return _packed(recording)


def load(path: PathLike, **configs: Any) -> TranslatedLayer:
    """A layer for the model that `jit.save` or `static.save_inference_model` wrote."""
    reject(**configs)
    saved = saving.read_file(file_for(path, "inference"))
    program, inputs = saving.unpack_model(saved)
    specs = {x.name: x.spec for x in program.list_vars() if x.persistable}
    return TranslatedLayer(program, inputs, saved.select(specs))


def _signature(layer: Any, specs: list[Any] | None) -> tuple | None:
    function = layer.forward if isinstance(layer, Layer) else layer
    if specs is None and isinstance(function, StaticFunction):
        if function.input_spec is None and function.latest is not None:
            return function.latest.signature
        specs = function.input_spec
    return None if specs is None else (tuple(specs), {})


def _layers_of(saved: Any) -> list[Layer]:
    function = saved.dygraph_function if isinstance(saved, StaticFunction) else saved
    owner = getattr(function, "__self__", function)
    return owner.sublayers(include_self=True) if isinstance(owner, Layer) else []


def _packed(recording: Recording) -> saving.Saved:
    """The outer tensors that the recording uses become the parameters of a program."""
    captured, program = recording.captured, Program()
    traced = recording.concrete_program
    recorder = program.recorder
    outer = [*recording.state_tensors(), *captured.implicit]
    feeds = [recorder.add_input(x.name, x.spec) for x in traced.inputs]
    operands, arrays = list(map(recorder.read, feeds)), {}
    for tensor in outer:
        name = recorder.free_name("constant", tensor._name or "constant")
        is_trained = isinstance(tensor, Parameter) and tensor.trainable
        operands.append(recorder.read(Parameter(name, tensor.spec, is_trained)))
        arrays[name] = tensor.numpy()
    if captured.draws:
        operands.append(recorder.random_state())
        recorder.draws = captured.draws
    results = captured.template.emit(recorder, operands)[: len(traced.outputs)]
    outputs = [recorder.wrap(y, False, "output", f"output_{at}") for at, y in enumerate(results)]
    saved, weights = saving.pack_model(program, feeds, outputs)
    saved.tensors = {name: arrays[name] for name in weights}
    return saved
