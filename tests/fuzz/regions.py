"""Growing a random function step by step, and the steps that hold regions."""

from contextlib import suppress

from irgrad.dialects.control import HOST_FUNCTIONS, call_host, cond, custom_gradient, loop
from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.specs import INT64
from irgrad.dialects.value import Value, same_sizes

from . import layers  # noqa: F401 (it adds its steps)
from .steps import STEPS, step

HOST_FUNCTIONS["fuzz.negate"] = lambda _, x: [-x]


def grow(w, count):
    """Takes steps until `count` have worked. An op refuses those that do not fit their operands."""
    for _ in range(10 * count):
        with suppress(ShapeError, DTypeError):
            made = _take(w)
            w.values += made
            if (count := count - bool(made)) == 0:
                return


def _take(w):
    made = w.choices(list(STEPS), list(STEPS.values()))[0](w)
    made = [made] if isinstance(made, Value) else made or []
    return [x for x in made if x.rank <= 6 and w.count(x.sizes) <= 2 * w.style.most_elements]


def _body(w, like, *own):
    """A value like `like`, from some steps of a region."""
    outer, w.values = w.values, [*w.values, *own]
    try:
        grow(w, w.randint(1, 2))
        last = w.converted(w.values[-1], like.dtype)
    finally:
        w.values = outer
    if not same_sizes(last.sizes, like.sizes):
        total = last.astype(w.style.floats).sum() / max(w.count(last.sizes), 1)
        last = like.maximum(w.converted(total, like.dtype).broadcast_like(like))
    return (last * 0.5).tanh() if last.spec.is_float and w.chance(0.7) else last


def _may_nest(w):
    return w.builder.nesting < (2 if w.chance(0.3) else 1)


@step(2)
def branch(w):
    if not _may_nest(w):
        return None
    x, test = w.pick(), w.pick("f").sum() > 0.0123
    branches = [lambda: [_body(w, x, x)], w.choice([lambda: [x], lambda: [_body(w, x)]])]
    if x.rank and not w.style.is_batched and w.chance(0.2):  # the sizes differ
        rows = w.op("core.dim", x, axis=0)
        longer = x.reshape([rows, *x.sizes[1:]])
        branches = [lambda: [longer], lambda: [w.op("core.concat", longer, x, axis=0)]]
    return cond(w.builder, test, *w.sample(branches, 2))


@step(2)
def repeat(w):
    """A `while` of up to three trips, as data decides."""
    if not _may_nest(w):
        return None
    x, y, trips = w.pick(), w.pick(), w.input([], INT64, (4, 4)).minimum(3)
    stacks, grows = (not w.style.is_batched and w.chance(0.3) for _ in range(2))
    if grows := grows and x.rank:
        y = x.reshape([w.op("core.dim", x, axis=0), *x.sizes[1:]])

    def trip(_, done, first, second):
        first, second = _steady(first, x), second if grows else _steady(second, y)
        following = _body(w, first, second, first)
        if grows:
            other = w.op("core.concat", second, following, axis=0)
        else:
            other = w.choice([lambda: second, lambda: _body(w, second, first)])()
        stacked = [w.choice([first, following, other])] * stacks
        return [done + 1 < trips, done + 1, following, other, *stacked]

    return loop(w.builder, trip, [trips > 0, trips.full_like(0), x, y])[2:]


def _steady(state, first):
    return state if state.spec.is_static else state.reshape(first.sizes)


@step(2)
def scan(w):
    if not _may_nest(w):
        return None
    rows, state = w.pick(rank=1), w.pick()
    if w.count([rows.size(0)]) > (24 if w.chance(0.2) else 6):
        rows = w.input([w.randint(0, 4), *state.sizes], state.dtype)

    def trip(held, row):
        held = _steady(held, state)
        following = _body(w, held, row, held)
        return [following, *w.choice([[], [following], [held], [row]])]

    return loop(w.builder, trip, [state], [rows], reverse=w.chance(0.4))


@step(1)
def custom(w):
    x = w.pick("f")

    def on_host(x):
        return [_steady(*call_host(w.builder, "fuzz.negate", [x], [x.spec]), x)]

    def negated(inputs, results, cotangents):
        return [-cotangents[0]]

    def cosine(inputs, results, cotangents):
        return [cotangents[0] * inputs[0].cos()]

    rules = w.choice([(on_host, negated), (lambda x: [x.sin()], cosine)])
    return custom_gradient(w.builder, *rules, [x])
