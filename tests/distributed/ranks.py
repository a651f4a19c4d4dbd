"""What each rank of a job checks. `mpiexec -n 2 python ranks.py` runs all, or those named."""

import copy
import sys
from contextlib import contextmanager, nullcontext
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import irgrad as paddle
from irgrad import distributed as dist
from irgrad import nn, static
from irgrad.distributed import fleet
from irgrad.frontend.eager import running

RANK, SIZE = dist.get_rank(), dist.get_world_size()
CHECKS = {}
paddle.set_default_dtype("float64")


def check(function):
    CHECKS[function.__name__] = function
    return function


def batch(step, rows=4):
    """The joined batch, of which each rank takes a `share`."""
    rng = np.random.default_rng(step)
    return rng.normal(size=(rows * SIZE, 3)), rng.normal(size=(rows * SIZE, 2))


def share(arrays):
    return [np.array_split(x, SIZE)[RANK] for x in arrays]


def network(seed, norm=nn.Identity):
    paddle.seed(seed)
    return nn.Sequential(nn.Linear(3, 5), norm(5), nn.Tanh(), nn.Linear(5, 2))


def loss_of(model, x, y):
    return nn.functional.mse_loss(model(paddle.to_tensor(x)), paddle.to_tensor(y))


def optimizer_of(model):
    return paddle.optimizer.Momentum(0.1, parameters=model.parameters())


def train(model, batches, reads_loss=False):
    optimizer = optimizer_of(model)
    for x, y in batches:
        (loss := loss_of(model, x, y)).backward()
        if reads_loss:
            loss.item()
        optimizer.step()
        optimizer.clear_grad()
    return model


def assert_close(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_allclose(np.asarray(one), np.asarray(other), 1e-10, 1e-12)


def assert_same_state(model, reference):
    assert list(model.state_dict()) == list(reference.state_dict())
    assert_close(model.state_dict().values(), reference.state_dict().values())
    dist.all_gather_object(everyone := [], [x.numpy().tobytes() for x in model.parameters()])
    assert everyone == [everyone[0]] * SIZE


@contextmanager
def traces_run():
    """Lists how each trace is run meanwhile."""
    kinds, run_watched = [], running.run_watched
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "watchers", [None])
        patch.setattr(running, "run_watched", lambda x, run: kinds.append(x) or run_watched(x, run))
        yield kinds


@check
def eager_training_equals_one_process():
    """The ranks start from different weights, and cut their traces in different places."""
    model = paddle.DataParallel(network(RANK), comm_buffer_size=1e-4, last_comm_buffer_size=0)
    train(model, (share(batch(step)) for step in range(5)), reads_loss=RANK == 0)
    assert_same_state(model, train(network(0), map(batch, range(5))))


@check
def a_step_is_one_compiled_trace():
    for finds_unused in (False, True):
        model = paddle.DataParallel(network(0), find_unused_parameters=finds_unused)
        optimizer = optimizer_of(model)
        with traces_run() as kinds:
            for step in range(7):
                if step == 4:
                    kinds.clear()
                loss_of(model, *share(batch(step))).backward()
                optimizer.step()
                optimizer.clear_grad()
        assert kinds == ["compiled trace"] * 3


@check
def a_replay_in_the_interpreter_repeats_no_collective():
    table, totals = paddle.arange(3.0), []
    for step in range(5):
        total = paddle.to_tensor(float(step + RANK))
        dist.all_reduce(total)
        index = paddle.to_tensor([7 if (step, RANK) == (3, 1) else 0]) + (total < 0).astype("int64")
        found = paddle.gather(table, index)
        totals.append(total.item())
        with pytest.raises(IndexError) if (step, RANK) == (3, 1) else nullcontext():
            found.numpy()
    assert totals == [SIZE * step + sum(range(SIZE)) for step in range(5)]


@check
def a_nan_on_any_rank_is_the_maximum_and_the_minimum():
    for op, numbers in ((dist.ReduceOp.MAX, [-1, SIZE - 1]), (dist.ReduceOp.MIN, [-SIZE, 0])):
        x = paddle.to_tensor([*np.where(np.arange(SIZE) == RANK, np.nan, 1), -1 - RANK, RANK])
        dist.all_reduce(x, op)
        np.testing.assert_array_equal(x, [np.nan] * SIZE + numbers)


