"""Programs that a particular optimization applies to still mean the same."""

import numpy as np
import pytest
from differential import build, check_compiled, check_each_pass, symbolic, with_gradient

from irgrad.dialects import core


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("float32")


def check(function, *arrays, gradient=True):
    module = build(function, *arrays)
    module, arrays = with_gradient(module, arrays) if gradient else (module, arrays)
    check_each_pass(module, arrays)
    check_compiled(module, arrays)


@pytest.mark.parametrize("spans", [[(0, 5), (10, 5), (5, 5)], [(11, 3), (1, 4)], [(0, 9), (8, 7)]])
def test_gradient_of_slices(spans):
    check(lambda x: [x.slice((0, at), (3, size)).exp() for at, size in spans], normal(3, 15))


@pytest.mark.parametrize("perm", [(0, 2, 1, 3), (0, 3, 1, 2), (2, 1, 0, 3)])
def test_transposed_product(perm):
    check(lambda a, b: (a.mT @ b).transpose(perm), normal(2, 3, 5, 33), normal(2, 3, 5, 35))


@pytest.mark.parametrize("op", [core.ScatterAddOp, core.ScatterMaxOp, core.ScatterSetOp])
@pytest.mark.parametrize(
    ("height", "picks", "columns"),
    [(64, (1700,), (3,)), (301, (3, 300), (4, 33)), (70, (9,), (2050,))],
)
def test_scatter_shared_by_threads(op, height, picks, columns):
    def scatter(table, rows, ids):
        if op is core.ScatterSetOp:
            return rows.emitter.emit(op, table, rows, ids)
        return rows.emitter.emit(op, rows, ids, shape=table.sizes)

    ids = np.random.default_rng(0).integers(height, size=picks)
    arrays = normal(height, *columns), normal(*picks, *columns), ids
    check(scatter, *arrays, gradient=False)
    module = build(scatter, *arrays, open_axes=[(0, 0), (1, 0), (2, 0)])
    for rows in (height, 2, 3):  # the last threads may own no row
        smaller = arrays[0][:rows], arrays[1], ids % rows
        check_compiled(symbolic(module, smaller), smaller)
