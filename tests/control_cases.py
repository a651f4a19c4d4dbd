"""Cases for the ops with regions, and for those that only they or ragged data need."""

import numpy as np
from op_cases import Case, apply, floats, positive

from irgrad.dialects import control
from irgrad.dialects.control import call_host, cond, custom_gradient, loop
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import INT64

CONTROL_CASES: list[Case] = []


def case(op, expected, *inputs, **options):
    def add(build):
        CONTROL_CASES.append(Case(op, build.__name__, build, expected, inputs, **options))

    return add


def count(value):
    return np.array(value, "int64")


def repeat(times, step, *state):
    """The last state and the stacks of a `while` that calls `step(trip, *state)`."""
    zero = times.full_like(0)

    def counted(_, trip, *state):
        return [trip + 1 < times, trip + 1, *step(trip, *state)]

    return loop(times.emitter, counted, [zero < times, zero, *state])[2:]


def iterate(step, state, times):
    for trip in range(times):
        state = step(trip, state)
    return state


for flag in (True, False):

    @case(
        "core.if",
        lambda c, x, w: np.tanh(x @ w) if c else x * x,
        np.array(flag),
        floats(5, 3),
        floats(3, 3),
    )
    def captures(condition, x, w):
        return cond(x.emitter, condition, lambda: [(x @ w).tanh()], lambda: [x * x])[0]

    @case(
        "core.if",
        lambda c, x: np.sin(x) if c else np.sin(x[:2]) * x[1:3],
        np.array(flag),
        floats(5),
    )
    def sizes_differ(condition, x):
        def part():
            length = x.emitter.full((), 2, INT64)
            return [x.slice((0,), (length,)).sin() * x.slice((1,), (length,))]

        return cond(x.emitter, condition, lambda: [x.sin()], part)[0]


for trips in (0, 1, 4):

    @case(
        "core.while",
        lambda n, x, w: iterate(lambda _, h: np.tanh(h @ w) + x, x, n),
        count(trips),
        floats(2, 3),
        floats(3, 3) / 3,
    )
    def recurrence(times, x, w):
        return repeat(times, lambda _, h: [(h @ w).tanh() + x], x)[0]

    @case(
        "core.while",
        lambda n, x, w: iterate(lambda _, h: np.tanh(h @ w) @ np.sin(w).T + h @ w @ w.T, x, n),
        count(trips),
        floats(1, 4),
        floats(4, 5) / 4,
        fixed=(2,),
    )
    def weight_in_several_thin_products(times, x, w):
        return repeat(times, lambda _, h: [(h @ w).tanh() @ w.sin().mT + h @ w @ w.mT], x)[0]


@case(
    "core.while",
    lambda x: iterate(lambda _, y: y * x, x, int(np.ceil(np.log(50) / np.log(x))) - 1),
    np.array(1.7),
)
def trips_depend_on_data(x):
    return loop(x.emitter, lambda _, y: [y * x < 50, y * x], [x < 50, x])[1]


@case(
    "core.while",
    lambda n, x: np.array([np.sin(x) ** (2 + k) for k in range(n)]),
    count(3),
    floats(4),
)
def stacks(times, x):
    return repeat(times, lambda _, y: [y * x.sin()] * 2, x.sin())[1]


def _grown(times, x):
    return iterate(lambda _, y: np.concatenate([np.sin(y), y[:1] * y.sum()]), x, times)


@case("core.while", _grown, count(3), floats(2) / 2)
def state_grows(times, x):
    def grow(_, y):
        first = y.slice((0,), (1,))
        return [apply("core.concat", y.sin(), first * y.sum().broadcast_like(first), axis=0)]

    return repeat(times, grow, x.slice((0,), (times - 1,)))[0]


def _nested(times, x):
    def outer(trip, y):
        return iterate(lambda _, z: np.sin(z) * x if z.sum() > 0 else np.cos(z) + x, y, trip + 1)

    return iterate(outer, x, times)


@case("core.while", _nested, count(3), floats(3))
def nested(times, x):
    def inner(_, z):
        return cond(x.emitter, z.sum() > 0, lambda: [z.sin() * x], lambda: [z.cos() + x])

    return repeat(times, lambda trip, y: repeat(trip + 1, inner, y), x)[0]


def _filled(times, x):
    return iterate(lambda _, rows: np.concatenate([rows, np.tanh(rows[-1:] * x)]), x[None], times)


