"""The `autodiff` pass. It names no op: each derivative comes from the op's own rule."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from irgrad.dialects.builder import Builder
from irgrad.dialects.control import RegionOp
from irgrad.dialects.control.regions import Seeds
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.errors import IRError
from irgrad.dialects.families import (
    CompositeOp,
    ConstantOp,
    LinearOp,
    Partial,
    PointwiseOp,
    TangentOp,
)
from irgrad.dialects.functions import return_of
from irgrad.dialects.op import Attrs, Op
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import ParameterOp, inputs_of
from irgrad.dialects.value import Value
from irgrad.passes.inline import derived_function
from irgrad.passes.prune import find_value, set_results


@dataclass(frozen=True)
class Autodiff(ModulePass):
    """Adds a function that computes the results of another, and their derivatives.

    In reverse mode, `@f_grad(arguments..., a cotangent for each float result)` returns
    `(results..., the gradient by each of wrt)`. In forward mode,
    `@f_tangent(arguments..., a tangent for each of wrt)` returns
    `(results..., the tangent of each float result)`. Calls are inlined into the new function, and
    its parameter writes stay. It is ordinary IR, so the pass applies to it in turn.

    func: The function to differentiate. By default the only one, or else `main`.
    wrt: Positions of inputs, or names of values or parameters. By default, each float input, and
        then each float parameter.
    mode: `reverse` or `forward`.
    into: The name of the new function.
    """

    name = "autodiff"
    func: str | None = None
    wrt: tuple[int | str, ...] = ()
    mode: Literal["reverse", "forward"] = "reverse"
    into: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        suffix = "_grad" if self.mode == "reverse" else "_tangent"
        with derived_function(op, self.func, self.into, suffix) as function:
            self._differentiate(function)

    def _differentiate(self, function: FuncOp) -> None:
        block, end = function.body.block, return_of(function)
        inputs, results = inputs_of(function), list(end.operands)
        parameters = [each.results[0] for each in block.ops if isinstance(each, ParameterOp)]
        wrt = [find_value(function, key, inputs) for key in self.wrt]
        for key, value in zip(self.wrt, wrt, strict=True):
            if not _is_float(value):
                raise IRError(f"cannot differentiate by {key}, which is {spec_of(value.type)}")
        wrt = wrt or list(filter(_is_float, inputs + parameters))
        outputs = list(filter(_is_float, results))
        seeded, wanted = (outputs, wrt) if self.mode == "reverse" else (wrt, outputs)

        builder = Builder(block, before=end)
        builder.location = function.location
        seeds = [(x, builder.value(block.insert_arg(x.type, len(block.args)))) for x in seeded]
        for _, seed in seeds:
            seed.ref.name_hint = "seed"
        derivatives = (
            differentiate(builder, seeds, wrt)
            if self.mode == "reverse"
            else push_forward(builder, seeds, outputs)
        )
        filled = [
            derivatives[x] if x in derivatives else builder.value(x).full_like(0) for x in wanted
        ]
        set_results(function, results + [value.ref for value in filled])
        remove_dead(reversed(block.ops))


def differentiate(
    builder: Builder,
    seeds: Seeds,
    wrt: Collection[SSAValue],
    blocked: Collection[SSAValue] = (),
) -> dict[SSAValue, Value]:
    """Emits the reverse pass of the builder's block, from the cotangents in `seeds`.

    It gives the cotangent of each value between `wrt` and a seed. One that is missing is zero.
    No gradient reaches a value in `blocked`.
    """
    ops = builder.ops_after(None)
    cotangents = _pull_back(builder, ops, seeds, wrt, blocked, "backward")
    _drop_unused(builder, ops[-1] if ops else None, cotangents.values())
    return cotangents


def push_forward(
    builder: Builder, seeds: Seeds, wanted: Iterable[SSAValue], blocked: Collection[SSAValue] = ()
) -> dict[SSAValue, Value]:
    """Emits forward mode for the builder's block, as far as it leads to the values in `wanted`.

    It gives each tangent that is not zero. A value in `blocked` has none.
    """
    return _push_forward(builder, ancestors(builder, wanted, blocked), seeds, blocked)


def ancestors(
    builder: Builder, values: Iterable[SSAValue], blocked: Collection[SSAValue] = ()
) -> list[Operation]:
    """The ops of the builder's block through which a derivative may reach `values`, in order."""
    needed, found = set(values), []
    for op in reversed(builder.ops_after(None)):
        if any(y in needed and y not in blocked for y in op.results) and _passes_gradient(op):
            needed.update(op.operands)
            found.append(op)
    return found[::-1]


