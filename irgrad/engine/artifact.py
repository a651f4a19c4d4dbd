"""One specialization of a function as object code, with all that is needed to call it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irgrad.codegen.cpu.partition import partition
from irgrad.codegen.dynamic_step import FramePlan
from irgrad.codegen.ptx.emit_ptx import waves_of
from irgrad.codegen.ptx.traced_step import count_trace_words
from irgrad.codegen.step import Signature, signature_of
from irgrad.dialects.errors import describe_location
from irgrad.dialects.extents import data_symbols, symbol
from irgrad.dialects.functions import find_function, functions_of, guards_of, return_of
from irgrad.dialects.kernel import CodeOp
from irgrad.dialects.literals import from_attribute
from irgrad.dialects.specs import TensorSpec, spec_of
from irgrad.engine import cache
from irgrad.engine.kernel_info import KernelInfo
from irgrad.engine.stored_sizes import StoredSize, load_size, store_size
from irgrad.passes.targets import Gpu, Target, find_target
from irgrad_runtime import jit
from irgrad_runtime.pool import count_threads

StoredSpec = tuple[list[StoredSize], str]


@dataclass(frozen=True)
class WaveInfo:
    ptx: str
    members: list[int | str]


@dataclass(frozen=True)
class HostCallInfo:
    callee: str
    options: str
    place: str | None
    operands: list[StoredSpec]
    results: list[StoredSpec]
    slots: list[int]


@dataclass(frozen=True)
class FrameInfo:
    symbols: list[str]
    buffers: int
    slots: int
    host_calls: list[HostCallInfo]
    trace_words: int


@dataclass(frozen=True)
class Manifest:
    """Plain data, with extents as text."""

    symbols: list[str]
    guards: list[StoredSize]
    arena: StoredSize
    inputs: list[StoredSpec]
    parameters: list[str]
    constants: list[StoredSpec]
    results: list[StoredSpec]
    kernels: list[KernelInfo]
    waves: list[WaveInfo]
    """The kernels of a GPU. The object code is then only the step that launches them."""
    frame: FrameInfo | None
    """What a step with control flow, sizes from data or calls into Python needs besides."""


@dataclass(frozen=True)
class Artifact:
    manifest: Manifest
    constants: list[np.ndarray]
    code: bytes

    @classmethod
    def build(cls, module: ModuleOp, target: Target | Gpu) -> Self:
        """From a module that the pipeline `compile` has run on."""
        function, (source, *ptx) = find_function(module), sources_of(module)
        signature = signature_of(function, isinstance(target, Gpu))
        constants = [op.attrs["value"] for op in signature.constants]
        waves = list(map(WaveInfo, ptx, waves_of(function))) if ptx else []
        code = _compile(source, find_target("host") if isinstance(target, Gpu) else target)
        return cls(_describe(function, signature, waves), constants, code)

    @classmethod
    def build_each(cls, module: ModuleOp, target: Target | Gpu) -> list[Self]:
        """One for each function. It takes them out of the module."""
        functions = map(module.body.block.detach_op, functions_of(module).values())
        return [cls.build(ModuleOp([function]), target) for function in functions]

    def to_bytes(self) -> bytes:
        header = json.dumps(self.manifest, default=vars).encode()
        return b"".join([header, b"\n", *(array.tobytes() for array in self.constants), self.code])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        at = data.index(b"\n") + 1
        fields = json.loads(data[:at])
        fields["kernels"] = [KernelInfo(**each) for each in fields["kernels"]]
        fields["waves"] = [WaveInfo(**each) for each in fields["waves"]]
        if frame := fields["frame"]:
            calls = [HostCallInfo(**each) for each in frame["host_calls"]]
            fields["frame"] = FrameInfo(**frame | {"host_calls": calls})
        manifest = Manifest(**fields)
        constants = []
        for shape, dtype in fields["constants"]:
            constants.append(np.ndarray(shape, dtype, data, at))
            at += constants[-1].nbytes
        return cls(manifest, constants, data[at:])


def sources_of(module: ModuleOp) -> list[str]:
    """The LLVM module that holds the step, and then for a GPU the PTX of each wave."""
    ops = find_function(module).body.block.ops
    return ["\n".join(op.attrs["lines"]) + "\n" for op in ops if isinstance(op, CodeOp)]


def _compile(source: str, target: Target) -> bytes:
    """Cached apart from the whole artifact, which an edit that only moves a line outdates."""
    key = cache.make_key("object", repr(target), source)
    if (code := cache.read(key)) is None:
        parts = partition(source, count_threads())
        code = jit.compile_modules(parts, target.triple, target.cpu, target.features)
        cache.write(key, code)
    return code


def _store_specs(values: Iterable[SSAValue]) -> list[StoredSpec]:
    specs = (spec_of(value.type) for value in values)
    return [(list(map(store_size, spec.shape)), spec.dtype.name) for spec in specs]


def load_spec(stored: StoredSpec) -> TensorSpec:
    return TensorSpec(tuple(map(load_size, stored[0])), np.dtype(stored[1]))


def _describe(function: FuncOp, signature: Signature, waves: list[WaveInfo]) -> Manifest:
    return Manifest(
        symbols=[name for name in signature.symbols if not data_symbols(symbol(name))],
        guards=list(map(store_size, guards_of(function))),
        arena=store_size(from_attribute(function.attributes["arena"])),
        inputs=_store_specs(function.args),
        parameters=signature.parameters,
        constants=_store_specs(op.results[0] for op in signature.constants),
        results=_store_specs(return_of(function).operands),
        kernels=list(map(KernelInfo.of, signature.launches)),
        waves=waves,
        frame=_describe_frame(function, signature) if signature.dynamic_ops else None,
    )


def _describe_frame(function: FuncOp, signature: Signature) -> FrameInfo:
    plan = FramePlan(function, signature)
    calls = [
        HostCallInfo(
            *op.host_call,
            describe_location(op.location),
            _store_specs(op.operands),
            _store_specs(op.results),
            [plan.slots[result] for result in op.results],
        )
        for op in plan.host_calls
    ]
    trace_words = count_trace_words(function, signature)
    return FrameInfo(signature.symbols, plan.buffers, len(plan.slots), calls, trace_words)
