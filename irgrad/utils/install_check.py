"""Checks that an installation can compile and run a gradient."""

import numpy as np

from irgrad import static
from irgrad.frontend.mode import disable_static, enable_static, in_dynamic_mode
from irgrad.frontend.places import get_device


def run_check() -> None:
    """Compiles a product and its gradient for the current device, and raises if they are wrong."""
    matrix = np.arange(9, dtype="float32").reshape(3, 3)
    was_eager = in_dynamic_mode()
    enable_static()
    try:
        with static.program_guard(program := static.Program(), static.Program()):
            x = static.data("x", [3, 3])
            x.stop_gradient = False
            gradients = static.gradients([x.matmul(x).sum()], [x])
        (found,) = static.Executor().run(program, {"x": matrix}, gradients)
    finally:
        if was_eager:
            disable_static()
    if not np.array_equal(found, expected := matrix.sum(0)[:, None] + matrix.sum(1)):
        raise RuntimeError(f"irgrad computes {found.tolist()} in the place of {expected.tolist()}")
    print(f"irgrad compiles and runs on {get_device()}.")
