"""When traces run and compile, what they hold, and what an error or an interrupt leaves."""

import gc
import inspect
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import irgrad as paddle
from irgrad import nn, static
from irgrad.engine.compiler import CompiledFunction
from irgrad.frontend.eager import trace
from irgrad.nn import functional as F


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.rnn = nn.Embedding(2000, 4), nn.GRU(4, 4)
        self.norm, self.drop, self.out = nn.BatchNorm1D(4), nn.Dropout(0.2), nn.Linear(4, 3)

    def forward(self, words, labels):
        hidden = self.rnn(self.table(words))[0].reshape([-1, 4])
        return F.cross_entropy(self.out(self.drop(self.norm(hidden))), labels.flatten())


def batches(lengths):
    rng = np.random.default_rng(0)
    return [(rng.integers(0, 9, (3, n)), rng.integers(0, 3, (3, n))) for n in lengths]


OPTIMIZERS = {
    "sgd": lambda **given: paddle.optimizer.SGD(0.1, **given),
    "clipped": lambda **given: paddle.optimizer.Momentum(
        0.1, grad_clip=nn.ClipGradByGlobalNorm(0.1), weight_decay=0.01, **given
    ),
    "lazy": lambda **given: paddle.optimizer.Adam(0.01, epsilon=1e-3, lazy_mode=True, **given),
}


def train_static(make_optimizer, data):
    paddle.enable_static()
    paddle.seed(1)
    with static.program_guard(main := static.Program(), startup := static.Program()):
        net = Tagger()
        loss = net(static.data("x", [3, None], "int64"), static.data("y", [3, None], "int64"))
        make_optimizer().minimize(loss)
    paddle.disable_static()
    with static.scope_guard(scope := static.Scope()):
        (exe := static.Executor()).run(startup)
        losses = [exe.run(main, {"x": x, "y": y}, [loss])[0] for x, y in data]
    return losses, [scope.read(x.name) for x in net.state_dict().values()]


def train(make_optimizer, data, reads=""):
    paddle.seed(1)
    net, losses = Tagger(), []
    optimizer = make_optimizer(parameters=net.parameters())
    for batch in data:
        losses.append(loss := net(*map(paddle.to_tensor, batch)))
        if "forward" in reads:
            loss.item()
        loss.backward()
        if "gradients" in reads:
            assert all(np.isfinite(p.grad.numpy()).all() for p in net.parameters() if p.trainable)
        optimizer.step()
        optimizer.clear_grad()
    return losses, list(net.state_dict().values())


@pytest.mark.parametrize(
    ("optimizer", "reads", "lengths"),
    [
        ("sgd", "", [4] * 5),
        ("clipped", "forward", [4] * 5),
        ("lazy", "forward gradients", [4] * 5),
        ("lazy", "forward", [4, 2, 7, 5, 3, 8, 1, 6, 9]),
    ],
)
def test_training_is_as_in_a_program(optimizer, reads, lengths):
    data = batches(lengths)
    eager, expected = (
        train(OPTIMIZERS[optimizer], data, reads),
        train_static(OPTIMIZERS[optimizer], data),
    )
    for ours, theirs in zip([*eager[0], *eager[1]], [*expected[0], *expected[1]], strict=True):
        assert_allclose(ours, theirs, 1e-4, 1e-5)


def test_a_first_result_compiles_nothing(compiled):
    assert (paddle.to_tensor(1) + 1).item() == 2
    assert not compiled


def test_a_loop_that_reads_nothing_runs_one_step_at_a_time(runs, compiled):
    train(OPTIMIZERS["sgd"], batches([4] * 30))
    assert len(runs) == 29 and len(set(runs)) == 1 and len(compiled) == 1


def test_changing_lengths_share_their_code(compiled):
    train(OPTIMIZERS["sgd"], batches(range(2, 40)))
    assert len(compiled) <= 2


def test_changing_numbers_share_their_code(compiled):
    data = np.arange(400.0).reshape(100, 4)
    table, x = paddle.to_tensor(data), paddle.to_tensor(data, stop_gradient=False)
    for n in range(2, 50):
        y = (table[n : 2 * n] * 0.5**n + n).sum() + x[n].sum() + x[:n].reshape([n * 4]).mean()
        expected = (data[n : 2 * n] * 0.5**n + n).sum() + data[n].sum() + data[:n].mean()
        assert_allclose(y.item(), expected)
    assert len(compiled) <= 2


def test_a_line_with_open_sizes_still_checks_and_squeezes():
    def join(a, b):
        return (paddle.ones([a, 2]) + paddle.ones([b, 2])).squeeze()

    for n in range(2, 8):
        assert join(n, n).sum().item() == 4 * n
    assert (join(1, 1).shape, join(1, 5).shape, join(0, 0).shape) == ([2], [5, 2], [0, 2])
    with pytest.raises(ValueError, match=r"test_laziness.py:\d+.*do not broadcast"):
        join(3, 4)


