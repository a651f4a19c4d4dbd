"""Choosing a device, and parameters that follow the executor."""

import numpy as np
import pytest
from api.conftest import fresh_programs  # noqa: F401 (a fixture)

import irgrad as paddle
from irgrad import static


def test_set_device_chooses_the_executors_place(simulate, monkeypatch):
    simulate(devices=2)
    assert paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() == 2
    assert paddle.set_device("gpu") == static.Executor().place == paddle.CUDAPlace(0)
    assert repr(paddle.set_device("gpu:1")) == "Place(gpu:1)"
    with pytest.raises(paddle.device.DeviceError, match="no GPU 2: the driver finds 2"):
        paddle.set_device("gpu:2")
    assert paddle.get_device() == "gpu:1"
    monkeypatch.setenv("FLAGS_selected_gpus", "1,0")
    assert static.Executor("gpu").place.get_device_id() == 1
    monkeypatch.setenv("FLAGS_selected_gpus", "first")
    with pytest.raises(ValueError, match="FLAGS_selected_gpus must list numbers"):
        paddle.set_device("gpu")


def test_without_a_gpu_the_cpu_remains(simulate):
    simulate(devices=0)
    with pytest.raises(paddle.device.DeviceError, match="there is no GPU 0"):
        paddle.set_device("gpu")
    assert not paddle.is_compiled_with_cuda() and paddle.get_device() == "cpu"


def train(places):
    """The losses of one step in each place, with a write between steps, and the last weights."""
    rng = np.random.default_rng(0)
    paddle.seed(0)
    with static.program_guard(static.Program(), static.Program()):
        layer, x = paddle.nn.Linear(6, 3), static.data("x", [8, 6])
        noisy = paddle.nn.functional.dropout(x, 0.3)
        loss = paddle.nn.functional.cross_entropy(layer(noisy), static.data("y", [8], "int64"))
        paddle.optimizer.Adam(0.1).minimize(loss)
        static.Executor(places[0]).run(static.default_startup_program())
        losses = []
        for place in places:
            feed = {"x": rng.normal(size=(8, 6)).astype("float32"), "y": rng.integers(0, 3, 8)}
            losses += static.Executor(place).run(feed=feed, fetch_list=[loss])
            bias = static.global_scope().find_var(layer.bias.name).get_tensor()
            bias.set(np.array(bias) / 2, place)
    paddle.device.synchronize(places[-1])
    return losses, np.array(static.global_scope().find_var(layer.weight.name).get_tensor())


def test_training_may_move_between_devices(cuda):
    expected, got = train(["cpu"] * 6), train(["gpu", "gpu", "gpu", "cpu", "gpu", "gpu"])
    for each, wanted in zip(got, expected, strict=True):
        np.testing.assert_allclose(each, wanted, rtol=1e-4)


def test_the_profiler_times_each_kernel_and_each_trip(cuda):
    x = static.data("x", [2, 5, 4])
    y, _ = paddle.nn.SimpleRNN(4, 8)(x)
    exe, feed = static.Executor("gpu"), {"x": np.ones((2, 5, 4), "float32")}
    exe.run(static.default_startup_program())
    for fetch, most_calls in ((x.exp(), 1), (y, 5)):
        expected = exe.run(feed=feed, fetch_list=[fetch])
        targets = [paddle.profiler.ProfilerTarget.GPU]
        with paddle.profiler.Profiler(targets=targets, on_trace_ready=id) as watching:
            np.testing.assert_array_equal(exe.run(feed=feed, fetch_list=[fetch]), expected)
        assert max(kernel.calls for kernel in watching.kernels()) == most_calls
        assert all(0 < kernel.seconds < 1 and kernel.bytes for kernel in watching.kernels())


def test_parameters_stay_on_the_device(simulate):
    library = simulate()
    x = static.data("x", [2, 3])
    paddle.optimizer.SGD(0.1).minimize(loss := paddle.nn.Linear(3, 1)(x).mean())
    exe, feed = static.Executor(paddle.CUDAPlace(0)), {"x": np.ones((2, 3), "float32")}
    exe.run(static.default_startup_program())
    (first,) = exe.run(feed=feed, fetch_list=[loss])
    library.calls.clear()
    (second,) = exe.run(feed=feed, fetch_list=[loss])
    np.testing.assert_allclose(first - second, 0.4, rtol=1e-5)
    assert not [name for name in library.calls if name.startswith("cuMemcpy")]


def test_running_sums_and_the_best_of_long_rows(cuda):
    rows = np.random.default_rng(0).integers(0, 50, (2, 700)).astype("float32")
    with static.program_guard(main := static.Program(), static.Program()):
        x = static.data("x", rows.shape)
        x.stop_gradient = False
        sums = x.cumsum(1)
        fetches = [sums, *static.gradients(sums, x, x.detach()), x.topk(3).indices]
    ahead, back, best = static.Executor(paddle.CUDAPlace(0)).run(main, {"x": rows}, fetches)
    np.testing.assert_array_equal(ahead, rows.cumsum(1))
    np.testing.assert_array_equal(back, rows[:, ::-1].cumsum(1)[:, ::-1])
    np.testing.assert_array_equal(best, (-rows).argsort(kind="stable")[:, :3])