@check
def a_collective_runs_though_its_result_is_dropped():
    for step in range(4):
        dist.all_reduce(total := paddle.to_tensor(step + 1.0))
        if RANK == 0:
            assert total.item() == SIZE * (step + 1)
        del total
        dist.barrier()


@check
def gradients_accumulate():
    model, reference = paddle.DataParallel(network(RANK)), network(0)
    for step in range(4):
        with model.no_sync() if step in (0, 2) else nullcontext():
            loss_of(model, *share(batch(step))).backward()
        loss_of(reference, *batch(step)).backward()
        if step == 0:
            loss_of(alone := network(0), *share(batch(step))).backward()
            assert_close([model._layers[0].weight.grad], [alone[0].weight.grad])
    assert_close(*([x.grad for x in each.parameters()] for each in (model, reference)))


@check
def ranks_may_use_different_parameters():
    paddle.seed(0)
    reference = nn.LayerList([nn.Linear(3, 2) for _ in range(SIZE + 1)])
    model = paddle.DataParallel(copy.deepcopy(reference), find_unused_parameters=True)
    loss_of(model._layers[RANK], *batch(RANK)).backward()
    (sum(loss_of(reference[rank], *batch(rank)) for rank in range(SIZE)) / SIZE).backward()
    assert model._layers[SIZE].weight.grad is None
    assert_close(*([x.grad for x in each.parameters()[:-2]] for each in (model, reference)))


@check
def two_models_share_a_group():
    def trained(wrap, seed, pick):
        paddle.seed(seed)
        first, second = wrap(nn.Embedding(9, 3, sparse=True)), wrap(nn.Linear(3, 2))
        optimizers = [optimizer_of(first), optimizer_of(second)]
        for step in range(3):
            words, y = map(paddle.to_tensor, pick([np.arange(4 * SIZE) * step % 9, batch(step)[1]]))
            nn.functional.mse_loss(second(first(words).detach()), y).backward()
            nn.functional.mse_loss(second(first(words)), y).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.clear_grad()
        return first, second

    group = dist.new_group(range(SIZE))
    models = trained(lambda layer: paddle.DataParallel(layer, group=group), RANK, share)
    for model, reference in zip(models, trained(lambda layer: layer, 0, list), strict=True):
        assert_same_state(model, reference)


@check
def a_copy_of_a_model_is_its_own():
    twin = copy.deepcopy(paddle.DataParallel(network(RANK)))
    if RANK == 0:
        assert_close(*(train(each, [batch(0)]).parameters() for each in (twin, network(0))))


@check
def sync_batch_norm_equals_the_joined_batch():
    """The batches differ in size from step to step, and are far from zero."""
    batches = [(x + 50, y) for x, y in (batch(step, 2 + step) for step in range(6))]
    reference = train(network(0, nn.BatchNorm1D), batches)
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(network(RANK, nn.BatchNorm1D))
    model = train(paddle.DataParallel(converted), map(share, batches), reads_loss=RANK == 1)
    assert_same_state(model, reference)
    if RANK == 0:
        assert_close(*([loss_of(each.eval(), *batch(9))] for each in (model, reference)))


@check
def sync_batch_norm_takes_unequal_batches():
    x = paddle.to_tensor(np.random.default_rng(0).normal(size=(3, 2, 2, 4)), stop_gradient=False)
    expected = nn.BatchNorm2D(4, data_format="NHWC")(x)
    (slope,) = paddle.grad((expected**3).sum(), x)
    for cut in (1, 0):
        own = [slice(0, cut), slice(cut, 3), *[slice(0, 0)] * SIZE][RANK]
        y = nn.SyncBatchNorm(4, data_format="NHWC")(part := x[own])
        assert_close([y, *paddle.grad((y**3).sum(), part)], [expected[own], slope[own]])


@check
def converted_functions_train():
    model = paddle.jit.to_static(paddle.DataParallel(network(RANK, nn.SyncBatchNorm)))
    train(model, (share(batch(step)) for step in range(4)))
    assert_same_state(model, train(network(0, nn.BatchNorm1D), map(batch, range(4))))


