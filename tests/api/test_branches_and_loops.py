"""Branches and loops, against NumPy and closed forms."""

import numpy as np
import pytest
from control_flow_tools import HERE, count, fed, slope

import irgrad as paddle
from irgrad import ir, static
from irgrad.static.nn import case, cond, scan, switch_case, while_loop

X = np.array([0.3, -0.8, 1.1])
close = np.testing.assert_allclose


def repeat(times, step, *state):
    """The state after some trips. With no state, what `step` returns is dropped."""

    def body(i, *state):
        following = step(*state)
        return [i + 1, *(following if state else ())]

    return while_loop(lambda i, *_: i < times, body, [count(), *state])[1:]


def test_a_branch_has_three_derivatives(exe):
    x = fed("x", [None])
    orders = [cond(x.sum() > 0, lambda: x**4, lambda: paddle.sin(x))]
    for _ in range(3):
        orders += static.gradients(orders[-1], x)
    close(exe.run(feed={"x": X}, fetch_list=orders), [X**4, 4 * X**3, 12 * X**2, 24 * X])
    sin, cos = np.sin(-X), np.cos(-X)
    close(exe.run(feed={"x": -X}, fetch_list=orders), [sin, cos, -sin, -cos])


def test_branches_give_nests_numbers_and_differing_sizes(exe):
    x, flag = fed("x", [3]), fed("flag", [1], "bool")
    got = cond(flag, lambda: {"a": (x, None), "n": 1}, lambda: {"n": 2, "a": (x[:2] * 2, None)})
    assert got["a"][0].shape == [-1] and got["a"][1] is None
    fetches = [got["a"][0], got["n"], *static.gradients(got["a"][0], x)]
    for taken, expected in ((True, [X, 1, [1, 1, 1]]), (False, [2 * X[:2], 2, [2, 2, 0]])):
        for pair in zip(exe.run(None, {"x": X, "flag": [taken]}, fetches), expected, strict=True):
            close(*pair)


def test_a_lone_branch_creates_a_parameter_and_assigns(exe, start, parameter):
    x, flag, out = fed("x", [3]), fed("flag", [], "bool"), paddle.ones([3], "float64")

    def branch():
        paddle.assign(out * x * parameter(X + 1), out)

    assert cond(flag, branch) is None
    ((_, gradient),) = static.append_backward(out * out)
    start()
    for taken, y, by_w in ((True, X * (X + 1), 2 * X * X * (X + 1)), (False, [1] * 3, [0] * 3)):
        close(exe.run(None, {"x": X, "flag": taken}, [out, gradient]), [y, by_w])


def test_case_and_switch_case_choose(exe):
    index = fed("index", [1], "int32")
    one, two, three = (lambda n=n: paddle.full([], n) for n in (1, 2, 3))
    choices = [
        switch_case(index, {0: one, 2: two}, three),
        switch_case(index, [(3, one), (1, two)]),
        switch_case(index, [one, two, three]),
        case([(index > 2, one), (index > 0, two)], three),
        case([(index > 2, one), (index > 0, two)]),
    ]
    got = [exe.run(None, {"index": [at]}, choices) for at in range(4)]
    close(got, [[1, 1, 1, 3, 2], [3, 2, 2, 2, 2], [2, 1, 3, 2, 2], [3, 1, 3, 1, 1]])


def test_a_wide_weight_in_a_loop_has_the_gradients_of_the_unrolled_loop(exe):
    x, w, n = fed("x", [None, 40]), fed("w", [40, 40]), fed("n", [1], "int64")

    def two_orders(h):
        (first,) = static.gradients(h.sin().sum(), w)
        return [first, *static.gradients((first * first).sum(), [w, x])]

    looped = two_orders(*repeat(n, lambda h: [(h @ w).tanh()], x))
    unrolled = two_orders((((x @ w).tanh() @ w).tanh() @ w).tanh())
    rng = np.random.default_rng(0)
    for rows in (3, 7, 0):
        feed = {"x": rng.normal(size=(rows, 40)), "w": rng.normal(size=(40, 40)) / 6}
        got, wanted = exe.run(None, feed | {"n": [3]}, looped), exe.run(None, feed, unrolled)
        close(np.concatenate(got), np.concatenate(wanted))
        assert not any(map(np.any, exe.run(None, feed | {"n": [0]}, looped)))


def test_a_switch_may_have_hundreds_of_branches(exe):
    index, x = fed("index", [], "int32"), fed("x", [])
    y = switch_case(index, [lambda k=k: x * k for k in range(150)])
    fetches = [y, *static.gradients(y, x)]
    for at, factor in ((0, 0), (37, 37), (148, 148), (-1, 149)):
        close(exe.run(None, {"index": at, "x": 2.0}, fetches), [2 * factor, factor])


