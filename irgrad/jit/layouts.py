"""How a variable that has several possible values passes through a branch or a loop.

`join` finds a layout that fits all of them. The layout turns any one into the values of a region,
and turns the region's results back into a Python object.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from irgrad.dialects.control.branch import FLAG, either_spec
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend.recording import current_recorder
from irgrad.frontend.static_recorder import retyped
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.tensor_array import with_entry
from irgrad.jit import nests, scalars
from irgrad.jit.lists import Run
from irgrad.jit.places import MISSING, same
from irgrad.jit.tracer import current

Reader = Callable[[Tensor], Value]


@dataclass(eq=False)
class Maybe:
    """What a variable holds if only some paths have assigned to it."""

    value: Any
    is_set: Any


@dataclass(eq=False)
class Frozen:
    """A container, with the items that it had at one time."""

    origin: Any
    form: nests.Form
    items: list[Any]


def frozen(value: Any) -> Any:
    if isinstance(value, Maybe):
        return Maybe(frozen(value.value), value.is_set)
    parts = nests.taken_apart(value)
    return value if parts is None else Frozen(value, parts[0], list(map(frozen, parts[1])))


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Those of a frozen value."""
    match value:
        case Tensor():
            yield value
        case Run():
            yield value.rows
        case Maybe():
            yield from (*tensors_in(value.value), *tensors_in(value.is_set))
        case Frozen():
            yield from (tensor for item in value.items for tensor in tensors_in(item))


class Layout:
    @property
    def specs(self) -> list[TensorSpec]:
        return []

    def pack(self, value: Any, read: Reader) -> list[Value]:
        """One value for each of `specs`, from a frozen Python value."""
        return []

    def unpack(self, tensors: Iterator[Tensor]) -> Any:
        raise NotImplementedError


@dataclass
class Fixed(Layout):
    """The same object on every path."""

    value: Any = field(compare=False)

    def unpack(self, tensors: Iterator[Tensor]) -> Any:
        return self.value


@dataclass
class Lost(Layout):
    """Values that no program can choose between. It is an error only if the variable is read."""

    reason: str = field(compare=False)

    def unpack(self, tensors: Iterator[Tensor]) -> Any:
        return self


@dataclass
class Single(Layout):
    spec: TensorSpec
    is_number: bool

    @property
    def specs(self) -> list[TensorSpec]:
        return [self.spec]

    def pack(self, value: Any, read: Reader) -> list[Value]:
        if not isinstance(value, Tensor):
            return [current_recorder().full(self.spec.shape, value, self.spec.dtype)]
        if scalars.is_traced(value):
            return [read(value).astype(self.spec.dtype).broadcast(self.spec.shape)]
        return [retyped(read(value), self.spec)]

    def unpack(self, tensors: Iterator[Tensor]) -> Any:
        return scalars.as_number(next(tensors)) if self.is_number else next(tensors)


@dataclass
class Nest(Layout):
    form: nests.Form
    parts: list[Layout]

    @property
    def specs(self) -> list[TensorSpec]:
        return [spec for part in self.parts for spec in part.specs]

    def pack(self, value: Any, read: Reader) -> list[Value]:
        current().note_copy(value.origin)
        pairs = zip(self.parts, value.items, strict=True)
        return [each for part, item in pairs for each in part.pack(item, read)]

    def unpack(self, tensors: Iterator[Tensor]) -> Any:
        made = nests.put_together(self.form, [part.unpack(tensors) for part in self.parts])
        current().note_copy(made)
        return made


@dataclass
class OpenList(Layout):
    entry: Single

    @property
    def specs(self) -> list[TensorSpec]:
        return [self.entry.spec.with_shape((OPEN, *self.entry.spec.shape))]

    def pack(self, value: Any, read: Reader) -> list[Value]:
        current().note_copy(value.origin)
        items, (spec,) = list(value.items), self.specs
        rows = read(items.pop(0).rows) if items and isinstance(items[0], Run) else _blank(spec)
        for item in items:
            rows = with_entry(rows, rows.size(0), *self.entry.pack(item, read))
        return [retyped(rows, spec)]

    def unpack(self, tensors: Iterator[Tensor]) -> Any:
        current().note_copy(made := [Run(next(tensors), self.entry.is_number)])
        return made


