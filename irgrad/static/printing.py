"""Printing a tensor, and its gradient, while a program runs."""

from itertools import count

import numpy as np

from irgrad.frontend.arguments import require_choice
from irgrad.frontend.callbacks import Callback
from irgrad.frontend.custom_gradients import with_gradient
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.nests import leaves
from irgrad.frontend.tensor import Tensor
from irgrad.static.sequences import lod_reset, offsets_of


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:
    """A copy of `input`. A run that needs the copy prints it, and one that needs its gradient that.

    `print_phase` may be only "forward" or "backward". Each prints `summarize` elements, in its
    `first_n` runs. For both, -1 means all.
    """
    require_choice(
        "print_phase", print_phase := print_phase.lower(), ("forward", "backward", "both")
    )
    if in_dynamic_mode():
        raise RuntimeError("static.Print needs static mode: in eager mode, use print")
    offsets = [offsets_of(input)] if print_tensor_lod and input.lod_level else []

    def printed(x: Tensor, name: str, phase: str) -> Tensor:
        runs = count()

        def show(array: np.ndarray, *lod: np.ndarray) -> np.ndarray:
            details = [
                (message, message),
                (print_tensor_name, name),
                (print_tensor_type, array.dtype),
                (print_tensor_shape, list(array.shape)),
                (print_tensor_layout, "row-major"),
                (lod, f"lod={[each.tolist() for each in lod]}"),
                (True, array.ravel()[: None if summarize < 0 else summarize].tolist()),
            ]
            if first_n < 0 or next(runs) < first_n:
                print(*(text for is_wanted, text in details if is_wanted), flush=True)
            return array

        if print_phase not in (phase, "both"):
            return x.clone()
        return Callback("Print", show).record([x, *offsets], [x.spec], {})[0]

    copy = with_gradient(
        "Print",
        lambda x: printed(x, input.name, "forward"),
        lambda _, __, seeds: printed(leaves(seeds)[0], f"{input.name}@GRAD", "backward"),
        [input],
    )
    return lod_reset(copy, input) if input.lod_level else copy
