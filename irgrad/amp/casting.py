"""`auto_cast`, and the questions about it."""

import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import numpy as np

from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.dtypes import to_dtype
from irgrad.frontend.mode import process, thread
from irgrad.frontend.places import to_place
from irgrad.frontend.precision import Policy, functions_named, policy_for
from irgrad.frontend.recording import KINDS

__all__ = [
    "auto_cast",
    "autocast",
    "get_autocast_cpu_dtype",
    "get_autocast_dtype",
    "get_autocast_gpu_dtype",
    "is_autocast_enabled",
    "is_bfloat16_supported",
    "is_float16_supported",
]


def half_dtype(dtype: Any) -> np.dtype:
    require_choice("dtype", (chosen := to_dtype(dtype)).name, ("float16", "bfloat16"))
    return chosen


def level_named(level: str) -> str:
    require_choice("level", named := str(level).upper(), ("O0", "O1", "O2"))
    return named


class auto_cast:
    """Meanwhile, this thread's products run in `dtype`, and what needs range runs in float32.

    The custom lists add functions, or Paddle's ops, to the first and the second of those kinds.
    At level O2, few functions ask for float32. Any other function follows its operands, and
    takes a mix of them as float32, or at O2 without `use_promote` as `dtype`. It also serves as
    a decorator.
    """

    def __init__(
        self,
        enable: bool = True,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        level: str = "O1",
        dtype: Any = "float16",
        use_promote: bool = True,
    ) -> None:
        white = functions_named(as_list(custom_white_list))
        black = functions_named(as_list(custom_black_list))
        if both := sorted(white & black):
            raise ValueError(f"{both} cannot be in both the white list and the black list")
        if unknown := sorted((white | black) - KINDS):
            warnings.warn(f"auto_cast knows no function or op named {unknown}", stacklevel=2)
        self._policy: Policy | None = None
        self._outer: list[Policy | None] = []
        if (level := level_named(level)) != "O0" and enable:
            promotes = bool(use_promote) or level == "O1"
            self._policy = policy_for(half_dtype(dtype), level, white, black, promotes)
            process.has_cast = True

    def __enter__(self) -> None:
        self._outer.append(thread.autocast)
        thread.autocast = self._policy

    def __exit__(self, *_: object) -> None:
        thread.autocast = self._outer.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            outer, thread.autocast = thread.autocast, self._policy  # threads may share `self`
            try:
                return function(*args, **kwargs)
            finally:
                thread.autocast = outer

        return call


def autocast(
    device_type: Any = None,
    dtype: Any = "float16",
    enabled: bool = True,
    cache_enabled: bool = True,
) -> auto_cast:
    """`auto_cast` at level O1, on every device. A step casts each weight once, with no cache."""
    to_place(device_type)
    return auto_cast(enabled, dtype=dtype)


def is_autocast_enabled(device_type: Any = None) -> bool:
    """Whether an `auto_cast` is in force. One serves every device."""
    to_place(device_type)
    return thread.autocast is not None


def get_autocast_dtype(device_type: Any = None) -> str:
    """The dtype of the `auto_cast` that is in force, or else the default one."""
    to_place(device_type)
    return "float16" if thread.autocast is None else thread.autocast.dtype.name


get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype


def is_float16_supported(device: Any = None) -> bool:
    """True: every device computes in both half types, though not each is quicker for it."""
    to_place(device)
    return True


is_bfloat16_supported = is_float16_supported