def test_endless_nesting_is_refused():
    x = fed("x", [])

    def descend():
        return cond(x > 0, descend, lambda: x)

    with pytest.raises(ValueError, match="nest at most 50 deep"):
        descend()


def test_a_loop_has_two_derivatives_at_any_trip_count(exe):
    x, n = fed("x", [None]), fed("n", [1], "int64")
    orders = repeat(n, lambda y: [y * x], paddle.ones_like(x))  # a constant first state
    for _ in range(2):
        orders += static.gradients(orders[-1], x)
    for k in (0, 5, 1):
        expected = [X**k, k * X ** (k - 1), k * (k - 1) * X ** (k - 2)]
        close(exe.run(None, {"x": X, "n": [k]}, orders), expected, atol=1e-15)


def test_the_trip_count_depends_on_data(exe):
    x = fed("x", [])
    (root,) = while_loop(lambda y: (y * y - x).abs() > 1e-14, lambda y: (y + x / y) / 2, [x])
    (first,) = static.gradients(root, x)
    got = exe.run(None, {"x": 4.0}, [root, first, *static.gradients(first, x)])
    close(got, [2, 1 / 4, -1 / 32])


def test_loops_and_branches_nest_and_assign_outwards(exe):
    x, total = fed("x", [3]), paddle.zeros([3], "float64")

    def add():
        paddle.assign(paddle.sin(total * 2) + x, total)  # read ahead of the write

    def negate():
        paddle.assign(-total, total)

    def outer(i):
        repeat(i, lambda: cond(total.sum() < 1, add, negate))
        return i + 1

    def expected(x):
        total = np.zeros(3)
        for _ in range(6):
            total = np.sin(total * 2) + x if total.sum() < 1 else -total
        return total

    while_loop(lambda i: i < 4, outer, [count()])
    got = exe.run(None, {"x": X}, [total, *static.gradients(total, x)])
    close(got, [expected(X), slope(lambda x: expected(x).sum(), X)], 1e-6)


def test_the_condition_sees_what_the_body_assigns(exe):
    limit, tests, calls = count(10), count(), []

    def go_on(i):
        calls.append("condition")
        paddle.increment(tests)
        return i < limit

    def body(i):
        calls.append("body")
        paddle.assign(count(3), limit)
        return paddle.increment(i)

    (i,) = while_loop(go_on, body, [count()])
    close(exe.run(fetch_list=[i, limit, tests]), [[3], [3], [4]])
    assert calls == ["condition", "body"]


def test_an_assigned_counter_is_not_taken_for_a_constant(exe):
    x, i, total = fed("x", [3]), count(1), paddle.zeros([], "float64")

    def body(_):
        paddle.assign(total + x[:i].sum(), total)
        return paddle.increment(i)

    while_loop(lambda _: i < 4, body, [count()])
    close(exe.run(None, {"x": X}, [total]), [np.cumsum(X).sum()])


def test_persistable_tensors_are_assigned_in_regions(exe, start, stored):
    n, seen = fed("n", [1], "int64"), static.create_global_var([1], 0, "int64", persistable=True)
    repeat(n, lambda: paddle.increment(seen))
    start()
    for trips in (2, 0, 5):
        exe.run(feed={"n": [trips]})
    assert stored(seen) == 7


def test_a_loop_may_train_and_a_branch_may_update(exe, main, start, stored, parameter):
    w, v, flag = parameter(X), parameter(X), fed("flag", [], "bool")
    repeat(3, lambda: paddle.optimizer.SGD(0.25).minimize((w * w).sum()))
    loss, optimizer = (v * v).sum(), paddle.optimizer.SGD(0.25)
    pairs = static.append_backward(loss, [v])
    cond(flag, lambda: (optimizer.apply_gradients(pairs), None)[1])
    start()
    exe.run(main.clone(for_test=True), {"flag": True}, [loss])
    close([stored(w), stored(v)], [X, X])
    for taken in (True, False):
        exe.run(feed={"flag": taken})
    close([stored(w), stored(v)], [X / 64, X / 2])


def test_layers_in_regions_switch_to_evaluation(exe, main, start, stored):
    x, norm = fed("x", [None, 3], "float32"), paddle.nn.BatchNorm1D(3, momentum=0.5)

    def step(total):
        y = cond(x.sum() > 0, lambda: paddle.nn.functional.dropout(norm(x)), lambda: x)
        return [total + y]

    (total,) = repeat(2, step, paddle.zeros_like(x))
    start()
    values = np.array([X, X + 1], "float32")
    close(exe.run(main.clone(for_test=True), {"x": values}, [total]), [2 * values], 1e-4)
    close(stored(norm._mean), 0 * X)
    exe.run(main, {"x": values}, [total])
    close(stored(norm._mean), 0.75 * values.mean(0), 1e-6)


