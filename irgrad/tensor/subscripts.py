"""`x[index]` and `x[index] = value` on tensors: which are views, and which need no trace."""

from contextlib import suppress
from typing import Any

import numpy as np

from irgrad.dialects.callers import caller_location
from irgrad.dialects.errors import BadIndexError
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.trace import admit
from irgrad.frontend.eager.writes import add_view, has_views
from irgrad.frontend.mode import in_dynamic_mode, thread
from irgrad.frontend.nests import leaves
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.in_place import overwrite
from irgrad.tensor.indexing import getitem, setitem
from irgrad.tensor.selection import require_in_range

_KEEPING = (slice, type(None), type(...))
_BASIC = (int, np.integer, *_KEEPING)


class _Subscript:
    __slots__ = ("index",)

    def __init__(self, index: tuple) -> None:
        self.index = index

    def take(self, source: Tensor) -> Tensor:
        return getitem(source, self.index)

    def put(self, source: Tensor, part: Tensor) -> Tensor:
        return setitem(source, self.index, part)


def _parts(x: Tensor, index: Any) -> tuple:
    """In eager mode, a list of numbers is data, so that it may change at no cost."""
    parts = index if type(index) is tuple else (index,)
    if parts and type(parts[0]) is not bool and isinstance(parts[0], int | np.integer) and x.ndim:
        _require_row(x, parts[0])
    if not in_dynamic_mode() or not any(isinstance(part, list | range) for part in parts):
        return parts
    return tuple(np.asarray(part) if _is_plain_list(part) else part for part in parts)


def _require_row(x: Tensor, row: Any) -> None:
    """A row that keeps changing becomes an input, which the op would check only when it runs."""
    try:
        require_in_range(row, x.spec, 0)
    except BadIndexError as error:
        raise error.at(caller_location()) from None


def _is_plain_list(part: Any) -> bool:
    is_list = isinstance(part, list | range) and len(part) > 0
    return is_list and not any(isinstance(item, Tensor) for item in leaves(part))


def _numpy_agrees(parts: tuple) -> bool:
    """NumPy puts the axes of arrays elsewhere, if they and the integers are not all neighbours."""
    places = [at for at, part in enumerate(parts) if not isinstance(part, _KEEPING)]
    has_arrays = any(type(parts[at]) is not int for at in places)
    return not has_arrays or places[-1] - places[0] < len(places)


def _from_array(x: Tensor, parts: tuple) -> Tensor | None:
    """Takes a batch from data that is at hand, so that no trace depends on which batch it is."""
    if type(array := x._slot.array) is not np.ndarray or not in_dynamic_mode():
        return None
    if not x.stop_gradient and thread.grad_enabled:
        return None
    if len(parts) > 2 and not _numpy_agrees(parts):
        return None
    plain = tuple([part._slot.array if isinstance(part, Tensor) else part for part in parts])
    if all(new is part or type(new) is np.ndarray for new, part in zip(plain, parts, strict=True)):
        with suppress(IndexError, TypeError, ValueError):  # the op explains these
            return tensor_of(admit(np.array(array[plain], order="C")))
    return None


def get(x: Tensor, index: Any) -> Tensor:
    """By NumPy's rules, under which numbers and slices give a view."""
    parts = _parts(x, index)
    if (result := _from_array(x, parts)) is None:
        result = getitem(x, parts)
    if has_views() and all(isinstance(part, _BASIC) and type(part) is not bool for part in parts):
        add_view(x, result, _Subscript(parts))
    return result


def set(x: Tensor, index: Any, value: Any) -> None:
    if not has_views():
        raise TypeError("a static program cannot assign to items: use static.setitem")
    overwrite(x, setitem(x, _parts(x, index), value))