def feeding(
    block: Block, targets: Iterable[SSAValue], blocked: Collection[SSAValue]
) -> set[SSAValue]:
    """The values from which a path of floats that nothing blocks leads to a target."""
    reached = set(targets)
    for op in reversed(block.ops):
        reached -= {y for y in op.results if y in blocked or not spec_of(y.type).is_float}
        if not reached.isdisjoint(op.results) and not isinstance(op, ConstantOp):
            reached.update(op.operands)
    return reached


def _is_float(value: SSAValue) -> bool:
    return spec_of(value.type).is_float


def _drop_unused(builder: Builder, mark: Operation | None, wanted: Iterable[Value]) -> None:
    """Rules emit the derivative by every operand. This erases those that were not asked for."""
    kept = {value.ref.owner for value in wanted}
    remove_dead(op for op in reversed(builder.ops_after(mark)) if op not in kept)


def _passes_gradient(op: Operation) -> bool:
    return not isinstance(op, ConstantOp) and any(map(_is_float, op.results))


def _accumulate(sums: dict[SSAValue, Value], value: SSAValue, term: Value) -> None:
    sums[value] = sums[value] + term if value in sums else term


@contextmanager
def _blaming(op: Operation) -> Iterator[None]:
    try:
        yield
    except IRError as error:
        raise error.at(op.location, op.name) from None


@dataclass(frozen=True)
class _Nested:
    """This pass, as the rule of an op with regions gets it."""

    builder: Builder

    def reaches(self, block: Block, sources: Collection[SSAValue]) -> list[bool]:
        *ops, end = block.ops
        active = _active_values(self.builder, ops, sources, ())
        return [value in active for value in end.operands]

    def pull_back(
        self, ops: Sequence[Operation], seeds: Seeds, wrt: Collection[SSAValue]
    ) -> dict[SSAValue, Value]:
        return _pull_back(self.builder, ops, seeds, wrt, (), self.builder.role)

    def push_forward(self, ops: Sequence[Operation], seeds: Seeds) -> dict[SSAValue, Value]:
        return _push_forward(self.builder, ops, seeds)


def _active_values(
    builder: Builder,
    ops: Sequence[Operation],
    wrt: Collection[SSAValue],
    blocked: Collection[SSAValue],
) -> set[SSAValue]:
    """The values that have a derivative by any of `wrt`."""
    active = {value for value in wrt if _is_float(value) and value not in blocked}
    for op in ops:
        if not active.isdisjoint(op.operands) and _passes_gradient(op):
            reached: Iterable[bool] = map(_is_float, op.results)
            if isinstance(op, RegionOp):
                reached = op.active_results([x in active for x in op.operands], _Nested(builder))
            active.update(
                result for result in compress(op.results, reached) if result not in blocked
            )
    return active


def _pull_back(
    builder: Builder,
    ops: Sequence[Operation],
    seeds: Seeds,
    wrt: Collection[SSAValue],
    blocked: Collection[SSAValue],
    role: str,
) -> dict[SSAValue, Value]:
    active = _active_values(builder, ops, wrt, blocked)
    cotangents: dict[SSAValue, Value] = {}
    with builder.stamping(builder.location, role):
        for value, seed in seeds:
            if value in active:
                _accumulate(cotangents, value, seed)
    for op in reversed(ops):
        if not any(result in cotangents for result in op.results):
            continue
        if active.isdisjoint(op.operands) or not _passes_gradient(op):
            continue
        with builder.stamping(op.location, role):
            wanted = [operand in active for operand in op.operands]
            if isinstance(op, RegionOp):
                with _blaming(op):
                    seeded = [cotangents.get(result) for result in op.results]
                    terms = op.pull_back(builder, seeded, wanted, _Nested(builder))
            else:
                terms = _transpose(builder, op, cotangents, wanted)
            for operand, is_wanted, term in zip(op.operands, wanted, terms, strict=False):
                if is_wanted and term is not None:
                    _accumulate(cotangents, operand, term)
    return cotangents


