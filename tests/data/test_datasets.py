"""Data sets, samplers and readers."""

import random
import threading
import time
from itertools import chain, count

import numpy as np
import pytest

import irgrad as paddle
from irgrad import io, reader


class Stream(io.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def test_data_sets_are_made_of_others():
    joined = io.ConcatDataset([[0, 1], [], [2, 3, 4]])
    assert list(joined) == [0, 1, 2, 3, 4] and joined[-5] == 0
    assert list(io.Subset(joined, [4, 0])) == [4, 0]
    assert list(io.ComposeDataset([[(0, 1), (2, 3)], "ab"])) == [(0, 1, "a"), (2, 3, "b")]
    assert list(io.ChainDataset([Stream("ab"), Stream("c")])) == ["a", "b", "c"]


def test_a_tensor_data_set_gives_rows_that_keep_their_gradients():
    x = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
    row, label = io.TensorDataset([x, paddle.to_tensor([7, 8])])[1]
    (row * label.astype("float32")).sum().backward()
    assert label.shape == [] and x.grad.tolist() == [[0, 0], [8, 8]]


@pytest.mark.parametrize(("lengths", "sizes"), [([3, 7], [3, 7]), ([0.35, 0.35, 0.3], [4, 3, 3])])
def test_a_random_split_is_a_partition_that_the_seed_repeats(lengths, sizes):
    def split(seed):
        paddle.seed(seed)
        return list(map(list, io.random_split(range(10), lengths)))

    assert list(map(len, split(1))) == sizes and sorted(chain(*split(1))) == list(range(10))
    assert split(1) == split(1) != split(2)


def test_samplers():
    np.random.seed(3)
    expected = np.random.RandomState(3).permutation(9).tolist()
    assert list(io.RandomSampler(range(9))) == expected
    assert len(list(io.RandomSampler(range(2), replacement=True, num_samples=7))) == 7
    assert list(io.RandomSampler(range(3), generator=count(5))) == [5, 6, 7]
    assert sorted(io.SubsetRandomSampler([9, 4, 6])) == [4, 6, 9]
    drawn = list(io.WeightedRandomSampler([1, 0, 3], 4000))
    np.testing.assert_allclose(np.bincount(drawn) / 4000, [0.25, 0, 0.75], atol=0.03)
    by_rows = io.WeightedRandomSampler([[1, 1, 0], [0, 5, 1]], 2, replacement=False)
    assert sorted(by_rows) == [0, 1, 1, 2] and len(by_rows) == 4


@pytest.mark.parametrize(("drop_last", "last"), [(False, [[4]]), (True, [])])
def test_batches_of_indices_and_of_samples(drop_last, last):
    sampler = io.BatchSampler(range(5), batch_size=2, drop_last=drop_last)
    assert list(sampler) == [[0, 1], [2, 3], *last] and len(sampler) == 2 + len(last)
    assert list(paddle.batch(lambda: range(5), 2, drop_last)()) == list(sampler)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: io.TensorDataset([np.ones(2), np.ones(3)]), r"lengths \[2, 3\]"),
        (lambda: io.ConcatDataset([Stream("a")]), "Stream is a stream"),
        (lambda: io.ChainDataset([[1]]), "use ConcatDataset"),
        (lambda: io.random_split(range(5), [2, 2]), "cannot split 5"),
        (lambda: io.random_split(range(5), [1.5, -0.5]), "cannot split 5"),
        (lambda: io.RandomSampler(range(3), num_samples=4), "without replacement"),
        (lambda: io.WeightedRandomSampler([1, np.nan], 1), "finite"),
        (lambda: io.WeightedRandomSampler([1, 0], 2, False), "at least 2 positive"),
        (lambda: io.BatchSampler(range(3), batch_size=0), "batch_size must be a whole number"),
        (lambda: io.BatchSampler(sampler=[1], shuffle=True), "either a dataset"),
        (lambda: io.DataLoader(Stream("a"), shuffle=True), "neither shuffle"),
        (lambda: io.DataLoader([1], batch_sampler=[[0]], shuffle=True), "decides on"),
        (lambda: io.DataLoader(iter([1])), "expected a Dataset"),
        (lambda: io.default_collate_fn([np.ones(2), np.ones(3)]), r"have \[\(2,\), \(3,\)\]"),
        (lambda: io.default_collate_fn([(1, 2), (1,)]), "number of fields"),
        (lambda: io.default_collate_fn([None]), "batch of NoneType"),
    ],
)
def test_bad_arguments_are_explained(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_readers():
    def digits():
        return iter(range(10))

    random.seed(0)
    shuffled = list(reader.shuffle(digits, 4)())
    assert shuffled != list(range(10))
    assert [sorted(shuffled[at : at + 4]) for at in (0, 4, 8)] == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
        [8, 9],
    ]
    two = reader.firstn(digits, 2)
    assert list(reader.chain(two, two)()) == [0, 1, 0, 1]
    assert list(reader.map_readers(pow, two, digits)()) == [1, 1]
    assert list(reader.xmap_readers(str, digits, 3, 2)()) == list("0123456789")
    once = digits()
    cached = reader.cache(lambda: once)
    assert list(cached()) == list(cached()) == list(reader.buffered(digits, 3)()) == list(digits())
    pairs = reader.compose(two, digits, check_alignment=False)
    assert list(reader.compose(pairs, two)()) == [(0, 0, 0), (1, 1, 1)]
    with pytest.raises(reader.ComposeNotAligned):
        list(reader.compose(two, digits)())


def test_a_buffer_passes_on_an_error_in_its_place():
    samples = reader.buffered(lambda: (6 // x for x in (3, 2, 0)), 5)()
    assert [next(samples), next(samples)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(samples)


def test_a_buffer_is_bounded_and_its_thread_ends_with_it():
    source, others = count(), set(threading.enumerate())
    samples = reader.buffered(lambda: source, 3)()
    next(samples)
    (thread,) = set(threading.enumerate()) - others
    time.sleep(0.05)
    del samples
    thread.join(10)
    assert not thread.is_alive() and next(source) <= 6


def test_ranks_share_out_each_joined_batch():
    def epochs(rank, **options):
        sampler = io.DistributedBatchSampler(range(9), 2, num_replicas=2, rank=rank, **options)
        first = list(sampler)
        assert len(sampler) == len(first)
        return first, list(sampler)

    assert epochs(0)[0] == [[0, 1], [4, 5], [8]] and epochs(1)[0] == [[2, 3], [6, 7], [0]]
    assert epochs(1, drop_last=True)[0] == [[2, 3], [6, 7]]
    (a, later), (b, _) = epochs(0, shuffle=True), epochs(1, shuffle=True)
    assert set(chain(*a, *b)) == set(range(9)) and later != a


def test_the_rank_is_by_default_that_in_the_job(monkeypatch):
    monkeypatch.setenv("PMI_RANK", "2")
    monkeypatch.setenv("PMI_SIZE", "3")
    assert list(io.DistributedBatchSampler(range(6), 2)) == [[4, 5]]


@pytest.mark.parametrize("last", ["uint8", "int16"])
def test_a_large_batch_is_stacked_as_a_small_one_is(monkeypatch, last):
    monkeypatch.setenv("IRGRAD_THREADS", "3")
    samples = [np.full(1 << 20, at, "uint8") for at in range(12)] + [np.ones(1 << 20, last)]
    np.testing.assert_array_equal(io.default_collate_fn(samples), np.stack(samples), strict=True)
