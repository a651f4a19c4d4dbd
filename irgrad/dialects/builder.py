"""The emitter that writes ops into an xDSL block."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from xdsl.dialects.builtin import LocationAttr, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from irgrad.dialects import extents
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.op import ROLES, Attrs, Op, TensorOp
from irgrad.dialects.specs import TensorSpec, recording_assumptions, spec_of, type_of
from irgrad.dialects.value import Emitter, Value, known_size

_ROLE_ATTRIBUTES = {role: StringAttr(role) for role in ROLES[1:]}


class Builder(Emitter):
    """Adds ops with inferred types to the end of a block, or before its terminator.

    Each op is stamped with `location` and `role`. A value's `ref` is its SSA value.
    """

    def __init__(self, block: Block, before: Operation | None = None) -> None:
        self.block, self.before = block, before
        self.location: LocationAttr | None = None
        self.role = ROLES[0]
        self._open_sizes: MutableMapping[tuple[SSAValue, int], Value] = {}
        self._enclosing: tuple[Any, ...] = ()

    @staticmethod
    def replacing(op: Op) -> Builder:
        """A builder that writes just before `op`, with its location and role."""
        assert op.parent is not None
        builder = Builder(op.parent, before=op)
        builder.location, builder.role = op.location, op.role
        return builder

    def value(self, ssa: SSAValue) -> Value:
        return Value(self, ssa, spec_of(ssa.type))

    def emit(self, op: type[TensorOp], *operands: Value, **attrs: Any) -> Value:
        sizes: list[Value] = []
        attrs = op.defaults | attrs
        for name, attribute in attrs.items():
            if isinstance(attribute, tuple) and any(isinstance(item, Value) for item in attribute):
                sizes += [item for item in attribute if isinstance(item, Value)]
                attrs[name] = tuple(map(known_size, attribute))
        try:
            spec = op.infer(*(operand.spec for operand in operands), **attrs)
            assert spec is not None, f"{op.name} has no result: add it with `insert`"
            return self.create(op, [value.ref for value in (*operands, *sizes)], attrs, spec)
        except IRError as error:
            raise error.at(self.location, op.name) from None

    def create(
        self, op: type[TensorOp], operands: Sequence[SSAValue], attrs: Attrs, spec: TensorSpec
    ) -> Value:
        """Adds an op whose type is already known."""
        made = op.make(operands, attrs, (type_of(spec),), self.location)
        self.insert(made)
        return Value(self, made.results[0], spec)

    def insert(self, op: Operation) -> None:
        if self.role in _ROLE_ATTRIBUTES:
            op.attributes["role"] = _ROLE_ATTRIBUTES[self.role]
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)

    @property
    def last_op(self) -> Operation | None:
        """The op just before the builder's place."""
        return self.block.last_op if self.before is None else self.before.prev_op

    def ops_after(self, mark: Operation | None) -> list[Operation]:
        """The ops from after `mark` up to the builder's place."""
        ops, op = [], self.last_op
        while op is not mark:
            assert op is not None
            ops.append(op)
            op = op.prev_op
        return ops[::-1]

    def unpack(self, op: TensorOp) -> tuple[Sequence[Value], Attrs]:
        """The operands and attributes of an op in the block, as its rules take them."""
        return op.unpack([self.value(operand) for operand in op.operands])

    def producer(
        self, value: Value, kind: type = object
    ) -> tuple[type[TensorOp], Sequence[Value], Attrs] | None:
        op = value.ref.owner
        is_wanted = isinstance(op, kind)
        return (type(op), *self.unpack(op)) if is_wanted and isinstance(op, TensorOp) else None

    @contextmanager
    def stamping(self, location: LocationAttr | None, role: str) -> Iterator[None]:
        outer = self.location, self.role
        self.location, self.role = location, role
        try:
            yield
        finally:
            self.location, self.role = outer

    def may_duplicate(self, constant: SSAValue) -> bool:
        """False for a constant that may yet be differentiated by, so its uses must stay its own."""
        return True

    @property
    def nesting(self) -> int:
        """How many regions enclose the ops that are being written."""
        return len(self._enclosing)

    @property
    def _position(self) -> tuple[Any, ...]:
        return self.block, self.before, self._open_sizes, self._enclosing

    @contextmanager
    def _moved_to(self, position: tuple[Any, ...]) -> Iterator[None]:
        earlier = self._position
        self.block, self.before, self._open_sizes, self._enclosing = position
        try:
            yield
        finally:
            self.block, self.before, self._open_sizes, self._enclosing = earlier

    @contextmanager
    def inside(self, block: Block, before: Operation | None = None) -> Iterator[None]:
        """Writes into another block meanwhile. Values from outside it stay usable."""
        inner = block, before, ChainMap({}, self._open_sizes), (*self._enclosing, self._position)
        with self._moved_to(inner), self.stamping(self.location, self.role):
            yield

    @contextmanager
    def outside(self) -> Iterator[None]:
        """Writes into the function's own block meanwhile, ahead of the regions being traced."""
        with self._around(None):
            yield

    def _around(self, block: Block | None) -> AbstractContextManager[None]:
        """Writes into `block` meanwhile if it encloses this one. None is the outermost."""
        around = (each for each in self._enclosing if block in (None, each[0]))
        return self._moved_to(next(around, self._position))

    def open_size(self, value: Value, axis: int) -> Value:
        """Reads a size where it first appears, so that equal sizes are one SSA value."""
        path = []
        source: Any = (value.ref, axis)
        while isinstance(source, tuple) and not self._has_size(source):
            path.append(source)
            source = self.trace_size(*source)
        if source is None:
            ssa, axis = path[-1]
            # Read in a region, the size would make it capture the whole tensor.
            with self._around(ssa.owner if isinstance(ssa.owner, Block) else ssa.owner.parent):
                size = self._open_sizes[ssa, axis] = super().open_size(self.value(ssa), axis)
        else:
            size = self._open_sizes[source] if isinstance(source, tuple) else source
        self._open_sizes.update(dict.fromkeys(path, size))
        return size

    def _has_size(self, key: tuple[SSAValue, int]) -> bool:
        size = self._open_sizes.get(key)
        return size is not None and size.ref.owner.parent_node is not None  # it may be erased

    def trace_size(self, ssa: SSAValue, axis: int) -> tuple[SSAValue, int] | Value | None:
        """The operand's axis, or the size operand, that an open axis of a result repeats."""
        op = ssa.owner
        if not isinstance(op, TensorOp) or not op.operands:
            return None
        operands, attrs = self.unpack(op)
        sources: dict[str, tuple[SSAValue, int] | Value] = {}

        def probe(source: tuple[SSAValue, int] | Value) -> extents.Size:
            sources[name := f"probe{len(sources)}"] = source
            return extents.symbol(name)

        specs = [
            x.spec.with_shape(
                probe((x.ref, at)) if s is OPEN else s for at, s in enumerate(x.shape)
            )
            for x in operands
        ]
        attrs = {
            name: tuple(probe(item) if isinstance(item, Value) else item for item in attribute)
            if isinstance(attribute, tuple)
            else attribute
            for name, attribute in attrs.items()
        }
        with recording_assumptions():  # those about probes are of no use to anyone
            spec = op.infer(*specs, **attrs)
        assert spec is not None
        return sources.get(extents.name_of(spec.shape[axis]) or "")