@check
def tensors_on_a_gpu_go_through_the_host():
    """Each rank has a simulated GPU."""
    sys.path.append(str(Path(__file__).parents[1]))
    from gpu.simulator import simulated

    reference = train(network(0), map(batch, range(2)))
    expected = [x.numpy() for x in reference.parameters()]
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory() as folder:
        simulated(patch, folder)
        gpu = paddle.set_device("gpu")
        model = train(paddle.DataParallel(network(RANK)), (share(batch(step)) for step in range(2)))
        assert_close(model.parameters(), expected)
        assert model._layers[0].weight.place == gpu
        paddle.set_device("cpu")
        paddle.device.synchronize("cpu")


@contextmanager
def program():
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
    ):
        yield static.data("x", [None, 3]), static.data("y", [None, 2])
    paddle.disable_static()


def train_program(build, wrap_optimizer, pick):
    with program() as (x, y):
        loss = nn.functional.mse_loss(build()(x), y)
        wrap_optimizer(paddle.optimizer.Momentum(0.1)).minimize(loss)
        main, executor = static.default_main_program(), static.Executor()
        executor.run(static.default_startup_program())
        for step in range(3):
            feed = dict(zip("xy", pick(batch(step, 2 + step)), strict=True))
            executor.run(main, feed, [loss] * (RANK == 0))
        state = [static.global_scope().read(each.name) for each in main.all_parameters()]
        test = main.clone(for_test=True)
        feed = dict(zip("xy", batch(9), strict=True))
        return state + (executor.run(test, feed, [loss]) if RANK == 0 else [])


@check
def static_training_equals_one_process():
    def plain(optimizer):
        return optimizer

    expected = train_program(lambda: network(0, nn.BatchNorm1D), plain, list)
    wrapped = train_program(
        lambda: paddle.DataParallel(network(RANK, nn.SyncBatchNorm)), plain, share
    )
    assert_close(wrapped, expected)
    fleet.init(is_collective=True)
    found = train_program(
        lambda: network(RANK, nn.SyncBatchNorm), fleet.distributed_optimizer, share
    )
    assert_close(found, expected)


@check
def a_program_runs_collectives_that_it_does_not_fetch():
    with program() as (x, _):
        dist.all_gather(parts := [], x)
        dist.all_reduce(total := x.sum())
        for rows in (2, 3, 4):
            feed = {"x": (joined := batch(0, rows))[0][RANK::SIZE]}
            fetched = static.Executor().run(feed=feed, fetch_list=[total, parts[1]][: 2 * RANK])
            assert_close(fetched, [joined[0].sum(), joined[0][1::SIZE]][: 2 * RANK])


@check
def weights_that_are_already_made_are_copied():
    with program():
        layer = network(RANK)
        static.Executor().run(static.default_startup_program())
        paddle.DataParallel(layer)
        found = static.global_scope().read(layer[0].weight.name)
    assert_close([found], [network(0)[0].weight])


@check
def sizes_that_compiled_code_refuses_repeat_no_collective():
    """On rank 1 a size from data is 1 and broadcasts, which only the interpreter serves."""
    with program() as (x, _):
        dist.all_reduce(total := x.sum())
        kept = paddle.masked_select(x[:, 0], x[:, 0] * total > 0)
        dist.all_reduce(second := (kept * x[:, 1]).sum())
        feed = {"x": np.array([[2.0, 3, 0], [4 * (1 - RANK), 5, 0]])}
        found = static.Executor().run(feed=feed, fetch_list=[total, second])
    assert found == [14 + 10, (2 * 3 + 4 * 5) + 2 * (3 + 5)]


@check
def a_forked_process_runs_no_collective_of_its_parent():
    dist.all_reduce(total := paddle.to_tensor(1))
    if RANK == 0:
        child = get_context("fork").Process(target=lambda: sys.exit(total.item()))
        child.start()
        child.join()
        assert child.exitcode == SIZE
    assert total.item() == SIZE


