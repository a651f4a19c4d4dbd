"""`DataLoader` in eager and static mode, and its workers when things go wrong."""

import mmap
import multiprocessing
import os
import random
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import irgrad as paddle
from irgrad import io, static

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
WAYS = [{}, {"num_workers": 2}, {"num_workers": 3, "use_shared_memory": False}]


class Made(io.Dataset):
    def __init__(self, make, count=8):
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


class Shards(io.IterableDataset):
    """Worker 0 has the numbers below 5, and worker 1 has 5 and 6."""

    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(7) if info is None else [range(5), range(5, 7)][info.id])


def open_files():
    return len(os.listdir("/dev/fd"))


@pytest.fixture(autouse=True)
def nothing_is_left():
    """No process outlives a test's loaders, and no pipe or shared file."""
    before = open_files()
    yield
    assert not multiprocessing.active_children() and open_files() <= before


def lists(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("way", WAYS)
def test_each_kind_of_field_is_collated(way):
    images = np.random.default_rng(0).random((7, 70, 130), np.float32)

    def sample(at):
        tensor = paddle.to_tensor(images[at].T, "bfloat16")
        return images[at, :, ::2], {"at": at, "name": f"n{at}", "pair": (at / 2, tensor)}

    loader = io.DataLoader(Made(sample, 7), batch_size=2, **way)
    batches = list(loader())
    assert len(batches) == len(loader) == len(loader()) == 4
    for start, (x, rest) in zip(range(0, 7, 2), batches, strict=True):
        rows = np.arange(7)[start : start + 2]
        halves = images[rows].transpose(0, 2, 1).astype(paddle.bfloat16)
        expected = images[rows, :, ::2], rows, rows / 2, halves
        for got, wanted in zip((x, rest["at"], *rest["pair"]), expected, strict=True):
            np.testing.assert_array_equal(got.numpy(), wanted, strict=True)
        assert rest["name"] == [f"n{at}" for at in rows]


@pytest.mark.parametrize("way", WAYS)
def test_a_batch_is_a_copy_of_what_collate_fn_gives(way):
    reused = np.zeros(5000)

    def collate(samples):
        reused[:] = sum(samples)
        return reused, len(samples)

    loader = io.DataLoader(
        range(12), batch_sampler=[[1, 2], [5], [7], [9]], collate_fn=collate, **way
    )
    assert [(x[-1].item(), count) for x, count in list(loader)] == [(3, 2), (5, 1), (7, 1), (9, 1)]


@pytest.mark.parametrize("way", WAYS)
def test_tensor_rows_and_single_samples(way):
    rows = io.TensorDataset([paddle.arange(5) * 2])
    for dataset in (rows, io.Subset(rows, range(5))):
        loader = io.DataLoader(dataset, batch_size=2, drop_last=True, **way)
        assert [x.tolist() for (x,) in loader] == [[0, 2], [4, 6]]
    singles = io.DataLoader(rows, batch_size=None, shuffle=True, **way)
    assert sorted(x.tolist() for (x,) in singles) == [0, 2, 4, 6, 8] and len(singles) == 5


def test_the_order_does_not_depend_on_which_worker_is_quicker():
    dataset = Made(lambda at: time.sleep(0.01 * (at % 2 == 0)) or at)
    assert lists(io.DataLoader(dataset, num_workers=2)) == [[at] for at in range(8)]


def test_tasks_and_batches_larger_than_a_pipe_do_not_block_each_other():
    loader = io.DataLoader(
        range(400_000), batch_size=100_000, num_workers=1, use_shared_memory=False
    )
    assert [x.numpy()[-1] for x in loader] == [99_999, 199_999, 299_999, 399_999]


def test_each_worker_batches_its_own_stream():
    assert lists(io.DataLoader(Shards(), batch_size=3, drop_last=True)) == [[0, 1, 2], [3, 4, 5]]
    loader = io.DataLoader(Shards(), batch_size=2, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert lists(loader) == lists(loader) == [[0, 1], [5, 6], [2, 3], [4]]


@pytest.mark.parametrize("persistent", [False, True])
def test_random_numbers_differ_by_worker_and_epoch_and_repeat_with_the_seed(persistent):
    def run():
        np.random.seed(0)
        dataset = Made(lambda _: np.array([np.random.rand(), random.random(), paddle.rand([])]), 2)
        loader = io.DataLoader(dataset, num_workers=2, persistent_workers=persistent)
        return lists(loader) + lists(loader)

    assert len(np.unique(draws := run())) == 12 and run() == draws


def test_persistent_workers_start_once_and_outlast_an_epoch_that_is_left():
    def init(worker):
        io.get_worker_info().dataset.starts.append(worker)

    dataset = Made(lambda at: np.repeat([at, os.getpid(), *dataset.starts], 3000))
    dataset.starts = []
    loader = io.DataLoader(dataset, num_workers=2, persistent_workers=True, worker_init_fn=init)
    first = lists(loader)
    assert [(row[0], row[6000:]) for (row,) in first] == [(at, [at % 2] * 3000) for at in range(8)]
    for _ in loader:
        break
    assert lists(loader) == first
    assert [a.numpy()[0, 0] + b.numpy()[0, 0] for a, b in zip(loader, loader, strict=True)] == [
        2 * at for at in range(8)
    ]
    assert len(multiprocessing.active_children()) == 2


def test_workers_read_only_so_far_ahead_and_end_with_a_break():
    read = np.frombuffer(mmap.mmap(-1, 100), np.uint8)
    loader = io.DataLoader(Made(lambda at: read.__setitem__(at, 1) or at, 100), num_workers=2)
    for _ in loader:
        while sum(read) < 5:
            time.sleep(0.001)
        break
    assert sum(read) == 5 and not multiprocessing.active_children()


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (lambda: {}["gone"], KeyError, r"(?s)gone.*worker 1.*test_loader\.py"),
        (lambda: throw(Unpicklable(1, 2)), RuntimeError, "Unpicklable: 1 and 2"),
        (lambda: next(iter([])), RuntimeError, "StopIteration"),
        (lambda: sys.exit(3), RuntimeError, "worker 1 has ended with code 3"),
        (lambda: signal.raise_signal(signal.SIGKILL), RuntimeError, "signal 9.*out of memory"),
    ],
)
def test_a_worker_that_raises_or_dies_makes_the_loader_raise(fault, kind, message):
    dataset, seen = Made(lambda at: fault() if at == 3 else at), []
    loader = io.DataLoader(dataset, num_workers=2, persistent_workers=True)
    with pytest.raises(kind, match=message):
        seen.extend(batch.item() for batch in loader)
    assert seen == [0, 1, 2] and not multiprocessing.active_children()


