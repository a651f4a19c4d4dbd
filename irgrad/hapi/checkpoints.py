"""The files that hold a network's weights, and the state of its optimizer and its loss scaler."""

import copy
import os
import re
import warnings
from collections.abc import Mapping
from typing import Any

from irgrad.amp import GradScaler
from irgrad.frontend.arguments import file_name
from irgrad.frontend.state_files import NAME_TABLE
from irgrad.frontend.tensor import Tensor
from irgrad.io.files import PathLike
from irgrad.nn.layer import Layer
from irgrad.serialization import load, save


def write(path: PathLike, network: Layer, optimizer: Any, scaler: GradScaler) -> None:
    stem = file_name(path)
    save(network.state_dict(), f"{stem}.pdparams")
    if optimizer is not None:
        save(optimizer.state_dict(), f"{stem}.pdopt")
    if scaler.is_enable():
        save(scaler.state_dict(), f"{stem}.pdscaler")


def restore(
    path: PathLike, network: Layer, optimizer: Any, scaler: GradScaler, skip_mismatch: bool
) -> None:
    stem = re.sub(r"\.(pdparams|pdopt|pdmodel)$", "", file_name(path))
    own, saved = network.state_dict(), load(f"{stem}.pdparams", keep_name_table=True)
    faults = {key: fault for key, x in own.items() if (fault := _fault(key, x, saved.get(key)))}
    if faults:
        message = f"{stem}.pdparams does not fit the network: {'; '.join(faults.values())}"
        if not skip_mismatch:
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)
    elif optimizer is not None and os.path.exists(f"{stem}.pdopt"):
        table = saved.get(NAME_TABLE, {})
        names = {old: own[key].name for key, old in table.items() if key in own}
        scaler_then = copy.copy(scaler)
        if os.path.exists(f"{stem}.pdscaler"):
            scaler_then.load_state_dict(load(f"{stem}.pdscaler", return_numpy=True))
        optimizer.set_state_dict(_renamed(load(f"{stem}.pdopt"), names))
        scaler.load_state_dict(scaler_then.state_dict())
    network.set_state_dict({key: x if key in faults else saved[key] for key, x in own.items()})


def _fault(key: str, own: Tensor, saved: Any) -> str | None:
    if not isinstance(saved, Tensor):
        return f"it has no '{key}'"
    return None if saved.spec == own.spec else f"its '{key}' is {saved.spec}, not {own.spec}"


def _renamed(state: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """An optimizer's keys start with automatic names, which depend on the layers made before."""

    def renamed(key: str) -> str:
        old = max((name for name in names if key.startswith(f"{name}_")), key=len, default=None)
        return key if old is None else names[old] + key.removeprefix(old)

    result = {renamed(key): value for key, value in state.items()}
    if masters := state.get("master_weights"):
        result["master_weights"] = {names.get(name, name): x for name, x in masters.items()}
    return result
