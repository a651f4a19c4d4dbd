"""The files of `irgrad.save`: pickles in Paddle's layout, and safetensors."""

import io
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.dialects.specs import BFLOAT16, ELEMENT_TYPES, element_type
from irgrad.engine import atomic, pickles, saved
from irgrad.engine.pickles import map_leaves
from irgrad.frontend.contents import array_of
from irgrad.frontend.tensor import Tensor

NAME_TABLE = "StructuredToParameterName@@"
_SLICES = "UnpackBigParamInfor@@"
_BFLOAT16_BITS = np.dtype("uint16")
"""How Paddle pickles bfloat16."""

Wrap = Callable[[np.ndarray, object], Any]
"""Makes what the user gets of an array that stands for a tensor, given any saved name."""


def _plain(item: Any) -> Any:
    """Refuses now what loading would."""
    item = array_of(item) if isinstance(item, Tensor) else item
    if isinstance(item, np.ndarray) and item.dtype == BFLOAT16:
        return item.view(_BFLOAT16_BITS)
    if isinstance(item, np.ndarray | np.generic) and item.dtype.kind in pickles.ARRAY_KINDS:
        return np.asarray(item) if isinstance(item, np.ndarray) else item
    if type(item) not in pickles.PLAIN:
        raise TypeError(
            f"can save tensors, arrays and plain data, but not a {type(item).__name__}: "
            "of a layer, an optimizer or a schedule, save the state_dict()"
        )
    return item


def _holds(nest: Any, wanted: Callable[[Any], bool]) -> bool:
    found: list[bool] = []
    map_leaves(nest, lambda item: found.append(wanted(item)), wanted)
    return any(found)


def _is_tensor(item: Any) -> bool:
    return isinstance(item, Tensor)


def _is_named_array(item: Any) -> bool:
    return type(item) is tuple and tuple(map(type, item)) == (str, np.ndarray)


def _to_pickle(obj: Any) -> Any:
    """A state dict has bare arrays and a table of names. Elsewhere, a tensor is a pair."""
    is_state_dict = isinstance(obj, Mapping) and all(
        _is_tensor(x) or (isinstance(x, dict) and not _holds(x, _is_tensor)) for x in obj.values()
    )
    if not is_state_dict:
        return map_leaves(obj, lambda x: (x.name, _plain(x)) if _is_tensor(x) else _plain(x))
    entries = map_leaves(obj, _plain)
    return {**entries, NAME_TABLE: {key: x.name for key, x in obj.items() if _is_tensor(x)}}


def _to_safetensors(obj: Any) -> saved.Saved:
    if not (isinstance(obj, Mapping) and all(isinstance(key, str) for key in obj)):
        raise TypeError("a safetensors file holds a dict whose keys are strings")
    contents = saved.Saved()
    for key, value in obj.items():
        if isinstance(value, Tensor | np.ndarray):
            contents.tensors[key] = array = array_of(value)
            element_type(array.dtype)
        elif saved.is_json(value):
            contents.extras[key] = value
        else:
            raise TypeError(
                f"'{key}' is neither a tensor nor JSON data, so safetensors cannot hold it: "
                "save to a name such as 'model.pdparams'"
            )
    return contents


def write(obj: Any, target: Path | BinaryIO, protocol: int, as_safetensors: bool) -> None:
    contents = _to_safetensors(obj) if as_safetensors else _to_pickle(obj)

    def dump(stream: BinaryIO) -> None:
        if as_safetensors:
            stream.write(contents.to_bytes())
        else:
            pickle.dump(contents, stream, protocol)

    def dump_at(path: Path) -> None:
        with path.open("wb") as stream:
            dump(stream)

    if isinstance(target, Path):
        atomic.make_folder(target.parent)
        atomic.replace_file(target, contents.write if as_safetensors else dump_at)
    else:
        dump(target)


def _join_slices(entries: dict[Any, Any]) -> None:
    """With the pickle protocols 2 and 3, Paddle cuts up an array of over 1 GiB."""
    used: set[int] = set()
    for key, entry in entries.pop(_SLICES, {}).items():
        if not all(isinstance(name, str) for name in entry["slices"]):
            raise TypeError(f"the slices of {key!r} are not named by strings")
        parts = [entries.pop(name) for name in entry["slices"]]
        for part in parts:
            if not isinstance(part, np.ndarray) or part.dtype != parts[0].dtype or id(part) in used:
                raise ValueError(f"the slices of {key!r} are not distinct arrays of one dtype")
            used.add(id(part))
        entries[key] = np.concatenate(parts).reshape(entry["OriginShape"])
        used.add(id(entries[key]))


def _from_pickle(obj: Any, wrap: Wrap) -> Any:
    made: dict[int, Any] = {}

    def tensor(array: Any, name: str | None = None) -> Any:
        if isinstance(array, np.ndarray) and id(array) not in made:
            is_bits = name is not None and array.dtype == _BFLOAT16_BITS
            typed = array.view(BFLOAT16) if is_bits else array
            made[id(array)] = wrap(typed, name) if typed.dtype in ELEMENT_TYPES else array
        return made.get(id(array), array)

    if isinstance(obj, dict):
        _join_slices(obj)
        if NAME_TABLE in obj:
            return obj | {key: tensor(obj[key], name) for key, name in obj[NAME_TABLE].items()}
    if not _holds(obj, _is_named_array):
        return map_leaves(obj, tensor)
    return map_leaves(obj, lambda x: tensor(*x[::-1]) if _is_named_array(x) else x, _is_named_array)


def read(stream: BinaryIO, file: str, wrap: Wrap, only_safetensors: bool) -> Any:
    """The next object in `stream`. Its first bytes tell its format."""
    start = stream.tell()
    is_safetensors = saved.looks_saved(stream.read(9))
    stream.seek(start)
    if is_safetensors or only_safetensors:
        contents = saved.read(io.BytesIO(stream.read()), file, foreign_ok=True)
        return {key: wrap(x, None) for key, x in contents.tensors.items()} | contents.extras
    try:
        return _from_pickle(pickles.read(stream), wrap)
    except IRError as error:
        raise saved.SavedFileError(file, error.message) from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise saved.SavedFileError(file, f"its tables are damaged ({error})") from None
