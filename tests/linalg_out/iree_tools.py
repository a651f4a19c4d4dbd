"""Runs what `convert-to-linalg` prints in IREE."""

import numpy as np
from iree import compiler, runtime

from irgrad import ir
from irgrad.dialects.functions import find_function

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--mlir-disable-threading",
]


def compile_in_iree(modules):
    """A function for each of these modules, which each hold one. They are compiled together."""
    together = ir.Module()
    for at, module in enumerate(modules):
        function = find_function(module.op).clone()
        function.sym_name = type(function.sym_name)(f"f{at}")
        together.op.body.block.add_op(function)
    text = str(together.apply("lift-parameters,convert-to-linalg"))
    context = runtime.SystemContext(config=runtime.Config("local-sync"))
    code = compiler.compile_str(text, extra_args=FLAGS)
    context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, code))

    def caller(function):
        def call(*arrays):
            results = function(*(x.view("int8") if x.dtype == "uint8" else x for x in arrays))
            return [np.array(y) for y in (results if isinstance(results, tuple) else [results])]

        return call

    return [caller(context.modules.module[f"f{at}"]) for at in range(len(modules))]


def as_signless(arrays):
    return [x.view("int8") if x.dtype == "uint8" else x for x in arrays]
