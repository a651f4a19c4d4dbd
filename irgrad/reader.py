"""Readers are functions that return an iterator of samples. These make new readers of them."""

import itertools
import random
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from typing import Any, TypeAlias

from irgrad.frontend.arguments import require_callable, require_count

__all__ = [
    "ComposeNotAligned",
    "buffered",
    "cache",
    "chain",
    "compose",
    "firstn",
    "map_readers",
    "shuffle",
    "xmap_readers",
]

Reader: TypeAlias = Callable[[], Iterable[Any]]

_END = object()


class ComposeNotAligned(ValueError):
    """The readers that `compose` joins are of different lengths."""


def batched(items: Iterable[Any], size: int, drop_last: bool = False) -> Iterator[list[Any]]:
    remaining = iter(items)
    while len(group := list(itertools.islice(remaining, size))) == size:
        yield group
    if group and not drop_last:
        yield group


def prefetched(items: Iterable[Any], size: int) -> Generator[Any, None, None]:
    """`items`, read ahead by a thread. The thread ends once the result is closed or dropped."""
    ready: Queue[tuple[Any, BaseException | None]] = Queue(size)
    is_dropped = threading.Event()

    def fill() -> None:
        try:
            for item in itertools.chain(items, [_END]):
                ready.put((item, None))
                if is_dropped.is_set():
                    return
        except BaseException as error:  # noqa: BLE001 - the consumer raises it
            ready.put((_END, error))

    threading.Thread(target=fill, daemon=True).start()
    try:
        while (taken := ready.get())[0] is not _END:
            yield taken[0]
        if taken[1] is not None:
            raise taken[1]
    finally:
        is_dropped.set()
        with suppress(Empty):
            ready.get_nowait()  # the thread puts at most one more item, and needs room for it


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """Gives lists of `batch_size` samples. The last may be shorter, unless `drop_last`."""
    require_callable(reader=reader)
    require_count(batch_size=batch_size)
    return lambda: batched(reader(), batch_size, drop_last)


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Shuffles each run of `buf_size` samples, with Python's `random`."""
    runs = batch(reader, buf_size)

    def read() -> Iterator[Any]:
        for run in runs():
            random.shuffle(run)
            yield from run

    return read


def buffered(reader: Reader, size: int) -> Reader:
    """Reads up to `size` samples ahead, in a thread."""
    require_count(size=size)
    return lambda: prefetched(reader(), size)


def cache(reader: Reader) -> Reader:
    """Reads all the samples now, and gives them from memory."""
    return tuple(reader()).__iter__


def firstn(reader: Reader, n: int) -> Reader:
    """Gives only the first `n` samples."""
    return lambda: itertools.islice(reader(), n)


def chain(*readers: Reader) -> Reader:
    """Gives the samples of one reader after those of another."""
    return lambda: (sample for reader in readers for sample in reader())


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    """Gives `func` of one sample from each reader."""
    return lambda: map(func, *(reader() for reader in readers))


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """Joins one sample from each reader into a flat tuple."""

    def read() -> Iterator[tuple]:
        for samples in itertools.zip_longest(*(reader() for reader in readers), fillvalue=_END):
            if any(sample is _END for sample in samples):
                if check_alignment:
                    raise ComposeNotAligned("one reader has ended before another")
                return
            yield sum((x if isinstance(x, tuple) else (x,) for x in samples), ())

    return read


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """Gives `mapper` of each sample, from `process_num` threads. The order is always kept."""
    from concurrent.futures import Future, ThreadPoolExecutor

    require_count(process_num=process_num, buffer_size=buffer_size)

    def read() -> Iterator[Any]:
        with ThreadPoolExecutor(process_num) as threads:
            pending: deque[Future] = deque()
            for sample in reader():
                pending.append(threads.submit(mapper, sample))
                if len(pending) >= process_num + buffer_size:
                    yield pending.popleft().result()
            yield from (each.result() for each in pending)

    return read
