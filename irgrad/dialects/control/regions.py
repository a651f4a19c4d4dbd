"""What all ops with regions share, and how they are built.

A region is one block that sees nothing outside it. Its arguments are the op's own, and then the
captures: the outer values that it uses, which are the op's last operands. While a body is being
traced it may use outer values freely, and `close` then turns those into captures.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.irdl import traits_def
from xdsl.traits import IsolatedFromAbove, IsTerminator

from irgrad.dialects import extents
from irgrad.dialects.batching import Batched
from irgrad.dialects.builder import Builder
from irgrad.dialects.core import FullOp, IotaOp
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.errors import DTypeError, IRError, ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.op import Op, copy_op
from irgrad.dialects.specs import TensorSpec, common_shape, spec_of, type_of
from irgrad.dialects.value import Value, known_size

Derivatives = Sequence[Value | None]
"""A tangent or cotangent for each of some values. None is zero."""
Seeds = Iterable[tuple[SSAValue, Value]]


class Differentiator(Protocol):
    """What `autodiff` lends to the rule of an op with regions."""

    def reaches(self, block: Block, sources: Collection[SSAValue]) -> list[bool]:
        """For each value that `block` yields, whether it has a derivative by any of `sources`."""

    def pull_back(
        self, ops: Sequence[Operation], seeds: Seeds, wrt: Collection[SSAValue]
    ) -> dict[SSAValue, Value]:
        """Emits the reverse pass of `ops`, and gives the cotangents."""

    def push_forward(self, ops: Sequence[Operation], seeds: Seeds) -> dict[SSAValue, Value]:
        """Emits forward mode for `ops`, and gives the tangents."""


class Vectorizer(Protocol):
    """What `vectorize` lends to the rule of an op with regions."""

    @property
    def size(self) -> Any:
        """The number of examples."""

    def run(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Emits the ops of `block` for the batch, and gives what it yields."""


class YieldOp(Op):
    """Ends a region."""

    name = "core.yield"
    traits = traits_def(IsTerminator())

    def check(self, *values: TensorSpec) -> None:
        if self.results or not isinstance(self.parent_op(), RegionOp):
            raise IRError("must end a region of a core op, and give nothing")


def yield_of(block: Block) -> YieldOp:
    if not isinstance(block.last_op, YieldOp):
        raise IRError("needs regions that end in core.yield")
    return block.last_op


class RegionOp(Op):
    """An op with regions. Its derivative is another such op, so any order follows."""

    traits = traits_def(IsolatedFromAbove())

    @property
    def own_operand_count(self) -> int:
        raise NotImplementedError

    def active_results(self, active: Sequence[bool], autodiff: Differentiator) -> Sequence[bool]:
        """Which results have a derivative, given which operands do."""
        raise NotImplementedError

    def pull_back(
        self,
        builder: Builder,
        cotangents: Derivatives,
        wanted: Sequence[bool],
        autodiff: Differentiator,
    ) -> Derivatives:
        """The cotangent of each wanted operand, from those of the results."""
        raise NotImplementedError

    def push_forward(
        self, builder: Builder, tangents: Derivatives, autodiff: Differentiator
    ) -> Derivatives:
        """The tangent of each result, from those of the operands."""
        raise NotImplementedError

    def vectorize(
        self, builder: Builder, operands: Sequence[Value], batch: Vectorizer
    ) -> Sequence[Value]:
        """The results for a batch, of which some operands are `Batched`."""
        raise NotImplementedError

    @property
    def blocks(self) -> list[Block]:
        if any(len(region.blocks) != 1 for region in self.regions):
            raise IRError("needs one block in each region")
        return [region.block for region in self.regions]

    @property
    def captures(self) -> Sequence[SSAValue]:
        return self.operands[self.own_operand_count :]

    def split_arguments(
        self, block: Block
    ) -> tuple[Sequence[BlockArgument], Sequence[BlockArgument]]:
        """A block's own arguments, and those that stand for the captures."""
        own = len(block.args) - len(self.captures)
        return block.args[:own], block.args[own:]

    def require_arguments(self, block: Block, own: Sequence[TensorSpec]) -> None:
        expected = [*own, *(spec_of(capture.type) for capture in self.captures)]
        if [spec_of(argument.type) for argument in block.args] != expected:
            raise IRError(f"needs a region that takes ({', '.join(map(str, expected))})")

    @property
    def removable(self) -> bool:  # type: ignore[override]
        return self.is_pure

    @property
    def is_pure(self) -> bool:
        return not self._with_size_givers(set())

    def needed_results(self) -> set[int]:
        return self._with_size_givers({y.index for y in self.results if y.first_use is not None})

    def _with_size_givers(self, needed: set[int]) -> set[int]:
        """Adds a result to give its value to each size that the op finds out."""
        known = extents.symbols(*(size for x in self.operands for size in spec_of(x.type).shape))
        for result in sorted(
            self.results, key=lambda r: (r.index not in needed, spec_of(r.type).rank)
        ):
            if found := found_sizes(spec_of(result.type)).keys() - known:
                needed.add(result.index)
                known |= found
        return needed

    def drop_results(self, kept: Collection[int]) -> None:
        """Keeps only these results, and what the regions yield for them."""
        for block in self.blocks:
            end = yield_of(block)
            end.operands = [value for at, value in enumerate(end.operands) if at in kept]
            remove_dead(reversed(block.ops))
        self.results = SSAValues(result for result in self.results if result.index in kept)
        for at, result in enumerate(self.results):
            result.index = at

    def drop_unused_captures(self) -> None:
        arguments = [self.split_arguments(block)[1] for block in self.blocks]
        used = []
        for capture, *inner in zip(self.captures, *arguments, strict=True):
            if any(argument.first_use for argument in inner):
                used.append(capture)
            else:
                for argument in inner:
                    argument.block.erase_arg(argument)
        self.operands = [*self.operands[: self.own_operand_count], *used]

    def add_result(self, spec: TensorSpec) -> OpResult:
        self.results = SSAValues((*self.results, OpResult(type_of(spec), self, len(self.results))))
        return self.results[-1]


