"""`while` and `for`. Python runs the trips, until only a tensor can tell whether to go on."""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from irgrad.frontend.recording import static_recording
from irgrad.frontend.regions import wrap_all
from irgrad.frontend.tensor import Tensor
from irgrad.jit import scalars
from irgrad.jit.branches import Block, both, branch, negate
from irgrad.jit.checks import passes, unless_failed
from irgrad.jit.layouts import Layout
from irgrad.jit.operators import operate
from irgrad.jit.sequences import Steps, iterable, steps_of
from irgrad.jit.snapshots import Snapshot, State
from irgrad.jit.tracer import Restart, current, refuse
from irgrad.tensor.control_flow import scan, while_loop
from irgrad.tensor.creation import arange

UNROLLED_ROWS = 16
"""A loop over a tensor with no more rows than this is written out."""
MAX_GUARDED_TRIPS = 1000
"""Of a loop over Python objects that a tensor may end, in which each trip is a branch."""
MAX_TRACES = 8

Body = Callable[[Any], None]


def repeat(test: Block, body: Block, stop: Block | None) -> None:
    """A `while`. `stop` tells whether the body has hit a `break` or a `return`."""

    def goes_on() -> Any:
        return test() if stop is None else both(negate(stop()), test)

    _loop(goes_on, body, test)


def for_each(items: Any, body: Body, stop: Block | None) -> None:
    if (steps := steps_of(items)) is None:
        _unroll(iter(iterable(items)), body, stop)
        return
    unrolls = current().unrolls
    if isinstance(steps.count, int) and (unrolls or steps.count <= UNROLLED_ROWS):
        _unroll(map(steps.at, range(steps.count)), body, stop)
    elif steps.tensors and stop is None and not unrolls:
        _record_scan(steps, body)
    else:
        _count_up(steps, body, stop)


def _unroll(items: Any, body: Body, stop: Block | None) -> None:
    guarded = count()
    for item in items:
        branch(stop is not None and stop(), lambda: None, partial(body, item))
        if stop is None or stop() is False:
            continue
        if stop() is True:
            return
        if isinstance(items, Generator) or next(guarded) >= MAX_GUARDED_TRIPS:
            refuse("a tensor may end a loop over a generator, or over very many Python objects")
        current().overrun.append(items)


def _count_up(steps: Steps, body: Body, stop: Block | None) -> None:
    counter = [0]

    def goes_on() -> Any:
        is_left = operate("lt", counter[0], steps.count)
        return is_left if stop is None else operate("and", negate(stop()), is_left)

    def trip() -> None:
        body(steps.at(counter[0]))
        counter[0] = operate("add", counter[0], 1)

    _loop(goes_on, trip, body, counter)


def _loop(goes_on: Block, trip: Block, *reachable: Any) -> None:
    flag = goes_on()
    if isinstance(flag, Tensor) and current().unrolls:
        # The first trip may give a variable its type, as after `state = None`.
        flag = current().has_peeled = passes(flag)
    while not isinstance(flag, Tensor):
        if not flag:
            return
        trip()
        flag = goes_on()
    _record_while(flag, goes_on, trip, *reachable)


class _Widened(Restart):
    """The body gives a state that the loop was not planned for, so it is recorded again."""


class _Carried:
    """The Python variables that a loop changes. Only running its body shows which those are."""

    def __init__(self, *reachable: Any) -> None:
        self._snapshot = Snapshot(*reachable)
        self._states: list[State] = [{}]
        self._plan: dict[Hashable, Layout] = {}

    def record(self, what: str, add_loop: Callable[[list[Tensor]], Sequence[Tensor]]) -> None:
        """`add_loop` goes from the first state to the last, and its body calls `trip`."""
        current().could_unroll = True
        for _ in range(MAX_TRACES):
            with static_recording(what) as recorder:
                draws = recorder.draws
            with suppress(_Widened):
                self._snapshot.unpack(self._plan, add_loop(self._packed({})), self._states)
                return
            recorder.draws = draws
        refuse("the types of the variables in this loop keep changing")

    def trip(self, state: Sequence[Tensor], body: Block) -> tuple[list[Tensor], Any]:
        """The next state, and what `body` returns."""
        with self._snapshot.region():
            self._snapshot.unpack(self._plan, state, self._states)
            returned = body()
            self._states.append(following := self._snapshot.changes())
        if (plan := self._snapshot.join(self._states)) != self._plan:
            self._plan = plan
            raise _Widened
        return self._packed(following), returned

    def _packed(self, state: State) -> list[Tensor]:
        stopped = all(x.stop_gradient for x in self._snapshot.tensors(state, self._plan))
        with static_recording("loop") as recorder:
            values = self._snapshot.pack(state, self._plan, recorder.read)
            return wrap_all(recorder, values, "state", stopped)


def _record_while(first: Tensor, goes_on: Block, body: Block, *reachable: Any) -> None:
    carried, first = _Carried(body, *reachable), unless_failed(first)

    def trip_and_test() -> Tensor:
        body()
        return unless_failed(scalars.converted(goes_on(), bool))

    def step(_: Tensor, state: list[Tensor]) -> list[Any]:
        following, flag = carried.trip(state, trip_and_test)
        return [flag, following]

    carried.record("while", lambda state: while_loop(lambda flag, _: flag, step, [first, state])[1])


def _record_scan(steps: Steps, body: Body) -> None:
    carried = _Carried(body)
    rows = [tensor[: steps.count] for tensor in steps.tensors]

    def step(state: list[Tensor], given: list[Tensor]) -> tuple[list[Tensor], None]:
        position, *rows = given
        current().note_aliases([*steps.tensors, *rows])
        by_tensor = dict(zip(steps.tensors, rows, strict=True))
        item = steps.item(scalars.as_number(position), by_tensor)
        return carried.trip(state, partial(body, item))[0], None

    carried.record("for", lambda state: scan(step, state, [arange(0, steps.count), *rows])[0])