@case("core.while", _filled, count(4), floats(3), fixed=(1,))
def array_is_read_and_written(times, x):
    def append(trip, rows):
        row = (apply("core.gather", rows, trip) * x).tanh()
        return [apply("core.scatter_set", rows.pad((0, 0), (1, 0)), row, trip + 1)]

    return repeat(times, append, x.reshape((1, 3)).broadcast((times.full_like(1), 3)))[0]


@case(
    "core.while",
    lambda n, x: np.array([x, *(np.sin(x * k) for k in range(0, n, 2))]),
    count(5),
    floats(3),
    fixed=(1,),
)
def array_is_written_in_a_branch(times, x):
    def step(trip, rows):
        def append():
            row = (x * trip.astype(x.dtype).broadcast_like(x)).sin()
            return [apply("core.scatter_set", rows.pad((0, 0), (1, 0)), row, rows.size(0))]

        return cond(x.emitter, (trip % 2).equal(0), append, lambda: [rows])

    return repeat(times, step, x.reshape((1, 3)).broadcast((times.full_like(1), 3)))[0]


@case(
    "core.while",
    lambda n, x: iterate(lambda t, h: np.sin(h * x[t]), x[0], n),
    count(4),
    floats(5, 3),
)
def reads_rows_of_a_capture(times, x):
    first = apply("core.gather", x, times.full_like(0))
    return repeat(times, lambda trip, h: [(h * apply("core.gather", x, trip)).sin()], first)[0]


def _scanned(h, rows, w):
    states = [h := np.tanh(h @ w + row) for row in rows]
    return np.array(states).reshape(rows.shape) * h


for reverse in (False, True):
    order = slice(None, None, -1 if reverse else 1)

    @case(
        "core.scan",
        lambda h, rows, w, order=order: _scanned(h, rows[order], w)[order],
        floats(2, 3),
        floats(4, 2, 3),
        floats(3, 3) / 3,
    )
    def scanned_recurrence(h, rows, w, reverse=reverse):
        last, states = loop(
            h.emitter, lambda h, row: [(h @ w + row).tanh()] * 2, [h], [rows], reverse
        )
        return states * last.broadcast_like(states)


@case("core.scan", lambda a, b: np.exp(a) * b, floats(3, 4), floats(3, 4))
def no_state(a, b):
    return loop(a.emitter, lambda x, y: [x.exp() * y], [], [a, b])[0]


@case("core.scan", lambda x, rows: np.sin(x) * rows.sum(0), floats(3), floats(4, 3))
def steady_and_dead_state(x, rows):
    def step(steady, dead, total, row):
        return [steady, dead * row, total + steady.sin() * row]

    return loop(x.emitter, step, [x, x, x.full_like(0)], [rows])[2]


@case("core.custom_gradient", lambda x, y: np.exp(x) * y, floats(4), floats(4))
def exact(x, y):
    def backward(inputs, results, cotangents):
        return [cotangents[0] * results[0], cotangents[0] * inputs[0].exp()]

    return custom_gradient(
        x.emitter, lambda x, y: [(x.exp() * y).stop_gradient()], backward, [x, y]
    )[0]


control.HOST_FUNCTIONS["tests.above"] = lambda options, x: [x[x > float(options)]]


@case("core.call_host", lambda x: np.sqrt(x[x > 1]), positive(9), smooth=False)
def open_result(x):
    return call_host(x.emitter, "tests.above", [x], [x.spec.with_shape([OPEN])], "1")[0].sqrt()


@case("core.slice", lambda n, x: np.tanh(x[1 : n + 1]) @ x[:3], count(2), floats(5, 3))
def size_from_data(length, x):
    return x.slice((1, 0), (length, 3)).tanh() @ x.slice((0, 0), (3, 3))


PICKS = np.array([2, 0, 2, 1, 0, 2])


@case(
    "core.scatter_max",
    lambda rows, picks: np.array([rows[picks == at].max(0) for at in range(3)]),
    floats(6, 19),
    PICKS,
)
def segments(rows, picks):
    return apply("core.scatter_max", rows, picks, shape=(3, rows.size(1)))


@case(
    "core.scatter_set",
    lambda table, rows, picks: np.array([rows[4], rows[3], rows[5], table[3]]),
    floats(4, 19),
    floats(6, 19),
    PICKS,
)
def last_row_stays(table, rows, picks):
    return apply("core.scatter_set", table, rows, picks)
