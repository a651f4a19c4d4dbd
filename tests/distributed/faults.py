"""Ways in which one rank of two goes wrong. The first argument names one."""

import os
import signal
import sys
import time
from datetime import timedelta

import irgrad as paddle
from irgrad import distributed as dist
from irgrad_runtime.mpi import load_mpi

RANK = dist.get_rank()


def raises_before_joining():
    assert RANK == 0, "no data"
    dist.init_parallel_env()


def exits_before_joining():
    os.environ["IRGRAD_RANK_TIMEOUT"] = "1"
    if RANK == 0:
        dist.init_parallel_env()


def is_started_by_another_mpi():
    load_mpi()
    os.environ["PMI_SIZE"] = "3"
    dist.init_parallel_env()


def raises():
    dist.init_parallel_env()
    assert RANK == 0, "no data"
    dist.barrier()


def dies():
    dist.init_parallel_env()
    if RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier()


def has_fewer_batches():
    model = paddle.DataParallel(paddle.nn.Linear(2, 2))
    for _ in range(2 - RANK):
        model(paddle.ones([1, 2])).sum().backward()


def never_sends():
    dist.init_parallel_env()
    if RANK == 0:
        dist.recv(paddle.zeros([2]), 1)


def has_another_shape():
    dist.all_reduce(paddle.zeros([10 + 100_000 * RANK]))


def uses_other_parameters():
    layers = paddle.nn.LayerList([paddle.nn.Linear(2, 2), paddle.nn.Linear(2, 2)])
    paddle.DataParallel(layers)
    layers[RANK](paddle.ones([1, 2])).sum().backward()


def has_a_bad_index():
    model = paddle.DataParallel(paddle.nn.Embedding(5, 2))
    for step in range(4):
        model(paddle.to_tensor([9 if (step, RANK) == (2, 1) else 0])).sum().backward()


def stalls():
    group = dist.new_group(timeout=timedelta(seconds=0.2))
    time.sleep(60 * RANK)
    dist.barrier(group)


globals()[sys.argv[1]]()