def test_a_worker_that_hangs_meets_the_timeout():
    with pytest.raises(TimeoutError, match="worker 0 gave no batch in 0.05 s"):
        list(io.DataLoader(Made(lambda _: time.sleep(60)), num_workers=1, timeout=0.05))


def test_ctrl_c_during_a_fork_is_raised_and_leaves_no_worker(monkeypatch):
    def fork(real=os.fork):
        child = real()
        signal.raise_signal(signal.SIGINT)
        return child

    monkeypatch.setattr(os, "fork", fork)
    with pytest.raises(KeyboardInterrupt):
        list(io.DataLoader(range(4), num_workers=2))


def test_workers_compute_after_compiled_steps_and_beside_a_pending_trace(tmp_path):
    def note(x):
        with (tmp_path / "calls").open("a") as calls:
            calls.write("called ")
        return x

    weight = paddle.ones([256, 256])
    for _ in range(3):
        assert (weight @ weight).sum().item() == 256**3
    noted = paddle.utils.register_op("noted_in_a_loader", note, None, lambda x: (x.shape, x.dtype))
    pending = noted(weight * 2)
    dataset = Made(lambda at: (pending @ weight).sum() * 0 + pending[0, 0] * at, 6)
    assert lists(io.DataLoader(dataset, batch_size=3, num_workers=2)) == [[0, 2, 4], [6, 8, 10]]
    assert (tmp_path / "calls").read_text() == "called "


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_an_interrupted_process(how):
    script = Path(__file__).with_name("endless_loading.py")
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, script], stdout=pipe, stderr=pipe, process_group=0
    ) as job:
        assert job.stdout.readline() == b"loading\n"
        (os.killpg if how == signal.SIGINT else os.kill)(job.pid, how)
        # The workers hold the pipe too, so it ends only when they all have.
        assert select.select([job.stdout], [], [], 20)[0] and not job.stdout.read()
        assert job.stderr.read().count(b"Traceback") == (how == signal.SIGINT)


@pytest.fixture
def program():
    """Gives the inputs of a static program, and a function that runs it."""
    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()):
        x, label = static.data("x", [None, 2]), static.data("label", [None, 1], "int64")
        total = (x * label.astype("float32")).sum()
        yield [x, label], lambda feed=None: static.Executor().run(None, feed, [total])[0].item()
    paddle.disable_static()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_feeds_a_program(program, workers):
    inputs, run = program
    size = len(static.default_main_program().global_block().ops)
    dataset = Made(lambda at: (paddle.ones([2]), np.array([at])), 4)
    loader = io.DataLoader(dataset, inputs, return_list=False, batch_size=2, num_workers=workers)
    assert list(map(run, loader)) == [run(feed) for (feed,) in loader] == [2, 10]
    assert len(static.default_main_program().global_block().ops) == size
    with pytest.raises(ValueError, match=r"2 fields, but feed_list is \['x'\]"):
        list(io.DataLoader(dataset, inputs[:1], return_list=False))


def samples():
    return (([1, at], at) for at in range(5))


def test_a_generator_gives_typed_feeds(program):
    inputs, run = program
    loader = io.DataLoader.from_generator(inputs, capacity=2).set_sample_generator(samples, 2)
    assert list(map(run, loader)) == [2, 18]
    loader.set_batch_generator(lambda: [(np.ones((1, 2)), [0.5])])
    with pytest.raises(TypeError, match="'label' is int64, but is given fractions"):
        list(loader)


def test_a_generator_gives_ragged_feeds(program):
    words = static.data("words", [None, 1], "int64", lod_level=1)
    loader = io.DataLoader.from_generator([words])
    (([feed],),) = [loader.set_sample_list_generator(lambda: [[([1, 2],), ([3],)]])]
    assert feed["words"].lod() == [[0, 2, 3]] and feed["words"].rows.tolist() == [[1], [2], [3]]


def test_a_program_pulls_from_a_generator_with_no_feed(program):
    inputs, run = program
    loader = io.DataLoader.from_generator(inputs, capacity=2, iterable=False)
    loader.set_sample_list_generator(paddle.batch(samples, 2))
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"call its start\(\) first"):
            run()
        loader.start()
        assert run({"x": [[1, 1]], "label": [[4]]}) == 8
        assert [run(), run(), run()] == [2, 18, 20]
        with pytest.raises(io.EOFException):
            run()
        loader.reset()
