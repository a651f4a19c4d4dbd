"""A task whose loop keeps running sums. Along the loop, a vector takes a few shifts and adds."""

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation

from irgrad.codegen.cpu.vectors import VectorWriter
from irgrad.codegen.llvm import Ref, constant, constants, element_of
from irgrad.dialects.kernel import LoopOp, RunningSumOp
from irgrad.dialects.specs import spec_of
from irgrad.dialects.value import Value


def running_sums(loop: LoopOp) -> list[RunningSumOp]:
    return [op for op in loop.body.ops if isinstance(op, RunningSumOp)]


class ScanWriter(VectorWriter):
    def write_loop(self, loop: LoopOp) -> Sequence[Value]:
        if not (sums := running_sums(loop)):
            return super().write_loop(loop)

        def step(totals: Sequence[Ref]) -> Sequence[Ref]:
            self.totals = dict(zip(sums, totals, strict=True))
            self.write_ops(loop.body.ops)
            return list(self.totals.values())

        has_lanes = self.vector_axis or any(name in self.vector_axes for name in loop.axes)
        initial = [self._nothing(op, self.lanes if has_lanes else 1) for op in sums]
        self.nest(self.loop_spans(loop), initial, step)
        return []

    def write_ops(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if isinstance(op, RunningSumOp):
                self.values[op.results[0]] = self._advance(op)
            else:
                super().write_ops([op])

    def _advance(self, op: RunningSumOp) -> Value:
        term = self.values[op.operands[0]]
        before = self.instructions.wrap(self.totals[op], term.dtype)
        if self.vector_axis not in op.loop.axes:
            total = before + term
            self.totals[op] = total.ref
            return total
        within = self._sum_lanes(term, self._nothing(op, self.lanes))
        last = self.shuffle(within.ref, [self.lanes - 1] * self.lanes)
        # The next trip waits for this one addition only.
        self.totals[op] = (before + self.instructions.wrap(last, term.dtype)).ref
        return before + within

    def _sum_lanes(self, term: Value, nothing: Ref) -> Value:
        """Each lane plus the lanes before it."""
        function, lanes, wrap = self.function, self.lanes, self.instructions.wrap
        vector = function.splat(term.ref, lanes)
        if self.mask is not None:
            vector = function.select(self.mask, vector, nothing)
        for level in range(lanes.bit_length() - 1):
            taken = constants(range(lanes - 2**level, 2 * lanes - 2**level), "i32")
            text = f"shufflevector {nothing}, {vector}, {taken}"
            earlier = function.pure(text, vector.element, lanes, nothing, vector)
            vector = (wrap(vector, term.dtype) + wrap(earlier, term.dtype)).ref
        return wrap(vector, term.dtype)

    def _nothing(self, op: RunningSumOp, lanes: int) -> Ref:
        """The zero that changes no term, not even a -0."""
        dtype = spec_of(op.results[0].type).dtype
        return constant(dtype.type(-0.0).item(), element_of(dtype), lanes)
