"""Streams, events and asynchronous reads."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import irgrad as paddle
from irgrad import device
from irgrad.dialects.errors import BadIndexError

TABLE = np.arange(20, dtype="float32").reshape(5, 4)


def test_work_on_two_streams(cuda):
    paddle.set_device("gpu")
    first, side = device.current_stream(), device.Stream(priority=1)
    start, end = device.Event(enable_timing=True), device.cuda.Event(True, blocking=True)
    x = paddle.to_tensor(TABLE)
    with device.stream_guard(side):
        assert device.cuda.current_stream() == side != first
        start.record()
        y = x @ x.T
        assert side.record_event(end) is end
    assert device.current_stream() == first
    first.wait_event(end)
    assert start.elapsed_time(end) > 0 and end.query() and device.Event().query()
    assert_array_equal((y + 1).numpy(), TABLE @ TABLE.T + 1)
    side.synchronize()
    assert side.query()


def test_a_stream_waits_only_for_those_that_used_its_tensors(simulate):
    library, x = simulate(), paddle.to_tensor(TABLE, place="gpu")
    streams = device.current_stream(), device.Stream()
    first, side = (each._stream.handle for each in streams)
    with device.stream_guard(streams[1]):
        own = paddle.to_tensor(TABLE[:1, :1], place="gpu").exp()
        streams[1].query()
        assert library.queued == [(side, "launch")]
        shared = x + own
    assert library.queued[1:] == [(side, "wait", first), (side, "launch")]
    assert_array_equal(shared.numpy(), TABLE + 1)
    assert library.queued[3:] == [(first, "wait", side)]


def test_each_thread_has_its_own_current_stream(cuda):
    first, seen = device.current_stream(), []
    with device.stream_guard(device.Stream()):
        thread = threading.Thread(target=lambda: seen.append(device.current_stream()))
        thread.start()
        thread.join()
    assert seen == [first]


def test_async_read_gathers_rows(cuda):
    source = paddle.to_tensor(TABLE).pin_memory()
    picks = [[4, 0, 4], [[1], [2]], [], [3, 3, 1]]
    read = [device.async_read(source, pick) for pick in picks]
    for rows, pick in zip(read, picks, strict=True):
        assert rows.place == paddle.CUDAPlace(0)
        assert_array_equal(rows.numpy(), TABLE[np.array(pick, int)], strict=True)


def test_async_read_neither_waits_nor_allocates(simulate):
    library, source = simulate(), paddle.to_tensor(TABLE).pin_memory()
    for _ in range(2):
        device.synchronize("gpu")
        library.calls.clear()
        device.async_read(source, paddle.to_tensor([1, 2]))
    assert not [name for name in library.calls if "Synchronize" in name or "Alloc" in name]


def test_bad_arguments(simulate):
    simulate()
    x, event = paddle.to_tensor(TABLE), device.Stream(1).record_event()
    for call, error, message in [
        (lambda: device.Stream("cpu"), ValueError, "a GPU is needed, but the place is cpu"),
        (lambda: device.Stream(priority=3), ValueError, "priority"),
        (lambda: device.Stream(5), device.DeviceError, "there is no GPU 5"),
        (lambda: device.Stream().wait_event(1), TypeError, "'event' must be a device.Event"),
        (lambda: device.Event(interprocess=True), NotImplementedError, "interprocess"),
        (lambda: event.record(), ValueError, r"an event of Place\(gpu:1\) needs a stream of that"),
        (lambda: event.elapsed_time(event), ValueError, "with enable_timing=True"),
        (lambda: device.async_read(x, [5]), BadIndexError, "index 5 is out of range"),
        (lambda: device.async_read(x, [0.5]), TypeError, "needs integers as its index"),
        (lambda: device.async_read(x.cuda(), [0]), ValueError, "needs a tensor on the host"),
        (lambda: paddle.set_device(paddle.CUDAPinnedPlace()), ValueError, "a kind of memory"),
    ]:
        with pytest.raises(error, match=message):
            call()
