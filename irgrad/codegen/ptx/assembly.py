"""Turns a wave's LLVM functions into PTX. All that is particular to the hardware is here."""

import itertools
from dataclasses import dataclass

import llvmlite.binding as llvm

from irgrad.codegen.llvm import overload, vector_type
from irgrad.codegen.ptx.function import BYTES, WIDEST_ACCESS
from irgrad.passes.targets import Gpu
from irgrad_runtime import abi, jit
from irgrad_runtime.interruptions import uninterrupted

TRIPLE = "nvptx64-nvidia-cuda"
PTX_VERSION = "+ptx83"

LOAD_TYPES = [
    (element, lanes)
    for element, lanes in itertools.product(BYTES, (1, 2, 4))
    if lanes == 1 or 2 <= BYTES[element] <= WIDEST_ACCESS // lanes
]
"""Each has a function `load_if`, which gives zero without touching memory if its flag is false."""

_PRIMITIVES = {
    "i32 @thread_index()": "call i32 @llvm.nvvm.read.ptx.sreg.tid.x(), !range !0",
    "i32 @block_index()": "call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()",
    "i64 @nanoseconds()": "call i64 @llvm.nvvm.read.ptx.sreg.globaltimer()",
    "ptr @shared_memory()": "addrspacecast ptr addrspace(3) @shared to ptr",
    "void @barrier()": "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)",
    "void @host_fence()": "call void @llvm.nvvm.membar.sys()",
    "i32 @exchange(i32 %value, i32 %distance)": (
        "call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %value, i32 %distance, i32 31)"
    ),
}
_SHAPES = {"f16": "m16n8k16", "bf16": "m16n8k16", "tf32": "m16n8k8"}
_FRAGMENTS = ", ".join([f"i32 %word{at}" for at in range(6)] + [f"float %c{at}" for at in range(4)])
_SUMS, _WORDS = "{float,float,float,float}", "{i32,i32,i32,i32}"
_CORE_PRIMITIVES = {
    "i32 @round_to_tf32(float %x)": "call i32 @llvm.nvvm.f2tf32.rna(float %x)",
    **{
        f"{_SUMS} @mma.{kind}({_FRAGMENTS})": (
            f'call {_SUMS} asm sideeffect "mma.sync.aligned.{shape}.row.col.f32.{kind}.{kind}.f32 '
            '{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};", '
            f'"=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f"({_FRAGMENTS}) convergent'
        )
        for kind, shape in _SHAPES.items()
    },
    **{
        f"{_WORDS} @{name}(ptr %p)": (
            "%row = addrspacecast ptr %p to ptr addrspace(3)\n"
            f"call {_WORDS} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4{order}.b16.p3"
            "(ptr addrspace(3) %row)"
        )
        for name, order in (("load_blocks", ""), ("load_blocks.transposed", ".trans"))
    },
}
# A kernel is launched as the blocks before it end, and waits here until their writes can be seen.
# Launching it sooner is slower: its blocks then crowd onto the few idle multiprocessors.
_TURN = "griddepcontrol.wait;"


@dataclass(frozen=True)
class KernelSource:
    """LLVM functions, among them the entry `abi.WAVE_ENTRY`, that call the primitives above."""

    text: str
    shared_bytes: int


@uninterrupted()
def to_ptx(source: KernelSource, gpu: Gpu) -> str:
    turn = _TURN if gpu.overlaps_launches else ""
    primitives = _PRIMITIVES | {
        "void @await_turn()": f'call void asm sideeffect "{turn}", "~{{memory}}"()'
    }
    if "@mma." in source.text:
        primitives |= _CORE_PRIMITIVES
    shared = f"[{max(source.shared_bytes, 1)} x i8]"
    lines = [
        f'target triple = "{TRIPLE}"',
        f"@shared = internal addrspace(3) global {shared} undef, align 16",
        *itertools.starmap(_define, primitives.items()),
        *(_load_if(*each) for each in LOAD_TYPES if f"@load_if.{overload(*each)}(" in source.text),
        source.text.replace(f"void @{abi.WAVE_ENTRY}(", f"ptx_kernel void @{abi.WAVE_ENTRY}("),
        f'attributes #0 = {{ "nvvm.reqntid"="{abi.BLOCK_THREADS}" "nvvm.minctasm"="2" }}',
        f"!0 = !{{i32 0, i32 {abi.BLOCK_THREADS}}}",
    ]
    machine = jit.target_machine(TRIPLE, gpu.architecture, PTX_VERSION)
    module, passes = jit.parse("\n".join(lines)), llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))
    return machine.emit_assembly(module).replace(" \t", " ").replace("\t", "  ")


def _define(signature: str, instructions: str) -> str:
    """The last of `instructions` gives the result."""
    returns, (*lines, last) = signature.split()[0], instructions.splitlines()
    lines += [last, "ret void"] if returns == "void" else [f"%r = {last}", f"ret {returns} %r"]
    body = "\n".join(lines)
    return f"define internal {signature} alwaysinline convergent {{\n{body}\n}}"


def _load_if(element: str, lanes: int) -> str:
    """LLVM would branch around the load, and so keep it from overlapping its neighbours."""
    bits, whole = 8 * BYTES[element], vector_type(element, lanes)
    register = "i16" if element == "i8" else element  # PTX has no register of one byte
    letter = {"i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}[register]
    outputs = [f"${at}" for at in range(lanes)]
    clear = "".join(f"mov.b{max(bits, 16)} {output}, 0; " for output in outputs)
    target = f".b{bits} $0" if lanes == 1 else f".v{lanes}.b{bits} {{{', '.join(outputs)}}}"
    returns = register if lanes == 1 else f"{{{', '.join([register] * lanes)}}}"
    code = f"{clear}@${lanes + 1} ld.global{target}, [${lanes}];"
    name, constraints = f"load_if.{overload(element, lanes)}", f"={letter}," * lanes + "l,b"
    operands = "ptr addrspace(1) %global, i1 %flag"
    lines = [
        f"define internal {whole} @{name}(ptr %p, i1 %flag) alwaysinline {{",
        "%global = addrspacecast ptr %p to ptr addrspace(1)",
        f'%loaded = call {returns} asm sideeffect "{code}", "{constraints}"({operands})',
    ]
    result = "%loaded" if lanes == 1 else "poison"
    if element == "i8":
        lines.append(f"{(result := '%byte')} = trunc i16 %loaded to i8")
    for at in range(lanes if lanes > 1 else 0):
        lines.append(f"%lane{at} = extractvalue {returns} %loaded, {at}")
        lines.append(f"%upto{at} = insertelement {whole} {result}, {element} %lane{at}, i32 {at}")
        result = f"%upto{at}"
    return "\n".join([*lines, f"ret {whole} {result}", "}"])
