"""Branches."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import Block

from irgrad.dialects.batching import Batched, SizesMayDiffer, lift
from irgrad.dialects.builder import Builder
from irgrad.dialects.control.masks import any_of, select, with_stand_ins
from irgrad.dialects.control.regions import (
    Body,
    Derivatives,
    Differentiator,
    RegionOp,
    Vectorizer,
    close,
    or_zeros,
    require_fits,
    splice,
    trace,
    yield_of,
)
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import BOOL, TensorSpec, spec_of
from irgrad.dialects.value import Value

FLAG = TensorSpec((), BOOL)


class IfOp(RegionOp):
    """Runs its first region if its first operand is true, and otherwise its second."""

    name = "core.if"
    region_count = 2
    own_operand_count = 1

    def check(self, condition: TensorSpec, *captures: TensorSpec) -> None:
        if condition != FLAG:
            raise DTypeError(f"needs a condition of type {FLAG}, but gets {condition}")
        for block in self.blocks:
            self.require_arguments(block, ())
            results = [spec_of(result.type) for result in self.results]
            require_fits("what a branch gives", Body(block).specs, results)

    def trim(self) -> None:
        self.drop_results(self.needed_results())
        self.drop_unused_captures()

    def active_results(self, active: Sequence[bool], autodiff: Differentiator) -> Sequence[bool]:
        reached = (
            autodiff.reaches(
                block, [x for x, flag in zip(block.args, active[1:], strict=True) if flag]
            )
            for block in self.blocks
        )
        return list(map(any, zip(*reached, strict=True)))

    def pull_back(
        self,
        builder: Builder,
        cotangents: Derivatives,
        wanted: Sequence[bool],
        autodiff: Differentiator,
    ) -> Derivatives:
        """The branch taken is run again, which costs less than keeping values for both."""
        seeded = [cotangent is not None for cotangent in cotangents]

        def is_reached(position: int) -> bool:
            alone = [at == position for at in range(len(wanted))]
            return any(map(min, self.active_results(alone, autodiff), seeded))

        positions = [at for at, is_wanted in enumerate(wanted) if is_wanted and is_reached(at)]

        for capture in self.captures:  # or a loop around this would record it just for its sizes
            _ = builder.value(capture).sizes

        def reverse(block: Block) -> list[Value]:
            # One value may be captured twice, and each of the two needs its own cotangent.
            sources = {
                at: builder.call("core.identity", builder.value(self.operands[at]))
                for at in positions
            }
            operands = [
                sources[at].ref if at in sources else x for at, x in enumerate(self.operands)
            ]
            ops, results = splice(builder, block, operands[1:])
            seeds = [
                (y.ref, seed)
                for y, seed in zip(results, cotangents, strict=True)
                if seed is not None
            ]
            found = autodiff.pull_back(ops, seeds, [x.ref for x in sources.values()])
            return [or_zeros(found.get(x.ref), x) for x in sources.values()]

        found = dict(zip(positions, self._choose(builder, reverse), strict=True))
        return [found.get(at) for at in range(len(wanted))]

    def push_forward(
        self, builder: Builder, tangents: Derivatives, autodiff: Differentiator
    ) -> Derivatives:
        active = self.active_results([tangent is not None for tangent in tangents], autodiff)

        def forward(block: Block) -> list[Value]:
            ops, results = splice(builder, block, self.captures)
            pairs = zip(self.operands, tangents, strict=True)
            found = autodiff.push_forward(ops, {x: t for x, t in pairs if t is not None}.items())
            return [
                or_zeros(found.get(y.ref), y)
                for y, flag in zip(results, active, strict=True)
                if flag
            ]

        results = iter(self._choose(builder, forward))
        return [next(results) if flag else None for flag in active]

    def vectorize(
        self, builder: Builder, operands: Sequence[Value], batch: Vectorizer
    ) -> Sequence[Value]:
        condition, *captures = operands
        specs = [spec_of(y.type) for y in self.results]
        if isinstance(condition, Batched):
            first, second = (
                run_masked(builder, mask, captures, partial(batch.run, block), specs)
                for mask, block in zip((condition, ~condition), self.blocks, strict=True)
            )
            return [select(condition, *pair) for pair in zip(first, second, strict=True)]
        bodies = [trace(builder, (), partial(batch.run, block, captures)) for block in self.blocks]
        for at, ranks in enumerate(zip(*([y.rank for y in b.specs] for b in bodies), strict=True)):
            if min(ranks) < max(ranks):  # it is batched in only one branch
                end = yield_of(block := bodies[ranks.index(min(ranks))].block)
                with builder.inside(block, before=end):
                    end.operands[at] = lift(builder.value(end.operands[at]), batch.size).ref
        return join_branches(builder, condition, *bodies)

    def _choose(self, builder: Builder, branch: Callable[[Block], Sequence[Value]]) -> list[Value]:
        first, second = self.blocks
        condition = builder.value(self.operands[0])
        return cond(builder, condition, lambda: branch(first), lambda: branch(second))


def cond(
    builder: Builder,
    condition: Value,
    if_true: Callable[[], Sequence[Value]],
    if_false: Callable[[], Sequence[Value]],
) -> list[Value]:
    """Adds a `core.if`. The branches may use any value in scope."""
    return join_branches(
        builder, condition, trace(builder, (), if_true), trace(builder, (), if_false)
    )


def run_masked(
    builder: Builder,
    mask: Value,
    operands: Sequence[Value],
    run: Callable[[Sequence[Value]], Sequence[Value]],
    specs: Sequence[TensorSpec],
) -> list[Value]:
    """Batches of `specs` that hold `run(operands)` for the examples in `mask`, if there are any."""
    if not all(spec.is_static for spec in specs):
        raise SizesMayDiffer
    size = mask.size(0)
    return cond(
        builder,
        any_of(mask),
        lambda: [lift(y, size) for y in run(with_stand_ins(mask, operands))],
        lambda: [builder.full((size, *spec.shape), 0, spec.dtype) for spec in specs],
    )


def join_branches(builder: Builder, condition: Value, if_true: Body, if_false: Body) -> list[Value]:
    """As `cond`, for branches that are already traced."""
    try:
        if len(if_true.results) != len(if_false.results):
            counts = len(if_true.results), len(if_false.results)
            raise ShapeError("one branch gives {} values, and the other {}".format(*counts))
        results = list(map(_joined, if_true.specs, if_false.specs))
    except (ShapeError, DTypeError) as error:
        if_true.discard()
        if_false.discard()
        raise error.at(builder.location, IfOp.name) from None
    return close(builder, IfOp, [condition], [if_true, if_false], results)


def either_spec(left: TensorSpec, right: TensorSpec) -> TensorSpec:
    """What holds the result of either branch. A size in which they differ is open."""
    if left.dtype != right.dtype:
        raise DTypeError(_disagreement(left, right))
    if left.rank != right.rank:
        raise ShapeError(_disagreement(left, right))
    pairs = zip(left.shape, right.shape, strict=True)
    return left.with_shape(a if a == b else OPEN for a, b in pairs)


def _joined(left: TensorSpec, right: TensorSpec) -> TensorSpec:
    """In the IR, a size may differ only if one branch already leaves it open."""
    spec = either_spec(left, right)
    if any(a != b and OPEN not in (a, b) for a, b in zip(left.shape, right.shape, strict=True)):
        raise ShapeError(_disagreement(left, right))
    return spec


def _disagreement(left: TensorSpec, right: TensorSpec) -> str:
    return f"one branch gives {left}, and the other {right}"
