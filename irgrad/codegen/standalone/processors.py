"""Code that asks whether the processor has a target's instructions."""

import llvmlite.binding as llvm

from irgrad.codegen.llvm import Function, Ref, constant
from irgrad.dialects.errors import IRError
from irgrad.passes.targets import Target

EAX, EBX, ECX = range(3)


def _bits(*positions: int) -> int:
    return sum(1 << position for position in positions)


# The levels of the x86-64 psABI, by CPUID's leaf, subleaf and register.
_V3 = {
    (1, 0, ECX): _bits(0, 9, 12, 13, 19, 20, 22, 23, 27, 28, 29),  # up to FMA, OSXSAVE, AVX, F16C
    (7, 0, EBX): _bits(3, 5, 8),  # BMI1, AVX2, BMI2
    (0x80000001, 0, ECX): _bits(0, 5),  # LAHF, LZCNT
}
_V4 = _V3 | {(7, 0, EBX): _V3[7, 0, EBX] | _bits(16, 17, 28, 30, 31)}  # AVX-512 F, DQ, CD, BW, VL
_FLAGS = {"avx2": _V3, "avx512": _V4, "avx512-bf16": _V4 | {(7, 1, EAX): _bits(5)}}
_SAVED_REGISTERS = {32: _bits(1, 2), 64: _bits(1, 2, 5, 6, 7)}
"""By the bytes of a vector, what XCR0 shows if the operating system saves such registers."""


def write_processor_check(target: Target) -> str:
    """Defines `i1 @runs_here()`. It remembers a yes, since CPUID is slow in a virtual machine."""
    function = Function({})
    if target.name in _FLAGS:
        if not llvm.get_process_triple().startswith("x86_64"):
            raise IRError(f"an object for '{target.name}' can only be built on an x86 machine")
        llvm.initialize_native_asmparser()
        known = function.pinned("load atomic i8, ptr @has_run monotonic, align 1", "i8")
        with function.when(function.binary("icmp eq", known, constant(0, "i8"))):
            _ask(function, target)
            function.effect("store atomic i8 1, ptr @has_run monotonic, align 1")
    body = function.finish("ret i1 true")
    return f"@has_run = internal global i8 0\ndefine internal i1 @runs_here() {body}"


def _ask(function: Function, target: Target) -> None:
    def require(found: Ref, bits: int) -> None:
        wanted = constant(bits, "i32")
        present = function.binary("and", found, wanted)
        with function.when(function.binary("icmp ne", present, wanted)):
            function.leave(constant(0, "i1"))

    for (leaf, subleaf, register), bits in _FLAGS[target.name].items():
        four, places = "{i32, i32, i32, i32}", "={ax},={bx},={cx},={dx},{ax},{cx}"
        call = f'call {four} asm sideeffect "cpuid", "{places}"(i32 {leaf}, i32 {subleaf})'
        answer = function.pinned(call, four)
        require(function.pinned(f"extractvalue {answer}, {register}", "i32"), bits)
    # Only now, since it traps without OSXSAVE.
    saved = function.pinned('call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)', "i32")
    require(saved, _SAVED_REGISTERS[target.vector_bytes])
