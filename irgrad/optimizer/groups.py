"""Reads the `parameters` of an optimizer, which may come in groups with options of their own."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

from irgrad.frontend.arguments import require_callable, require_choice
from irgrad.frontend.tensor import Tensor

Group = dict[str, Any]
"""A list of tensors under `params`, and options."""


def require_fractions(**arguments: float) -> None:
    for name, given in arguments.items():
        if not 0 <= given < 1:
            raise ValueError(f"{name} must be in [0, 1), but is {given}")


def require_nonnegative(**arguments: float) -> None:
    for name, given in arguments.items():
        if not given >= 0:
            raise ValueError(f"{name} must be at least 0, but is {given}")


def _checked(group: Mapping[str, Any], options: Collection[str]) -> Group:
    for key, value in group.items():
        require_choice("a key of a parameter group", key, ["params", "name", *options])
        if key in ("beta1", "beta2"):
            require_fractions(**{key: value})
        elif key in ("grad_clip", "exclude_from_weight_decay_fn"):
            require_callable(True, **{key: value})
        elif isinstance(value, Real):
            require_nonnegative(**{key: float(value)})
        elif key not in ("params", "name", "weight_decay"):
            raise TypeError(f"a group's {key} must be a number, but is a {type(value).__name__}")
    if "params" not in group:
        raise ValueError(f"a parameter group needs the key 'params', but has {list(group)}")
    given = group["params"]
    return {**group, "params": [given] if isinstance(given, Tensor) else list(dict.fromkeys(given))}


def read_parameters(
    parameters: Iterable[Any] | None, options: Collection[str] = ()
) -> tuple[list[Tensor] | None, list[Group]]:
    """Each parameter once, and their groups if they come in any."""
    if isinstance(parameters, Tensor | Mapping):
        raise TypeError(
            f"parameters must be a list of Tensors, not one {type(parameters).__name__}"
        )
    if parameters is None:
        return None, []
    if callable(parameters) and not isinstance(parameters, Iterable):
        raise TypeError("parameters must be a list of Tensors, as layer.parameters() gives")
    listed = list(parameters)
    if not any(isinstance(each, Mapping) for each in listed):
        return list(dict.fromkeys(listed)), []
    if not all(isinstance(each, Mapping) for each in listed):
        raise TypeError("parameters must be all Tensors or all groups")
    groups = [_checked(group, options) for group in listed]
    joined = [parameter for group in groups for parameter in group["params"]]
    if len(set(joined)) < len(joined):
        raise ValueError("a parameter is in more than one group")
    return joined, groups
