"""The saved-file format, which docs/saving.md describes. Later releases must read all of it."""

from __future__ import annotations

import errno
import io
import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.hints import isa

from irgrad.dialects import portable
from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function, require_match, return_of
from irgrad.dialects.specs import BOOL, DTYPES, INT64, TensorSpec
from irgrad.dialects.state import DataOp
from irgrad.dialects.text import MAX_TEXT_BYTES, read_text

VERSION = 1

_PROGRAM, _RANDOM_STATE = "@program", "@random_state"
_MAX_HEADER_BYTES = 10**8  # the limit of safetensors
_DTYPES = {"BOOL": BOOL, "U8": np.dtype("uint8")} | {
    str(element).upper(): dtype for element, dtype in DTYPES.items()
}


class SavedFileError(IRError, ValueError):
    """A file that irgrad cannot load, or that lacks what is asked of it."""

    def __init__(self, file: str, reason: str) -> None:
        super().__init__(f"cannot load {file}: {reason}")


@dataclass
class Interface:
    """What a program knows of itself beyond its IR."""

    inputs: list[str]
    outputs: list[str]
    trainable: list[str]
    draws: int


@dataclass
class Saved:
    """The contents of one file. `file` is its name in errors."""

    tensors: dict[str, np.ndarray] = field(default_factory=dict)
    random_state: np.ndarray | None = None
    program: tuple[ModuleOp, Interface] | None = None
    schedules: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By the name of the tensor that each one sets: its `kind` and its `state`."""
    file: str = "<bytes>"
    extras: dict[str, Any] = field(default_factory=dict)
    """The entries of a state dict that are not tensors."""

    def require_program(self) -> tuple[ModuleOp, Interface]:
        if self.program is None:
            raise SavedFileError(self.file, "it holds no program: save_inference_model saves one")
        return self.program

    def select(self, specs: Mapping[str, TensorSpec]) -> dict[str, np.ndarray]:
        """The tensors of those names, which must all be there, and fit."""
        if missing := [name for name in specs if name not in self.tensors]:
            raise SavedFileError(self.file, f"it has no tensors named {missing}")
        try:
            for name, spec in specs.items():
                require_match(f"'{name}'", TensorSpec.of(self.tensors[name]), spec)
        except IRError as error:
            raise SavedFileError(self.file, error.message) from None
        return {name: self.tensors[name] for name in specs}

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(*self._encoded())

    def write(self, path: Path) -> None:
        """Writes in place, so it is a writer for `atomic`."""
        arrays, metadata = self._encoded()
        try:
            safetensors.numpy.save_file(arrays, path, metadata)
        except SafetensorError as error:
            if code := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
            raise OSError(errno.EIO, str(error)) from None

    def _encoded(self) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        # safetensors reads each array's memory as it lies.
        arrays = {_key(name): np.asarray(x, order="C") for name, x in self.tensors.items()}
        header: dict[str, Any] = {"version": VERSION}
        if self.schedules:
            header["schedules"] = self.schedules
        if self.extras:
            header["extras"] = self.extras
        if self.random_state is not None:
            arrays[_RANDOM_STATE] = self.random_state
        if self.program is not None:
            module, interface = self.program
            if len(text := portable.to_text(module).encode()) > MAX_TEXT_BYTES:
                raise IRError("the program is too large to save: make its constants parameters")
            arrays[_PROGRAM] = np.frombuffer(text, np.uint8)
            header |= asdict(interface)
        return arrays, {"irgrad": json.dumps(header, default=_plain)}


def _plain(item: object) -> Any:
    if not isinstance(item, np.generic | np.ndarray):
        raise TypeError(
            f"a schedule's state must be made of numbers, strings and lists, but holds {item!r}"
        )
    return item.tolist()


def is_json(item: object) -> bool:
    """Whether `item` comes back from a header as it went in."""
    if isinstance(item, dict):
        return all(isinstance(key, str) and is_json(value) for key, value in item.items())
    if isinstance(item, list):
        return all(map(is_json, item))
    return isinstance(item, str | int | float | np.integer | np.floating | None)


def _key(name: str) -> str:
    """Keeps a user's name apart from those that the format and safetensors reserve."""
    return f"@{name}" if name.startswith("@") or name == "__metadata__" else name


