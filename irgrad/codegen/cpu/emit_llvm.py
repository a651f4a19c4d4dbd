"""The `emit-llvm` pass."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from irgrad.codegen.cpu.scans import ScanWriter, running_sums
from irgrad.codegen.cpu.scatters import ScatterWriter
from irgrad.codegen.cpu.tiles import TileWriter
from irgrad.codegen.cpu.transposes import TransposeWriter
from irgrad.codegen.cpu.vectors import VectorWriter
from irgrad.codegen.cpu.winograd import WinogradWriter
from irgrad.codegen.dynamic_step import DynamicStepWriter
from irgrad.codegen.llvm import Function, Ref
from irgrad.codegen.step import StepWriter, attach_code, read_arguments, signature_of
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Size, ceildiv, product
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.op import structure_of
from irgrad.dialects.specs import FLOAT16, spec_of
from irgrad.passes.rewriting import FunctionPass
from irgrad.passes.targets import PAIR_LANES, Target, find_target
from irgrad_runtime import abi


@dataclass(frozen=True)
class EmitLLVM(FunctionPass):
    """Adds a `kernel.code` op to each function, which holds it as an LLVM module.

    That has one function for each distinct kernel, and `@step`, which launches them. The function
    must have been lowered.

    target: The machine to generate code for.
    """

    name = "emit-llvm"
    target: str = "host"

    def apply_to(self, function: FuncOp) -> None:
        attach_code(function, write_module(function, find_target(self.target)))


def _require_instructions(launch: LaunchOp, target: Target) -> None:
    """LLVM would call a library to convert float16, and end the process over pairs."""
    is_paired = launch.attrs["tile"] and any(loop.attrs["pairs"] for loop in launch.loops)
    if is_paired and not (target.multiplies_pairs and launch.attrs["lanes"] in PAIR_LANES):
        raise IRError("multiplies pairs, which this target cannot do with its schedule")
    values = (value for op in launch.body.walk() for value in op.results)
    if target.name == "sse2" and any(spec_of(value.type).dtype == FLOAT16 for value in values):
        raise IRError("float16 needs a processor with AVX2 or NEON")


def _choose_writer(launch: LaunchOp) -> type[VectorWriter]:
    if any(loop.accumulates for loop in launch.loops):
        return ScatterWriter
    if any(map(running_sums, launch.loops)):
        return ScanWriter
    if launch.attrs["winograd"]:
        return WinogradWriter
    if not launch.attrs["tile"]:
        return VectorWriter
    return TileWriter if launch.loops else TransposeWriter


def write_module(source: FuncOp, target: Target) -> str:
    signature = signature_of(source)
    declarations: dict[str, None] = {}
    kernels: dict[str, str] = {}
    known: dict[tuple, tuple[Ref, Size]] = {}

    def kernel_of(launch: LaunchOp) -> tuple[Ref, Size]:
        if (key := structure_of(launch)) not in known:
            known[key] = write_kernel(launch)
        return known[key]

    def write_kernel(launch: LaunchOp) -> tuple[Ref, Size]:
        tasks = product(map(ceildiv, launch.attrs["space"], launch.attrs["block"]))
        function = Function(declarations)
        arguments = read_arguments(function, Ref("%arguments", "ptr"), launch, signature.symbols)
        writer = _choose_writer(launch)
        try:
            _require_instructions(launch, target)
            if tasks != 0:
                writer(function, launch, *arguments, target).write_task(Ref("%task", "i64"))
        except IRError as error:
            raise error.at(launch.location, launch.name) from None
        return Ref(kernels.setdefault(function.finish(), f"@kernel{len(kernels)}"), "ptr"), tasks

    step = Function(declarations)
    (DynamicStepWriter if signature.dynamic_ops else StepWriter)(
        step, source, signature, kernel_of
    ).write()
    return "\n".join(
        [
            f'target triple = "{target.triple}"',
            *(
                f"define internal void {name}(ptr %arguments, i64 %task) #0 {body}"
                for body, name in kernels.items()
            ),
            f"define i64 @{abi.ENTRY}(ptr %runtime, ptr %buffers) #0 {step.finish('ret i64 0')}",
            *declarations,
            f'attributes #0 = {{ nounwind "min-legal-vector-width"="{8 * target.vector_bytes}" }}',
        ]
    )
