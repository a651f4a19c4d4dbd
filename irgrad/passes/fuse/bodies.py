"""Writes a group's kernel: each element is computed from the loads that it traces back to."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from irgrad.dialects import core, extents
from irgrad.dialects.core.shaping import reshape_index
from irgrad.dialects.extents import Size, ceildiv, flatten, is_nonnegative, product
from irgrad.dialects.families import Bounds, Index, PointwiseOp, ViewOp
from irgrad.dialects.kernel import (
    FoldOp,
    LaunchOp,
    LoadOp,
    LoopOp,
    PairsOp,
    RunningSumOp,
    ScalarOp,
    ScanOp,
    StoreOp,
    YieldOp,
)
from irgrad.dialects.kernel.grids import identity
from irgrad.dialects.kernel.maps import apply_map, bind
from irgrad.dialects.kernel.scans import running_dtype
from irgrad.dialects.literals import is_plus_zero, literal_key
from irgrad.dialects.op import OPS, Op, TensorOp
from irgrad.dialects.specs import BOOL, INT64, ScalarSpec, Shape, type_of, widened
from irgrad.passes.estimates import typical
from irgrad.passes.fuse.groups import Group, Grouping, row_rank, shape_of
from irgrad.passes.fuse.reads import (
    SCATTERS,
    fold_extents,
    fold_reads,
    inherits,
    is_interleaved,
    is_read_only_at_its_indices,
    spec,
)
from irgrad.passes.schedule.tasks import count_table_parts


class KernelWriter:
    """`launch` gives the kernel. Its operands are still the values of the old function."""

    def __init__(
        self, group: Group, grouping: Grouping, stored: Sequence[Operation], on_gpu: bool
    ) -> None:
        self.group, self.grouping, self.stored, self.on_gpu = group, grouping, stored, on_gpu
        self.outer = self.block = Block(arg_types=[op.results[0].type for op in stored])
        self.results = dict(zip(stored, self.outer.args, strict=True))
        self.inputs: dict[tuple[SSAValue, Attribute], SSAValue] = {}
        self.scalars: dict[Any, SSAValue] = {}
        self.inner_names: set[str] = set()
        self.location = group.members[0].location
        self.row = extents.axes("i", group.rows)

    def launch(self) -> tuple[LaunchOp, list[SSAValue]]:
        first: Any = self.group.members[0]
        if inherits(first):
            self._buffer(first.operands[0])
        if isinstance(first, core.ConcatOp) and not is_interleaved(first):
            space = self._write_concat(first)
        elif isinstance(first, ScanOp):
            space = self._write_scan(first)
        elif type(first) in SCATTERS:
            space = self._write_scatter(first)
        elif inherits(first):
            space = (0,)  # a change of length leaves nothing to compute
        else:
            space = self._write_members(self.group.members)
        self.outer.add_op(YieldOp.make((), {}))
        anchor = next((op for op in self.group.members if isinstance(op, FoldOp)), first)
        types = [op.results[0].type for op in self.stored]
        launch = LaunchOp.make(
            (),
            {"space": space, "inherits": inherits(first)},
            types,
            anchor.location,
            [Region(self.outer)],
        )
        return launch, [value for value, _ in self.inputs]

    def _write_members(self, members: Sequence[Operation]) -> Shape:
        """Each stage runs the loops whose folds are ready. Stores come last, to allow in-place."""
        stages: dict[Any, int] = {}
        loops: dict[tuple[int, Shape], list[Operation]] = {}
        for op in members:
            ready = max(
                (stages.get(value.owner, 0) for value, _ in self.grouping.accesses[op]), default=0
            )
            stages[op] = ready + isinstance(op, FoldOp)
            over = (
                fold_extents(op, self._index(op)) if isinstance(op, FoldOp) else self._row_shape(op)
            )
            if isinstance(op, FoldOp) or (over and op in self.results):
                loops.setdefault((ready, tuple(size for size in over if size != 1)), []).append(op)
        for (_, over), ops in sorted(loops.items(), key=lambda item: item[0][0]):
            self._write_stage(over, ops)
        self._store_all((op, self._index(op)) for op in self.stored if not self._row_shape(op))
        return self.group.rows

    def _write_stage(self, over: Shape, ops: Sequence[Operation]) -> None:
        folds = [op for op in ops if isinstance(op, FoldOp)]
        slides: list[Size] = []

        def body(inner: Index) -> list[SSAValue]:
            terms = []
            for op in folds:
                own = reshape_index(inner, over, fold_extents(op, self._index(op)))
                reads = fold_reads(op, self._index(op), own)
                terms += [
                    self._cast(self._element(x, at), widened(spec(x).dtype)) for x, at in reads
                ]
                names = bind("i", self._index(op)) | bind("k", own)
                slides.extend(apply_map(op.attrs.get("slides", ()), names))
            self._store_all((op, self._index(op, inner, over)) for op in ops if op not in folds)
            return terms

        loop = self._loop(over, body, folds)
        loop.attrs["slides"] = tuple(slides)
        loop.attrs["pairs"] = any(op.attrs.get("pairs") for op in folds)
        self.scalars.update(zip(folds, loop.results, strict=True))

    def _write_concat(self, op: core.ConcatOp) -> Shape:
        axis, shape = op.attrs["axis"], op.spec.shape
        end = len(shape) if product(shape[:axis]) != 1 else axis + 1  # leave some axes to threads
        space = shape[:axis] + shape[end:]
        outer, start = extents.axes("i", space), 0

        for piece in op.operands:

            def body(inner: Index, piece: SSAValue = piece, start: Size = start) -> list[SSAValue]:
                value = self._element(piece, (*outer[:axis], *inner, *outer[axis:]))
                self._store(op, (*outer[:axis], start + inner[0], *inner[1:], *outer[axis:]), value)
                return []

            self._loop(spec(piece).shape[axis:end], body)
            start = start + spec(piece).shape[axis]  # type: ignore[assignment]
        return space

    def _write_scan(self, op: ScanOp) -> Shape:
        axis, shape, dtype = op.attrs["axis"], op.spec.shape, op.spec.dtype
        space = shape[:axis] + shape[axis + 1 :]
        outer = extents.axes("i", space)

        def body(inner: Index) -> list[SSAValue]:
            place = shape[axis] - 1 - inner[0] if op.attrs["reverse"] else inner[0]
            index = (*outer[:axis], place, *outer[axis:])
            term = self._cast(self._element(op.operands[0], index), running_dtype(dtype))
            self.block.add_op(total := RunningSumOp.make([term], {}, [term.type], op.location))
            self._store(op, index, self._cast(total.results[0], dtype))
            return []

        self._loop((shape[axis],), body)
        return space

    def _write_scatter(self, op: TensorOp) -> Shape:
        """Threads take columns, or rows of the table, so repeated rows add up in order."""
        (*table, rows, indices), batch, shape = op.operands, op.attrs["batch"], op.spec.shape
        combine, dtype, picks = SCATTERS[type(op)], op.spec.dtype, spec(indices).shape[batch:]
        height, columns = shape[batch], shape[batch + 1 :]
        parts = None if self.on_gpu else count_table_parts(shape[:batch], height, columns, picks)
        space = shape[:batch] + (columns if parts is None else (parts,))
        outer = extents.axes("i", space)
        lead, rest = outer[:batch], outer[batch:] if parts is None else ()
        looped = columns[len(rest) :]
        first: Size = 0
        owned = {}
        if parts and parts > 1:
            count = ceildiv(height, parts)
            owned = {"first": (first := outer[-1] * count), "count": count}
            height = count if count * parts == height else extents.minimum(count, height - first)

        def clear(inner: Index) -> list[SSAValue]:
            index = (*lead, first + inner[0], *inner[1:], *rest)
            self._store(op, index, self._element(table[0], index) if table else nothing())
            return []

        def nothing() -> SSAValue:
            return self._scalar(identity(combine, dtype), dtype)

        def store(inner: Index, term: SSAValue, how: str) -> list[SSAValue]:
            row = self._element(indices, (*lead, *inner[: len(picks)]))
            at = flatten((*lead, 0, *inner[len(picks) :], *rest), shape)
            attrs = {"at": at, "step": product(columns), "combine": how} | owned
            self.block.add_op(StoreOp.make((self.results[op], term, row), attrs, (), op.location))
            return []

        is_sparse = not table and typical(product(picks)) < typical(shape[batch])
        if is_sparse and is_read_only_at_its_indices(op):
            self._loop(picks + looped, lambda inner: store(inner, nothing(), "set"))
        elif not inherits(op):
            self._loop((height, *looped), clear)
        self._loop(
            picks + looped,
            lambda inner: store(inner, self._element(rows, (*lead, *inner, *rest)), combine),
        )
        return space

    def _loop(
        self, over: Shape, body: Callable[[Index], list[SSAValue]], folds: Sequence[FoldOp] = ()
    ) -> LoopOp:
        names = tuple(f"k{len(self.inner_names) + at}" for at in range(len(over)))
        self.inner_names.update(names)
        self.block = Block()
        terms = body(tuple(map(extents.axis, names, over)))
        self.block.add_op(YieldOp.make(terms, {}))
        attrs = {"axes": names, "over": over, "combine": tuple(op.combine for op in folds)}
        types = [_scalar_type(op.spec.dtype) for op in folds]
        self.outer.add_op(
            loop := LoopOp.make((), attrs, types, self.location, [Region(self.block)])
        )
        self.block = self.outer
        return loop

    def _row_shape(self, op: Operation) -> Shape:
        """The part of a member's shape that lies in one row: empty unless the member is wide."""
        return shape_of(op)[row_rank(shape_of(op), product(self.group.rows)) :]

    def _index(self, op: Operation, inner: Index = (), over: Shape = ()) -> Index:
        """The element of a member in this row, at `inner` within it."""
        shape, within = shape_of(op), self._row_shape(op)
        row = reshape_index(self.row, self.group.rows, shape[: len(shape) - len(within)])
        return row + reshape_index(inner, over, within)

    def _store_all(self, elements: Iterable[tuple[Operation, Index]]) -> None:
        writes = [
            (op, target, self._element(source, index))
            for op, index in elements
            for source, target in _sources(op, index)
        ]
        for write in writes:
            self._store(*write)

    def _store(self, op: Operation, index: Index, value: SSAValue) -> None:
        attrs = {"at": flatten(index, spec(op.results[0]).shape)}
        self.block.add_op(StoreOp.make((self.results[op], value), attrs, (), op.location))

    def _element(self, value: SSAValue, index: Index, guard: SSAValue | None = None) -> SSAValue:
        """The scalar at `index`. Where `guard` is false, the index may be out of range."""
        op: Any = value.owner
        is_member = self.grouping.group_of.get(op) is self.group
        if is_member and isinstance(op, FoldOp):
            return self.scalars[op]
        if is_member and not self._row_shape(op):
            index, guard = self._index(op), None
        if (key := (value, index, guard)) not in self.scalars:
            if is_member or not (isinstance(op, Block) or op in self.grouping.roots):
                self.scalars[key] = self._compute(op, index, guard)
            else:
                self.scalars[key] = self._load(value, flatten(index, spec(value).shape), guard)
        return self.scalars[key]

    def _compute(self, op: Operation, index: Index, guard: SSAValue | None) -> SSAValue:
        if isinstance(op, PointwiseOp):
            operands = [self._element(operand, index, guard) for operand in op.operands]
            self.location = op.location
            return self._emit(type(op), operands, op.attrs, op.spec.dtype)
        if isinstance(op, ViewOp):
            (x,), dtype = op.operands, op.spec.dtype
            inside = self._test(op.bounds(index, spec(x), **op.attrs))
            both = self._all(test for test in (guard, inside) if test is not None)
            element = self._element(x, op.locate(index, spec(x), **op.attrs), both)
            if inside is None or (
                isinstance(element.owner, LoadOp)
                and element.owner.guard is both
                and is_plus_zero(op.attrs["fill"])
            ):
                return element
            return self._emit(
                OPS["core.where"],
                [inside, element, self._scalar(op.attrs["fill"], dtype)],
                {},
                dtype,
            )
        if isinstance(op, core.GatherOp):
            (table, indices), batch = op.operands, op.attrs["batch"]
            shape, picked = spec(table).shape, spec(indices).rank
            row = self._element(indices, index[:picked], guard)
            at = flatten((*index[:batch], 0, *index[picked:]), shape)
            return self._load(table, at, guard, row, product(shape[batch + 1 :]))
        if isinstance(op, PairsOp):
            return self._load(op.results[0], index[0], guard)
        if isinstance(op, core.IotaOp):
            return self._cast(self._scalar(index[op.attrs["axis"]], INT64), op.spec.dtype)
        assert isinstance(op, core.FullOp)
        return self._scalar(op.attrs["value"], op.spec.dtype)

    def _cast(self, scalar: SSAValue, dtype: np.dtype) -> SSAValue:
        if spec(scalar).dtype == dtype:
            return scalar
        return self._emit(core.CastOp, [scalar], {"dtype": dtype}, dtype)

    def _load(
        self,
        value: SSAValue,
        at: Size,
        guard: SSAValue | None,
        row: SSAValue | None = None,
        step: Size = 0,
    ) -> SSAValue:
        operands = [self._buffer(value), *(extra for extra in (guard, row) if extra is not None)]
        return self._emit(LoadOp, operands, {"at": at, "step": step}, spec(value).dtype, [at])

    def _buffer(self, value: SSAValue) -> SSAValue:
        """The block argument for a root or an input, or for a reshape or the pairs of one."""
        pairs = None
        while (
            isinstance(op := value.owner, core.ReshapeOp | PairsOp)
            and op not in self.grouping.roots
        ):
            pairs, value = value if isinstance(op, PairsOp) else pairs, op.operands[0]
        if (key := (value, (pairs or value).type)) not in self.inputs:
            self.inputs[key] = self.outer.insert_arg(key[1], len(self.inputs))
        return self.inputs[key]

    def _test(self, bounds: Bounds) -> SSAValue | None:
        tests = []
        for index, extent in bounds:
            sides = [("less_equal", 0, index, index), ("less", index, extent, extent - 1 - index)]
            for comparison, left, right, margin in sides:
                if not is_nonnegative(margin):
                    operands = [self._scalar(left, INT64), self._scalar(right, INT64)]
                    tests.append(self._emit(OPS[f"core.{comparison}"], operands, {}, BOOL))
        return self._all(tests)

    def _all(self, tests: Iterable[SSAValue]) -> SSAValue | None:
        result = None
        for test in tests:
            result = (
                test if result is None else self._emit(OPS["core.and"], [result, test], {}, BOOL)
            )
        return result

    def _scalar(self, number: Any, dtype: np.dtype) -> SSAValue:
        is_index = isinstance(number, extents.Extent)
        attrs = {"value": number if is_index else dtype.type(number).item(), "dtype": dtype}
        return self._emit(ScalarOp, [], attrs, dtype, [number] if is_index else [])

    def _emit(
        self,
        op: type[Op],
        operands: Sequence[SSAValue],
        attrs: dict[str, Any],
        dtype: np.dtype,
        indices: Collection[Size] = (),
    ) -> SSAValue:
        """Adds a scalar op once, and outside the current loop unless it varies with that."""
        key = (op, *operands, *map(literal_key, attrs.values()))
        if key not in self.scalars:
            varies = self.block is not self.outer and (
                any(operand.owner.parent is self.block for operand in operands)
                or not self.inner_names.isdisjoint(extents.symbols(*indices))
            )
            made = op.make(operands, attrs, [_scalar_type(dtype)], self.location)
            (self.block if varies else self.outer).add_op(made)
            self.scalars[key] = made.results[0]
        return self.scalars[key]


def _sources(op: Any, index: Index) -> Iterator[tuple[SSAValue, Index]]:
    """Each value whose element `index` belongs in the result of a member, and where."""
    if not is_interleaved(op):
        yield op.results[0], index
        return
    axis = op.attrs["axis"]
    for number, piece in enumerate(op.operands):
        at = number * spec(piece).shape[axis] + index[axis]
        yield piece, (*index[:axis], at, *index[axis + 1 :])


def _scalar_type(dtype: np.dtype) -> Any:
    return type_of(ScalarSpec((), dtype))