def test_a_gradient_inside_a_loop_differentiates_further(exe):
    target = fed("x", [3])

    def descend(y):
        return [y - 0.25 * static.gradients(((y - target**2) ** 2).sum(), y)[0]]

    (y,) = repeat(2, descend, paddle.zeros_like(target))
    close(exe.run(None, {"x": X}, [y, *static.gradients(y, target)]), [0.75 * X**2, 1.5 * X])


def test_a_gradient_inside_a_region_refuses_a_path_from_outside():
    x = fed("x", [3])
    y = x * x
    with pytest.raises(ValueError, match=f"{HERE}depends on 'x' through ops outside"):
        cond(y.sum() > 0, lambda: repeat(1, lambda _: static.gradients(y * x, x), x), lambda: [x])


def test_stop_gradient_holds_inside_regions(exe):
    x, frozen = fed("x", [3]), fed("frozen", [3])
    frozen.stop_gradient = True

    def step(y):
        factor = x * frozen
        factor.stop_gradient = True
        return [y * factor]

    (y,) = repeat(2, step, x)
    by_x, by_frozen = static.gradients(y, [x, frozen])
    assert by_frozen is None and frozen.stop_gradient
    close(exe.run(None, {"x": X, "frozen": X}, [by_x]), [X**4])
    assert cond(x.sum() > 0, lambda: frozen * 2, lambda: frozen).stop_gradient


def test_a_constant_can_be_differentiated_by(exe):
    x, seed = fed("x", [3]), paddle.ones([3], "float64")
    seed.stop_gradient = False
    y = cond(x.sum() > 0, lambda: x * x * seed, lambda: x)
    (pulled,) = static.gradients(y, x, seed)
    close(exe.run(None, {"x": X}, static.gradients([y, pulled], seed)), [X * X + 4 * X])


def test_a_state_with_an_open_size_grows(exe):
    x = fed("x", [None])
    (y,) = repeat(2, lambda y: [paddle.concat([y, y * y])], x)
    got, gradient = exe.run(None, {"x": X}, [y, *static.gradients(y, x)])
    close(got, np.concatenate([X, X**2, X**2, X**4]))
    close(gradient, 1 + 4 * X + 4 * X**3)


def test_draws_differ_between_trips_and_hold_under_the_gradient(exe):
    x = fed("x", [3])

    def draw(_, __):
        inner = scan(lambda _, row: (None, row * paddle.rand([], "float64")), None, x)[1]
        return None, cond(x.sum() > 0, lambda: inner, lambda: x)

    ys = scan(draw, None, paddle.arange(50))[1]
    (trips,) = while_loop(lambda i: paddle.rand([]) < 0.9, lambda i: i + 1, [count()])
    fetches = [ys, *static.gradients(ys, x), trips]
    runs = [exe.run(None, {"x": X}, fetches) for _ in range(100)]
    draws = np.array([run[0] / X for run in runs])
    assert np.unique(draws).size == draws.size and abs(draws.mean() - 0.5) < 0.01
    close([run[1] for run in runs], draws.sum(1))
    assert 6 < np.mean([run[2] for run in runs]) < 12  # geometric, with a mean of 9
    paddle.seed(0)
    close(exe.run(None, {"x": X}, [ys])[0], runs[0][0], 0)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_matches_a_python_loop(exe, reverse):
    rows, steps = fed("rows", [None, 3]), count()

    def step(state, row):
        paddle.increment(steps)
        h = paddle.tanh(state["h"] * row[0] + row[1])
        return {"h": h}, [h * h, None]

    def expected(rows):
        h, order = np.zeros(3), slice(None, None, -1 if reverse else 1)
        return np.array([h := np.tanh(h * row + 2 * row) for row in rows[order]])[order] ** 2

    _, (ys, nothing) = scan(step, {"h": paddle.zeros([3], "float64")}, (rows, 2 * rows), reverse)
    values = np.outer([1, -0.5, 0.7, 0.2], X)
    got = exe.run(None, {"rows": values}, [ys, *static.gradients(ys, rows), steps])
    close(got[:2], [expected(values), slope(lambda x: expected(x).sum(), values)], 1e-6)
    assert nothing is None and got[2] == 4


def test_a_recurrence_trains_on_sequences_of_unequal_length(exe, start, parameter):
    x, lengths = fed("x", [None, None, 3]), fed("lengths", [None], "int64")
    w = parameter(weights := np.outer(X, X[::-1]))

    def step(t, h):
        alive = (t < lengths).unsqueeze(1)
        return t + 1, paddle.where(alive, paddle.tanh(paddle.gather(x, t)[0] + h @ w), h)

    _, h = while_loop(lambda t, _: t < lengths.max(), step, [count(), paddle.zeros_like(x[0])])
    (gradient,) = static.gradients(h, w)
    start()
    for sizes in ([2, 4, 1], [3, 2]):
        values = np.random.default_rng(0).normal(size=(max(sizes), len(sizes), 3))

        def total(w, values=values, sizes=sizes):
            result = 0
            for row, size in enumerate(sizes):
                h = np.zeros(3)
                for t in range(size):
                    h = np.tanh(values[t, row] + h @ w)
                result += h.sum()
            return result

        got = exe.run(None, {"x": values, "lengths": sizes}, [gradient])
        close(got, [slope(total, weights)], 1e-6)


