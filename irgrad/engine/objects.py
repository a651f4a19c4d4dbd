"""Compiles a model ahead of time, into an object file and a C header."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irgrad.codegen.standalone import write_model
from irgrad.codegen.standalone.header import identifier
from irgrad.codegen.standalone.variants import Variant
from irgrad.dialects import extents
from irgrad.dialects.control import HostCallOp
from irgrad.dialects.errors import IRError, ShapeError
from irgrad.dialects.functions import (
    find_function,
    functions_of,
    parameters_of,
    require_match,
    require_parameter,
    return_of,
)
from irgrad.dialects.names import unique_names
from irgrad.dialects.specs import TensorSpec, spec_of
from irgrad.dialects.state import DataOp, SetParameterOp, inputs_of
from irgrad.engine.artifact import sources_of
from irgrad.engine.compiler import INDEXED, isolate, open_sizes
from irgrad.engine.interpreter import interpret
from irgrad.engine.pipelines import Compile, run_passes, without_collecting
from irgrad.passes.targets import find_target
from irgrad_runtime import jit
from irgrad_runtime.model import Port

Sizes = tuple[int, ...]


def build_object(
    module: ModuleOp,
    name: str,
    weights: Mapping[str, np.ndarray],
    sizes: Sequence[Sizes] = (),
    target: str = "host",
    output_names: Sequence[str] = (),
) -> tuple[bytes, str]:
    """The object and its header, for a module from `isolate`. Its C names start with `name`.

    Each of `sizes` is as for the pass `specialize`, and gets code of its own. By default there is
    code for any sizes, and for a batch of 1 and of 0.
    """
    machine = find_target(find_target(target).name)  # not tuned to this very processor
    function = find_function(module)
    _require_servable(function, weights)
    compile_for = partial(_compile, module, weights, machine.name)
    if sizes:
        variants = [compile_for(each) for each in dict.fromkeys(sizes)]
    else:
        variants = _default_variants(function, compile_for)
    variants.sort(key=lambda each: len(extents.symbols(*(n for x in each.inputs for n in x.shape))))

    names, results = unique_names(function), return_of(function).operands
    inputs = [_port(x, names.get(x, f"input_{at}")) for at, x in enumerate(inputs_of(function))]
    output_names = output_names or [names.get(y, f"output_{at}") for at, y in enumerate(results)]
    outputs = [_port(y, name, False) for y, name in zip(results, output_names, strict=True)]
    source, header = write_model(
        identifier(name, "model"), variants, inputs, outputs, weights, machine
    )
    (code,) = jit.objects_in(jit.compile_modules([source], machine.triple))
    return code, header


def _port(value: SSAValue, name: str, is_input: bool = True) -> Port:
    spec = spec_of(value.type)
    if is_input and isinstance(value.owner, DataOp):
        name = value.owner.attrs["name"]
    return Port(name, spec.dtype, tuple(n if isinstance(n, int) else None for n in spec.shape))


def _require_servable(function: FuncOp, weights: Mapping[str, np.ndarray]) -> None:
    for op in function.walk():
        if isinstance(op, INDEXED):
            message = "cannot be checked ahead of time: give the module as it was before lowering"
            raise IRError(message).at(op.location, op.name)
        if isinstance(op, SetParameterOp):
            raise IRError(
                f"writes '{op.attrs['parameter_name']}', but the weights in an object are "
                "constant: run eval-mode or lift-parameters first"
            ).at(op.location, op.name)
    for name, spec in parameters_of(function).items():
        require_parameter(name, weights)
        require_match(f"parameter '{name}'", TensorSpec.of(weights[name]), spec)


@without_collecting()
def _compile(
    module: ModuleOp, weights: Mapping[str, np.ndarray], target: str, sizes: Sizes
) -> Variant:
    own, packed = isolate(module, None), []
    for step in Compile(None, sizes, target=target, pack=True).passes():
        run_passes(own, [step])
        function, *packers = functions_of(own).values()
        for packer in packers:  # interpreted, since this machine may not run the target's code
            packed = interpret(ModuleOp([own.body.block.detach_op(packer)]), [], dict(weights))
    if calls := [op for op in function.walk() if isinstance(op, HostCallOp)]:
        callees = list(dict.fromkeys(op.host_call[0] for op in calls))
        message = f"an object cannot call Python, but the model needs {callees}"
        raise IRError(message).at(calls[0].location)
    return Variant(function, sources_of(own)[0], packed)


def _default_variants(function: FuncOp, compile_for: Callable[[Sizes], Variant]) -> list[Variant]:
    """The batch is the first open size, and any that must follow from it."""
    try:
        variants = [general := compile_for(())]
    except ShapeError as error:
        error.message += " (with its sizes left to run time: --sizes can fix them)"
        raise
    declared = [spec_of(x.type) for x in inputs_of(function)]
    sizes = open_sizes(declared, [spec.shape for spec in general.inputs])
    if symbol := next(filter(None, map(extents.name_of, sizes)), None):
        for batch in (1, 0):
            known = (extents.substitute(size, {symbol: batch}) for size in sizes)
            pinned = tuple(n if isinstance(n, int) and n >= 0 else -1 for n in known)
            with suppress(ShapeError):  # the model refuses such a batch
                variants.append(compile_for(pinned))
    return variants
