"""Eager tensors on a GPU."""

import copy
import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import irgrad as paddle
from irgrad import nn
from irgrad.device import DeviceMemoryError, PlaceError
from irgrad.dialects.errors import BadIndexError

X = np.arange(6, dtype="float32").reshape(2, 3)
CPU = paddle.CPUPlace()


def test_tensors_move_and_say_where_they_are(cuda):
    gpu, x = paddle.CUDAPlace(0), paddle.to_tensor(X)
    pinned = x.pin_memory()
    moved = [x.cuda(), paddle.to_tensor(X, place="gpu"), pinned.cuda(blocking=False)]
    moved += [copy.deepcopy(moved[0]), moved[0] * 1, moved[0] + np.zeros_like(X)]
    assert (x.place, pinned.place, (pinned + 1).place) == (CPU, paddle.CUDAPinnedPlace(), CPU)
    for each in moved:
        assert each.place == gpu and each.cuda() is each and each.cpu().place == CPU
        assert_array_equal(each.cpu().numpy(), X)
    assert "place=Place(gpu:0)" in repr(moved[0])


def test_new_tensors_are_on_the_current_device(cuda):
    earlier = paddle.to_tensor(X)
    gpu = paddle.set_device("gpu")
    made = [paddle.to_tensor(X), paddle.ones([2]), paddle.rand([2]), nn.Linear(2, 2).weight]
    assert [x.place for x in made] == [gpu] * 4
    assert (earlier.sum() * 2).place == paddle.to_tensor(X, place="cpu").place == CPU


def test_tensors_on_two_devices_raise(simulate):
    simulate()
    x = paddle.to_tensor(X)
    with pytest.raises(PlaceError, match=r"eager.py:.*Place\(gpu:0\) and Place\(cpu\): use cuda"):
        x.cuda() + x
    with pytest.raises(PlaceError, match=r"Place\(gpu:0\) and Place\(gpu:1\)"):
        x.cuda(0) @ x.cuda(1).T
    assert_array_equal((x.cuda(0).cuda(1) * x.sum()).numpy(), X * 15)


def test_a_gradient_goes_back_through_moves(cuda):
    x = paddle.to_tensor(X, stop_gradient=False)
    (first,) = paddle.grad((x.cuda() ** 3).cpu().sum(), x, create_graph=True)
    first.sum().backward()
    assert first.place == x.grad.place == CPU
    assert_allclose(x.grad.numpy(), 6 * X, rtol=1e-6)


def test_a_write_keeps_the_place(cuda):
    x = paddle.zeros([2, 3]).cuda()
    row = x[0]
    x.set_value(X)
    x[1] = 7
    assert x.place == row.place == paddle.CUDAPlace(0)
    assert (x.tolist(), row.tolist()) == ([[0, 1, 2], [7, 7, 7]], [0, 1, 2])


def test_a_cleared_gradient_serves_on_the_device(cuda):
    w = paddle.to_tensor(X, place="gpu", stop_gradient=False)
    w.sum().backward()
    w.clear_grad()
    assert_array_equal((w - w.grad).numpy(), X)


def train(device, steps, between=lambda: None):
    paddle.seed(0)
    model = nn.Sequential(nn.Embedding(9, 4), nn.Dropout(0.2), nn.Linear(4, 3)).to(device)
    rate = paddle.optimizer.lr.StepDecay(0.1, 1)
    optimizer = paddle.optimizer.Adam(rate, parameters=model.parameters())
    first, losses = model[2].weight.clone().detach(), []
    for step in range(steps):
        between()
        ids = paddle.to_tensor([step, 2, 7], place=device)
        loss = nn.functional.cross_entropy(model(ids), ids % 3)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        rate.step()
        losses.append(loss.item())
    assert all(str(x.place) == str(loss.place) for x in model.parameters())
    return losses, (model[2].weight - first).numpy()


def test_training_agrees_with_the_cpu(cuda):
    for got, expected in zip(train("gpu", 4), train("cpu", 4), strict=True):
        assert_allclose(got, expected, rtol=1e-4, atol=1e-6)


def test_a_step_leaves_its_tensors_on_the_device(simulate):
    library, steps = simulate(), []

    def note():
        steps.append(library.calls.copy())
        library.calls.clear()

    train("gpu", 9, note)
    last = [name for name in steps[-1] if name.startswith(("cuMem", "cuGraph"))]
    # The ids go in, the step's own flag is cleared, and the loss comes out.
    copies = [f"cuMemcpy{way}Async_v2" for way in ("HtoD", "DtoD", "DtoH")]
    assert last == [*copies[:2], "cuGraphLaunch", copies[2]]


def test_to_takes_a_place_and_a_dtype(cuda):
    x = paddle.to_tensor(X)
    half = x.to("gpu", "float16")
    for each in (half, x.to(half), x.to(dtype=paddle.float16, device="gpu:0", blocking=False)):
        assert (each.place, each.dtype, each.tolist()) == (
            paddle.CUDAPlace(0),
            "float16",
            X.tolist(),
        )
    assert x.to("cpu") is x and half.to("float64").place == half.place


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_delivers_to_the_device(cuda, workers):
    def collate(samples):
        return paddle.to_tensor([row.numpy() for (row,) in samples]) * 2

    gpu = paddle.set_device("gpu")
    rows = paddle.io.TensorDataset([paddle.to_tensor(X)])
    (batch,) = paddle.io.DataLoader(rows, batch_size=2, num_workers=workers, collate_fn=collate)
    ((on_host,),) = paddle.io.DataLoader(rows, batch_size=2, places="cpu")
    assert (batch.place, on_host.place, batch.tolist()) == (gpu, CPU, (2 * X).tolist())


def test_sizes_from_data(cuda):
    x = paddle.to_tensor(X, place="gpu")
    chosen = x[x > 2]
    assert chosen.place == x.place and chosen.tolist() == [3, 4, 5]


def test_a_bad_index_spoils_only_what_depends_on_it(cuda):
    x = paddle.to_tensor(X, place="gpu")
    bad, good = paddle.gather(x, paddle.to_tensor([5], place="gpu")), x + 1
    with pytest.raises(BadIndexError, match="eager.py:.*index 5 is out of range"):
        bad.numpy()
    with pytest.raises(BadIndexError):
        bad + x
    assert_array_equal((good * 2).numpy(), 2 * X + 2)


def test_free_memory_is_reused_and_can_be_given_back(simulate):
    library = simulate(memory=1 << 22)
    x = paddle.ones([1]).cuda()
    for size in (2**18, 2**19, 2**18 + 2**19):  # the last fits only if the others are given back
        array = x.expand([size]).exp().numpy()
        assert array.shape == (size,)
    total = (x.expand([2**9, 2]) @ x.expand([2, 2**10])).exp().sum()  # a step needs room too
    assert_allclose(total.item(), 2**19 * np.exp(2), rtol=1e-5)
    with pytest.raises(DeviceMemoryError, match="GPU 0 is out of memory"):
        x.expand([2**21]).exp().numpy()
    gc.collect()
    paddle.device.cuda.empty_cache()
    assert library.free_bytes > (1 << 22) - 2**14 and (x + 1).item() == 2


def test_memory_that_the_garbage_collector_frees_stays_allocated(simulate):
    library, cycle = simulate(), [paddle.to_tensor(X, place="gpu")]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert "cuMemFree_v2" not in library.calls