def looks_saved(start: bytes | bytearray) -> bool:
    """Whether a file that starts so could be safetensors. IR text never could."""
    return start[8:9] == b"{" and int.from_bytes(start[:8], "little") <= _MAX_HEADER_BYTES


def read_file(path: str | os.PathLike[str]) -> Saved:
    with open(path, "rb", buffering=0) as stream:
        return read(stream, str(path))


def read(stream: BinaryIO, file: str, foreign_ok: bool = False) -> Saved:
    """Reads and checks all of a file. It runs nothing, and imports nothing that the file names."""
    try:
        header = _read_header(stream, foreign_ok)
        stream.seek(0)
        arrays = _read_arrays(stream.read())
        if not header:
            return Saved(arrays, file=file)
        if not isinstance(extras := header.get("extras", {}), dict):
            raise IRError("its header's extras are damaged")
        state, text = arrays.pop(_RANDOM_STATE, None), arrays.pop(_PROGRAM, None)
        if state is not None:
            require_match("the random state", TensorSpec.of(state), TensorSpec((2,), INT64))
        schedules, program = _read_schedules(header), None
        if text is not None:
            module = portable.parse(read_text(io.BytesIO(text.tobytes()), _PROGRAM), _PROGRAM)
            program = module, _read_interface(header, module)
    except IRError as error:
        raise SavedFileError(file, str(error)) from None
    tensors = {key.removeprefix("@"): x for key, x in arrays.items()}
    return Saved(tensors, state, program, schedules, file, extras)


def _read_header(stream: BinaryIO, foreign_ok: bool) -> dict[str, Any]:
    """Comes first, so that a large file of another kind is not read. A foreign one is empty."""
    if not looks_saved(start := stream.read(9)):
        raise IRError("it is cut short, or is not a safetensors file")
    stream.seek(8)
    try:
        metadata = json.loads(stream.read(int.from_bytes(start[:8], "little"))).get("__metadata__")
        if not (isinstance(metadata, dict) and "irgrad" in metadata):
            if foreign_ok:
                return {}
            raise IRError(
                "irgrad did not save it: read its tensors with irgrad.load, and pass them to "
                "set_program_state"
            )
        header = json.loads(metadata["irgrad"])
        version = header["version"]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise IRError("its header is cut short or damaged") from None
    if type(version) is not int or version < 1:
        raise IRError(f"{version!r} is not a format version")
    if version > VERSION:
        raise IRError(
            f"it has format version {version}, but this release reads up to {VERSION}: upgrade"
        )
    return header


def _read_arrays(data: bytes) -> dict[str, np.ndarray]:
    try:
        arrays = {
            name: np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
            for name, tensor in safetensors.deserialize(data)
        }
    except (SafetensorError, ValueError) as error:
        raise IRError(f"it is cut short or damaged ({error})") from None
    except KeyError as error:
        raise IRError(f"it has a tensor of the type {error}, which irgrad lacks") from None
    for name, array in arrays.items():
        if array.dtype == BOOL and array.view(np.uint8).max(initial=0) > 1:
            raise IRError(f"'{name}' is bool, but holds bytes other than 0 and 1")
    return dict(sorted(arrays.items()))


def _read_schedules(header: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    def is_schedule(entry: Any) -> bool:
        return isinstance(entry, dict) and "kind" in entry and isinstance(entry.get("state"), dict)

    schedules = header.get("schedules", {})
    if not (isinstance(schedules, dict) and all(map(is_schedule, schedules.values()))):
        raise IRError("its header's schedules are damaged")
    return schedules


def _read_interface(header: Mapping[str, Any], module: ModuleOp) -> Interface:
    inputs, outputs, trainable = map(header.get, ("inputs", "outputs", "trainable"))
    draws, function = header.get("draws"), find_function(module)
    declared = {op.attrs["name"] for op in function.walk() if isinstance(op, DataOp)}
    if not (
        isa(inputs, list[str])
        and isa(outputs, list[str])
        and isa(trainable, list[str])
        and type(draws) is int
        and 0 <= draws < 2**32
        and declared.issuperset(inputs)
        and len(outputs) == len(return_of(function).operands)
    ):
        raise IRError("its header does not describe its program")
    return Interface(inputs, outputs, trainable, draws)
