"""`DataLoader.from_generator`: a bounded queue of typed batches, which a thread keeps full."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any, Self

import numpy as np

from irgrad.frontend.arguments import as_list, reject, require_callable, require_count
from irgrad.frontend.lod_tensor import LoDTensor, create_lod_tensor
from irgrad.frontend.tensor import Tensor
from irgrad.io.delivery import Delivery
from irgrad.reader import Reader, batch, prefetched
from irgrad.tensor.creation import to_array


class EOFException(EOFError):
    """A run needs a batch from a loader whose generator is used up."""


def _typed(field: Any, like: Tensor | None) -> Any:
    """A copy in the input's dtype. Rows of the right size also get the input's shape."""
    if isinstance(field, LoDTensor):
        return LoDTensor(_typed(field.rows, like), field.offsets)
    if like is None:
        return to_array(field)
    array = np.asarray(field)
    if like.dtype.kind in "biu" and array.dtype.kind == "f" and (array % 1).any():
        raise TypeError(f"the input '{like.name}' is {like.dtype}, but is given fractions")
    array, row = array.astype(like.dtype, "C"), like.shape[1:]
    fits = array.ndim and -1 not in row and array.size == len(array) * np.prod(row)
    return array.reshape(len(array), *row) if fits and array.ndim != like.ndim else array


def _joined(column: Sequence[Any], like: Tensor | None) -> Any:
    if like is not None and like.lod_level:
        return create_lod_tensor(np.concatenate(column), [list(map(len, column))])
    return list(column)


class GeneratorLoader:
    """A loader that keeps up to `capacity` batches ready. One of the `set_` methods fills it.

    If it is not `iterable`, then between `start` and `reset` each run of a program takes the
    inputs in `feed_list` from it, and raises `EOFException` when none are left.
    """

    def __init__(
        self,
        feed_list: Sequence[Tensor] | None = None,
        capacity: int = 2,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
    ) -> None:
        reject(use_multiprocess=use_multiprocess)
        require_count(capacity=capacity)
        self.iterable, self._return_list = iterable, return_list
        self._capacity = capacity + bool(use_double_buffer)
        self._deliver = Delivery(feed_list, None, return_list)
        self._reader: Reader | None = None
        self._started: Generator[Any, None, None] | None = None
        if not iterable:
            if not self._deliver.inputs:
                raise ValueError("a loader that is not iterable needs a feed_list")
            for each in self._deliver.inputs:
                each.supplier = self._next_feed

    def set_batch_generator(self, reader: Reader, places: Any = None) -> Self:
        """`reader()` yields batches, each with one array for each input."""
        require_callable(reader=reader)
        self._reader = reader
        self._deliver = Delivery(self._deliver.inputs, places, self._return_list)
        return self

    def set_sample_list_generator(self, reader: Reader, places: Any = None) -> Self:
        """`reader()` yields lists of samples, each with one field for each input."""
        require_callable(reader=reader)

        def joined() -> Iterator[list[Any]]:
            for samples in reader():
                columns = list(zip(*map(as_list, samples), strict=True))
                yield list(map(_joined, columns, self._inputs_for(columns)))

        return self.set_batch_generator(joined, places)

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> Self:
        """`reader()` yields single samples."""
        return self.set_sample_list_generator(batch(reader, batch_size, drop_last), places)

    def _inputs_for(self, fields: Sequence[Any]) -> Sequence[Tensor | None]:
        if not self._deliver.inputs:
            return [None] * len(fields)
        self._deliver.require_all(fields)
        return self._deliver.inputs

    def _batches(self) -> Generator[Any, None, None]:
        if self._reader is None:
            raise RuntimeError("the loader has no generator: call one of its set_ methods first")
        batches = map(as_list, self._reader())
        typed = (list(map(_typed, fields, self._inputs_for(fields))) for fields in batches)
        return prefetched(typed, self._capacity)

    def __iter__(self) -> Iterator[Any]:
        if not self.iterable:
            raise TypeError("this loader has iterable=False: call start(), and run the program")
        return map(self._deliver, self._batches())

    __call__ = __iter__

    def start(self) -> None:
        """Begins an epoch, from which runs take their inputs."""
        if self.iterable:
            raise TypeError("this loader is iterable: loop over it, and feed what it gives")
        self.reset()
        self._started = self._batches()

    def reset(self) -> None:
        """Ends the epoch, and drops the batches that are left."""
        if self._started is not None:
            self._started.close()
        self._started = None

    def _next_feed(self) -> dict[str, Any]:
        if self._started is None:
            raise RuntimeError("the program takes its inputs from a loader: call its start() first")
        if (fields := next(self._started, None)) is None:
            raise EOFException("the loader has no batch left: call reset(), and then start()")
        return self._deliver.named(fields)
