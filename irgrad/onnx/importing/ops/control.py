"""`If`, `Loop` and `Scan`."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from irgrad import tensor
from irgrad.dialects.control.branch import either_spec, join_branches
from irgrad.dialects.control.loops import close_loop, row_of
from irgrad.dialects.control.regions import Body, trace, yield_of
from irgrad.dialects.errors import BadIndexError, ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import BOOL, INT64, Axes, TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend.static_recorder import StaticRecorder, retyped
from irgrad.onnx.importing.errors import UndecidedError, UnsupportedError, chosen
from irgrad.onnx.importing.graph import Graph
from irgrad.onnx.importing.ops.sequences import Tail, extended
from irgrad.onnx.importing.ops.shapes import scalar
from irgrad.onnx.importing.registry import converts
from irgrad.onnx.importing.scope import Scope


def _tensors(values: Sequence[Any]) -> list[Value]:
    if not all(isinstance(value, Value) for value in values):
        raise UnsupportedError("only tensors can pass through it")
    return list(values)


def _retype(recorder: StaticRecorder, body: Body, specs: Sequence[TensorSpec]) -> None:
    """Gives the first results of a region these specs."""
    end = yield_of(body.block)
    with recorder.inside(body.block, before=end):
        for at, spec in enumerate(specs):
            end.operands[at] = retyped(recorder.value(end.operands[at]), spec).ref


@converts("If")
def branch(condition: Value, *, then_branch: Graph, else_branch: Graph, scope: Scope) -> tuple:
    recorder, graphs = scope.recorder, (then_branch, else_branch)
    if (known := scope.facts.known(condition)) is not None:
        return tuple(scope.run(graphs[not known.item()], ()))
    flag, bodies = scalar(condition), []
    try:
        for graph in graphs:
            bodies.append(trace(recorder, (), lambda graph=graph: _tensors(scope.run(graph, ()))))
        specs = [either_spec(*pair) for pair in zip(bodies[0].specs, bodies[1].specs, strict=True)]
    except (ShapeError, BadIndexError) as error:  # the branch at fault may be one that never runs
        for body in bodies:
            body.discard()
        raise UndecidedError(
            f"its condition is not known, and {error.message}", condition
        ) from None
    for body in bodies:
        _retype(recorder, body, specs)
    return tuple(join_branches(recorder, flag, *bodies))


def _settled(
    recorder: StaticRecorder,
    state: Sequence[Value],
    rows: Sequence[TensorSpec],
    step: Callable[..., Sequence[Value]],
) -> tuple[Body, list[Value]]:
    """A loop's body and its first state, in which each size that the body changes is open.

    If opening those opens more, all are opened, so that it takes at most three traces.
    """
    first = specs = [x.spec for x in state]
    draws = recorder.draws
    while True:
        body = trace(recorder, [*specs, *rows], step)
        if recorder.draws != draws:
            raise UnsupportedError("random draws in a loop are not supported")
        if any(old.rank != new.rank for old, new in zip(specs, body.specs, strict=False)):
            raise UnsupportedError("a state whose rank changes is not supported")
        if specs == (wider := list(map(either_spec, specs, body.specs))):
            _retype(recorder, body, specs)
            return body, list(map(retyped, state, specs))
        body.discard()
        specs = wider if specs is first else [x.with_shape([OPEN] * x.rank) for x in specs]


@converts("Loop")
def repeat(
    limit: Value | None, first: Value | None, *state: Any, body: Graph, scope: Scope
) -> tuple:
    """A sequence in the state is no part of the IR's: what each trip appends to it is stacked."""
    recorder, count = scope.recorder, len(state)
    true, limit = recorder.full((), True, BOOL), None if limit is None else scalar(limit)
    carried = [at for at, x in enumerate(state) if isinstance(x, Value)]
    appended: dict[int, list[Value]] = {}

    def goes_on(trip: Value, flag: Value | None) -> Value:
        # With no first flag, ONNX's text ignores the body's, but its reference and runtime do not.
        is_on = true if flag is None else scalar(flag)
        return is_on if limit is None else is_on & (trip < limit)

    def step(_: Value, trip: Value, *values: Value) -> list[Value]:
        given = dict(zip(carried, values, strict=True))
        arguments = [given.get(at, Tail(at)) for at in range(count)]
        flag, *results = scope.run(body, [trip, true, *arguments])
        for at in sorted(set(range(count)) - given.keys()):
            appended[at] = Tail(at).added_in(results[at])
        pieces = [y for each in appended.values() for x in each for y in (x, tensor.shape(x))]
        following = _tensors([*(results[at] for at in carried), *results[count:]])
        return [goes_on(trip + 1, flag), trip + 1, *following, *pieces]

    start = recorder.full((), 0, INT64)
    initial = [goes_on(start, first), start, *(state[at] for at in carried)]
    results = iter(close_loop(recorder, *_settled(recorder, initial, (), step))[2:])
    last: dict[int, Any] = dict(zip(carried, results, strict=False))
    stacks = list(islice(results, len(body.outputs) - 1 - count))
    for at, each in appended.items():
        last[at] = extended(state[at], [(next(results), next(results)) for _ in each])
    return *(last[at] for at in range(count)), *stacks


@converts("Scan")
def scan(
    *inputs: Value,
    body: Graph,
    num_scan_inputs: int,
    scope: Scope,
    scan_input_axes: Axes = (),
    scan_input_directions: Axes = (),
    scan_output_axes: Axes = (),
    scan_output_directions: Axes = (),
) -> tuple:
    count = len(inputs) - num_scan_inputs
    given = _with_options(inputs[count:], scan_input_axes, scan_input_directions)
    rows = [tensor.flip(tensor.moveaxis(x, axis, 0), flips) for x, axis, flips in given]

    def step(*values: Value) -> list[Value]:
        return _tensors(scope.run(body, values))

    traced, state = _settled(scope.recorder, inputs[:count], [row_of(x.spec) for x in rows], step)
    results = close_loop(scope.recorder, traced, state, rows)
    stacks = _with_options(results[count:], scan_output_axes, scan_output_directions)
    return *results[:count], *(tensor.moveaxis(tensor.flip(y, f), 0, at) for y, at, f in stacks)


def _with_options(values: Sequence[Value], axes: Axes, directions: Axes) -> Any:
    """Each value with its axis, and the axes to flip."""
    zeros = (0,) * len(values)
    flips = (chosen("direction", each, {0: [], 1: [0]}) for each in directions or zeros)
    return zip(values, axes or zeros, flips, strict=True)
