"""What the kernels that sum products in a tile of registers share."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from irgrad.codegen.cpu.pairs import add_pair_products
from irgrad.codegen.cpu.vectors import VectorWriter
from irgrad.codegen.llvm import Function, Ref, element_of
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Size
from irgrad.dialects.kernel import LoopOp
from irgrad.dialects.specs import spec_of

MAX_SCRATCH_BYTES = 2**20


def _add_product(function: Function, a: Ref, b: Ref, total: Ref) -> Ref:
    return function.intrinsic("fmuladd", a, b, total)


class ProductWriter(VectorWriter):
    @cached_property
    def loop(self) -> LoopOp:
        (loop,) = self.launch.loops
        return loop

    @cached_property
    def dtype(self) -> np.dtype:
        return spec_of(self.loop.results[0].type).dtype

    @cached_property
    def element(self) -> str:
        return element_of(self.dtype)

    def scratch(self, size: Size) -> Ref:
        if not isinstance(size, int) or size * self.dtype.itemsize > MAX_SCRATCH_BYTES:
            raise IRError(
                f"its schedule needs scratch of {size} elements, which is not small and fixed"
            )
        return self.function.stack(self.element, size)

    def fetch(self, pointer: Ref) -> Ref:
        """A vector from scratch."""
        return self.load(pointer, self.element, self.lanes, None, True)

    def free_registers(self) -> None:
        """Or LLVM keeps other loops' constants in registers, and the sums on the stack."""
        prefix = "v" if self.target.name == "neon" else "xmm"
        clobbered = ",".join(f"~{{{prefix}{number}}}" for number in range(self.target.registers))
        self.function.effect(f'call void asm sideeffect "", "{clobbered}"()')

    def add_products(
        self, factors: Iterable[Ref], vectors: Sequence[Ref], sums: Sequence[Ref]
    ) -> list[Ref]:
        """One step of a tile's sum: a number for each row, times the vectors of the columns."""
        totals = iter(sums)
        add = add_pair_products if self.loop.attrs["pairs"] else _add_product
        return [
            add(self.function, factor, vector, next(totals))
            for factor in factors
            for vector in vectors
        ]

    def keep_sums(self, places: Sequence[Ref], sums: Sequence[Ref], adds: Ref | None) -> None:
        """Puts a tile in scratch, on top of what is there if `adds`."""
        function = self.function
        for place, total in zip(places, sums, strict=True):
            if adds is not None:
                total = function.select(
                    adds, function.binary("fadd", self.fetch(place), total), total
                )
            self.store(place, total, None)
