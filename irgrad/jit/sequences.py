"""What a `for` can run over inside a program: ranges, rows of tensors, `zip` and `enumerate`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from irgrad.frontend.tensor import Tensor
from irgrad.jit import lists, scalars
from irgrad.jit.functions import user_method
from irgrad.jit.operators import operate
from irgrad.jit.tracer import current, refuse
from irgrad.tensor.arithmetic import maximum, minimum
from irgrad.tensor.manipulation import flip

ENDLESS = 2**62


@dataclass
class Steps:
    """`item` gives the item for a position, from that and the rows of `tensors` there."""

    count: int | Tensor
    item: Callable[[Any, Mapping[Tensor, Tensor]], Any]
    tensors: Sequence[Tensor] = ()

    def at(self, position: Any) -> Any:
        return self.item(position, {tensor: tensor[position] for tensor in self.tensors})


class Loopable:
    """An iterator that can also be the subject of a loop op, as long as it is untouched."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self._position, self._is_taken = steps, 0, False

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        self._require_untaken()
        if isinstance(self.steps.count, Tensor):
            refuse("only a `for` statement can run over something whose length is a tensor")
        if self._position >= self.steps.count:
            raise StopIteration
        self._position += 1
        return self.steps.at(self._position - 1)

    def take(self) -> Steps | None:
        if self._position:
            return None
        self._require_untaken()
        self._is_taken = True
        return self.steps

    def _require_untaken(self) -> None:
        if self._is_taken:
            refuse("an iterator over tensors is used by more than one loop")


@dataclass
class TracedRange:
    steps: Steps

    def __iter__(self) -> Iterator[Any]:
        return Loopable(self.steps)

    def __bool__(self) -> bool:
        return bool(self.steps.count)


def steps_of(value: Any) -> Steps | None:
    if isinstance(value, Loopable):
        return value.take()
    if isinstance(value, TracedRange):
        return value.steps
    if isinstance(value, range):
        return _counting(value.start, len(value), value.step)
    if lists.is_open(value):
        items, rows = list(value), lists.rows_of(value)
        return Steps(scalars.sizes_of(rows)[0], lambda _, at: lists.entry(items, at[rows]), [rows])
    if isinstance(value, Tensor) and value.ndim:
        return Steps(scalars.sizes_of(value)[0], lambda _, rows: rows[value], [value])
    return None


def _is_traced(value: Any) -> bool:
    return isinstance(value, Tensor | Loopable | TracedRange) or lists.is_open(value)


def _required_steps(value: Any) -> Steps:
    return steps_of(value) or refuse(f"cannot run over this {type(value).__name__}")


def _counting(start: Any, count: Any, step: Any) -> Steps:
    def item(position: Any, _: Any) -> Any:
        return operate("add", start, operate("mul", position, step))

    return Steps(count, item)


def traced_range(*bounds: Any) -> Any:
    if not any(isinstance(bound, Tensor) for bound in bounds):
        return range(*bounds)
    if len(bounds) > 3 or any(scalars.python_type(bound) is float for bound in bounds):
        raise TypeError("range needs one to three integers")
    given = [scalars.converted(x, int) if isinstance(x, Tensor) else x for x in bounds]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    if not isinstance(step, Tensor) and step == 0:
        raise ValueError("the step of a range must not be 0")
    count = operate("neg", operate("floordiv", operate("sub", start, stop), step))
    return TracedRange(_counting(start, scalars.apply(maximum, count, 0), step))


def traced_count(start: Any = 0, step: Any = 1) -> Any:
    if isinstance(start, int) and isinstance(step, int):
        return Loopable(_counting(start, ENDLESS, step))
    return itertools.count(start, step)


def traced_enumerate(items: Any, start: Any = 0) -> Any:
    if not _is_traced(items):
        return enumerate(iterable(items), start)
    steps = _required_steps(items)

    def item(position: Any, rows: Any) -> Any:
        return operate("add", start, position), steps.item(position, rows)

    return Loopable(Steps(steps.count, item, steps.tensors))


def traced_zip(*iterables: Any, strict: bool = False) -> Any:
    if not any(map(_is_traced, iterables)) or not all(
        _is_traced(each) or isinstance(each, range) for each in iterables
    ):
        return zip(*map(iterable, iterables), strict=strict)
    parts = list(map(_required_steps, iterables))
    counts = [part.count for part in parts]
    is_known = not any(isinstance(count, Tensor) for count in counts)
    if strict and not is_known:
        refuse("a program cannot check the lengths for zip(strict=True)")
    if strict and len(set(counts)) > 1:
        raise ValueError(f"zip() gets the different lengths {counts}")
    count = reduce(min if is_known else partial(scalars.apply, minimum), counts)
    tensors = list(dict.fromkeys(tensor for part in parts for tensor in part.tensors))
    return Loopable(Steps(count, lambda *at: tuple(x.item(*at) for x in parts), tensors))


def traced_reversed(sequence: Any) -> Any:
    if isinstance(sequence, Tensor):
        return Loopable(_required_steps(flip(sequence, 0)))
    if not _is_traced(sequence):
        return reversed(sequence)
    steps = _required_steps(sequence)
    last = operate("sub", steps.count, 1)
    return Loopable(
        Steps(steps.count, lambda position, _: steps.at(operate("sub", last, position)))
    )


def iterable(value: Any) -> Any:
    """Readies something that Python itself is about to run over."""
    if lists.is_open(value):
        lists.refuse_use("unpacked, or used in a comprehension")
    if isinstance(value, Tensor) and value.shape[:1] == [-1]:
        refuse("only a `for` statement can run over a tensor whose length is open")
    if method := user_method(value, "__iter__"):
        value = method()
    if user_method(value, "__next__"):
        current().side_effect(f"it runs over a {type(value).__name__}")
    return value