def test_programs_with_regions_are_viewed_copied_and_printed(exe, main, start, stored, parameter):
    x = fed("x", [3])
    w = parameter(X)
    (y,) = repeat(2, lambda y: [cond(y.sum() > 0, lambda: (y * w).exp(), lambda: -y)], x)
    (loop,) = (op for op in main.global_block().ops if op.blocks())
    assert loop.name() == "core.while" and loop.blocks() == [main.block(1)]
    assert [(block.idx, block.parent_idx) for block in main.blocks] == [
        (0, -1),
        (1, 0),
        (2, 1),
        (3, 1),
    ]
    exp = main.block(2).ops[-1]
    assert exp.name() == "core.exp" and main.block(2).var(exp.result(0).name) is exp.result(0)
    assert [each.shape for each in main.block(3).args()] == [[3], [3]]

    paddle.optimizer.SGD(0.1).minimize(y.sum())
    start()
    expected = np.exp(np.exp(X * X) * X)
    for copy in (main.clone(for_test=True), static.normalize_program(main, [x], [y])):
        assert copy.num_blocks == 4
        close(exe.run(copy, {"x": X}, [y]), [expected])
    close(stored(w), X)
    loaded = static.Program.from_module(ir.parse(str(main.clone())).op)
    close(exe.run(loaded, {"x": X}, [y.name]), [expected])
    close(stored(w), X - 0.1 * slope(lambda w: np.exp(np.exp(X * w) * w).sum(), X), 1e-6)


def test_an_inner_tensor_does_not_exist_outside(exe, main):
    x, leaked = fed("x", [3]), []
    cond(x.sum() > 0, lambda: leaked.append(x * 2))
    with pytest.raises(ValueError, match=f"{HERE}made inside a branch or a loop"):
        leaked[0] + 1
    with pytest.raises(ValueError, match="made inside a branch or a loop"):
        exe.run(main.clone(), {"x": X}, leaked)


@pytest.mark.parametrize(
    "build, error, message",
    [
        (lambda x, p: cond(p, lambda: x, lambda: x > 0), TypeError, r"float64\[3\], and the other"),
        (lambda x, p: cond(p, lambda: x, lambda: x[0]), ValueError, r"the other float64\[\]"),
        (lambda x, p: cond(p, lambda: [x, x], lambda: [x]), ValueError, r"other \[Tensor\]"),
        (lambda x, p: cond(p, lambda: x), ValueError, "Tensor, and the other None"),
        (lambda x, p: cond(p, lambda: "x", lambda: x), TypeError, "but gets 'x'"),
        (lambda x, p: cond(x > 0), ValueError, "one element"),
        (lambda x, p: cond(x.sum()), TypeError, "bool condition"),
        (lambda x, p: while_loop(lambda _: True, abs, [x]), TypeError, "Tensor as its condition"),
        (lambda x, p: while_loop(lambda _: p, lambda y: y > 0, [x]), TypeError, "gives a bool"),
        (lambda x, p: while_loop(lambda _: p, lambda y: y[:2], [x]), ValueError, "starts open"),
        (lambda x, p: while_loop(lambda *_: p, lambda y, _: y, [x, x]), ValueError, "gives Tensor"),
        (lambda x, p: scan(lambda state, _: state, x, x), ValueError, r"must give \(state"),
        (lambda x, p: scan(lambda *both: both, x, [x, x[:2]]), ValueError, "same number of rows"),
    ],
)
def test_bad_control_flow_names_its_line_and_leaves_the_program_whole(exe, build, error, message):
    x = fed("x", [3])
    with pytest.raises(error, match=f"{HERE}{message}"):
        build(x, x.sum() > 0)
    close(exe.run(None, {"x": X}, static.gradients(x * x, x)), [2 * X])


@pytest.mark.parametrize(
    "build, error, message",
    [
        (lambda i: cond(i > 0, i), TypeError, "true_fn must be a function"),
        (lambda i: case([]), TypeError, "at least one"),
        (lambda i: switch_case(i, [(1, list), (1, list)]), ValueError, "repeat"),
        (lambda i: switch_case(i * 0.5, [list]), TypeError, "one integer"),
        (lambda i: while_loop(abs, abs, i), TypeError, "list or tuple"),
        (lambda i: while_loop(abs, abs, []), ValueError, "empty"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build(count())
