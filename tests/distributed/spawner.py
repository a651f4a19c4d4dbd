"""Spawns two ranks, which add up their numbers and then exit with the status in the argument."""

import sys

import irgrad as paddle
from irgrad import distributed as dist


def work(first, status):
    dist.all_reduce(total := paddle.to_tensor(first + dist.get_rank()))
    sys.stdout.write(f"total {total.item()}\n")
    sys.exit(status)


if __name__ == "__main__":
    dist.spawn(work, (10, int(sys.argv[1])))
