"""Runs what `convert-to-linalg` prints: in IREE, or through MLIR's own lowering to LLVM."""

import ctypes
import ctypes.util
import subprocess
from pathlib import Path

import numpy as np
from iree import compiler, runtime
from llvmlite import binding

from irgrad import ir
from irgrad.dialects.functions import find_function, return_of
from irgrad.dialects.specs import spec_of

PIPELINE = "lift-parameters,convert-to-linalg"
IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--mlir-disable-threading",
]
_BUFFERS = (
    "bufferize-function-boundaries allow-return-allocs-from-loops copy-before-write "
    "function-boundary-type-conversion=identity-layout-map"
)
MLIR_PASSES = [
    "--one-shot-bufferize=" + _BUFFERS,
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--arith-expand",
    "--llvm-request-c-wrappers",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def _result_specs(module):
    return [spec_of(y.type) for y in return_of(find_function(module.op)).operands]


def compile_in_iree(modules):
    """A function for each of these modules, which each hold one. They are compiled together."""
    together = ir.Module()
    for at, module in enumerate(modules):
        function = find_function(module.op).clone()
        function.sym_name = type(function.sym_name)(f"f{at}")
        together.op.body.block.add_op(function)
    code = compiler.compile_str(str(together.apply(PIPELINE)), extra_args=IREE_FLAGS)
    context = runtime.SystemContext(config=runtime.Config("local-sync"))
    context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, code))

    def caller(function, specs):
        def call(*arrays):
            results = function(*(x.view("int8") if x.dtype == "uint8" else x for x in arrays))
            pairs = zip(results if isinstance(results, tuple) else [results], specs, strict=True)
            return [y.to_host().copy().view(spec.dtype) for y, spec in pairs]

        return call

    functions = context.modules.module
    return [caller(functions[f"f{at}"], _result_specs(each)) for at, each in enumerate(modules)]


def compile_in_mlir(module, prefix):
    """The module's function, by the tools of the MLIR that is installed under `prefix`."""
    text = str(module.apply(PIPELINE))
    for tool, *flags in (["mlir-opt", *MLIR_PASSES], ["mlir-translate", "--mlir-to-llvmir"]):
        text = subprocess.check_output([Path(prefix, "bin", tool), *flags], input=text, text=True)
    helpers = next(Path(prefix, "lib").glob("libmlir_c_runner_utils.so*"))
    for library in (str(helpers), ctypes.util.find_library("m")):
        binding.load_library_permanently(library)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(opt=0)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(text), machine)
    engine.finalize_object()
    name, specs = find_function(module.op).sym_name.data, _result_specs(module)

    def call(*arrays):
        """A memref is two pointers, an offset, the sizes and the strides."""
        arrays = [np.array(x, order="C") for x in arrays]
        memrefs = [np.zeros(sum(3 + 2 * spec.rank for spec in specs), "int64")]
        for x in arrays:
            strides = (stride // x.itemsize for stride in x.strides)
            memrefs.append(np.array([x.ctypes.data, x.ctypes.data, 0, *x.shape, *strides]))
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(memrefs))
        function = signature(engine.get_function_address(f"_mlir_ciface_{name}"))
        function(*(each.ctypes.data for each in memrefs))
        words = iter(memrefs[0].tolist())
        return [_read(spec, *(next(words) for _ in range(3 + 2 * spec.rank))) for spec in specs]

    return call


def _read(spec, _, address, offset, *layout):
    shape, strides, width = layout[: spec.rank], layout[spec.rank :], spec.dtype.itemsize
    if 0 in shape:
        return np.zeros(shape, spec.dtype)
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    data = ctypes.string_at(address + offset * width, span * width)
    return np.ndarray(shape, spec.dtype, data, 0, [stride * width for stride in strides])