@pytest.mark.parametrize(
    ("call", "reference", "shapes"),
    [
        (paddle.cross, lambda x, y: np.cross(x, y, axis=0), lambda n: [(n, 3), (n, 3)]),
        (
            paddle.linalg.solve,
            lambda x, y: np.linalg.solve(x, y[..., None])[..., 0],
            lambda n: [(n, 3, 3), (3, n)],
        ),
        (
            lambda x, y: paddle.linalg.lstsq(x, y, driver="gelsd")[1],
            lambda x, y: np.linalg.lstsq(x, y)[1],
            lambda n: [(n, 4), (n, 2)],
        ),
    ],
)
def test_a_size_that_decides_the_meaning_is_never_left_open(call, reference, shapes):
    rng = np.random.default_rng(0)
    for size in (5, 6, 7, 8, 3):
        trace.flush()
        arrays = [rng.normal(size=shape) for shape in shapes(size)]
        found = call(*map(paddle.to_tensor, arrays)).numpy()
    assert_allclose(found, reference(*arrays), strict=True)


@pytest.mark.parametrize(
    ("call", "reference", "message"),
    [
        (lambda x, n: x.clip(0, n), lambda x, n: x.clip(0, n), "min <= max"),
        (lambda x, n: F.gumbel_softmax(x, n).sum(), lambda x, n: 1, "must be positive"),
    ],
)
def test_a_changing_number_is_still_checked(call, reference, message, compiled):
    x = np.arange(4.0)
    for step in range(20):
        number = 3 * 0.9**step
        assert_allclose(call(paddle.to_tensor(x), number).numpy(), reference(x, number))
    assert len(compiled) == 1
    with pytest.raises(ValueError, match=message):
        call(paddle.to_tensor(x), -1.0)


def test_a_schedule_compiles_nothing_more(compiled):
    weight = paddle.create_parameter([1], "float64", default_initializer=nn.initializer.Constant(0))
    schedule = paddle.optimizer.lr.ExponentialDecay(1.0, 0.5)
    optimizer = paddle.optimizer.SGD(schedule, [weight])
    for _ in range(20):
        (loss := -weight).backward()
        optimizer.minimize(loss)
        optimizer.clear_grad()
        schedule.step()
    assert_allclose(weight, 2 - 0.5**19)
    assert len(compiled) == 1


def test_pending_work_is_bounded(runs, compiled, monkeypatch):
    x = paddle.zeros([2])
    for _ in range(5000):
        x = (x + 1) * 1
    assert x.tolist() == [5000, 5000]
    assert max(runs) <= trace.FEWEST_CALLS + trace.LONGEST_ROUND
    assert len(compiled) == 3  # each call alone, in the first long trace, and then the loop
    monkeypatch.setattr(trace, "MAX_FRESH_BYTES", 10_000)
    totals = [paddle.to_tensor(np.ones(1000)).sum() for _ in range(10)]
    assert len(trace.current.trace.arrays) <= 2 and totals[0].item() == 1000


def test_an_evaluation_after_a_step_is_cut_too(runs):
    x = paddle.to_tensor(1.0, stop_gradient=False)
    (x * 2).backward()
    total = paddle.zeros([])
    for _ in range(2000):
        total += x.grad
    assert total.item() == 4000
    assert max(runs) <= trace.FEWEST_CALLS + trace.LONGEST_ROUND


def test_an_old_value_that_is_held_is_not_overwritten():
    layer, snapshots, arrays = nn.Linear(2, 2), [], []
    optimizer = paddle.optimizer.SGD(1.0, layer.parameters())
    for _ in range(5):
        arrays.append(layer.weight.numpy())
        snapshots.append(optimizer._parameters[0].clone() if len(arrays) % 2 else layer.weight + 0)
        layer(paddle.ones([2])).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert_array_equal(snapshots, arrays)
    assert_allclose(arrays[0] - 5, layer.weight, 1e-5)


def test_a_model_is_not_kept_alive():
    net = Tagger()
    optimizer = paddle.optimizer.Adam(parameters=net.parameters())
    for batch in batches([3] * 3):
        net(*map(paddle.to_tensor, batch)).backward()
        optimizer.step()
    held = [weakref.ref(x) for x in (net.rnn.weight_hh_l0, net.table.weight._array(), optimizer)]
    del net, optimizer
    gc.collect()
    assert [each() for each in held] == [None] * 3


def test_a_late_error_names_its_line_and_spoils_only_its_results():
    table = paddle.arange(3.0)
    for index in (0, 1, 2, 7):
        line = inspect.currentframe().f_lineno + 1
        bad, good = paddle.gather(table * 2, paddle.to_tensor([index])), table + index
        assert good.tolist() == [index, index + 1, index + 2]
    for use in (bad.numpy, lambda: bad + 1):
        with pytest.raises(IndexError, match=f"test_laziness.py:{line}:.*7"):
            use()


