"""`core.while` and `core.scan`.

Both carry a state from one trip to the next. A body yields the next state, and then any other
values, each of which becomes a result that is stacked along a new first axis. If such a value's
open sizes change from trip to trip, it is padded with zeros to the largest.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from xdsl.ir import Block, BlockArgument, SSAValue

from irgrad.dialects.batching import Batched, SizesMayDiffer, lift, move_axis
from irgrad.dialects.builder import Builder
from irgrad.dialects.control.branch import FLAG, run_masked
from irgrad.dialects.control.masks import any_of, select
from irgrad.dialects.control.products import split_products, sum_of_products
from irgrad.dialects.control.regions import (
    Body,
    Derivatives,
    Differentiator,
    RegionOp,
    Vectorizer,
    batch_spec,
    close,
    conform,
    marked,
    or_zeros,
    require_fits,
    splice,
    trace,
    yield_of,
)
from irgrad.dialects.control.tape import Tape, own_part
from irgrad.dialects.core import IdentityOp
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.extents import OPEN, Size
from irgrad.dialects.op import Op
from irgrad.dialects.specs import TensorSpec, may_equal, spec_of
from irgrad.dialects.value import Value


def row_of(spec: TensorSpec) -> TensorSpec:
    if spec.rank == 0:
        raise ShapeError(f"cannot take the rows of {spec}")
    return spec.with_shape(spec.shape[1:])


def count_rows(specs: Sequence[TensorSpec]) -> Size:
    lengths = sorted(
        (spec.shape[0] for spec in specs),
        key=lambda size: (not isinstance(size, int), size is OPEN),
    )
    if not all(may_equal(lengths[0], length) for length in lengths):
        raise ShapeError(f"needs the same number of rows in each of {', '.join(map(str, specs))}")
    return lengths[0]


class LoopOp(RegionOp):
    """Its operands are the first state, the tensors whose rows it takes, and the captures."""

    region_count = 1

    @property
    def body(self) -> Block:
        return self.blocks[0]

    @property
    def carried(self) -> int:
        return self.attrs["carried"]

    @property
    def sliced(self) -> int:
        return self.attrs.get("sliced", 0)

    @property
    def reverse(self) -> bool:
        return self.attrs.get("reverse", False)

    @property
    def own_operand_count(self) -> int:
        return self.carried + self.sliced

    def _check_body(self, operands: Sequence[TensorSpec], trips: Size) -> None:
        results, carried = [spec_of(result.type) for result in self.results], self.carried
        if not 0 <= carried <= min(len(results), len(operands) - self.sliced):
            raise ShapeError(f"needs an operand and a result for each of {carried} carried values")
        state, yielded = results[:carried], Body(self.body).specs
        self.require_arguments(
            self.body, [*state, *map(row_of, operands[carried : self.own_operand_count])]
        )
        require_fits("the first state", operands[:carried], state)
        require_fits("the next state", yielded[:carried], state)
        stacked = [spec.with_shape((trips, *spec.shape)) for spec in yielded[carried:]]
        require_fits("what is stacked", stacked, results[carried:])

    def trim(self) -> None:
        """A state that only feeds itself is dead too."""
        needed, arguments = (
            self.needed_results() | ({0} if not self.sliced else set()),
            self.body.args,
        )
        while True:
            live = {yield_of(self.body).operands[at] for at in needed}
            for op in list(reversed(self.body.ops))[1:]:
                if not live.isdisjoint(op.results) or not (isinstance(op, Op) and op.is_pure):
                    live.update(op.operands)
            if not (more := {at for at in range(self.carried) if arguments[at] in live} - needed):
                break
            needed |= more
        self.drop_results(needed)
        state = [at for at in range(self.carried) if at in needed]
        rows = range(self.carried, self.own_operand_count)
        # A scan keeps one sliced operand whatever happens, to count its trips.
        sliced = [at for at in rows if arguments[at].first_use] or sorted(
            rows, key=lambda at: spec_of(arguments[at].type).rank
        )[:1]
        for at in reversed(range(self.own_operand_count)):
            if at not in state + sliced:
                self.body.erase_arg(arguments[at])
        self.operands = [*(self.operands[at] for at in state + sliced), *self.captures]
        self.attrs |= {"carried": len(state)} | ({"sliced": len(sliced)} if sliced else {})
        self.drop_unused_captures()

    def _flow(
        self, sources: Collection[int], autodiff: Differentiator
    ) -> tuple[set[int], list[bool]]:
        """The arguments, and the results, that have a derivative by the operands at `sources`."""
        active = set(sources)
        while True:
            reached = autodiff.reaches(self.body, [self.body.args[at] for at in active])
            if not (more := {at for at in range(self.carried) if reached[at]} - active):
                return active, [
                    flag or at in active and at < self.carried for at, flag in enumerate(reached)
                ]
            active |= more

    def active_results(self, active: Sequence[bool], autodiff: Differentiator) -> Sequence[bool]:
        return self._flow([at for at, flag in enumerate(active) if flag], autodiff)[1]

    def pull_back(
        self,
        builder: Builder,
        cotangents: Derivatives,
        wanted: Sequence[bool],
        autodiff: Differentiator,
    ) -> Derivatives:
        """A scan in the other direction, over what this loop is made to record on each trip."""
        seeded = [cotangent is not None for cotangent in cotangents]
        active, _ = self._flow([at for at, flag in enumerate(wanted) if flag], autodiff)
        useful = [
            at for at in sorted(active) if any(map(min, self._flow([at], autodiff)[1], seeded))
        ]
        state = [at for at in useful if at < self.carried]
        sums = [at for at in useful if at >= self.own_operand_count]
        rows = [at for at in useful if at not in state + sums]
        stacked = {
            at: seed
            for at, seed in enumerate(cotangents)
            if at >= self.carried and seed is not None
        }
        arguments = list(map(builder.value, self.body.args))

        deferred: list[int] = []

        def reverse(*given: Value) -> list[Value]:
            ops, results = splice(builder, self.body, self.body.args)
            tape.pair(ops)
            seeds = [(results[at].ref, seed) for at, seed in zip(state, given, strict=False)]
            for at, row in zip(stacked, given[len(first) :], strict=True):
                seeds.append((results[at].ref, own_part(row, results[at].sizes)))
            found = autodiff.pull_back(ops, seeds, [self.body.args[at] for at in useful])
            terms = {at: found.get(self.body.args[at]) for at in useful}
            totals, factors = [], []
            for at, total in zip(sums, given[len(state) :], strict=False):
                others, products = ([], []) if (term := terms[at]) is None else split_products(term)
                totals.append(sum(others, total))
                deferred.extend([at] * len(products))
                factors += [factor for pair in products for factor in pair]
            own = {at: or_zeros(terms[at], arguments[at]) for at in state + rows}
            return [*(own[at] for at in state), *totals, *(own[at] for at in rows), *factors]

        first = [or_zeros(cotangents[at], builder.value(self.results[at])) for at in state]
        first += [builder.value(self.operands[at]).full_like(0) for at in sums]
        specs = [arguments[at].spec for at in state + sums]
        tape = Tape(self, builder)
        body = trace(builder, [*specs, *(row_of(seed.spec) for seed in stacked.values())], reverse)
        sliced = [*stacked.values(), *tape.record(body)]
        results = close_loop(builder, body, first, sliced, not self.reverse)
        remaining = iter(results)
        found = dict(zip(state + sums + rows, remaining, strict=False))
        for at in deferred:
            found[at] += sum_of_products(next(remaining), next(remaining))
        for at in rows:
            if not (
                whole := builder.value(self.operands[at])
            ).spec.is_static:  # there may be no trip
                found[at] = builder.call(
                    "core.pad", found[at], start=(0,) * whole.rank, shape=whole.sizes
                )
        return [found.get(at) if is_wanted else None for at, is_wanted in enumerate(wanted)]

    def push_forward(
        self, builder: Builder, tangents: Derivatives, autodiff: Differentiator
    ) -> Derivatives:
        """The same loop, with tangents beside its state, its rows and what it stacks."""
        given = {at: tangent for at, tangent in enumerate(tangents) if tangent is not None}
        active, reached = self._flow(given, autodiff)
        state = [at for at in sorted(active) if at < self.carried]
        rows = [at for at in given if self.carried <= at < self.own_operand_count]
        outputs = [at for at, flag in enumerate(reached) if flag]
        operands, carried = list(map(builder.value, self.operands)), self.carried

        def forward(*arguments: Value) -> list[Value]:
            own = [*arguments[:carried], *arguments[len(first) : len(first) + self.sliced]]
            inner = [*(x.ref for x in own), *self.captures]
            slopes = [*arguments[carried : len(first)], *arguments[len(first) + self.sliced :]]
            seeds = {
                inner[at]: slope
                for at, slope in (given | dict(zip(state + rows, slopes, strict=True))).items()
            }
            ops, results = splice(builder, self.body, inner)
            found = autodiff.push_forward(ops, seeds.items())
            return [
                *results[:carried],
                *(or_zeros(found.get(results[at].ref), results[at]) for at in outputs),
            ]

        first = [*operands[:carried], *(or_zeros(given.get(at), operands[at]) for at in state)]
        sliced = [*operands[carried : self.own_operand_count], *(given[at] for at in rows)]
        specs = [spec_of(self.results[at].type) for at in (*range(carried), *state)]
        body = trace(builder, [*specs, *(row_of(x.spec) for x in sliced)], forward)
        found = dict(
            zip(
                outputs,
                close_loop(builder, body, first, sliced, self.reverse)[carried:],
                strict=True,
            )
        )
        return [found.get(at) for at in range(len(self.results))]

    def vectorize(
        self, builder: Builder, operands: Sequence[Value], batch: Vectorizer
    ) -> Sequence[Value]:
        """The body is traced again for as long as the batch spreads to more of the state."""
        carried, own, size = self.carried, self.own_operand_count, batch.size
        flags = [isinstance(x, Batched) for x in operands[:own]]
        sliced = [
            move_axis(x, 0, 1) if isinstance(x, Batched) else x for x in operands[carried:own]
        ]
        declared = [spec_of(argument.type) for argument in self.body.args[:carried]]
        yielded: list[bool] = []

        def step(*arguments: Value) -> list[Value]:
            results = batch.run(self.body, [*marked(arguments, flags), *operands[own:]])
            yielded[:] = (isinstance(y, Batched) for y in results)
            return [*lifted(results), *results[carried:]]

        def lifted(state: Sequence[Value]) -> list[Value]:
            return [lift(state[at], size) if flags[at] else state[at] for at in range(carried)]

        while sliced or not flags[0]:
            specs = [batch_spec(x, size) if flags[at] else x for at, x in enumerate(declared)]
            body = trace(builder, [*specs, *(row_of(x.spec) for x in sliced)], step)
            if all(flags[at] or not yielded[at] for at in range(carried)):
                results = close_loop(builder, body, lifted(operands), sliced, self.reverse)
                stacks = zip(results[carried:], yielded[carried:], strict=True)
                return [*results[:carried], *(_batch_first(y, size) if f else y for y, f in stacks)]
            body.discard()
            flags[:carried] = map(max, flags[:carried], yielded)
        return self._vectorize_trips(builder, operands, batch)

    def _vectorize_trips(
        self, builder: Builder, operands: Sequence[Value], batch: Vectorizer
    ) -> list[Value]:
        """A `while` whose trip count differs. An example that is done repeats its last trip."""
        carried = self.carried
        if len(self.results) > carried:
            raise SizesMayDiffer
        first = [lift(x, batch.size) for x in operands[:carried]]

        def run(given: Sequence[Value]) -> list[Value]:
            def step(_: Value, *state: Value) -> list[Value]:
                held = list(map(Batched.of, state[:carried]))
                results = [
                    lift(y, batch.size) for y in batch.run(self.body, [*held, *given[carried:]])
                ]
                following = (select(results[0], *pair) for pair in zip(results, held, strict=True))
                return [any_of(results[0]), *following, *results]

            state = [builder.full((), True, FLAG.dtype), *given[:carried], *given[:carried]]
            return list(map(Batched.of, loop(builder, step, state)[1 + carried :]))

        specs = [spec_of(y.type) for y in self.results]
        last = run_masked(builder, first[0], [*first, *operands[carried:]], run, specs)
        return [select(first[0], *pair) for pair in zip(last, first, strict=True)]

    def stack(self, value: SSAValue) -> SSAValue:
        """The result that holds a value of the body from every trip. It is added if need be."""
        end, spec = yield_of(self.body), spec_of(value.type)
        if value in (stacked := list(end.operands[self.carried :])):
            return self.results[self.carried + stacked.index(value)]
        end.operands = [*end.operands, value]
        sliced = [spec_of(x.type) for x in self.operands[self.carried : self.own_operand_count]]
        return self.add_result(
            spec.with_shape((count_rows(sliced) if sliced else OPEN, *spec.shape))
        )


def _batch_first(stack: Value, size: Any) -> Value:
    stack = move_axis(stack, 1, 0)
    if isinstance(size, int):
        return stack
    # A loop that made no trip does not know the open sizes of its rows.
    return stack.emitter.call(
        "core.pad", stack, start=(0,) * stack.rank, shape=(size, *stack.sizes[1:])
    )


class WhileOp(LoopOp):
    """Goes on for as long as the first value of its state is true."""

    name = "core.while"

    def check(self, flag: TensorSpec, *operands: TensorSpec, carried: int) -> None:
        if flag != FLAG or carried < 1:
            raise DTypeError(f"needs a state that starts with {FLAG}, but gets {flag}")
        self._check_body([flag, *operands], OPEN)


class ScanOp(LoopOp):
    """Makes one trip for each row of its `sliced` operands, the last row first if `reverse`.

    A stacked result has its rows in the order of those operands.
    """

    name = "core.scan"

    def check(
        self, *operands: TensorSpec, carried: int, sliced: int, reverse: bool = False
    ) -> None:
        scanned = operands[max(carried, 0) : carried + sliced]
        if sliced < 1 or len(scanned) != sliced or not all(spec.rank for spec in scanned):
            raise ShapeError("needs at least one sliced operand, and a first axis in each")
        self._check_body(operands, count_rows(scanned))


def loop(
    builder: Builder,
    step: Callable[..., Sequence[Value]],
    state: Sequence[Value],
    sliced: Sequence[Value] = (),
    reverse: bool = False,
) -> list[Value]:
    """Adds a `core.scan` over the rows of `sliced`, or a `core.while` if there are none.

    `step` takes the state and a row of each, and gives the next state and any values to stack. It
    may use any value in scope. The results are the last state and the stacks.
    """

    def conformed(*arguments: Value) -> list[Value]:
        results = list(step(*arguments))
        return [*map(conform, results, (x.spec for x in state)), *results[len(state) :]]

    body = trace(builder, [*(x.spec for x in state), *(row_of(x.spec) for x in sliced)], conformed)
    return close_loop(builder, body, state, sliced, reverse)


def close_loop(
    builder: Builder,
    body: Body,
    state: Sequence[Value],
    sliced: Sequence[Value] = (),
    reverse: bool = False,
    trips: Size = OPEN,
) -> list[Value]:
    """As `loop`, for a body that is already traced. `trips` names the trip count of a `while`."""
    carried, arguments = len(state), body.block.args
    steady = {
        at: first
        for at, (first, argument, following) in enumerate(
            zip(state, arguments, body.results, strict=False)
        )
        if _is_copy(following, argument) and first.ref.type == argument.type and (at or sliced)
    }
    for at, first in steady.items():  # a state that never changes is only a capture
        for use in list(arguments[at].uses):
            use.operation.operands[use.index] = first.ref
    trips = count_rows([x.spec for x in sliced]) if sliced else trips
    specs = [spec_of(argument.type) for argument in arguments[:carried]]
    specs += [spec.with_shape((trips, *spec.shape)) for spec in body.specs[carried:]]
    op, attrs = (ScanOp, {"sliced": len(sliced), "reverse": reverse}) if sliced else (WhileOp, {})
    results = close(builder, op, [*state, *sliced], [body], specs, carried=carried, **attrs)
    return [steady.get(at, result) for at, result in enumerate(results)]


def _is_copy(value: SSAValue, original: BlockArgument) -> bool:
    while isinstance(value.owner, IdentityOp):
        value = value.owner.operands[0]
    return value is original
