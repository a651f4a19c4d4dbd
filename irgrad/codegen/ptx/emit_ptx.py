"""The `emit-ptx` pass."""

from dataclasses import dataclass

import llvmlite.binding as llvm
from xdsl.dialects.func import FuncOp

from irgrad.codegen.llvm import Function, Ref
from irgrad.codegen.ptx import assembly
from irgrad.codegen.ptx.traced_step import TracedStepWriter, list_traced_waves
from irgrad.codegen.ptx.waves import Member, kernel_member, transfer_member, write_wave
from irgrad.codegen.step import Signature, StepWriter, attach_code, copies_of, signature_of
from irgrad.dialects.extents import Size
from irgrad.dialects.kernel import LaunchOp
from irgrad.passes.group_waves import MAX_BUFFERS, count_blocks
from irgrad.passes.rewriting import FunctionPass
from irgrad.passes.targets import find_gpu
from irgrad_runtime import abi


@dataclass(frozen=True)
class EmitPTX(FunctionPass):
    """Adds `kernel.code` ops to each function: `@step` as an LLVM module, and each wave as PTX.

    The step runs on the host, where the runtime records its launches as CUDA graphs. The function
    must have been lowered for a GPU.

    target: The GPU to generate code for.
    """

    name = "emit-ptx"
    target: str = "cuda"

    def apply_to(self, function: FuncOp) -> None:
        gpu, signature = find_gpu(self.target), signature_of(function, on_gpu=True)
        members: dict[int | str, Member] = {
            kind: transfer_member(kind) for kind in (*abi.TRANSFERS, abi.MOVE)
        }
        is_guarded, checks = any(launch.checks for launch in signature.launches), 0
        for number, launch in enumerate(signature.launches):
            members[number] = kernel_member(launch, signature.symbols, checks, is_guarded)
            checks += len(launch.checks)
        waves = ([members[each] for each in wave] for wave in waves_of(function))
        sources = [write_wave(wave, len(signature.symbols)) for wave in waves]
        ptx = {source: assembly.to_ptx(source, gpu) for source in dict.fromkeys(sources)}
        attach_code(function, _write_step(function, signature), *(ptx[each] for each in sources))


def _write_step(function: FuncOp, signature: Signature) -> str:
    def kernel_of(launch: LaunchOp) -> tuple[Ref, Size]:
        buffers = Ref(f"inttoptr (i64 {len(launch.body.args)} to ptr)", "ptr")
        return buffers, count_blocks(launch)

    step = Function({})
    if signature.dynamic_ops:
        TracedStepWriter(step, function, signature, kernel_of).write()
    else:
        StepWriter(step, function, signature, kernel_of, on_gpu=True).write()
    return "\n".join(
        [
            f'target triple = "{llvm.get_process_triple()}"',
            f"define i64 @{abi.ENTRY}(ptr %runtime, ptr %buffers) {step.finish('ret i64 0')}",
            *step.declarations,
        ]
    )


def waves_of(function: FuncOp) -> list[list[int | str]]:
    """The members of each wave: kernels by their number, and the runtime's transfers by kind.

    The results leave as soon as they are ready and nothing can fail any more. The host then goes
    on while the GPU finishes the step.
    """
    if (signature := signature_of(function, on_gpu=True)).dynamic_ops:
        return list_traced_waves(signature)
    waves: list[list[int | str]] = [[abi.UPLOAD]]
    current, ready = 0, 0
    for number, launch in enumerate(signature.launches):
        if launch.attrs["wave"] != current:
            waves.append([])
        current = launch.attrs["wave"]
        waves[-1].append(number)
        if launch.checks or "result" in launch.attrs["places"]:
            ready = len(waves) - 1
    copies = list(copies_of(function))
    for start in range(0, len(copies), room := MAX_BUFFERS // 4):
        waves.append([abi.COMMIT] * len(copies[start : start + room]))
    if ready == len(waves) - 1:
        waves.append([])
    waves[ready + 1].insert(0, abi.DOWNLOAD)
    return waves
