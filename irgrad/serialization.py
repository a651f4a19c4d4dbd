"""`save` and `load`, for state dicts, tensors and containers of them."""

import os
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from irgrad.frontend import state_files
from irgrad.frontend.arguments import file_name, reject, require_choice
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.tensor.creation import to_tensor


def save(
    obj: Any,
    path: str | os.PathLike[str] | BytesIO,
    protocol: int = 4,
    *,
    safetensors: bool = False,
    use_binary_format: bool = False,
) -> None:
    """Saves nested containers of tensors, arrays and plain data, as a pickle that Paddle reads.

    With `safetensors`, or a name that ends in `.safetensors`, it saves a dict in that format.
    """
    reject(use_binary_format=use_binary_format)
    require_choice("protocol", protocol, (2, 3, 4))
    if isinstance(path, BytesIO):
        state_files.write(obj, path, protocol, safetensors)
        return
    text = file_name(path)
    state_files.write(obj, Path(text), protocol, safetensors or text.endswith(".safetensors"))


def load(
    path: str | os.PathLike[str] | BytesIO,
    *,
    return_numpy: bool = False,
    keep_name_table: bool = False,
    safetensors: bool = False,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> Any:
    """What irgrad or Paddle saved, or any safetensors file. It runs no code from the file.

    Tensors come as arrays with `return_numpy`, and in static mode.
    """
    reject(model_filename=model_filename, params_filename=params_filename)

    def wrap(array: np.ndarray, name: object) -> Any:
        if return_numpy or not in_dynamic_mode():
            return array
        tensor = to_tensor(array)
        if isinstance(name, str):
            tensor.name = name
        return tensor

    if isinstance(path, BytesIO):
        loaded = state_files.read(path, "<bytes>", wrap, safetensors)
    else:
        with open(file := os.fsdecode(path), "rb") as stream:
            loaded = state_files.read(stream, file, wrap, safetensors)
    if isinstance(loaded, dict) and not keep_name_table:
        loaded.pop(state_files.NAME_TABLE, None)
    return loaded