def _rule_inputs(builder: Builder, op: Operation) -> tuple[Sequence[Value], Attrs, Value]:
    if not isinstance(op, PointwiseOp | LinearOp | TangentOp):
        reason = op.why_no_derivative if isinstance(op, Op) else "run inline first"
        raise IRError(f"has no derivative: {reason}").at(op.location, op.name)
    return *builder.unpack(op), builder.value(op.results[0])


def _apply(partial: Partial, derivative: Value) -> Value | None:
    if partial is None:
        return None
    if callable(partial):
        return partial(derivative)
    return derivative if not isinstance(partial, Value) and partial == 1 else derivative * partial


def _transpose(
    builder: Builder, op: Operation, known: Mapping[SSAValue, Value], wanted: Sequence[bool]
) -> Sequence[Value | None]:
    """The cotangent of each operand of `op`."""
    operands, attrs, result = _rule_inputs(builder, op)
    cotangent = known[result.ref]
    if isinstance(op, PointwiseOp):
        pairs = zip(op.partials(*operands, **attrs, result=result), wanted, strict=True)
        return [_apply(partial, cotangent) if is_wanted else None for partial, is_wanted in pairs]
    if isinstance(op, LinearOp):
        terms = op.transpose(cotangent, *operands, **attrs)
        return terms if isinstance(terms, tuple) else (terms,)

    # Otherwise write out ops that have the same derivative, and pull back through those.
    assert isinstance(op, TangentOp)
    mark = builder.last_op
    if (rule := type(op).tangent) is None:
        assert isinstance(op, CompositeOp)
        sources = [builder.call("core.identity", x) for x in operands]  # an operand may repeat
        image = op.expand(*sources, **attrs)
    else:
        sources = [builder.call("core.identity", operands[0])]  # it stands for the tangent
        image = rule(sources[0], *operands, **attrs, result=result)
    wrt = [x.ref for x, is_wanted in zip(sources, wanted, strict=False) if is_wanted]
    inner = _pull_back(
        builder, builder.ops_after(mark), [(image.ref, cotangent)], wrt, (), builder.role
    )
    return [inner.get(x.ref) for x in sources]


def _push_forward(
    builder: Builder, ops: Sequence[Operation], seeds: Seeds, blocked: Collection[SSAValue] = ()
) -> dict[SSAValue, Value]:
    tangents: dict[SSAValue, Value] = {}
    for value, seed in seeds:
        _accumulate(tangents, value, seed)
    for op in ops:
        if any(operand in tangents for operand in op.operands) and _passes_gradient(op):
            with builder.stamping(op.location, builder.role):
                if isinstance(op, RegionOp):
                    with _blaming(op):
                        given = [tangents.get(operand) for operand in op.operands]
                        found = op.push_forward(builder, given, _Nested(builder))
                else:
                    found = [_tangent(builder, op, tangents)]
                for result, tangent in zip(op.results, found, strict=True):
                    if tangent is not None and result not in blocked:
                        _accumulate(tangents, result, tangent)
    return tangents


def _tangent(builder: Builder, op: Operation, known: Mapping[SSAValue, Value]) -> Value | None:
    operands, attrs, result = _rule_inputs(builder, op)
    tangents = [known.get(operand.ref) for operand in operands]
    if isinstance(op, PointwiseOp):
        pairs = zip(op.partials(*operands, **attrs, result=result), tangents, strict=True)
        terms = [_apply(partial, tangent) for partial, tangent in pairs if tangent is not None]
        present = [term for term in terms if term is not None]
        return sum(present[1:], present[0]) if present else None
    if isinstance(op, LinearOp):
        return op.push_forward(tangents, operands, attrs)
    assert isinstance(op, TangentOp)
    if (rule := type(op).tangent) is not None:
        return rule(tangents[0], *operands, **attrs, result=result)
    assert isinstance(op, CompositeOp)
    mark = builder.last_op
    image = op.expand(*operands, **attrs)
    seeds = {x.ref: t for x, t in zip(operands, tangents, strict=True) if t is not None}
    return _push_forward(builder, builder.ops_after(mark), seeds.items()).get(image.ref)
