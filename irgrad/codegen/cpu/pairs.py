"""The AVX-512 instruction that adds two products of bfloat16 to each float32 lane."""

from irgrad.codegen.llvm import Function, Ref, vector_type


def add_pair_products(function: Function, a: Ref, b: Ref, total: Ref) -> Ref:
    """It takes denormal numbers for zero, and gives none."""
    lanes = total.lanes
    halves = vector_type("bfloat", 2 * lanes)
    factors = [
        function.pure(f"bitcast {x} to {halves}", "bfloat", 2 * lanes, x)
        for x in function.level(a, b)
    ]
    name = f"llvm.x86.avx512bf16.dpbf16ps.{32 * lanes}"
    text = function.call(name, total.type, total, *factors)
    return function.pure(text, total.element, lanes, total, *factors)