def found_sizes(spec: TensorSpec) -> dict[str, int]:
    """The axes whose size is a lone data symbol, by that symbol."""
    names = {
        extents.name_of(size): axis
        for axis, size in enumerate(spec.shape)
        if extents.data_symbols(size)
    }
    return {name: axis for name, axis in names.items() if name}


def require_fits(what: str, values: Sequence[TensorSpec], declared: Sequence[TensorSpec]) -> None:
    """A size that is declared open, or as a lone data symbol, takes any."""
    if len(values) != len(declared):
        raise ShapeError(f"{what} must be {len(declared)} values, but is {len(values)}")
    for value, spec in zip(values, declared, strict=True):
        message = f"{what} must be {spec}, but is {value}"
        if value.dtype != spec.dtype:
            raise DTypeError(message)
        pairs = zip(value.shape, spec.shape, strict=False)
        if value.rank != spec.rank or any(
            a != b and b is not OPEN and not extents.data_symbols(b) for a, b in pairs
        ):
            raise ShapeError(message)


def conform(value: Value, spec: TensorSpec) -> Value:
    """`value` with the known sizes of `spec` for its open ones, which is checked when it runs."""
    shape = common_shape(value.shape, spec.shape)
    if shape is None or shape == value.shape:
        return value
    return value.reshape(value.size(at) if size is OPEN else size for at, size in enumerate(shape))


@dataclass
class Body:
    """A region that is not closed yet."""

    block: Block

    @property
    def results(self) -> list[SSAValue]:
        return list(yield_of(self.block).operands)

    @property
    def specs(self) -> list[TensorSpec]:
        return [spec_of(result.type) for result in self.results]

    def discard(self) -> None:
        self.block.drop_all_references()


def trace(
    builder: Builder, arguments: Sequence[TensorSpec], function: Callable[..., Sequence[Value]]
) -> Body:
    """Calls `function` on the arguments of a new block, into which `builder` writes meanwhile."""
    body = Body(Block(arg_types=map(type_of, arguments)))
    try:
        with builder.inside(body.block):
            results = function(*map(builder.value, body.block.args))
            builder.insert(YieldOp.make([value.ref for value in results], {}, (), builder.location))
    except BaseException:
        body.discard()
        raise
    return body


def close(
    builder: Builder,
    op: type[RegionOp],
    operands: Sequence[Value],
    bodies: Sequence[Body],
    results: Sequence[TensorSpec],
    **attrs: Any,
) -> list[Value]:
    """Adds the op, with the outer values that its bodies use as captures."""
    blocks = [body.block for body in bodies]
    for block in blocks:
        _copy_constants_in(builder, block)
    captures = list(dict.fromkeys(value for block in blocks for _, _, value in outer_uses(block)))
    for block in blocks:
        uses = outer_uses(block)
        arguments = {value: block.insert_arg(value.type, len(block.args)) for value in captures}
        for value, argument in arguments.items():
            argument.name_hint = value.name_hint
        for user, at, value in uses:
            user.operands[at] = arguments[value]
    own = [value.ref for value in operands]
    regions = [Region(block) for block in blocks]
    made = op.make(own + captures, attrs, list(map(type_of, results)), builder.location, regions)
    try:
        made.check(*(spec_of(value.type) for value in made.operands), **made.attrs)
    except IRError as error:
        made.drop_all_references()
        raise error.at(builder.location, op.name) from None
    builder.insert(made)
    return list(map(builder.value, made.results))


def outer_uses(block: Block) -> list[tuple[Operation, int, SSAValue]]:
    """Each operand in `block` that is defined outside it."""
    return [
        (op, at, value)
        for op in block.ops
        for at, value in enumerate(op.operands)
        if block not in (value.owner, value.owner.parent)
    ]


def _copy_constants_in(builder: Builder, block: Block) -> None:
    """Captured, a constant would have to be stored."""
    copies: dict[SSAValue, SSAValue] = {}
    for user, at, value in outer_uses(block):
        if isinstance(source := value.owner, FullOp | IotaOp) and builder.may_duplicate(value):
            if value not in copies:
                block.insert_op_before(copy_op(source, copies), user)
            user.operands[at] = copies[value]


def splice(
    builder: Builder, block: Block, arguments: Sequence[SSAValue]
) -> tuple[list[Operation], list[Value]]:
    """Copies a region's ops to the builder's place. It gives the copies, and what they yield."""
    values: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
    *ops, end = block.ops
    copies = [copy_op(op, values) for op in ops]
    for op in copies:
        builder.insert(op)
    return copies, [builder.value(values[value]) for value in end.operands]


def or_zeros(derivative: Value | None, primal: Value) -> Value:
    return primal.full_like(0) if derivative is None else conform(derivative, primal.spec)


def batch_spec(spec: TensorSpec, size: Any) -> TensorSpec:
    return spec.with_shape((known_size(size), *spec.shape))


def marked(values: Sequence[Value], flags: Iterable[bool]) -> list[Value]:
    """`values`, of which the flagged ones already have a batch axis."""
    return [Batched.of(x) if flag else x for x, flag in zip(values, flags, strict=True)]
