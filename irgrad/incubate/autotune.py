"""Paddle's switches for tuning, checked against what the compiler always does."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from irgrad.frontend.arguments import require_choice

_KEYS = {
    "kernel": ("enable", "tuning_range"),
    "layout": ("enable",),
    "dataloader": ("enable", "tuning_steps"),
}


def set_config(config: Mapping[str, Any] | str | os.PathLike[str] | None = None) -> None:
    """Takes a dict, or the path of one in JSON, and raises if it asks for what irgrad cannot do.

    Convolutions always run channels-last, and each kernel is made for its shapes with no trial
    runs. The number of a loader's workers is never changed.
    """
    if isinstance(config, str | os.PathLike):
        config = json.loads(Path(config).read_bytes())
    config = {} if config is None else config
    if not (isinstance(config, Mapping) and all(isinstance(x, Mapping) for x in config.values())):
        raise TypeError(f"config must be a dict of dicts, but is {config!r}")
    for section, options in config.items():
        require_choice("a key of config", section, _KEYS)
        for key in options:
            require_choice(f"a key of '{section}'", key, _KEYS[section])
        require_choice("enable", options.get("enable", True), (True, False))
    if not config.get("layout", {}).get("enable", True):
        raise NotImplementedError("the choice of layouts is always on: it changes no result")
    if config.get("dataloader", {}).get("enable"):
        raise NotImplementedError("irgrad does not tune a DataLoader: give it num_workers")