@check
def collectives_give_what_numpy_does():
    ops = dist.ReduceOp
    rules = {ops.SUM: np.sum, ops.MAX: np.max, ops.MIN: np.min, ops.PROD: np.prod, ops.AVG: np.mean}
    for dtype in ("float32", "bfloat16", "int64", "int8", "bool"):
        every = np.arange(2 * SIZE).reshape(SIZE, 2).astype(dtype)
        own = every[RANK]
        for op, rule in rules.items():
            if op != ops.AVG or "float" in dtype:
                dist.all_reduce(x := paddle.to_tensor(own), op, sync_op=False).wait()
                np.testing.assert_array_equal(x, rule(every, 0).astype(dtype), strict=True)
        dist.all_gather(parts := [], paddle.to_tensor(own))
        np.testing.assert_array_equal(np.stack([x.numpy() for x in parts]), every, strict=True)
    for turn in range(8):
        source = turn % SIZE
        dist.broadcast(x := paddle.to_tensor(RANK), source)
        dist.reduce(y := paddle.to_tensor([RANK + 1]), source)
        items = [paddle.to_tensor([10 * source + rank]) for rank in range(SIZE)]
        dist.scatter(z := paddle.to_tensor([0]), items if source == RANK else None, source)
        assert x.item() == source and z.item() == 10 * source + RANK
        assert y.item() == (sum(range(SIZE + 1)) if source == RANK else RANK + 1)


@check
def messages_and_objects_arrive():
    dist.all_reduce(x := paddle.full([300, 300], RANK + 1.0))
    if RANK == 0:
        dist.send(x + 1, 1)
    elif RANK == 1:
        dist.recv(x, 0)
    assert (x == sum(range(SIZE + 1)) + (RANK == 1)).all()
    dist.all_gather_object(gathered := [], {"name": "é" * RANK, "data": np.arange(RANK)})
    assert [(x["name"], x["data"].tolist()) for x in gathered[:2]] == [("", []), ("é", [0])]
    dist.broadcast_object_list(items := [RANK, (None, 1.5)], 1)
    assert items == [1, (None, 1.5)]
    dist.scatter_object_list(items, [f"for {rank}" for rank in range(SIZE)] * (RANK == 0))
    assert items == [f"for {RANK}"]


@check
def a_group_leaves_the_others_out():
    group = dist.new_group(range(1, SIZE))
    assert (dist.get_rank(group), dist.get_world_size(group)) == (RANK - 1, SIZE - 1)
    assert dist.get_group(group.id) is group
    dist.all_reduce(x := paddle.to_tensor(RANK + 10), group=group)
    dist.broadcast(y := paddle.to_tensor(RANK), SIZE - 1, group)
    dist.barrier(group)
    assert [x.item(), y.item()] == ([sum(range(11, SIZE + 10)), SIZE - 1] if RANK else [10, 0])
    with pytest.raises(ValueError, match=r"same group, but they ask for \[\[0\], \[1\]"):
        dist.new_group([RANK])


@check
def ranks_with_different_models_are_told():
    with pytest.raises(ValueError, match=r"rank 0 has 'weight' as .*3, 2.* rank 1 has .*3, 3"):
        paddle.DataParallel(nn.Linear(3, 2 + RANK))
    with pytest.raises(ValueError, match="rank 0 has nothing more, where rank 1 has 'bias'"):
        paddle.DataParallel(nn.Linear(3, 2, bias_attr=None if RANK else False))


@check
def fit_shares_out_each_batch():
    x, y = batch(0, rows=6)
    model = paddle.Model(nn.Linear(3, 2))
    start = [model.network.weight.numpy(), model.network.bias.numpy()]
    dist.broadcast_object_list(start, 0)
    model.prepare(paddle.optimizer.SGD(0.1, model.parameters()), nn.MSELoss())
    rows, stopping = paddle.io.TensorDataset([x, y]), paddle.callbacks.EarlyStopping(baseline=0)
    stopping.verbose = 0
    model.fit(rows, rows, 3, 9, verbose=0, shuffle=False, num_workers=1, callbacks=stopping)
    weight, bias = start
    for inputs, targets in zip(np.split(x, 2), np.split(y, 2), strict=True):
        slope = 2 * (inputs @ weight + bias - targets) / targets.size
        weight, bias = weight - 0.1 * inputs.T @ slope, bias - 0.1 * slope.sum(0)
    np.testing.assert_allclose(model.network.weight, weight, 1e-10)
    (outputs,) = model.predict(rows, 5, stack_outputs=True, verbose=0)
    np.testing.assert_allclose(outputs, x @ weight + bias, 1e-10)


@check
def a_pending_collective_runs_at_exit():
    dist.all_reduce(total := paddle.to_tensor(1))
    assert RANK or total.item() == SIZE


if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKS:
        CHECKS[name]()
        sys.stdout.write(f"rank {RANK} passed {name}\n")
