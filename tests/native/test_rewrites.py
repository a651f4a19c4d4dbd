"""Programs that a particular optimization applies to still mean the same."""

from unittest import mock

import numpy as np
import pytest
from differential import build, check_compiled, check_each_pass, symbolic, with_gradient

from irgrad.codegen.cpu import partition
from irgrad.dialects import core
from irgrad.engine import artifact, deferred
from irgrad_runtime import jit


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


@pytest.mark.parametrize("is_transposed", [False, True])
def test_gradient_of_an_unrolled_recurrence(is_transposed):
    def recur(inputs, weight, bias):
        state = inputs.slice((0, 0), (2, 24))
        for step in range(1, 7):
            product = state @ (weight.mT if is_transposed else weight)
            state = (
                product + bias.broadcast((2, 24)) + inputs.slice((0, 24 * step), (2, 24))
            ).tanh()
        return state

    check(recur, normal(2, 7 * 24), normal(24, 24) / 5, normal(24))


def test_a_step_that_is_compiled_in_parts(monkeypatch, tmp_path):
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(artifact, "count_threads", lambda: 3)
    monkeypatch.setattr(partition, "LINES_PER_PART", 10)
    arrays = [normal(size) for size in (5, 17, 40, 100)]
    with mock.patch.object(jit, "compile_modules", wraps=jit.compile_modules) as compile_modules:
        check_compiled(build(lambda *xs: [x.exp() for x in xs], *arrays), arrays)
    assert len(compile_modules.call_args_list[0].args[0]) == 3


def test_a_large_random_tensor_is_the_same_in_blocks(monkeypatch):
    def sample(state):
        bits = state.emitter.emit(core.RandomBitsOp, state, draw=3, shape=(201, 203))
        unit = (bits >> 40).astype(np.dtype("float32")) * 2.0**-24
        return [bits, (unit + 1).log() * unit, unit.sum([0])]

    state = np.array([-7, 2])
    module = build(sample, state)
    check_compiled(module, [state])
    in_blocks = module.interpret(state)
    monkeypatch.setattr(deferred, "BLOCK", 10**9)
    for got, expected in zip(in_blocks, module.interpret(state), strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("shape", [(9, 40), (3, 45), (700, 1001)])
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_in_place(shape, axis):
    def weigh(x):
        y = x.emitter.call(
            "nn.softmax",
            x.emitter.call(
                "core.concat",
                x.slice((0, 1), (shape[0], shape[1] - 1)),
                x.slice((0, 0), (shape[0], 1)),
                axis=1,
            ),
            axis=axis,
        )
        return (y * x).sum([1 - axis])

    check(weigh, normal(*shape), gradient=False)


@pytest.mark.parametrize("width", [5, 37, 20_011])
def test_reading_backwards(width):
    check(lambda x: x.emitter.call("core.flip", x, axes=(1,)) * x, normal(3, width))


@pytest.mark.parametrize("batch", [(), (3,)])
def test_few_rows_by_a_transposed_matrix(batch):
    check(lambda x, w: (x @ w.mT).tanh(), normal(*batch, 5, 70), normal(*batch, 90, 70) / 9)


def test_gathered_rows_are_scattered():
    def spread(table, source, target):
        rows = table.emitter.emit(core.GatherOp, table, source).tanh()
        return table.emitter.emit(core.ScatterAddOp, rows, target, shape=table.sizes)

    check(spread, normal(99, 2, 19), *np.random.default_rng(0).integers(99, size=(2, 1500)))
