"""Batches a run of ops. It names no op: each is batched by its own rule."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects.batching import Batched, SizesMayDiffer, batched_size_error
from irgrad.dialects.builder import Builder
from irgrad.dialects.control import RegionOp
from irgrad.dialects.control.regions import batch_spec, conform, trace
from irgrad.dialects.errors import IRError
from irgrad.dialects.families import CompositeOp
from irgrad.dialects.op import Op, TensorOp, copy_op
from irgrad.dialects.specs import common_shape, spec_of
from irgrad.dialects.value import Value
from irgrad.passes.vectorize.in_turn import run_in_turn


def vectorize(
    builder: Builder,
    ops: Iterable[Operation],
    batched: Mapping[SSAValue, Batched],
    results: Sequence[SSAValue],
    size: Any,
) -> tuple[list[Value], list[Operation]]:
    """Emits `ops` again for `size` examples, given a batch for some of the values that they use.

    It gives the new `results`, and the ops that it replaced. The other ops serve as they are.
    """
    sweep = _Sweep(builder, size, dict(batched))
    replaced, postponed = [], []
    unfinished: set[SSAValue] = set()
    for op in ops:
        if not any(x in sweep.values or x in unfinished for x in op.operands):
            continue
        replaced.append(op)
        if not op.results:
            message = "cannot keep a value that depends on one example of a batch"
            raise IRError(message).at(op.location, op.name)
        try:
            if unfinished.isdisjoint(op.operands):
                sweep.visit(op)
                continue
        except SizesMayDiffer:
            pass
        postponed.append(op)
        unfinished.update(op.results)
    if wanted := [y for y in dict.fromkeys(results) if y in unfinished]:
        found = run_in_turn(builder, postponed, sweep.mapped, wanted)
        sweep.values.update(zip(wanted, found, strict=True))
    return list(map(sweep.mapped, results)), replaced


@dataclass(frozen=True)
class _Sweep:
    """It is also the `Vectorizer` that the rule of an op with regions gets."""

    builder: Builder
    size: Any
    values: dict[SSAValue, Value] = field(default_factory=dict)

    def mapped(self, old: SSAValue) -> Value:
        return self.values[old] if old in self.values else self.builder.value(old)

    def run(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        inner = replace(self, values=dict(zip(block.args, arguments, strict=True)))
        *ops, end = block.ops
        for op in ops:
            inner.visit(op)
        return list(map(inner.mapped, end.operands))

    def visit(self, op: Operation) -> None:
        assert isinstance(op, Op), "calls are inlined first"
        with self.builder.stamping(op.location, op.role):
            try:
                results = self._emit(op, list(map(self.mapped, op.operands)))
                self.values.update(
                    (old, self._marked(old, new))
                    for old, new in zip(op.results, results, strict=True)
                )
            except IRError as error:
                raise error.at(op.location, op.name) from None

    def _marked(self, old: SSAValue, new: Value) -> Value:
        """The rank of a new value tells whether it is batched."""
        spec = spec_of(old.type)
        if new.ref.name_hint is None:
            new.ref.name_hint = old.name_hint
        if new.rank == spec.rank:
            return self.builder.value(new.ref)
        wanted = batch_spec(spec, self.size)
        if new.dtype != spec.dtype or common_shape(new.shape, wanted.shape) is None:
            raise IRError(f"its batching rule must give {wanted}, but gives {new.spec}")
        return Batched.of(conform(new, wanted))

    def _emit(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if not any(isinstance(x, Batched) for x in operands):
            return self._copy(op, operands)
        if isinstance(op, RegionOp):
            return op.vectorize(self.builder, operands, self)
        if isinstance(op, TensorOp):
            own, attrs = op.unpack(operands, _require_shared)
            rule = type(op).vectorize
            if rule is not None and (result := rule(self.size, *own, **attrs)) is not None:
                return [result]
            if isinstance(op, CompositeOp):
                return self._through_definition(op, operands)
        elif not all(spec_of(y.type).is_static for y in op.results):
            raise SizesMayDiffer
        return run_in_turn(self.builder, [op], self.mapped, op.results)

    def _copy(self, op: Op, operands: Sequence[Value]) -> list[Value]:
        refs = {old: new.ref for old, new in zip(op.operands, operands, strict=True)}
        self.builder.insert(copy := copy_op(op, refs))
        return list(map(self.builder.value, copy.results))

    def _through_definition(self, op: CompositeOp, operands: Sequence[Value]) -> list[Value]:
        def define(*arguments: Value) -> list[Value]:
            own, attrs = op.unpack(arguments)
            return [op.expand(*own, **attrs)]

        body = trace(self.builder, [spec_of(x.type) for x in op.operands], define)
        return self.run(body.block, operands)


def _require_shared(size: Value) -> Value:
    if isinstance(size, Batched):
        raise batched_size_error()
    return size
