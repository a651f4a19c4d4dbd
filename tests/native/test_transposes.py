"""Kernels that read across their vectors."""

import numpy as np
import pytest
from differential import build, check_compiled, cpu_targets, symbolic

CASES = {
    "matrix": ((67, 131), lambda x: x.mT),
    "with itself": ((96, 96), lambda x: x.where(x, x.mT) if x.dtype == bool else x + x.mT),
    "padded image": (
        (5, 3, 29, 37),
        lambda x: x.pad((0, 0, 1, 2), (0, 0, 2, 1)).transpose((0, 2, 3, 1)),
    ),
    "filter": ((70, 33, 9), lambda x: x.transpose((2, 1, 0))),
}


@pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "neon"))
@pytest.mark.parametrize(
    "dtype, is_open", [("float32", False), ("float32", True), ("int64", False), ("bool", False)]
)
@pytest.mark.parametrize("case", CASES)
def test_transpose(case, dtype, is_open, target):
    shape, function = CASES[case]
    x = np.random.default_rng(0).integers(2 if dtype == "bool" else 1000, size=shape).astype(dtype)
    module = symbolic(
        build(function, x, open_axes=[(0, axis) for axis in range(x.ndim) if is_open]), [x]
    )
    if dtype == "float32" and target == "avx512":  # narrow gathers may be as cheap
        assert "tile = [" in str(module.apply(f"lower{{target={target}}}"))
    check_compiled(module, [x], target)
