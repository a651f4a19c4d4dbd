"""Interprets a trace call by call, so that an error spoils only the values that depend on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.engine.collectives import abandon
from irgrad.frontend.eager.template import Callee
from irgrad_runtime.memory import aligned_copy

if TYPE_CHECKING:
    from irgrad.frontend.eager.trace import Slot

Call = tuple[Callee, Sequence[int], range]
"""A callee, the places of its operands, and the indices of its results."""


def _numbered(calls: Sequence[tuple]) -> Iterator[Call]:
    first = 0
    for callee, *places in calls:
        yield callee, places, range(first, first := first + callee.result_count)


def needed_calls(calls: Sequence[tuple], is_dead: Sequence[bool]) -> list[Call]:
    """Those that lead to a live result or to a collective, in order."""
    needed, kept = {index for index, flag in enumerate(is_dead) if not flag}, []
    for call in reversed(list(_numbered(calls))):
        if call[0].communicates or not needed.isdisjoint(call[2]):
            needed.update(call[1])
            kept.append(call)
    return kept[::-1]


def interpret_calls(calls: list[tuple], arrays: list[np.ndarray], slots: list[Slot | None]) -> None:
    """An update that fails leaves the old value, and so its error is raised here.

    Any other error waits in the slots that it spoils.
    """
    live = {index: slot for index, slot in enumerate(slots) if slot is not None}
    needed = needed_calls(calls, [slot is None for slot in slots])
    last_user = {place: call for call in needed for place in call[1]}
    values: dict[int, Any] = {~at: array for at, array in enumerate(arrays)}
    updated, skipped = set(), None
    for call in needed:
        callee, places, indices = call
        operands = [values[place] for place in places]
        values.update(zip(indices, _results_or_errors(callee, operands), strict=True))
        for old, new in callee.updates:
            updated.add(indices[new])
            if isinstance(error := values[indices[new]], Exception):
                values[indices[new]], skipped = operands[old], skipped or error
        for place in (*places, *indices):
            if last_user.get(place, call) is call and place not in live:
                values.pop(place, None)

    for callee, _, indices in needed:
        for index in filter(live.__contains__, indices):
            values[index] = _owned(values[index], index in updated, callee)
    for index, slot in live.items():
        if isinstance(value := values[index], Exception):
            slot.error = value
        else:
            slot.array = value
        slot.trace = None
    calls.clear()
    arrays.clear()
    if skipped:
        raise copy(skipped)


def _owned(value: Any, is_updated: bool, callee: Callee) -> Any:
    """NumPy gives views, and a compiled step may later write in place."""
    if isinstance(value, Exception):
        return value
    try:
        return aligned_copy(value) if is_updated else np.array(value, order="C")
    except MemoryError as error:
        return OutOfMemoryError(str(error)).at(callee.location)


def _results_or_errors(callee: Callee, operands: list[Any]) -> Sequence[Any]:
    failure = next((x for x in operands if isinstance(x, Exception)), None)
    if failure is None:
        try:
            return callee.evaluate(operands)
        except IRError as error:
            failure = copy(error)  # without the frames, which hold arrays
        except MemoryError as error:
            failure = OutOfMemoryError(str(error)).at(callee.location)
    if callee.communicates:
        abandon(failure)
    return [failure] * callee.result_count


class OutOfMemoryError(IRError, MemoryError):
    """There is no room for a result."""
