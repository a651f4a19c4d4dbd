"""Checks the feed of a run, and says what to change. A feed of right arrays never comes here."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from irgrad.dialects.errors import DTypeError, ShapeError
from irgrad.dialects.functions import require_match
from irgrad.dialects.specs import TensorSpec, kind_of
from irgrad.frontend.lod_tensor import LoDTensor
from irgrad.frontend.names import OFFSETS_SUFFIX
from irgrad.frontend.scope import Scope
from irgrad.frontend.shapes import Size
from irgrad.frontend.static_recorder import ProgramError
from irgrad.frontend.tensor import Tensor

_KIND_ORDER = {"b": 0, "u": 1, "i": 1, "f": 2}


def checked_feed(
    feed: Mapping[str, Any], needed: Mapping[str, TensorSpec], declared: Collection[str]
) -> list[np.ndarray]:
    """The array for each of `needed`. Lists and Python numbers take the declared dtype."""
    if unknown := [name for name in feed if name not in declared]:
        raise ProgramError(
            f"the feed has {unknown}, but the program's inputs are {list(declared)}: "
            "use the names that were given to static.data"
        )
    feed = _unpacked(feed)
    if missing := [name for name in needed if name not in feed]:
        if (ragged := missing[0].removesuffix(OFFSETS_SUFFIX)) in feed:
            raise ProgramError(f"'{ragged}' has lod_level=1: feed it from create_lod_tensor")
        missing = [name for name in missing if not name.endswith(OFFSETS_SUFFIX)]
        wanted = ", ".join(f"'{name}' ({needed[name]})" for name in missing)
        raise ProgramError(f"this run needs the input {wanted}: add it to the feed")
    return [_checked_array(name, feed[name], spec) for name, spec in needed.items()]


def with_lasting(
    feed: Mapping[str, Any],
    lasting: Mapping[str, TensorSpec],
    needed: Collection[str],
    scope: Scope,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """`feed` with the scope's values for the persistable inputs it lacks, and those that it has."""
    feed = _as_mapping(feed)
    fed = {name: spec for name, spec in lasting.items() if name in feed}
    arrays = checked_feed({name: feed[name] for name in fed}, fed, fed)
    wanted = (name for name in lasting if name in needed and name not in fed)
    stored = {name: scope.read(name) for name in wanted if name in scope}
    return {**feed, **stored}, dict(zip(fed, arrays, strict=True))


def with_supplied(feed: Any, inputs: Sequence[Tensor], needed: Collection[str]) -> dict[str, Any]:
    """`feed` with the next batch of each loader that supplies an input which it lacks."""
    feed, names = dict(_as_mapping(feed)), {each.name for each in inputs}
    for each in inputs:
        if each.supplier is not None and each.name in needed and each.name not in feed:
            feed = {name: x for name, x in each.supplier().items() if name in names} | feed
    return feed


def _as_mapping(feed: Any) -> Mapping[str, Any]:
    """A loader gives a list, with a feed for its one place."""
    if type(feed) is list and len(feed) == 1 and isinstance(feed[0], Mapping):
        return feed[0]
    if not isinstance(feed, Mapping):
        raise TypeError(f"feed must be a dict of arrays by name, but is a {type(feed).__name__}")
    return feed


def _unpacked(feed: Mapping[str, Any]) -> dict[str, Any]:
    """`feed` with the rows of each `LoDTensor` in its place, and its offsets added."""
    arrays = dict(feed)
    for name, given in feed.items():
        if type(given) is LoDTensor:
            arrays[name] = given.rows
            if given.offsets is not None:
                arrays[name + OFFSETS_SUFFIX] = given.offsets
    return arrays


def _checked_array(name: str, given: Any, spec: TensorSpec) -> np.ndarray:
    array = np.asarray(given)
    is_untyped = type(given) in (list, Size, tuple, bool, int, float)
    fits = _KIND_ORDER.get(kind_of(array.dtype), 3) <= _KIND_ORDER[kind_of(spec.dtype)]
    if is_untyped and (fits or not array.size):
        array = np.asarray(given, spec.dtype)
    try:
        require_match(f"the feed '{name}'", TensorSpec.of(array), spec)
    except DTypeError as error:
        raise DTypeError(f"{error}: convert it with .astype('{spec.dtype}')") from None
    except ShapeError as error:
        raise ShapeError(
            f"{error}: reshape it, or declare a size that varies as None in static.data"
        ) from None
    return array
