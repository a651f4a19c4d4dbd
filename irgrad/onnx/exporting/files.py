"""Writes a model whole or not at all, with its weights beside it if they are too large."""

import re
import secrets
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from irgrad.frontend import saving
from irgrad.onnx.exporting.graph import element_type

MAX_MODEL_BYTES = 2**31 - 2**20
"""Protocol buffers end at 2 GiB. The rest is room for the tensors' names and shapes."""
SMALLEST_EXTERNAL = 1024
"""Smaller tensors stay in the model, where shape inference can read them."""
ALIGNMENT = 4096
"""So that a runtime can map each tensor into memory."""


def write_model(file: Path, model: onnx.ModelProto, constants: Mapping[str, np.ndarray]) -> None:
    """The weights' file gets a new name each time, so the old model stays whole until the end."""
    folder, stem = file.resolve().parent, file.resolve().name
    data = folder / f"{stem}.{secrets.token_hex(8)}.data"
    is_large = (
        model.ByteSize() + sum(x.nbytes + len(n) for n, x in constants.items()) > MAX_MODEL_BYTES
    )
    places: list[tuple[int, np.ndarray]] = []
    end = 0
    for name, array in constants.items():
        if is_large and array.nbytes >= SMALLEST_EXTERNAL:
            model.graph.initializer.append(_external(name, array, data.name, end))
            places.append((end, array))
            end += array.nbytes + -array.nbytes % ALIGNMENT
        else:
            model.graph.initializer.append(numpy_helper.from_array(array, name))

    def write_weights(draft: Path) -> None:
        with draft.open("wb") as stream:
            for offset, array in places:
                stream.seek(offset)
                stream.write(np.ascontiguousarray(array).view(np.uint8).data)

    stale: list[Path] = []

    def write(draft: Path) -> None:
        # Saves to one path take turns here, so these files belong to earlier ones.
        pattern = re.escape(stem) + r"\.[0-9a-f]{16}\.data"
        stale.extend(each for each in folder.iterdir() if re.fullmatch(pattern, each.name))
        draft.write_bytes(model.SerializeToString())
        if places:
            saving.write_with(data, write_weights)

    saving.write_with(file, write)
    for each in stale:
        each.unlink(missing_ok=True)


def _external(name: str, array: np.ndarray, location: str, offset: int) -> onnx.TensorProto:
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=element_type(array.dtype))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": array.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
