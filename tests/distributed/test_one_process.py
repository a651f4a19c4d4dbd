"""A script for several processes, run alone, and the collective ops by themselves."""

import sys

import numpy as np
import pytest

import irgrad as paddle
from irgrad import distributed as dist
from irgrad import ir, nn
from irgrad.dialects import portable
from irgrad.dialects.errors import IRError
from irgrad.distributed import spawning
from irgrad_runtime.mpi import load_mpi
from irgrad_runtime.pool import count_threads


@pytest.fixture(autouse=True)
def without_mpi(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)


def test_it_is_a_job_of_one_rank():
    group, place = dist.init_parallel_env(), dist.ParallelEnv()
    assert (group.ranks, group.rank, place.rank, place.world_size) == ([0], 0, 0, 1)
    for _ in range(3):
        x = paddle.to_tensor([1.0, 2.0])
        dist.all_reduce(x, dist.ReduceOp.AVG)
        dist.broadcast(x, 0, dist.new_group([0]))
        dist.all_gather(parts := [], x)
        assert [part.tolist() for part in parts] == [[1, 2]]
    dist.barrier()
    dist.all_gather_object(objects := [], {"a": 1})
    assert objects == [{"a": 1}]


def test_data_parallel_keeps_the_state_of_its_layer():
    model = paddle.DataParallel(layer := nn.Linear(2, 1))
    with model.no_sync():
        model(paddle.ones([3, 2])).sum().backward()
    assert model._layers is layer and layer.bias.grad.tolist() == [3]
    other = nn.Linear(2, 1)
    model.set_state_dict(other.state_dict())
    assert list(model.state_dict()) == ["weight", "bias"]
    assert layer.weight.tolist() == other.weight.tolist()


def test_sync_batch_norm_alone_is_batch_norm():
    x = np.random.default_rng(0).normal(size=(4, 2, 3)).astype("float32")
    expected = (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 1e-5)
    np.testing.assert_allclose(nn.SyncBatchNorm(2)(paddle.to_tensor(x)), expected, atol=1e-6)


def test_conversion_keeps_parameters_and_frozen_layers():
    model = nn.Sequential(
        nn.Sequential(nn.BatchNorm2D(2)), nn.BatchNorm2D(2, use_global_stats=True)
    )
    before = list(map(id, model.parameters()))
    assert nn.SyncBatchNorm.convert_sync_batchnorm(model) is model
    assert [type(model[0][0]), type(model[1])] == [nn.SyncBatchNorm, nn.BatchNorm2D]
    assert list(map(id, model.parameters())) == before


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dist.broadcast(x, 1), ValueError, r"src must be one of the ranks \[0\]"),
        (lambda x: dist.all_reduce(x, 9), ValueError, "9 is not a valid ReduceOp"),
        (lambda x: dist.all_reduce(x, group=0), TypeError, "a group from new_group"),
        (lambda x: dist.all_reduce([1.0]), TypeError, "all_reduce needs a Tensor"),
        (lambda x: dist.all_reduce(x.astype("int64"), dist.ReduceOp.AVG), IRError, "float"),
        (lambda x: dist.scatter(x, [x, x]), ValueError, "needs 1 tensors, but gets 2"),
        (lambda x: dist.send(x, 0), ValueError, "needs another rank"),
        (lambda x: dist.new_group([0, 0]), ValueError, "distinct ranks below 1"),
        (lambda x: dist.new_group(backend="nccl"), ValueError, "backend"),
        (lambda x: dist.all_gather_object([], range), TypeError, "plain data.*builtins.range"),
        (lambda x: dist.spawn(print, nprocs=0), ValueError, "nprocs"),
        (lambda x: paddle.DataParallel(x), TypeError, "expected a Layer"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(paddle.ones([2]))


def test_a_missing_mpi_is_named(monkeypatch):
    monkeypatch.setattr(spawning.shutil, "which", lambda *_, **__: None)
    for call in (load_mpi, lambda: dist.spawn(print)):
        with pytest.raises(ImportError, match=r"pip install '\.\[mpi\]'"):
            call()


def test_ranks_divide_the_cores(monkeypatch):
    monkeypatch.delenv("IRGRAD_THREADS", raising=False)
    cores = count_threads()
    for ranks, threads in ((2, max(cores // 2, 1)), (cores + 1, 1)):
        monkeypatch.setenv("MPI_LOCALNRANKS", str(ranks))
        assert count_threads() == threads


def test_a_collective_cannot_stand_in_a_branch():
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program()):
            x = paddle.static.data("x", [1])
            with pytest.raises(IRError, match=r"test_one_process.py.*cannot be inside a branch"):
                paddle.static.nn.cond(x > 0, lambda: dist.all_reduce(x) and x, lambda: x)
    finally:
        paddle.disable_static()


def squared_total(**attrs):
    module = ir.Module()
    with module.function() as f:
        total = f.op("dist.all_reduce", f.argument([None]), **attrs)
        f.returns((total * total).sum())
    return module


@pytest.mark.parametrize("pipeline", ["", "simplify", "specialize,overlap-collectives", "lower"])
def test_the_ops_keep_their_meaning_and_their_text(pipeline):
    module = ir.parse(squared_total().apply("autodiff").apply(pipeline).to_text())
    for x in (np.arange(size, dtype="float32") for size in (3, 4)):
        for found in (module.interpret(x, 1, func="main_grad"), module.compile("main_grad")(x, 1)):
            assert [each.tolist() for each in found] == [x @ x, list(2 * x)]


def test_only_a_sum_has_a_derivative():
    with pytest.raises(IRError, match="no derivative for 'max'"):
        squared_total(combine="max").apply("autodiff")


def test_a_saved_model_cannot_hold_a_collective():
    text = """func.func @main() -> tensor<f32> {
      %x = core.data {name = "x"} : tensor<f32>
      %y = dist.all_reduce %x : tensor<f32>
      func.return %y : tensor<f32>
    }"""
    with pytest.raises(IRError, match="cannot talk to other processes"):
        portable.parse(text, "model")
