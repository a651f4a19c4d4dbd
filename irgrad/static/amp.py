"""Mixed precision for a program that is already built."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from irgrad.amp.casting import half_dtype, level_named
from irgrad.frontend.arguments import as_list, require_choice
from irgrad.frontend.precision import narrow_program
from irgrad.frontend.program import default_main_program
from irgrad.optimizer import Optimizer


@dataclass
class AutoMixedPrecisionLists:
    """Further ops to compute in half precision, and to keep in float32."""

    custom_white_list: Iterable[str] | None = None
    custom_black_list: Iterable[str] | None = None


CustomOpLists = AutoMixedPrecisionLists


def decorate(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    level: str = "O1",
    dtype: Any = "float16",
) -> Optimizer:
    """Makes the default main program run in mixed precision, and returns `optimizer`.

    Its tensors and parameters stay float32. `dtype` must be bfloat16, which needs no loss scaling.
    """
    require_choice("dtype", half_dtype(dtype).name, ("bfloat16",))
    lists = amp_lists or AutoMixedPrecisionLists()
    if (level := level_named(level)) != "O0":
        white, black = as_list(lists.custom_white_list), as_list(lists.custom_black_list)
        narrow_program(default_main_program().recorder, level, white, black)
    return optimizer