@dataclass
class Optional(Layout):
    present: Layout

    @property
    def specs(self) -> list[TensorSpec]:
        return [FLAG, *self.present.specs]

    def pack(self, value: Any, read: Reader) -> list[Value]:
        flag = Single(FLAG, True)
        if value is MISSING:
            return [*flag.pack(False, read), *map(_blank, self.present.specs)]
        value = value if isinstance(value, Maybe) else Maybe(value, True)
        return [*flag.pack(value.is_set, read), *self.present.pack(value.value, read)]

    def unpack(self, tensors: Iterator[Tensor]) -> Any:
        is_set = scalars.as_number(next(tensors))
        return Maybe(self.present.unpack(tensors), is_set)


def _blank(spec: TensorSpec) -> Value:
    return current_recorder().empty(spec)  # type: ignore[attr-defined]


def join(values: Sequence[Any], is_inner: bool = False) -> Layout:
    """A layout for frozen values. With `is_inner`, their tensors may all be of a closed region."""
    if lost := [value for value in values if isinstance(value, Lost)]:
        return lost[0]
    first, *others = origins = [x.origin if isinstance(x, Frozen) else x for x in values]
    if any(x is MISSING or isinstance(x, Maybe) for x in values):
        present = [x.value if isinstance(x, Maybe) else x for x in values if x is not MISSING]
        layout = join(present, True) if present else Fixed(MISSING)
        return Optional(layout) if present and not isinstance(layout, Lost) else layout
    has_tensors = next(tensors_in(values[0]), None) is not None
    if all(same(first, other) for other in others) and not (is_inner and has_tensors):
        return Fixed(first)
    if all(isinstance(x, Tensor) or scalars.is_number(x) for x in values):
        return _join_tensors(values)
    if not all(isinstance(x, Frozen) for x in values):
        kinds = " or a ".join(dict.fromkeys(type(origin).__name__ for origin in origins))
        return Lost(f"it is a different {kinds}, depending on a tensor")
    has_run = any(isinstance(item, Run) for value in values for item in value.items)
    if len({x.form for x in values}) == 1 and not has_run:
        columns = zip(*(value.items for value in values), strict=True)
        parts = [join(column, is_inner) for column in columns]
        return next((x for x in parts if isinstance(x, Lost)), Nest(values[0].form, parts))
    if all(x.form[0] is list for x in values):
        return _join_lists(values)
    return Lost("its type, its length or its keys depend on a tensor")


def _join_tensors(values: Sequence[Any], more: Sequence[TensorSpec] = ()) -> Single | Lost:
    numbers = [scalars.DTYPES[scalars.python_type(x)] for x in values if scalars.is_number(x)]
    widest = max(numbers, key=scalars.rank_of, default=None)
    specs = [*(x.spec for x in values if not scalars.is_number(x)), *more]
    if not specs and widest is not None:
        return Single(TensorSpec((), widest), True)
    try:
        spec = reduce(either_spec, specs)
    except IRError:
        return Lost(f"it may be {' or '.join(dict.fromkeys(map(str, specs)))}")
    if widest is not None and (
        scalars.rank_of(widest) > scalars.rank_of(spec.dtype) or OPEN in spec.shape
    ):
        return Lost(f"it may be a number or {spec}")
    return Single(spec, False)


def _join_lists(values: Sequence[Frozen]) -> Layout:
    items = [item for value in values for item in value.items]
    runs = [item for item in items if isinstance(item, Run)]
    plain = [item for item in items if not isinstance(item, Run)]
    plain += [scalars.python_type(run.rows)() for run in runs if run.holds_numbers]
    if any(isinstance(item, Run) for value in values for item in value.items[1:]) or not all(
        isinstance(item, Tensor) or scalars.is_number(item) for item in plain
    ):
        return Lost("its length depends on a tensor, so it can only grow by tensors, at its end")
    rows = [run.rows.spec for run in runs if not run.holds_numbers]
    entry = _join_tensors(plain, [spec.with_shape(spec.shape[1:]) for spec in rows])
    if isinstance(entry, Lost):
        return entry
    if not (entry.spec.is_static or current().has_open_inputs):
        return Lost("both its length and the shapes of its entries depend on a tensor")
    return OpenList(entry)
