"""Arrays on a command line, and in a tool's output."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.dialects.specs import BFLOAT16, TensorSpec, widened
from irgrad.engine.saved import read_file
from irgrad.ir import to_array


def read_array(argument: str, declared: TensorSpec, what: str) -> np.ndarray:
    """A `.npy` file, nested lists, or one number for all elements, as in `1.5` and `2x3=1.5`."""
    if argument.endswith(".npy"):
        with _reading(argument), open(argument, "rb") as stream:
            array = _native(np.lib.format.read_array(stream, allow_pickle=False))
        # NumPy saves bfloat16 as two bytes of no type.
        return array.view(BFLOAT16) if (array.dtype, declared.dtype) == ("V2", BFLOAT16) else array
    sizes, _, elements = argument.rpartition("=")
    try:
        given = json.loads(re.sub(r"[^][,\s]+", _as_json, elements))
        shape = tuple(map(int, sizes.split("x"))) if sizes else None
    except (ValueError, RecursionError):
        raise IRError(
            f"cannot read '{argument[:40]}' as {what}: "
            "write it like 1.5, [[1, 2], [3, 4]], 2x3=1.5 or file.npy"
        ) from None
    array = to_array(given, declared.dtype, what)
    if shape is None and array.ndim == 0:
        if not declared.is_static:
            raise IRError(f"{what} is {declared}, so give its shape too, as in 2x3={elements}")
        shape = tuple(size for size in declared.shape if isinstance(size, int))
    if shape is None:
        return array
    try:
        return array.reshape(shape) if array.ndim else np.full(shape, array)
    except ValueError:
        raise IRError(f"cannot give {what} the shape {sizes}") from None


def _as_json(word: re.Match[str]) -> str:
    """JSON lacks `.5`, `1.`, `inf` and `nan`."""
    return word[0] if re.fullmatch(r"true|false|-?\d+", word[0]) else json.dumps(float(word[0]))


def read_archive(path: str, names: set[str]) -> dict[str, np.ndarray]:
    """Those of `names` that a `.npz` file holds, or a file that irgrad saved."""
    if path.endswith(".safetensors"):
        return {name: x for name, x in read_file(path).tensors.items() if name in names}
    with _reading(path), open(path, "rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        return {name: _native(archive[name]) for name in archive.files if name in names}


def format_array(title: str, array: np.ndarray) -> str:
    """Every element on one line. Floats are rounded, so that all targets print the same."""
    digits = 5 if array.itemsize <= 4 else 12
    elements = np.array2string(
        array.astype(widened(array.dtype)),
        max_line_width=sys.maxsize,
        threshold=sys.maxsize,
        separator=", ",
        formatter={
            "float_kind": lambda number: f"{number:.{digits}g}",
            "int_kind": str,
            "bool": lambda flag: str(flag).lower(),
        },
    )
    return f"{title}: {TensorSpec.of(array)} = {' '.join(elements.split())}"


def _native(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, array.dtype.newbyteorder("="))


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # NumPy and zipfile tell of damage by many kinds of error
        if getattr(error, "filename", None) == path:
            raise
        raise IRError(f"cannot read {path}: {error}") from None