def test_a_failed_step_leaves_the_weights_and_training_goes_on():
    layer = nn.Linear(2, 3)
    optimizer = paddle.optimizer.Adam(0.1, parameters=layer.parameters())

    def step(label):
        loss = F.cross_entropy(layer(paddle.ones([1, 2])), paddle.to_tensor([label]))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    losses, before = [step(0) for _ in range(3)], layer.weight.numpy()
    with pytest.raises(IndexError, match="test_laziness.py"):
        step(5)
    assert_array_equal(layer.weight, before)
    assert step(0) < losses[-1]


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_interrupted_step_is_made_exactly_once(when, monkeypatch):
    count, run = paddle.zeros([]), CompiledFunction.run

    def interrupted(*args):
        if when == "after":
            run(*args)
        raise KeyboardInterrupt

    for at in range(5):
        paddle.increment(count)
        if at == 4:
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(CompiledFunction, "run", interrupted)
                count.item()
        assert count.item() == at + 1


def test_threads_share_tensors():
    weight = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    shared = weight.detach() * 2  # still pending in this thread

    def work(n):
        with paddle.set_grad_enabled(n % 2):
            for _ in range(50):
                (loss := (weight * shared * n).sum()).backward()
        return loss

    with ThreadPoolExecutor(4) as pool:
        assert [loss.item() for loss in pool.map(work, range(8))] == [10 * n for n in range(8)]
    assert weight.grad.tolist() == [50 * 16 * 2, 50 * 16 * 4]


def test_check_nan_inf_names_the_first_op():
    x = paddle.to_tensor([0.0], stop_gradient=False)
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    try:
        line = inspect.currentframe().f_lineno + 1
        root = paddle.sqrt(x)
        with pytest.raises(FloatingPointError, match=f"test_laziness.py:{line + 2}:"):
            paddle.log(root - 1).sum()
        with pytest.raises(FloatingPointError, match=f"test_laziness.py:{line}:"):
            (root * 2).backward()
        masked = paddle.where(paddle.to_tensor([True, False]), 1.0, -np.inf)
        assert F.softmax(masked + 1).tolist() == [1, 0]
    finally:
        paddle.set_flags({"FLAGS_check_nan_inf": False})


def test_an_optimizer_of_the_users_own_runs_its_python_each_step():
    class Counting(paddle.optimizer.Optimizer):
        steps = 0

        def _append_optimize_op(self, block, param_and_grad):
            self.steps += 1
            parameter, gradient = param_and_grad
            paddle.assign(parameter - gradient * self.steps, parameter)

    weight = paddle.to_tensor([0.0], stop_gradient=False)
    optimizer = Counting(1.0, [weight])
    for _ in range(4):
        weight.backward()
        optimizer.step()
        optimizer.clear_grad()
    assert weight.item() == -10


def test_a_long_chain_of_calls_compiles():
    x = paddle.to_tensor([1.0, 2.0], "float64", stop_gradient=False)
    for _ in range(2):
        y = x
        for _ in range(700):
            y = y * 1.001
        assert_allclose(paddle.grad(y, x)[0], [1.001**700] * 2)


def test_a_graph_that_is_dropped_does_not_pile_up(runs):
    layer, total = nn.Linear(2, 2), 0
    for _ in range(200):
        total = total + layer(paddle.ones([2])).argmax()
    assert total.item() in (0, 200) and max(runs) <= 2 * trace.FEWEST_CALLS


def test_calls_compile_alone_where_traces_never_repeat(compiled):
    x = paddle.zeros([2], "float64")
    for length in range(1, 30):
        for _ in range(length):
            x = paddle.cos(x)
        x.numpy()
    assert len(compiled) == 1
    assert_allclose(x, [0.7390851332151607] * 2)


def test_a_tensor_too_large_for_memory_spoils_only_itself():
    huge, small = paddle.zeros([2**25, 2**25]), paddle.ones([1])
    assert small.item() == 1
    with pytest.raises(MemoryError, match=r"test_laziness.py:\d+"):
        huge.numpy()


def test_sizes_that_settle_get_code_of_their_own(compiled):
    def run(size):
        assert (paddle.ones([size]) * 2).sum().item() == 2 * size

    for size in range(2, 12):
        run(size)
    shared = len(compiled)
    for _ in range(50):
        run(100)
    assert len(compiled) == shared + 1


@pytest.mark.parametrize(("rows", "compilations"), [(2, 0), (2000, 1)])
def test_a_heavy_trace_is_compiled_at_first_sight(compiled, rows, compilations):
    x = paddle.to_tensor(np.full((rows, 1000), 0.5, "float32"))
    for _ in range(20):
        x = x.cos()
    np.testing.assert_allclose(x.numpy(), 0.739, atol=1e-3)
    assert len(compiled) == compilations
