"""The emitter that rules write ops of the `tensor`, `linalg` and `scf` dialects with."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from xdsl.dialects import builtin, cf, scf, tensor
from xdsl.dialects.linalg import attrs as linalg_attrs
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from irgrad.dialects import extents
from irgrad.dialects.errors import describe_location
from irgrad.dialects.extents import Extent, Size
from irgrad.dialects.families import Bounds, Index
from irgrad.dialects.specs import BOOL, INT64, Axes, Number, Shape, TensorSpec
from irgrad.dialects.translation import Translator
from irgrad.dialects.value import Value
from irgrad.passes.to_linalg.scalars import INDEX, Scalars, signless

Read: TypeAlias = tuple[Value, Index]
"""A tensor, and which of its elements an iteration takes."""


def _known(sizes: Sequence[Size | Value]) -> list[int]:
    return [size if isinstance(size, int) else builtin.DYNAMIC_INDEX for size in sizes]


def tensor_type(spec: TensorSpec) -> builtin.TensorType[Any]:
    return builtin.TensorType(signless(spec.dtype), _known(spec.shape))


def loop_indices(count: int) -> Index:
    """The indices of a `linalg.generic`."""
    return tuple(extents.symbol(f"i{at}") for at in range(count))


def _is_affine(index: Index) -> bool:
    """Whether it makes a map that any tool can tile: sums of positive multiples of indices."""
    terms = (term for size in index for term in extents.terms_of(size).items())
    return all(
        len(factors) == 1 and factors[0] in extents.axes_in(*index) and scale > 0
        for factors, scale in terms
    )


class Tensors(Translator):
    """A value's `ref` is an SSA tensor."""

    def __init__(self) -> None:
        self.scalars = Scalars()
        super().__init__()

    def add(self, op: Any, spec: TensorSpec) -> Value:
        return Value(self, self.scalars.add(op), spec)

    def mixed(self, sizes: Sequence[Size | Value]) -> list[Any]:
        """Known sizes as they are, and the others as SSA indices."""
        return [size if isinstance(size, int) else self.scalars.index(size) for size in sizes]

    def open_sizes(self, sizes: Sequence[Size | Value]) -> list[SSAValue]:
        return [self.scalars.index(size) for size in sizes if not isinstance(size, int)]

    def empty(self, spec: TensorSpec) -> Value:
        return self.add(tensor.EmptyOp(self.open_sizes(spec.shape), tensor_type(spec)), spec)

    def filled(self, spec: TensorSpec, element: Value) -> Value:
        fill = linalg.FillOp([element.ref], [self.empty(spec).ref], [tensor_type(spec)])
        return self.add(fill, spec)

    def fitted(self, x: Value, spec: TensorSpec) -> SSAValue:
        """`x` with the type of `spec`, which may know more or less of its sizes."""
        wanted = tensor_type(spec)
        return x.ref if x.ref.type == wanted else self.scalars.add(tensor.CastOp(x.ref, wanted))

    def element(self, x: Value, index: Sequence[Size | Value] = ()) -> Value:
        if x.splat is not None:
            return self.scalars.full((), x.splat, x.dtype)
        places = list(map(self.scalars.index, index))
        return self.scalars.wrap(tensor.ExtractOp(x.ref, places, signless(x.dtype)), x.dtype)

    def guarded(self, x: Value, index: Index, bounds: Bounds, fill: Number) -> Value:
        """The element of `x` at `index`, or `fill` where `bounds` do not hold."""
        size, holds = self.scalars.size, self.scalars.full((), True, BOOL)
        for at, extent in bounds:
            holds = (size(at) >= 0) & (size(at) < size(extent)) & holds
        return holds.where(self.element(x, [holds.where(size(at), 0) for at in index]), fill)

    def part(self, x: Value, start: Sequence[Size | Value], shape: Shape, step: Axes = ()) -> Value:
        spec, steps = x.spec.with_shape(shape), step or (1,) * x.rank
        window = self.mixed(start), self.mixed(shape), steps
        return self.add(tensor.ExtractSliceOp(x.ref, *window, tensor_type(spec)), spec)

    def put(
        self, part: Value, whole: Value, start: Sequence[Size | Value], step: Axes = ()
    ) -> Value:
        known = _known(part.shape), _known(start), step or (1,) * whole.rank
        given = self.open_sizes(start), self.open_sizes(part.shape)
        op = tensor.InsertSliceOp.get(part.ref, whole.ref, *known, *given)
        return self.add(op, whole.spec)

    def insist(self, holds: Value, message: str) -> None:
        if not holds.splat:
            place = describe_location(self.location)
            self.scalars.insert(cf.AssertOp(holds.ref, f"{place}: {message}" if place else message))

    def generic(
        self,
        space: Shape,
        reads: Sequence[Read],
        result: Value,
        at: Index,
        body: Callable[..., Value],
    ) -> Value:
        """Runs `body` on the elements read and the one of `result`, for each index of `space`.

        It gives the new element of `result`. The indices that `at` lacks are reduced over.
        """
        if 0 in space:
            return result
        loops, scalars = loop_indices(len(space)), self.scalars
        mapped = [(x, index) for x, index in reads if x.splat is None and _is_affine(index)]
        bounded = {size for _, index in (*mapped, (result, at)) for size in index}
        if loose := [axis for axis, index in enumerate(loops) if index not in bounded]:
            # The trip counts come from the operands' shapes alone.
            sizes = result.spec.with_shape(space[axis] for axis in loose)
            mapped.append((self.empty(sizes), tuple(loops[axis] for axis in loose)))
        operands = [*mapped, (result, at)]
        with scalars.inside(Block(arg_types=[signless(x.dtype) for x, _ in operands])) as block:
            for axis, index in enumerate(loops):
                scalars.symbols[str(index)] = scalars.from_index(linalg.IndexOp(axis))
            pairs = zip(operands, block.args, strict=True)
            given = {read: scalars.wrap(argument, read[0].dtype) for read, argument in pairs}
            elements = (given[read] if read in mapped else self.element(*read) for read in reads)
            own = scalars.wrap(block.args[-1], result.dtype)
            scalars.insert(linalg.YieldOp(body(*elements, own).ref))
        kinds = linalg_attrs.IteratorTypeAttr
        op = linalg.GenericOp(
            [self.fitted(x, _as_read(x, index, space)) for x, index in mapped],
            [result.ref],
            Region(block),
            [_affine_map(index, len(space)) for _, index in operands],
            [kinds.parallel() if index in at else kinds.reduction() for index in loops],
            [result.ref.type],
        )
        return self.add(op, result.spec)

    def tabulate(
        self, spec: TensorSpec, reads: Sequence[Read], body: Callable[..., Value]
    ) -> Value:
        """A new tensor, each of whose elements is `body` of the elements read."""
        at = loop_indices(spec.rank)
        return self.generic(spec.shape, reads, self.empty(spec), at, lambda *xs: body(*xs[:-1]))

    def repeat(
        self, count: Size | Value, state: Sequence[Value], step: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """An `scf.for`, in which `step` takes the number of the trip and the state."""
        scalars, specs = self.scalars, [x.spec for x in state]
        first, end, one = map(scalars.index, (0, count, 1))
        with scalars.inside(Block(arg_types=[INDEX, *map(tensor_type, specs)])) as block:
            following = step(scalars.from_index(block.args[0]), *self.values(block.args[1:], specs))
            scalars.insert(scf.YieldOp(*map(self.fitted, following, specs)))
        loop = scf.ForOp(first, end, one, [x.ref for x in state], block)
        return self.values(scalars.insert(loop), specs)

    def repeat_while(
        self,
        goes_on: Callable[..., Value],
        state: Sequence[Value],
        step: Callable[..., Sequence[Value]],
    ) -> tuple[list[Value], Value]:
        """As `repeat`, but an `scf.while`. It also gives the number of trips."""
        scalars, specs = self.scalars, [x.spec for x in state]
        first = [*(x.ref for x in state), scalars.size(0).ref]
        types = [x.type for x in first]

        def unpack(refs: Sequence[SSAValue]) -> list[Value]:
            return [scalars.wrap(refs[-1], INT64), *self.values(refs[:-1], specs)]

        with scalars.inside(Block(arg_types=types)) as before:
            scalars.insert(scf.ConditionOp(goes_on(*unpack(before.args)).ref, *before.args))
        with scalars.inside(Block(arg_types=types)) as after:
            trip, *held = unpack(after.args)
            following = list(map(self.fitted, step(trip, *held), specs))
            scalars.insert(scf.YieldOp(*following, (trip + 1).ref))
        loop = scf.WhileOp(first, types, Region(before), Region(after))
        trips, *last = unpack(scalars.insert(loop))
        return last, trips

    def values(self, refs: Sequence[SSAValue], specs: Sequence[TensorSpec]) -> list[Value]:
        return [Value(self, ref, spec) for ref, spec in zip(refs, specs, strict=True)]


def _as_read(x: Value, index: Index, space: Shape) -> TensorSpec:
    """`x`, with what is known of the loops that run along its axes."""
    counts = dict(zip(loop_indices(len(space)), space, strict=True))
    sizes = zip(x.shape, index, strict=True)
    return x.spec.with_shape(counts.get(at, n) if isinstance(n, Extent) else n for n, at in sizes)


def _affine_map(index: Index, count: int) -> builtin.AffineMapAttr:
    dimensions = {
        str(loop): AffineExpr.dimension(at) for at, loop in enumerate(loop_indices(count))
    }
    results = (AffineExpr.constant(0) + extents.evaluate(size, dimensions, {}) for size in index)
    return builtin.AffineMapAttr(AffineMap(count, 0, tuple(results)))
